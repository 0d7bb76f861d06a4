"""The slow, thorough reading of one object, for when the quick one has failed. It finds every fault."""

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
    """A field that its model lacks."""

    model: type[Model]
    name: str
    value: object
    problem: str | None  # with its path, if it looks like a mistake


class Inspection:
    """`cleaned` is the value without nulls and unknown fields. It decodes unless there are `errors`."""

    def __init__(self, value: object, model: type[Model]) -> None:
        self.errors: list[str] = []
        self.unknown: list[Unknown] = []
        self.cleaned = self._value(value, model, "")

    def _value(self, value: Any, annotation: Any, path: str) -> Any:
        annotation = without_none(annotation)
        origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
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
            zero = "0" if arguments[1] == Quantity else ""
            return {
                key: self._value(zero if item is None else item, arguments[1], f"{path}.{key}")
                for key, item in value.items()
            }
        if isinstance(value, float) and value.is_integer() and annotation is not str:
            value = int(value)  # as kubectl would send it
        self._check(value, annotation, path)
        return value

    def _struct(self, value: dict[str, Any], model: type[Model], path: str) -> dict[str, Any]:
        fields, cleaned, known_errors = _fields(model), {}, len(self.errors)
        for name, item in value.items():
            inner = f"{path}.{name}" if path else name
            if item is None:
                continue
            if name in fields:
                cleaned[name] = self._value(item, fields[name][0], inner)
            elif model not in spelling.UNCHECKED:
                problem = spelling.suspect(model, name)
                self.unknown.append(Unknown(model, name, item, problem and f"{inner}: {problem}"))
        for name, (_, required) in fields.items():
            if required and name not in cleaned:
                self.errors.append(f"{path}.{name}: missing")
        if hasattr(model, "__post_init__") and len(self.errors) == known_errors:
            self._check(cleaned, model, path)
        return cleaned

    def _check(self, value: Any, annotation: Any, path: str) -> None:
        try:
            msgspec.convert(value, annotation)
            if annotation == Quantity:
                millis(value)
        except msgspec.ValidationError as error:
            problem = str(field_error(error, path))
            if typing.get_origin(annotation) is Literal:
                problem = (
                    f"{path}: {value!r:.60} is not one of {', '.join(filter(None, annotation.__args__))}"
                )
            elif annotation is str and isinstance(value, int | float):
                problem += "; put it in quotes"
            elif problem.endswith("expected int, got str") and value.lstrip("-").isdecimal():
                problem += "; take off the quotes"
            self.errors.append(problem)
        except ValueError as error:
            self.errors.append(f"{path}: {error}")


def is_model(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Model)


def without_none(annotation: Any) -> Any:
    if typing.get_origin(annotation) not in (types.UnionType, typing.Union):
        return annotation
    members = [each for each in typing.get_args(annotation) if each is not types.NoneType]
    return functools.reduce(lambda left, right: left | right, members)


@functools.cache
def _fields(model: type[Model]) -> dict[str, tuple[Any, bool]]:
    raw = RAW_TYPES if model is PodSpec else {}
    return {
        field.encode_name: (raw.get(field.name, field.type), field.required)
        for field in msgspec.structs.fields(model)
    }
