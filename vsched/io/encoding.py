"""Turn the bytes of a file into UTF-8 text. Every reader of files gets its text from here."""

import codecs
import io
import itertools
from collections.abc import Iterator

import charset_normalizer

from vsched.errors import InputError

_UNICODE = ["utf_8", "utf_16"]
# Excel saves CSV in a Windows code page. Latin-1 takes the few bytes that only other code pages define.
_CODE_PAGES = ["cp1252", "latin_1"]
_BINARY_PROBE = 1 << 22  # a NUL among so many first bytes makes a file binary


def to_utf8(name: str, blocks: Iterator[bytes], table: bool) -> bytes:
    """Return a file's text as UTF-8 without a byte order mark, or raise InputError.

    The text is converted a block at a time, so that a large dump is in memory only once. Only a `table` may
    be in a code page.
    """
    if table:  # its one accented letter may be in the last row
        first = b"".join(blocks)
        codec = _codec(first, _UNICODE + _CODE_PAGES)
    else:  # the library decodes all that it is given, and two bytes tell UTF-16 from UTF-8
        first = next(blocks, b"")
        codec = _codec(first[:2], _UNICODE)
    output = io.BytesIO()
    try:
        output.writelines(map(str.encode, codecs.iterdecode(itertools.chain([first], blocks), codec)))
    except UnicodeDecodeError as error:
        if codec == "utf_16":
            raise InputError(f"{name}: not valid UTF-16: {error.reason}") from None
        _refuse_binary(name, error.object)
        line = output.getvalue().count(b"\n") + error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}: line {line}: not valid UTF-8") from None
    text = output.getvalue()
    _refuse_binary(name, text)
    return text


def _codec(sample: bytes, encodings: list[str]) -> str:
    """Return Python's codec for the first of `encodings` that decodes the sample, or else for UTF-8."""
    # Empty chunks turn off the library's statistics, which misjudge short or odd-looking text.
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=encodings, steps=1, chunk_size=0, preemptive_behaviour=False
    )
    match = matches.best()
    return match.encoding if match and match.encoding != "utf_8" else "utf_8_sig"


def _refuse_binary(name: str, data: bytes) -> None:
    if data.find(b"\0", 0, _BINARY_PROBE) >= 0:
        raise InputError(
            f"{name}: a binary file, not JSON, YAML, CSV or Parquet; "
            "if it is UTF-16 text, it is damaged or lacks a byte order mark"
        )
