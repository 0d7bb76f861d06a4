"""The fast lane: ryaml, on the pieces of a text that it is sure to read as `exact` does.

ryaml has libyaml's grammar but PyYAML's scalars, and no bound on aliases. What kubectl prints has no anchors
or tags and quotes every doubtful scalar, so a search for those can clear it. The text is cut between
documents and between a List's items: that bounds memory, and an odd scalar slows only its own piece.
"""

import io
import re
from collections.abc import Iterator

import msgspec
import ryaml

from vsched.errors import InputError
from vsched.io.yaml import exact

PIECE_BYTES = 1 << 18
_MAX_BRACKETS = 16_000  # in a piece; ryaml's time is quadratic in how deep they nest

_DOUBTFUL = re.compile(
    rb"""
    # Where a scalar can start. The colon of `nginx:1.2` and the dash of `web-007` are no such place.
    [\n\[{,:?-] (?: (?<![:?-]) | (?=[ \t]) | (?<!\w[:?])(?<!-) ) [ \t]*+
    (?=[-+.0-9yYnNoOtTfF=<!&])
    (?: ! | &[\w-]
      | \d{4}-\d\d?-\d\d?[Tt \t\n,\]}:]
      | (?i:true|false) [ \t]*+ :
      | (?! (?:0|-?[1-9]\d{0,17}) [ \t]*+ (?:[\n,\]}]|:\s) )
        (?: (?i:y|yes|n|no|on|off|[-+]?\.(?:inf|nan)) | = | <<
          | [-+]?_*+0_*+[xXoObB][0-9a-fA-F_]*+
          | (?=[-+.]*+[\d_]) [-+]?[\d_]*+(?::[0-5]?\d)*(?:\.[\d_]*+)?(?:[eE][-+\d_]++)?
        )
        (?: [ \t]*+ (?:[\n,\]}]|:[\s,\[\]{}]) | [ \t]++\# )
    )
    """,
    re.VERBOSE,
)
_UNICODE_BREAK = re.compile("\x85|\u2028|\u2029|\ufeff".encode())
_DOCUMENT_START = re.compile(rb"\n---\s")
_ITEMS = re.compile(rb"^items:\r?\n(?=( *- ))", re.MULTILINE)
_AFTER_ITEMS = re.compile(rb"\n(?![ \r\n#]|-\s)")
_PLACEHOLDER = "the items that were cut out"

_encoder = msgspec.json.Encoder()


def convert(data: bytes) -> bytes | None:
    """None if a piece does not stand alone: the text is invalid, or an alias or a quote spans a cut."""
    out = io.BytesIO()
    try:
        for start, end in _document_runs(data):
            items = _ITEMS.search(data, start, end) if end - start > PIECE_BYTES else None
            if items:
                out.writelines(_list(data, start, items, end))
            else:
                out.write(_piece(data[start:end]))
    except InputError:
        return None
    return out.getvalue()


def _document_runs(data: bytes) -> Iterator[tuple[int, int]]:
    """Ranges that hold whole documents: one, or as many as fit in a piece."""
    start = previous = 0
    for end in [*(match.start() + 1 for match in _DOCUMENT_START.finditer(data)), len(data)]:
        if end - start > PIECE_BYTES and previous > start:
            yield start, previous
            start = previous
        previous = end
    yield start, len(data)


def _list(data: bytes, start: int, items: re.Match[bytes], end: int) -> Iterator[bytes]:
    after = _AFTER_ITEMS.search(data, items.end(), end)
    position, last = items.end(), after.end() if after else end
    envelope = data[start:position] + b"  " + _PLACEHOLDER.encode() + b"\n" + data[last:end]
    aliased = b"*" in data[last:end]  # perhaps to an anchor that an item redefines
    match exact.load(envelope, ""):
        case [{"items": placeholder, **fields}] if placeholder == _PLACEHOLDER and not aliased:
            yield _encoder.encode({**fields, "items": []}).removesuffix(b"]}")
        case _:
            raise InputError("not a plain List")
    while position < last:
        cut = data.find(b"\n" + items[1], position + PIECE_BYTES, last) + 1 or last
        array = _piece(data[position:cut])
        if array.find(b"\n") != len(array) - 1:
            raise InputError("a document starts among the items")
        yield array[1:-2]
        yield b"," if cut < last else b"]}\n"
        position = cut


def _piece(text: bytes) -> bytes:
    return _cleared(text) or exact.convert(text, "")


def _cleared(text: bytes) -> bytes | None:
    if text.count(b"[") + text.count(b"{") > _MAX_BRACKETS:
        return None
    # Most lines of a dump repeat, and hashing them is much faster than searching them.
    lines = b"\n%b\n" % b"\n".join(set(text.splitlines()))
    if _DOUBTFUL.search(lines) or (not lines.isascii() and _UNICODE_BREAK.search(lines)):
        return None
    try:
        documents = ryaml.loads_all(text)
        return _encoder.encode_lines([document for document in documents if document is not None])
    except (ValueError, TypeError, RecursionError):  # the last two from the encoder, for odd keys and depth
        return None
