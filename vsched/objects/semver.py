"""Read the semantic versions that devices have as attributes."""

import json
import re
from functools import lru_cache
from typing import NamedTuple


class Semver(NamedTuple):
    """A version, without its build metadata. Versions sort as these tuples do."""

    major: int
    minor: int
    patch: int
    is_release: bool
    pre_release: tuple[tuple[bool, int | str], ...]  # each identifier, after whether it is not a number


@lru_cache(1024)
def parse_semver(text: str) -> Semver:
    """Parse a version, or raise ValueError with upstream's text, which a selector's error repeats."""
    if not text:
        raise ValueError("Version string empty")
    if text.count(".") < 2:
        raise ValueError("No Major.Minor.Patch elements found")
    major, minor, rest = text.split(".", 2)
    rest, plus, build = rest.partition("+")
    patch, minus, early = rest.partition("-")
    numbers = _number(major, "major number"), _number(minor, "minor number"), _number(patch, "patch number")
    pre_release = tuple(map(_identifier, early.split("."))) if minus else ()
    for part in build.split(".") if plus else ():
        if not part:
            raise ValueError("Build meta data is empty")
        _require("[0-9A-Za-z-]*", part, "build meta data")
    return Semver(*numbers, not minus, pre_release)


def _identifier(text: str) -> tuple[bool, int | str]:
    if not text:
        raise ValueError("Prerelease is empty")
    _require("[0-9A-Za-z-]*", text, "prerelease")
    return (False, _number(text, "numeric PreRelease version")) if text.isdigit() else (True, text)


def _number(text: str, what: str) -> int:
    _require("[0-9]*", text, what)
    if len(text) > 1 and text[0] == "0":
        raise ValueError(f'{what[0].upper()}{what[1:]} must not contain leading zeroes "{text}"')
    if not text or len(text) > 20 or int(text) >= 2**64:
        raise ValueError(
            f'strconv.ParseUint: parsing "{text}": {"value out of range" if text else "invalid syntax"}'
        )
    return int(text)


def _require(pattern: str, text: str, what: str) -> None:
    if not re.fullmatch(pattern, text):
        raise ValueError(f"Invalid character(s) found in {what} {json.dumps(text, ensure_ascii=False)}")
