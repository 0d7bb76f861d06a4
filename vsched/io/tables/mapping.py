"""Maps a trace's own headers and units to vsched's columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from vsched.errors import InputError
from vsched.io.tables import columns
from vsched.io.tables.sheet import Sheet, tidy
from vsched.io.tables.times import AMBIGUOUS, ambiguous, instants, numbers
from vsched.objects.podtable import plain_header
from vsched.objects.times import PER_SECOND, UNITS

_TIME_FIELDS = ("created", "duration")
_TIME_UNITS = UNITS | {"min": UNITS["m"]}
_AMOUNT_UNIT = re.compile(r"m|[kMGT]B?|[KMGT]iB?")


class _Entry(NamedTuple):
    """One entry of a mapping: FIELD=SOURCE:UNIT."""

    field: str
    source: str  # a header, or for a time perhaps two with a minus between them
    unit: str | None

    def headers(self, present: Iterable[str]) -> list[str]:
        """Return the header that it reads among these, or the two; or none if they are not there."""
        by_plain = {plain_header(each): each for each in present}
        minuses = re.finditer("-", self.source) if self.field in _TIME_FIELDS else ()
        for parts in (
            [self.source],
            *([self.source[: at.start()], self.source[at.end() :]] for at in minuses),
        ):
            if all(plain_header(each) in by_plain for each in parts):
                return [by_plain[plain_header(each)] for each in parts]
        return []


class ColumnMapping:
    """Some entries, which apply to each table that has all of their headers."""

    def __init__(self, given: str | Mapping[str, str]) -> None:
        texts = given.split(",") if isinstance(given, str) else [f"{key}={given[key]}" for key in given]
        self._entries = [_parse(text.strip()) for text in texts if text.strip()]
        fields = [each.field for each in self._entries]
        if not fields or len(set(fields)) < len(fields):
            raise InputError(f"the mapping of columns {','.join(texts)!r} must name each column once")
        self._lacking = [each.source for each in self._entries]  # from the table that came nearest

    def fields_in(self, headers: Sequence[str]) -> set[str]:
        """Return the fields that it can take from these headers."""
        return {each.field for each in self._entries if each.headers(headers)}

    def applies_to(self, headers: Sequence[str]) -> bool:
        """Tell whether a table has all the headers that it reads."""
        lacking = [each.source for each in self._entries if not each.headers(headers)]
        self._lacking = min(self._lacking, lacking, key=len)
        return not lacking

    def apply(self, sheet: Sheet) -> Sheet:
        """Return a sheet with the cells of each entry's field, if it applies."""
        if not self.applies_to(sheet.cells.columns):
            return sheet
        mapped, used = dict(sheet.mapped), set(sheet.mapped_headers)
        for entry in self._entries:
            headers = entry.headers(sheet.cells.columns)
            cells = [tidy(sheet.cells[header]) for header in headers]
            if entry.field in _TIME_FIELDS:
                _refuse_ambiguous(sheet, cells)
            mapped[entry.field] = _converted(entry, cells, sheet.decimal_comma).alias("-".join(headers))
            used.update(headers)
        return replace(sheet, mapped=mapped, mapped_headers=frozenset(used))

    def check_used(self) -> None:
        """Raise InputError unless it has applied to some table."""
        if self._lacking:
            raise InputError(
                f"no table has all the mapped columns; the nearest lacks {', '.join(self._lacking)}"
            )


def _parse(text: str) -> _Entry:
    """Read FIELD=SOURCE, FIELD=SOURCE:UNIT or FIELD:UNIT."""
    name, equals, source = text.partition("=")
    source, colon, unit = (source if equals else text).rpartition(":")
    source, unit = (source, unit.strip()) if colon else (unit, "")
    field = columns.field_of(name if equals else source)
    if field is None or field in columns.HISTORY or not source.strip():
        raise InputError(
            f"cannot map {text!r}: expected COLUMN=HEADER[:UNIT], with a column that vsched reads"
        )
    if unit and field in _TIME_FIELDS:
        if unit not in _TIME_UNITS:
            raise InputError(f"cannot map {text!r}: the unit of a time is one of ns, us, ms, s, min, h and d")
    elif unit:
        resource = columns.resource_of(field)
        if resource is None or resource[1] is not None:
            raise InputError(f"cannot map {text!r}: the column {field} takes no unit")
        if not _AMOUNT_UNIT.fullmatch(unit):
            raise InputError(f"cannot map {text!r}: the unit of an amount is a suffix such as m, Mi or G")
    return _Entry(field, source.strip(), unit or None)


def _refuse_ambiguous(sheet: Sheet, times: list[pl.Series]) -> None:
    for cells in times:
        for at in ambiguous(cells, sheet.decimal_comma).arg_true().head(1):
            problem = AMBIGUOUS.format(repr(cells[at]))
            raise InputError(f"{sheet.name}: row {sheet.numbers[at]}: {cells.name}: {problem}")


def _converted(entry: _Entry, cells: list[pl.Series], decimal_comma: bool) -> pl.Series:
    """Return a field's cells in vsched's units. A cell that is no plain number stays as it is."""
    first = cells[0]
    if len(cells) == 1 and (entry.unit is None or first.dtype != pl.String):
        return first
    if entry.field not in _TIME_FIELDS:
        is_plain = numbers(first, decimal_comma).is_not_null()
        return (first + (entry.unit or "").removesuffix("B")).zip_with(is_plain, first)
    seconds = [_seconds(each, entry.unit or "s", decimal_comma) for each in cells]
    unread = [
        pl.when(pl.lit(own).is_null()).then(pl.lit(each).cast(pl.String, strict=False))
        for each, own in zip(cells, seconds, strict=True)
    ]
    value = seconds[0] - seconds[1] if len(seconds) == 2 else seconds[0]
    return pl.select(pl.coalesce(value.round(6).cast(pl.String).str.strip_suffix(".0"), *unread)).to_series()


def _seconds(cells: pl.Series, unit: str, decimal_comma: bool) -> pl.Series:
    """Return numbers of a unit as seconds, and dates as seconds since 1970."""
    scaled = numbers(cells, decimal_comma) * float(_TIME_UNITS[unit] / PER_SECOND)
    if scaled.null_count() == cells.null_count():
        return scaled
    dates = instants(cells, decimal_comma)
    return scaled.fill_null(dates["seconds"] + dates["micros"] / PER_SECOND)
