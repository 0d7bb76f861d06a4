"""Writes a replay's times for people."""

from datetime import UTC, datetime

from vsched.objects.times import EARLIEST_DATE

_LAST_DATE = 253_402_300_799  # seconds, at the end of the year 9999
_UNITS = ("d", 86400), ("h", 3600), ("m", 60), ("s", 1)


def span(seconds: float | None) -> str:
    """Return a length of time in its two largest units, as in "2h05m". A dash stands for none."""
    if seconds is None:
        return "-"
    if round(seconds, 1) < 60:
        return f"{seconds:.3g}s" if seconds >= 0.001 else "0s"
    whole = round(seconds)
    at = next(at for at, (_, size) in enumerate(_UNITS) if whole >= size)
    (large, size), (small, part) = _UNITS[at : at + 2]
    return f"{whole // size:,}{large}{whole % size // part:02d}{small}"


def has_dates(begin: float) -> bool:
    """Tell whether a clock that begins then counts from 1970, and not from the start of a trace."""
    return begin >= EARLIEST_DATE


def instant(seconds: float | None, dated: bool) -> str:
    """Return a time as a date in UTC, or else as seconds. A dash stands for none."""
    if seconds is None:
        return "-"
    if dated and seconds <= _LAST_DATE:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return f"{seconds:,.3f}".rstrip("0").rstrip(".")


def from_now(seconds: float | None, now: float) -> str:
    """Return a time as seen from another, as in "in 2h05m"."""
    if seconds is None or seconds == now:
        return "never" if seconds is None else "now"
    return f"in {span(seconds - now)}" if seconds > now else f"{span(now - seconds)} ago"
