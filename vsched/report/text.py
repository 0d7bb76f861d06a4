"""Small helpers for text that people read."""

import re

# Control characters, line separators, and the marks that change the direction of text.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Escape control characters, so that a name from the input cannot forge lines or steer a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 pod" and "1,200 pods"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
