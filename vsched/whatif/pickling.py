"""Pickles a cluster, for a task that runs in another process or on another machine."""

import dataclasses
import functools
import inspect
import io
import pickle
import struct
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from msgspec.structs import astuple

from vsched.cluster.cluster import Cluster
from vsched.columns.pod_objects import PodObjects
from vsched.objects.base import Model
from vsched.objects.manifests import Manifests

T = TypeVar("T")

_LOCK = type(threading.RLock())


def pickle_cluster(cluster: Cluster, with_manifests: bool) -> bytes:
    """Return bytes from which `pickle.loads` makes the cluster again, with or without its manifests.

    `Cluster.as_read` is left out, so a cluster that is to be replayed must have its waiting jobs already.
    """
    stream = io.BytesIO()
    with cluster.catalog.lock:
        _ClusterPickler(stream, with_manifests).dump(dataclasses.replace(cluster, as_read=None))
    return stream.getvalue()


def picklable(value: T) -> T:
    """Return a copy of a Kubernetes object that plain `pickle` accepts, with only the declared fields."""
    if isinstance(value, Model):
        make, fields = _as_declared(value)
        return cast(T, make(*map(picklable, fields)))
    if isinstance(value, tuple):
        return cast(T, tuple(map(picklable, value)))
    if isinstance(value, dict):
        return cast(T, {key: picklable(item) for key, item in value.items()})
    return value


def _as_declared(obj: Model) -> tuple[Callable[..., Model], tuple[Any, ...]]:
    """Return what makes a Kubernetes object as vsched.objects declares it, and the values of its fields.

    The reader decodes into subclasses of the same name, with further fields, which it makes as it goes.
    Another process cannot import those.
    """
    name = type(obj).__name__
    model = next(each for each in reversed(type(obj).__mro__) if each.__name__ == name)
    model = cast(type[Model], model)
    return _constructor(model), astuple(obj)[: len(model.__struct_fields__)]


@functools.cache
def _constructor(model: type[Model]) -> Callable[..., Model]:
    """Return what makes an object from the values of its fields, even if some are keyword-only."""
    kinds = {each.kind for each in inspect.signature(model).parameters.values()}
    return functools.partial(_by_keywords, model) if inspect.Parameter.KEYWORD_ONLY in kinds else model


def _by_keywords(model: type[Model], *values: Any) -> Model:
    return model(**dict(zip(model.__struct_fields__, values, strict=True)))


class _ClusterPickler(pickle.Pickler):
    """Handles the parts of a cluster that `pickle` does not."""

    def __init__(self, stream: io.BytesIO, with_manifests: bool) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._with_manifests = with_manifests

    def reducer_override(self, obj: Any) -> Any:
        """Say how to make an object again, or return NotImplemented to have it pickled as usual."""
        if isinstance(obj, Model):
            return _as_declared(obj)
        if isinstance(obj, PodObjects):
            return PodObjects, (obj.shared(),)
        if isinstance(obj, Manifests) and not self._with_manifests:
            return Manifests, ()
        if isinstance(obj, struct.Struct):
            return struct.Struct, (obj.format,)
        if isinstance(obj, _LOCK):
            return threading.RLock, ()
        return NotImplemented
