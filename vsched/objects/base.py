"""The base class of Kubernetes objects, and conversions between lists of them and columns."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, TypeVar

import msgspec


class Model(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True, gc=False):
    """A Kubernetes object, or a part of one. Decoding skips the fields that a subclass does not declare."""


M = TypeVar("M", bound=Model)


def column(objects: Iterable[Model | None], name: str) -> list[Any]:
    """Return one field of each object, or None where the object is None. The loop runs in C, for speed."""
    return list(map(getattr, objects, repeat(name), repeat(None)))


def build(model: type[M], **columns: Iterable[Any]) -> Iterator[M]:
    """Make objects from a column for each of some fields, with defaults for the rest. The loop runs in C."""
    fields = msgspec.structs.fields(model)
    return map(model, *(columns.get(field.name, repeat(field.default)) for field in fields))
