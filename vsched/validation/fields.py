"""Find every fault in one object. This is slow, so it runs only where the quick decoder has failed."""

import functools
import types
import typing
from typing import Any, Literal, NamedTuple

import msgspec

from vsched.objects.base import Model
from vsched.objects.fields import field_error
from vsched.objects.pod import PodSpec
from vsched.objects.quantity import Quantity, millis
from vsched.objects.rules import RAW_TYPES
from vsched.validation import spelling


class Unknown(NamedTuple):
    """A field of the input that its model does not declare."""

    model: type[Model]
    name: str  # as it is spelt in the input
    value: object
    problem: str | None  # a message with the field's path, if the field looks like a mistake


class _Field(NamedTuple):
    """A field that a model declares."""

    annotation: Any
    required: bool


class Inspection:
    """The result of walking a decoded JSON value beside the model that it should fit.

    `errors` has a message for each invalid field, and `unknown` the fields that the models lack. `cleaned` is
    the value without nulls and unknown fields, and decodes into the model unless there are errors.
    """

    def __init__(self, value: object, model: type[Model]) -> None:
        self.errors: list[str] = []
        self.unknown: list[Unknown] = []
        self.cleaned = self._value(value, model, "")

    def _value(self, value: Any, annotation: Any, path: str) -> Any:
        """Check a value of any type against its annotation, and return it cleaned."""
        annotation = without_none(annotation)
        origin = typing.get_origin(annotation)
        arguments = typing.get_args(annotation)
        if is_model(annotation) and isinstance(value, dict):
            return self._struct(value, annotation, path)
        if origin is tuple and isinstance(value, list):
            return [
                self._value(item, arguments[0], f"{path}[{index}]")
                for index, item in enumerate(value)
                if item is not None
            ]
        if origin is dict and isinstance(value, dict):
            # As in Go, null in a map is the zero value.
            zero = "0" if arguments[1] == Quantity else {} if is_model(arguments[1]) else ""
            return {
                key: self._value(zero if item is None else item, arguments[1], f"{path}.{key}")
                for key, item in value.items()
            }
        if isinstance(value, float) and value.is_integer() and annotation is not str:
            value = int(value)  # as kubectl would send it
        if annotation is not msgspec.Raw:
            self._check(value, annotation, path)
        return value

    def _struct(self, value: dict[str, Any], model: type[Model], path: str) -> dict[str, Any]:
        """Check a mapping against a model's fields, and return it cleaned."""
        fields = _fields(model)
        earlier_errors = len(self.errors)
        cleaned = {}
        for name, item in value.items():
            inner = f"{path}.{name}" if path else name
            if item is None:
                continue
            if name in fields:
                cleaned[name] = self._value(item, fields[name].annotation, inner)
            elif model not in spelling.UNCHECKED:
                problem = spelling.suspect(model, name)
                self.unknown.append(Unknown(model, name, item, problem and f"{inner}: {problem}"))
        for name, field in fields.items():
            if field.required and name not in cleaned:
                self.errors.append(f"{path}.{name}: missing".lstrip("."))
        # A model's own check compares its fields, so it needs all of them to be valid.
        if hasattr(model, "__post_init__") and len(self.errors) == earlier_errors:
            self._check(cleaned, model, path)
        return cleaned

    def _check(self, value: Any, annotation: Any, path: str) -> None:
        """Note an error if msgspec refuses a value, with advice for the common slips."""
        try:
            msgspec.convert(value, annotation)
            if annotation == Quantity:
                millis(value)
        except msgspec.ValidationError as error:
            problem = str(field_error(error, path))
            if typing.get_origin(annotation) is Literal:
                allowed = ", ".join(filter(None, annotation.__args__))
                problem = f"{path}: {value!r:.60} is not one of {allowed}"
            elif annotation is str and isinstance(value, int | float):
                problem += "; put it in quotes"
            elif problem.endswith("expected int, got str") and value.lstrip("-").isdecimal():
                problem += "; take off the quotes"
            self.errors.append(problem)
        except ValueError as error:
            self.errors.append(f"{path}: {error}")


def is_model(annotation: object) -> bool:
    """Return whether an annotation is a subclass of Model."""
    return isinstance(annotation, type) and issubclass(annotation, Model)


def without_none(annotation: Any) -> Any:
    """Return `X` for the annotation `X | None`, and any other annotation as it is."""
    if typing.get_origin(annotation) not in (types.UnionType, typing.Union):
        return annotation
    members = [each for each in typing.get_args(annotation) if each is not types.NoneType]
    return functools.reduce(lambda left, right: left | right, members)


@functools.cache
def _fields(model: type[Model]) -> dict[str, _Field]:
    """Return a model's fields by their names in JSON. A raw field has the type that its text holds."""
    raw = RAW_TYPES if model is PodSpec else {}
    return {
        field.encode_name: _Field(raw.get(field.name, field.type), field.required)
        for field in msgspec.structs.fields(model)
    }
