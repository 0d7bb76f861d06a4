"""The base of all typed Kubernetes objects."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, TypeVar

import msgspec


class Model(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True, gc=False):
    """Holds the fields that scheduling reads; decoding skips the others."""


M = TypeVar("M", bound=Model)


def column(objects: Iterable[Model | None], name: str) -> list[Any]:
    """A field of each object, or None where the object is None. No Python runs for each."""
    return list(map(getattr, objects, repeat(name), repeat(None)))


def build(model: type[M], **columns: Iterable[Any]) -> Iterator[M]:
    """Objects from the columns of some of their fields. No Python runs for each."""
    fields = msgspec.structs.fields(model)
    return map(model, *(columns.get(field.name, repeat(field.default)) for field in fields))
