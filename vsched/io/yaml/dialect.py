"""Bridge the differences between the syntax that kubectl accepts and libyaml's.

Two of them depend on the kind of scalar that a character is in, which only the parser knows. So the character
is swapped for one that libyaml accepts anywhere, and swapped back in each scalar that is built.
"""

import re

# What libyaml says of the two.
REFUSALS = ("found unknown escape character", "found unexpected ':'")

_BACKSLASH, _COLON = "\U0010fffc", "\U0010fffd"  # characters for private use
_ESCAPE = re.compile(rb"\\.")
_COLON_IN_WORD = re.compile(rb"""(?<=[^\s"']):(?=[,\]}])""")
_GLUED_COMMENT = re.compile(rb"\n---#")
_MARKED_START = re.compile(rb"((?:\A|\n)---.*\n(?:[ \t\r]*(?:#.*)?\n)*)\xef\xbb\xbf")


def with_plain_separators(data: bytes) -> bytes:
    """Return text without `---#`, and without the byte order marks of files that were joined.

    kubectl cuts a file into documents before it parses them, and so accepts both.
    """
    if data.startswith(b"---#"):
        data = b"--- " + data[3:]
    data = _GLUED_COMMENT.sub(b"\n--- #", data)
    return data if data.isascii() else _MARKED_START.sub(rb"\1", data)


def disguise(data: bytes) -> bytes | None:
    r"""Swap the backslash of each `\'`, and the colon in each `[a:, b]`. Return None if that is not safe."""
    if _BACKSLASH.encode() in data or _COLON.encode() in data:
        return None
    data = _ESCAPE.sub(lambda found: f"{_BACKSLASH}'".encode() if found[0] == b"\\'" else found[0], data)
    return _COLON_IN_WORD.sub(_COLON.encode(), data)


def restore(scalar: str, is_double_quoted: bool) -> str:
    """Undo `disguise` in a scalar. Only between double quotes is the backslash an escape."""
    return scalar.replace(_BACKSLASH, "" if is_double_quoted else "\\").replace(_COLON, ":")
