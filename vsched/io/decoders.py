"""Decoders that fail on a field they have not met, so that misspellings are found at no cost per object.

They decode into subclasses of the models that forbid unknown fields. When one fails, the reader inspects that
object. A field that turns out to be harmless is learned: it is added to the subclass, with a type that keeps
little of it, and fails no more.
"""

import functools
import typing
from collections import defaultdict
from typing import Any, Literal

import msgspec
from msgspec.json import Decoder

from vsched.objects.base import Model
from vsched.objects.meta import Object
from vsched.objects.pod import Pod, PodStatus, Present
from vsched.validation.fields import Unknown, is_model, without_none
from vsched.validation.spelling import UNCHECKED

_MOST_LEARNED = 200  # for each model, since decoding looks through a model's fields one by one


class _Array(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Any array, without its items."""


# The type that a learned field gets, by the type of the value that it was first seen with.
_SKIPPED: dict[type, Any] = {dict: Present, list: _Array}
# Narrower types for two fields of a pod. A literal is decoded without making a string each time.
_POD_LITERALS: dict[str, Any] = {"kind": Literal["Pod", ""] | None, "api_version": Literal["v1", ""] | None}


class PodOutline(Object, frozen=True, kw_only=True):
    """A pod with each field of its spec left as text."""

    spec: dict[str, msgspec.Raw]
    status: PodStatus | None = None


class Decoders:
    """The strict decoders of one reader, and the fields that they have learned."""

    def __init__(self) -> None:
        # The harmless fields that each model lacks, with their types.
        self._learned: dict[type[Model], dict[str, Any]] = defaultdict(dict)
        # Each model's current subclass, after the list of fields that it was made with.
        self._subclasses: dict[type[Model], tuple[list[Any], type]] = {}
        self._decoders: dict[Any, Decoder[Any]] = {}  # by annotation

    def of(self, annotation: Any) -> "Decoder[Any]":
        """Return the decoder for a type. Ask again after `learn`, which replaces the decoders."""
        if annotation not in self._decoders:
            self._decoders[annotation] = Decoder(self._strict(annotation))
        return self._decoders[annotation]

    def learn(self, field: Unknown) -> None:
        """Make the decoders accept a field that its model lacks."""
        learned = self._learned[field.model]
        # msgspec cannot name a field that needs escapes in JSON.
        if field.name not in learned and field.name.isidentifier() and len(learned) < _MOST_LEARNED:
            learned[field.name] = _SKIPPED.get(type(field.value), str | int | float | bool)
            self._decoders.clear()

    def _strict(self, annotation: Any) -> Any:
        """Return an annotation in which each checked model is replaced by its subclass."""
        if (inner := without_none(annotation)) != annotation:
            return self._strict(inner) | None
        if typing.get_origin(annotation) is tuple:
            return tuple[self._strict(annotation.__args__[0]), ...]  # type: ignore[misc]
        if is_model(annotation) and annotation not in UNCHECKED:
            return self._subclass(annotation)
        return annotation

    def _subclass(self, model: type[Model]) -> type:
        """Return a model's subclass that forbids unknown fields. It is remade when its fields change."""
        is_pod = model in (Pod, PodOutline)
        literals = _POD_LITERALS if is_pod else {}
        learned = self._learned[Pod if is_pod else model]
        # The attribute, type, default and JSON name of each field. All of the model's are declared again,
        # since keyword-only fields go last, and the order must stay the model's.
        wanted = [
            (each.name, literals.get(each.name) or self._strict(each.type), each.default, each.encode_name)
            for each in _fields(model)
        ]
        # A learned field defaults to False, since packing counts the fields of a volume that are None.
        wanted += [(f"_{name}", kind, False, name) for name, kind in learned.items()]
        if model not in self._subclasses or self._subclasses[model][0] != wanted:
            fields = [
                (name, kind, msgspec.field(default=default, name=key)) for name, kind, default, key in wanted
            ]
            made = msgspec.defstruct(
                model.__name__, fields, bases=(model,), forbid_unknown_fields=True, kw_only=True
            )
            self._subclasses[model] = wanted, made
        return self._subclasses[model][1]


@functools.cache
def plain(annotation: Any) -> "Decoder[Any]":
    """Return an ordinary decoder for a type, which skips unknown fields."""
    return Decoder(annotation)


@functools.cache
def _fields(model: type[Model]) -> tuple[msgspec.structs.FieldInfo, ...]:
    return msgspec.structs.fields(model)
