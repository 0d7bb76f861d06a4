"""Read large YAML quickly, with ryaml for the pieces that it is sure to read as `exact` does.

ryaml has libyaml's grammar but PyYAML's scalars, and no bound on aliases. What kubectl prints has no anchors
or tags and quotes every doubtful scalar, so a piece in which a search finds none of those is safe. The text
is cut between documents and between a List's items: that bounds memory, and an odd scalar slows only its own
piece.
"""

import io
import re
from collections.abc import Iterator

import msgspec
import ryaml

from vsched.errors import InputError
from vsched.io.yaml import exact

PIECE_BYTES = 1 << 18  # about how much text is parsed at a time
_MAX_BRACKETS = 16_000  # in a piece; ryaml's time is quadratic in how deep they nest

# A tag, an anchor, or an unquoted scalar that ryaml might read otherwise than kubectl does.
_DOUBTFUL = re.compile(
    rb"""
    # Where a scalar can start. The colon of `nginx:1.2` and the dash of `web-007` are no such place.
    [\n\[{,:?-] (?: (?<![:?-]) | (?=[ \t]) | (?<!\w[:?])(?<!-) ) [ \t]*+
    (?=[-+.0-9yYnNoOtTfF=<!&])
    # A tag or an anchor.
    (?: ! | &[\w-]
      # A date.
      | \d{4}-\d\d?-\d\d?[Tt \t\n,\]}:]
      # A boolean as a key.
      | (?i:true|false) [ \t]*+ :
      # A special word, or a number other than a plain decimal integer, up to the end of the scalar.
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
# The start of a List's items. The group is the indentation and dash that each item starts with.
_ITEMS = re.compile(rb"^items:\r?\n(?=( *- ))", re.MULTILINE)
_AFTER_ITEMS = re.compile(rb"\n(?![ \r\n#]|-\s)")
_PLACEHOLDER = "the items that were cut out"

_encoder = msgspec.json.Encoder()


def convert(data: bytes) -> bytes | None:
    """Convert each document that is not empty to one line of JSON.

    Return None if a piece cannot be read alone: the text is invalid, or an alias or a quote spans a cut.
    """
    out = io.BytesIO()
    try:
        for start, end in _document_runs(data):
            items = _ITEMS.search(data, start, end) if end - start > PIECE_BYTES else None
            if items:
                out.writelines(_convert_list(data, start, items, end))
            else:
                out.write(_convert_piece(data[start:end]))
    except InputError:
        return None
    return out.getvalue()


def _document_runs(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield ranges of bytes that hold whole documents: one, or as many as fit in a piece."""
    start = previous = 0
    for end in [*(match.start() + 1 for match in _DOCUMENT_START.finditer(data)), len(data)]:
        if end - start > PIECE_BYTES and previous > start:
            yield start, previous
            start = previous
        previous = end
    yield start, len(data)


def _convert_list(data: bytes, start: int, items: re.Match[bytes], end: int) -> Iterator[bytes]:
    """Yield the JSON of one large List in parts: first its other fields, then its items piece by piece."""
    after = _AFTER_ITEMS.search(data, items.end(), end)
    position = items.end()
    last = after.end() if after else end  # where the items end
    envelope = data[start:position] + b"  " + _PLACEHOLDER.encode() + b"\n" + data[last:end]
    aliased = b"*" in data[last:end]  # perhaps to an anchor that an item redefines
    match exact.load(envelope, ""):
        case [{"items": placeholder, **fields}] if placeholder == _PLACEHOLDER and not aliased:
            yield _encoder.encode({**fields, "items": []}).removesuffix(b"]}")
        case _:
            raise InputError("not a plain List")
    while position < last:
        cut = data.find(b"\n" + items[1], position + PIECE_BYTES, last) + 1 or last
        array = _convert_piece(data[position:cut])
        if array.find(b"\n") != len(array) - 1:
            raise InputError("a document starts among the items")
        yield array[1:-2]
        yield b"," if cut < last else b"]}\n"
        position = cut


def _convert_piece(text: bytes) -> bytes:
    """Convert a piece with ryaml if that is safe, or else with the exact reader."""
    return _with_ryaml(text) or exact.convert(text, "")


def _with_ryaml(text: bytes) -> bytes | None:
    """Convert a piece with ryaml. Return None if it fails, or might read the piece otherwise."""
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
