"""A cluster as bytes. A question edits its own copy, here or on another machine."""

import io
import pickle
import struct
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config
from vsched.objects.base import Model
from vsched.objects.manifests import Manifests

T = TypeVar("T")

_LOCK = type(threading.RLock())


class Parcel:
    def __init__(self, data: bytes, extended: bool) -> None:
        self._data, self._kept = data, threading.local()
        self.extended = extended  # a plugin or an extender will see it

    @classmethod
    def of(cls, cluster: Cluster, *configs: Config | None) -> "Parcel":
        """The objects' whole texts come along only if one of the configurations reads them."""
        extended = any(config and config.extended for config in configs)
        with cluster.catalog.lock:
            return cls(_pickled(cluster, extended), extended)

    def open(self) -> Cluster:
        cluster: Cluster = pickle.loads(self._data)
        return cluster

    def keep(self, key: object, make: Callable[[Cluster], T]) -> T:
        """What this thread made of its own copy for the key. Only the latest is kept."""
        if getattr(self._kept, "key", None) != (key,):
            self._kept.value, self._kept.key = make(self.open()), (key,)
        value: T = self._kept.value
        return value

    @property
    def kept(self) -> Any:
        """What this thread keeps, if anything."""
        return getattr(self._kept, "value", None)

    def __reduce__(self) -> tuple[type["Parcel"], tuple[bytes, bool]]:
        return Parcel, (self._data, self.extended)

    def __sizeof__(self) -> int:
        return len(self._data)


def portable(value: T) -> T:
    """A copy whose Kubernetes objects are of classes that another process can import."""
    copy: T = pickle.loads(_pickled(value, True))
    return copy


def _pickled(value: object, whole: bool) -> bytes:
    pickler = _Pickler(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.whole = whole
    pickler.dump(value)
    return stream.getvalue()


class _Pickler(pickle.Pickler):
    whole = False

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Model):
            # The reader decodes into subclasses of the same name that it makes as it goes.
            model = [each for each in type(obj).__mro__ if each.__name__ == type(obj).__name__][-1]
            return model, tuple([getattr(obj, name) for name in model.__struct_fields__])  # type: ignore[attr-defined]
        if isinstance(obj, Manifests) and not self.whole:
            return Manifests, ()
        if isinstance(obj, struct.Struct):
            return struct.Struct, (obj.format,)
        return (threading.RLock, ()) if isinstance(obj, _LOCK) else NotImplemented
