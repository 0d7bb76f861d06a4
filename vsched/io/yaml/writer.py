"""Write block-style YAML that kubectl, PyYAML and YAML 1.2 parsers all read back alike.

The libraries leave `y` or `1e3` unquoted, which kubectl takes for a boolean and a number.
"""

import functools
import json
import math
import re

from vsched.io.yaml.scalars import WORDS

# Text that starts with a digit stays plain only with a letter that no number or date has, as in `100m`.
_PLAIN = re.compile(
    r"(?:[A-Za-z/]|(?=[0-9][\w.-]*[g-nG-Np-sP-S]))(?:[\w./@=+(),-]|[: ](?=[\w/(]))*", re.ASCII
)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_MAX_SIMPLE_KEY = 1000  # a parser looks 1,024 characters ahead for the colon


def dump_yaml(value: object) -> bytes:
    """Return one document, made from dicts with string keys, lists, tuples and JSON's scalars."""
    parts: list[str] = []
    _write(value, "", "", parts)
    return "".join(parts).encode()


def _write(value: object, lead: str, indent: str, parts: list[str]) -> None:
    """Append a value's lines to `parts`. `lead` starts the first line, and `indent` the others."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            name = _string(key)
            if len(name) > _MAX_SIMPLE_KEY:
                name = f"? {name}\n{indent}"
            if type(item) is str:
                parts.append(f"{lead}{name}: {_string(item)}\n")
            elif item and isinstance(item, (dict, list, tuple)):
                parts.append(f"{lead}{name}:\n")
                inner = indent + "  " if isinstance(item, dict) else indent
                _write(item, inner, inner, parts)
            else:
                parts.append(f"{lead}{name}: {_leaf(item)}\n")
            lead = indent
    elif isinstance(value, (list, tuple)) and value:
        for item in value:
            _write(item, lead + "- ", indent + "  ", parts)
            lead = indent
    else:
        parts.append(f"{lead}{_leaf(value)}\n")


def _leaf(value: object) -> str:
    """Return the text of a scalar or of an empty collection."""
    if value is None:
        return "null"
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, (list, tuple)):
        return "[]"
    if isinstance(value, dict):
        return "{}"
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            return str(value).replace("inf", ".inf").replace("nan", ".nan")
        text = str(value)
        return text if "." in text else text.replace("e", ".0e")  # PyYAML needs the point
    raise TypeError(f"cannot write {type(value).__name__} as YAML")


@functools.lru_cache(maxsize=1 << 14)
def _string(text: str) -> str:
    """Return a string as it is where no parser can mistake it, and otherwise in double quotes."""
    if _PLAIN.fullmatch(text) and text not in WORDS:
        return text
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text, ensure_ascii=False))
