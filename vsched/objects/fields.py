"""Decode single fields, with errors that name the field's path."""

import re
from typing import TypeVar

import msgspec

from vsched.objects.quantity import Quantity, ResourceList, millis

T = TypeVar("T")

NULL = msgspec.Raw(b"null")
_MSGSPEC_ERROR = re.compile(r"(?P<problem>.*?)(?: - at (?:`key` in )?`\$(?P<path>.*)`)?", re.DOTALL)


class FieldError(ValueError):
    """A field of an object is invalid. Whoever knows the file and the object adds them."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}" if path else problem)


def field_error(error: msgspec.ValidationError, path: str = "") -> FieldError:
    """Reword an error of msgspec for the user. `path` is where the decoded value lies in its object."""
    parts = _MSGSPEC_ERROR.fullmatch(str(error))
    assert parts is not None
    problem = parts["problem"].replace(" | null", "").replace("`", "")
    return FieldError((path + (parts["path"] or "")).lstrip("."), problem[:1].lower() + problem[1:])


def decode(raw: msgspec.Raw, decoder: "msgspec.json.Decoder[T | None]", path: str) -> T | None:
    """Decode a field that was kept as JSON text, or raise FieldError."""
    try:
        return decoder.decode(raw)
    except msgspec.ValidationError as error:
        raise field_error(error, path) from None


def amount(quantity: Quantity, path: str) -> int:
    """Return a quantity in thousandths, or raise FieldError."""
    try:
        return millis(quantity)
    except ValueError as error:
        raise FieldError(path, str(error)) from None


def amounts(resources: ResourceList | None, path: str) -> dict[str, int]:
    """Return a resource list in thousandths, or raise FieldError."""
    found = {}
    for name, quantity in resources.items() if resources else ():
        try:
            found[name] = millis(quantity)
        except ValueError as error:
            raise FieldError(f"{path}.{name}", str(error)) from None
    return found
