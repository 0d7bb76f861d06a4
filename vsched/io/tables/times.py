"""Parse whole columns of times."""

import contextlib

import polars as pl

from vsched.objects.times import MOST_SECONDS, PER_SECOND, parse_duration

AMBIGUOUS = "{} may be a fraction or thousands; write it without the separator"
_FORMS = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d")


def instants(cells: pl.Series, decimal_comma: bool) -> pl.DataFrame:
    """Return times as `seconds` since 1970 and further `micros`, with null for what is no time.

    A time without a zone is in UTC.
    """
    if cells.dtype in (pl.Datetime, pl.Date):
        return _split(cells.dt.epoch("us"))
    if cells.dtype == pl.Duration:
        cells = (cells.dt.total_microseconds() / PER_SECOND).cast(pl.String)
    text = _as_text(cells, decimal_comma)
    whole = text.str.extract(r"^([0-9]{1,18})$").cast(pl.Int64)
    if whole.null_count() == text.null_count():
        return pl.DataFrame({"seconds": whole}).with_columns(micros=pl.lit(0, pl.Int64))
    zoned = pl.lit(text).str.replace(" ", "T").str.replace(r"(?i)\s*(Z|UTC)$", "+00:00")
    iso = pl.when(zoned.str.contains(r"^[0-9]{4}-")).then(zoned)
    dates = [iso.str.to_datetime(form, time_unit="us", strict=False).dt.epoch("us") for form in _FORMS]
    parts = _split(pl.select(pl.coalesce(_micros(text, 9e12), *dates)).to_series())
    return parts.with_columns(pl.coalesce(whole, "seconds").alias("seconds"), pl.col("micros").fill_null(0))


def durations(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    """Return run times as microseconds, with null for what `parse_duration` refuses."""
    if cells.dtype == pl.Duration:
        cells = (cells.dt.total_microseconds() / PER_SECOND).cast(pl.String)
    text = _as_text(cells, decimal_comma)
    plain = _micros(text, MOST_SECONDS)
    others = {}
    for cell in text.filter(plain.is_null()).drop_nulls().unique().to_list():
        with contextlib.suppress(ValueError):
            others[cell] = parse_duration(cell)
    if not others:
        return plain
    return plain.fill_null(text.replace_strict(others, default=None, return_dtype=pl.Int64))


def ambiguous(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    """Return whether each cell is like 1.500, in a column where no other shows that mark to be decimal."""
    found = pl.repeat(False, len(cells), eager=True)
    for mark in ".," if decimal_comma and cells.dtype == pl.String else "":
        grouped = cells.str.contains(f"^[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$").fill_null(False)
        if not (cells.str.contains(f"^[0-9]+[{mark}][0-9]+$") & ~grouped).any():
            found |= grouped
    return found


def numbers(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    """Return cells as numbers, with null for what is none."""
    return _as_text(cells, decimal_comma).cast(pl.Float64, strict=False).fill_nan(None)


def _as_text(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    """Return cells with a point for a decimal comma. Those of a type that holds no time become null."""
    if cells.dtype != pl.String:
        return pl.Series(dtype=pl.String).extend_constant(None, len(cells))
    return cells.str.replace(r"^([0-9]+),([0-9]+)$", "${1}.${2}") if decimal_comma else cells


def _micros(text: pl.Series, most: float) -> pl.Series:
    """Return numbers of seconds from 0 to `most` as microseconds, and null for any other text."""
    seconds = pl.lit(text.cast(pl.Float64, strict=False))
    valid = pl.when(seconds.is_between(0, most)).then(seconds)
    whole = valid.floor()
    micros = whole.cast(pl.Int64) * PER_SECOND + ((valid - whole) * PER_SECOND).round().cast(pl.Int64)
    return pl.select(micros).to_series()


def _split(micros: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"seconds": micros // PER_SECOND, "micros": micros % PER_SECOND})
