"""Parse the columns of a pod table that make its rows jobs: their times, their members and their queue."""

from typing import Any

import polars as pl

from vsched.errors import InputError
from vsched.io.tables import columns
from vsched.io.tables.checked import CheckedRows
from vsched.io.tables.times import AMBIGUOUS, ambiguous, durations, instants
from vsched.objects.gangs import POD_GROUP_LABEL
from vsched.objects.kueue import GROUP_LABEL
from vsched.objects.pod import Pod
from vsched.objects.podtable import MOST_MEMBERS, TOTALS
from vsched.objects.store import Store
from vsched.objects.times import MOST_SECONDS, TOO_LATE, parse_duration


def read_arrivals(rows: CheckedRows, store: Store) -> None:
    """Parse `created` into seconds, and add `micros` if any has a fraction."""
    rows.refuse("created", _is_ambiguous(rows, "created"), AMBIGUOUS)
    rows.frame = rows.frame.hstack(instants(rows.frame["created"], rows.sheet.decimal_comma))
    is_given, seconds = pl.col("created").is_not_null(), pl.col("seconds")
    if rows.frame["created"].dtype == pl.String:
        rows.refuse("created", pl.col("created").str.contains(r"^-[0-9.]"), "{} is negative")
    problem = "{} is not a time such as 2025-01-31T12:00:00Z, or seconds since 1970"
    rows.refuse("created", is_given & seconds.is_null(), problem)
    bad_times = store.bad_times
    if "created" in rows.headers:
        bad_times += rows.faults("created", ~is_given & ~pl.col("placed"), "missing")
    bad_times += rows.faults("created", seconds < 0, "{} is before 1970")
    bad_times += rows.faults("created", seconds > MOST_SECONDS, f"{{}} {TOO_LATE}")
    unused = ["seconds"] if rows.frame["micros"].max() else ["seconds", "micros"]
    rows.frame = rows.frame.with_columns(created=seconds).drop(unused)


def read_durations(rows: CheckedRows, store: Store) -> None:
    """Parse `duration`. Only a replay reads it, so only a replay refuses a bad cell."""
    if "duration" not in rows.headers:
        return
    if "duration" not in rows.frame:
        rows.frame = rows.frame.with_columns(duration=pl.lit(None, pl.String))
    parsed = durations(rows.frame["duration"], rows.sheet.decimal_comma)
    is_empty = pl.col("duration").is_null()
    store.bad_times += rows.faults("duration", _is_ambiguous(rows, "duration"), AMBIGUOUS)
    store.empty_durations += rows.faults("duration", is_empty & ~pl.col("placed"), "missing")
    store.bad_times += rows.faults("duration", ~is_empty & pl.lit(parsed).is_null(), _why_no_duration)
    rows.frame = rows.frame.with_columns(duration=parsed)


def read_counts(rows: CheckedRows) -> None:
    """Parse `members` and the totals, of which a row may give one."""
    fields = [field for field in ("members", *TOTALS) if field in rows.frame]
    for field in ("queue", *fields):
        if field in rows.frame and rows.frame[field].dtype != pl.String:
            raise InputError(f"{rows.sheet.name}: column {rows.headers[field]} must be text or numbers")
    for number, field in enumerate(fields):
        count = pl.col(field).str.extract(r"^\+?([0-9]{1,18})(?:[.,]00?)?$").cast(pl.Int64)
        is_given, least = pl.col(field).is_not_null(), int(field == "members")
        is_valid = count.is_between(least, MOST_MEMBERS).fill_null(False)
        rows.refuse(
            field, is_given & ~is_valid, f"{{}} is not a whole number from {least} to {MOST_MEMBERS:,}"
        )
        amounts = [each for each in rows.frame.columns if _resource(each) == TOTALS.get(field, "")]
        for other in fields[:number] + amounts:
            both = is_given & pl.col(other).is_not_null()
            rows.refuse(field, both, f"cannot be given with {rows.headers[other]}")
        rows.frame = rows.frame.with_columns(count)


def refuse_two_gangs(rows: CheckedRows, templates: list[Pod]) -> None:
    """Refuse the rows that would be a gang by themselves, and whose labels name another."""
    labels = (pod.metadata.labels or {} for pod in templates)
    grouped = [number for number, own in enumerate(labels) if POD_GROUP_LABEL in own or GROUP_LABEL in own]
    for field in ("members", *TOTALS):
        if grouped and field in rows.frame:
            both = (pl.col(field) > 1) & pl.col("template").is_in(grouped)
            rows.refuse(field, both, "cannot be given with a label that names a pod group")


def _is_ambiguous(rows: CheckedRows, field: str) -> pl.Expr:
    """Do `ambiguous` for a field, unless a mapping has done that for the cells that it came from."""
    return pl.lit(ambiguous(rows.frame[field], rows.sheet.decimal_comma and field not in rows.sheet.mapped))


def _resource(field: str) -> str | None:
    """Return the resource that a field gives, if any."""
    found = columns.resource_of(field)
    return found[0] if found else None


def _why_no_duration(cell: Any) -> str:
    """Return what is wrong with a cell that is no run time."""
    try:
        parse_duration(str(cell))
    except ValueError as error:
        return str(error)
    return f"{cell!r:.80} is a time of day or a date, and not a run time"
