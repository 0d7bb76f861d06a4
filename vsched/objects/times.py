"""Run times and arrivals, which are held as whole microseconds."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from vsched_kernels.columns.tables import LARGEST

EPOCH = datetime.fromtimestamp(0, UTC)
PER_SECOND = 1_000_000
NEVER = LARGEST  # the run time of what does not end, and the time of what does not happen
MOST_SECONDS = 10**10  # of a run time, and of a time since 1970: about 317 years
EARLIEST_DATE = 10**9  # in 2001. A clock that begins earlier is taken to count from the start of its trace.
TOO_LATE = f"is more than {MOST_SECONDS:,} seconds, which is vsched's limit"

# The microseconds in each unit: Go's, and days.
UNITS = {
    "ns": Decimal("0.001"),
    "us": Decimal(1),
    "µs": Decimal(1),
    "ms": Decimal(1000),
    "s": Decimal(PER_SECOND),
    "m": Decimal(60 * PER_SECOND),
    "h": Decimal(3600 * PER_SECOND),
    "d": Decimal(86400 * PER_SECOND),
}
_NUMBER = r"(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})"
_PART = rf"({_NUMBER})({'|'.join(sorted(UNITS, key=len, reverse=True))})"
_CLOCK = re.compile(rf"(?:([0-9]{{1,9}})-)?([0-9]{{1,9}}):([0-5][0-9]):({_NUMBER})")  # as Slurm prints it


def parse_duration(text: str) -> int:
    """Read a run time: seconds, "1h30m", "01:30:00" or "never". Raise ValueError for anything else."""
    bare = text.strip().removeprefix("-")
    if text.strip().lower() in ("never", "inf"):
        return NEVER
    if re.fullmatch(rf"{_NUMBER}([eE][-+]?[0-9]{{1,3}})?", bare):
        parts = [(bare, "s")]
    elif re.fullmatch(rf"(?:{_PART}){{1,8}}", bare):
        parts = re.findall(_PART, bare)
    elif clock := _CLOCK.fullmatch(bare):
        parts = list(zip(clock.groups("0"), "dhms", strict=True))
    else:
        raise ValueError(f"{text[:80]!r} is not a run time such as 90, 1h30m or never")
    micros = round(sum(Decimal(number) * UNITS[unit] for number, unit in parts))
    if micros and text.strip().startswith("-"):
        raise ValueError(f"{text[:80]!r} is negative")
    if micros > MOST_SECONDS * PER_SECOND:
        raise ValueError(f"{text[:80]!r} {TOO_LATE}")
    return micros


def micros_of(time: datetime) -> int:
    """Return the microseconds since 1970 of a time that has a zone."""
    return (time - EPOCH) // timedelta(microseconds=1)


def format_seconds(micros: int) -> str:
    """Write a time as seconds, so that `parse_duration` gives it back."""
    if micros == NEVER:
        return "never"
    return f"{micros // PER_SECOND}.{micros % PER_SECOND:06d}".rstrip("0").rstrip(".")
