"""Reading a field so that an error names it."""

import re
from typing import TypeVar

import msgspec

from vsched.objects.quantity import Quantity, ResourceList, millis

T = TypeVar("T")

NULL = msgspec.Raw(b"null")
_AT = re.compile(r"(.*?)(?: - at (`key` in )?`\$(.*)`)?", re.DOTALL)


class FieldError(ValueError):
    """A field of an object is invalid. Whoever knows the file and the object adds them."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}" if path else problem)


def field_error(error: msgspec.ValidationError, path: str = "") -> FieldError:
    parts = _AT.fullmatch(str(error))
    assert parts is not None
    problem = parts[1].replace(" | null", "").replace("`", "")
    return FieldError((path + (parts[3] or "")).lstrip("."), problem[:1].lower() + problem[1:])


def decode(raw: msgspec.Raw, decoder: "msgspec.json.Decoder[T | None]", path: str) -> T | None:
    try:
        return decoder.decode(raw)
    except msgspec.ValidationError as error:
        raise field_error(error, path) from None


def amount(quantity: Quantity, path: str) -> int:
    """A quantity in thousandths."""
    try:
        return millis(quantity)
    except ValueError as error:
        raise FieldError(path, str(error)) from None


def amounts(resources: ResourceList | None, path: str) -> dict[str, int]:
    """A resource list in thousandths."""
    found = {}
    for name, quantity in resources.items() if resources else ():
        try:
            found[name] = millis(quantity)
        except ValueError as error:
            raise FieldError(f"{path}.{name}", str(error)) from None
    return found
