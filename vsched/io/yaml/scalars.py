"""What an unquoted scalar means to kubectl: YAML 1.1 without base 60 and dates, with Go's numbers."""

import math
import re
import struct

Scalar = str | int | float | bool | None


def _spellings(*words: str) -> list[str]:
    return [spelling for word in words for spelling in (word, word.capitalize(), word.upper())]


# The unquoted words that are not strings.
WORDS: dict[str, Scalar] = {
    **dict.fromkeys(_spellings("y", "yes", "true", "on"), True),
    **dict.fromkeys(_spellings("n", "no", "false", "off"), False),
    **dict.fromkeys(_spellings("", "~", "null"), None),
    **{sign + "." + word: float(sign + word) for sign in ("", "+", "-") for word in _spellings("inf")},
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
}

_PREFIXED = re.compile(r"[-+]?0(?:[xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)")
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_DECIMAL = re.compile(r"[-+]?[0-9]{1,20}")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")


def resolve(text: str) -> Scalar:
    """Return the value of an unquoted scalar."""
    if text in WORDS:
        return WORDS[text]
    if text[0] not in "+-.0123456789" or text.startswith("._"):
        return text
    digits = text.replace("_", "")
    integer = _integer(digits)
    if integer is not None and -(2**63) <= integer < 2**64:
        return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return text


def _integer(digits: str) -> int | None:
    """Read an integer as Go does, where a leading 0 means octal. Return None for any other text."""
    if _PREFIXED.fullmatch(digits):
        return int(digits, 0)
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    return int(digits) if _DECIMAL.fullmatch(digits) else None


def as_value(scalar: Scalar) -> Scalar:
    """Return a scalar as JSON holds it. As in Go, a whole float becomes an integer, so `1e3` is a count."""
    if isinstance(scalar, float):
        if not math.isfinite(scalar):
            raise ValueError(f"{scalar} has no JSON form; quote it if it is text")
        if scalar.is_integer() and abs(scalar) < 2**63:
            return int(scalar)
    return scalar


def as_key(scalar: Scalar) -> str:
    """Return the string that kubectl makes of a scalar that is a mapping's key."""
    if scalar is None:
        raise ValueError("a key cannot be null")
    if isinstance(scalar, bool):
        return str(scalar).lower()
    return _float_key(scalar) if isinstance(scalar, float) else str(scalar)


def _float_key(number: float) -> str:
    """Print a float as kubectl does for a key: with the fewest digits that identify it in 32 bits."""
    if math.isnan(number):
        return ".nan"
    if abs(number) >= 3.4e38:
        return ".inf" if number > 0 else "-.inf"
    single = struct.pack("f", number)
    digits = next(n for n in range(1, 18) if struct.pack("f", float(f"{number:.{n}g}")) == single)
    rounded = float(f"{number:.{digits}g}")
    # Below a million, Go prints no positive exponent.
    precision = digits if abs(number) >= 1e6 else max(digits, 6)
    return f"{rounded:.{precision}g}"
