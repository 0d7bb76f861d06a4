"""Decoders that fail on a field they have not met, so that misspellings are found at no cost per object.

They decode into subclasses of the models. A field that turns out to be harmless is added to the subclass,
with a type that keeps little of it, and fails no more.
"""

import functools
import typing
from collections import defaultdict
from typing import Any

import msgspec
from msgspec.json import Decoder

from vsched.objects.base import Model
from vsched.objects.pod import Present
from vsched.validation.fields import Unknown, is_model, without_none
from vsched.validation.spelling import UNCHECKED

_MOST_LEARNED = 200  # fields of one model; decoding looks through them in turn


class _Array(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Any array, without its items."""


_SKIPPED: dict[type, Any] = {dict: Present, list: _Array}


class Decoders:
    def __init__(self) -> None:
        self._learned: dict[type[Model], dict[str, Any]] = defaultdict(dict)
        self._subclasses: dict[type[Model], tuple[list[Any], type]] = {}
        self._decoders: dict[Any, Decoder[Any]] = {}

    def of(self, annotation: Any) -> "Decoder[Any]":
        if annotation not in self._decoders:
            self._decoders[annotation] = Decoder(self._closed(annotation))
        return self._decoders[annotation]

    def learn(self, field: Unknown) -> None:
        learned = self._learned[field.model]
        # msgspec cannot name a field that needs escapes in JSON.
        if field.name not in learned and field.name.isidentifier() and len(learned) < _MOST_LEARNED:
            learned[field.name] = _SKIPPED.get(type(field.value), str | int | float | bool)
            self._decoders.clear()

    def _closed(self, annotation: Any) -> Any:
        if (inner := without_none(annotation)) != annotation:
            return self._closed(inner) | None
        if typing.get_origin(annotation) is tuple:
            return tuple[self._closed(annotation.__args__[0]), ...]  # type: ignore[misc]
        return (
            self._subclass(annotation) if is_model(annotation) and annotation not in UNCHECKED else annotation
        )

    def _subclass(self, model: type[Model]) -> type:
        wanted = [
            (each.name, closed, each.default, each.encode_name)
            for each in _fields(model)
            if (closed := self._closed(each.type)) != each.type
        ]
        # These are never None, since the packer counts a volume's fields that are.
        wanted += [(f"_{name}", kind, False, name) for name, kind in self._learned[model].items()]
        if model not in self._subclasses or self._subclasses[model][0] != wanted:
            fields = [
                (name, kind, msgspec.field(default=default, name=key)) for name, kind, default, key in wanted
            ]
            made = msgspec.defstruct(model.__name__, fields, bases=(model,), forbid_unknown_fields=True)
            self._subclasses[model] = wanted, made
        return self._subclasses[model][1]


@functools.cache
def plain(annotation: Any) -> "Decoder[Any]":
    return Decoder(annotation)


@functools.cache
def _fields(model: type[Model]) -> tuple[msgspec.structs.FieldInfo, ...]:
    return msgspec.structs.fields(model)
