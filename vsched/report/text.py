"""Small helpers for text that people read."""

import re
import shutil
import textwrap

from vsched.features import VersionSource

# Control characters, line separators, and the marks that change the direction of text.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_DEFAULT_WIDTH = 110  # where there is no terminal, and COLUMNS is not set
_LEAST_WIDTH = 60


def printable(text: str) -> str:
    """Escape control characters, so that a name from the input cannot forge lines or steer a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 pod" and "1,200 pods"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def terminal_width() -> int:
    """Return how many columns the output may take: COLUMNS, or else those of the terminal."""
    return max(_LEAST_WIDTH, shutil.get_terminal_size((_DEFAULT_WIDTH, 0)).columns)


def wrap(text: str, width: int, indent: str = "", later_indent: str = "") -> list[str]:
    """Break text into lines at spaces. A word that is too long stays whole, and loses its indent."""
    if len(indent) + len(text) <= width:
        return [indent + text] if text else []
    lines = textwrap.wrap(
        text,
        width,
        initial_indent=indent,
        subsequent_indent=later_indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line if len(line) <= width else line.lstrip() for line in lines]


def version_sentence(version: str, source: VersionSource) -> str:
    """Say which release an answer is for, and if that is a guess, how to correct it."""
    reasons = {
        "given": "",
        "server": ", the API server's version",
        "kubelet": ", a guess from the newest kubelet; --kubernetes-version sets it",
        "default": ", the default; --kubernetes-version sets another",
    }
    return f"Decided as Kubernetes {version}{reasons[source]}."
