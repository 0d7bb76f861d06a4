"""Checks the arguments of a replay, and turns its times into microseconds."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, get_args

from vsched.errors import InputError
from vsched.objects.times import MOST_SECONDS, PER_SECOND, micros_of, parse_duration

Order = Literal["greedy", "fifo", "backfill"]
Duration = float | str | timedelta  # seconds, or a text such as "1h30m" or "never"
Instant = float | str | datetime  # seconds, or an ISO time, or "now"
DEFAULT_DEPTH = 1000
_MOST_DEPTH = 2**31 - 1  # more than there can be jobs


@dataclass(frozen=True)
class Settings:
    """How to replay."""

    order: str
    depth: int
    seed: int | None
    default_duration: int | None
    begin: int | None

    @classmethod
    def of(
        cls,
        order: str,
        depth: int,
        seed: int | None,
        default_duration: Duration | None,
        begin: Instant | None,
    ) -> "Settings":
        """Take the arguments as a user gives them. Raises InputError."""
        if order not in get_args(Order):
            raise InputError(f"order {order!r} is not one of {', '.join(get_args(Order))}")
        if depth < 1:
            raise InputError("depth must be at least 1")
        default = None if default_duration is None else _duration(default_duration)
        return cls(order, min(depth, _MOST_DEPTH), seed, default, None if begin is None else _instant(begin))


def _duration(given: Duration) -> int:
    try:
        return parse_duration(str(given.total_seconds() if isinstance(given, timedelta) else given))
    except ValueError as error:
        raise InputError(f"the default duration {error}") from None


def _instant(given: Instant) -> int:
    try:
        if given == "now":
            micros = micros_of(datetime.now(UTC).replace(microsecond=0))
        elif isinstance(given, datetime) or "-" in str(given)[4:5]:
            time = given if isinstance(given, datetime) else datetime.fromisoformat(str(given))
            micros = micros_of(time if time.tzinfo else time.replace(tzinfo=UTC))
        else:
            micros = round(float(given) * PER_SECOND)
        if 0 <= micros <= MOST_SECONDS * PER_SECOND:
            return micros
    except (ValueError, OverflowError):
        pass
    raise InputError(
        f"cannot begin at {given!s:.80}; give now, a time such as 2025-01-31T12:00:00Z, "
        f"or seconds from 0 to {MOST_SECONDS:,}"
    )
