"""Words the library's errors as upstream's CEL, which is written in Go, words them."""

import re

from vsched.cel.functions import NO_OVERLOAD, SEMVER, type_name

_REWORDINGS = [
    (r'Key not found in map : "?(.*?)"?', r"no such key: \1"),
    (r"No matching overloads found.*", NO_OVERLOAD),  # upstream may add the function and the types
    (r"divide by zero", "division by zero"),
    (r"Index error: index=(-?\d+) .*", r"index out of bounds: \1"),
    (r"cannot convert string to (\w+)", r"type conversion error from 'string' to '\1'"),
    (r"Type (conversion error .*)", r"type \1"),
]
_NOT_A_BOOL = {
    "string": "unsupported native conversion from string to 'bool'",
    "int": "unsupported type conversion from 'int' to bool",
    SEMVER: "type conversion error from 'Semver' to 'bool'",
}


def upstream_error(error: str) -> str:
    """Return upstream's text for an error of an evaluation, or the library's own for a rare one."""
    text = re.sub("^[A-Z_]+: ", "", error)
    for pattern, wording in _REWORDINGS:
        if found := re.fullmatch(pattern, text, re.DOTALL):
            return found.expand(wording)
    return text


def conversion_error(result: object) -> str:
    """Return upstream's text for a result that is not a bool."""
    name = type_name(result)
    return f"CEL result of type {name} could not be converted to bool: {_NOT_A_BOOL.get(name, NO_OVERLOAD)}"
