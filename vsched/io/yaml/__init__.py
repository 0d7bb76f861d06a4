"""Read and write YAML with the meanings that kubectl gives it."""

import re

from vsched.errors import InputError
from vsched.io.yaml.dialect import with_plain_separators
from vsched.io.yaml.writer import dump_yaml

__all__ = ["dump_yaml", "yaml_to_json"]

# Up to this size, the exact reader is quick enough, and it warns of repeated keys.
_WRITTEN_BY_HAND = 1 << 18
_KIND_OR_SEPARATOR = re.compile(rb"\n(kind:|---|\.\.\.)")


def yaml_to_json(data: bytes, name: str) -> bytes:
    """Convert each document that is not empty to one line of JSON. `name` is for error messages."""
    # Most runs read only JSON, and need no YAML parser.
    from vsched.io.yaml import exact, fast

    data = with_plain_separators(data)
    _check_separators(data, name)
    text = fast.convert(data) if len(data) > _WRITTEN_BY_HAND else None
    return exact.convert(data, name) if text is None else text


def _check_separators(data: bytes, name: str) -> None:
    """Refuse two manifests that `cat` has joined without `---`, since the later would hide the earlier."""
    seen = data.startswith(b"kind:")
    for found in _KIND_OR_SEPARATOR.finditer(data):
        if seen and found[1] == b"kind:":
            line = data.count(b"\n", 0, found.end()) + 1
            raise InputError(f"{name}: line {line}: kind appears twice in one document; is a --- missing?")
        seen = found[1] == b"kind:"
