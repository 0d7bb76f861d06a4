"""Read a log in the Standard Workload Format of the Parallel Workloads Archive, as a table of jobs."""

import re

import polars as pl

from vsched.errors import InputError
from vsched.io.reader import Reader
from vsched.io.sources import Source
from vsched.io.tables.rows import read_rows
from vsched.io.tables.sheet import Sheet, check_length
from vsched.objects.findings import listing, warn
from vsched.objects.node import Node
from vsched.objects.store import SkippedJob
from vsched.objects.times import MOST_SECONDS, PER_SECOND

_FIELD_COUNT = 18
# The fields that are read: each one's place in a line, and its name in the format's definition.
_FIELDS = {
    "name": (0, "job number"),
    "created": (1, "submit time"),
    "duration": (3, "run time"),
    "allocated": (4, "allocated processors"),
    "requested": (7, "requested processors"),
    "status": (10, "status"),
    "queue": (14, "queue number"),
}
_UNKNOWN = -1
_CANCELLED = 5
_PARTS = (2, 3, 4)  # the statuses of a line for one part of a job that was checkpointed or swapped out
_POOL = "pool"  # the name of the node that stands for the whole machine


def read_swf(source: Source, reader: Reader) -> None:
    """Add a log's jobs to the reader's store, and note the size of its machine."""
    name, text = source.name, source.data.decode().lstrip("\ufeff").removesuffix("\x1a")
    text = re.sub(r"\r\n?", "\n", text)
    check_length(name, text.count("\n"))
    jobs = _without_parts(name, _parse(name, text))
    reader.swf_sizes[name] = _header(text, "MaxProcs") or _header(text, "MaxNodes")

    allocated, requested = pl.col("allocated"), pl.col("requested")
    jobs = jobs.with_columns(processors=pl.when(allocated > 0).then(allocated).otherwise(requested))
    jobs = _without_unreplayable(name, jobs, reader)
    if differing := len(jobs.filter(allocated > 0, requested > 0, allocated != requested)):
        warn(f"{name}: jobs take their allocated processors; {differing:,} requested another number")
    cells = jobs.select(
        "name",
        "created",
        "duration",
        total_cpu="processors",
        queue=pl.when(pl.col("queue") >= 0).then("queue"),
    )
    read_rows(Sheet(name, cells, jobs["row"]), "Pod", reader)


def add_pool(reader: Reader) -> None:
    """Add one node with all the processors of the logs' machine, unless the input has nodes."""
    if reader.store[Node]:
        return
    name, size = max(reader.swf_sizes.items(), key=lambda each: each[1])
    if not size:
        raise InputError(
            f"{name}: the input has no nodes, and its header has no line such as '; MaxProcs: 256'"
        )
    # Every job takes a processor, so this limit on pods never binds. No job requests memory.
    pool = pl.DataFrame({"name": [_POOL], "cpu": [size], "memory": ["0"], "pods": [size]})
    read_rows(Sheet.of_frame(name, pool), "Node", reader)


def _header(text: str, key: str) -> int:
    """Return a count from the comments, or 0."""
    found = re.search(
        rf"^[ \t]*;[ \t]*{key}[ \t]*:[ \t]*([0-9]{{1,9}})\b", text, re.MULTILINE | re.IGNORECASE
    )
    return int(found[1]) if found else 0


def _parse(name: str, text: str) -> pl.DataFrame:
    """Return the number of each job's `row` in the file, and its fields. Raises InputError for a bad line."""
    lines = pl.DataFrame({"line": text.split("\n")}).with_columns(row=pl.int_range(1, pl.len() + 1))
    words = pl.col("line").str.replace(";.*", "").str.extract_all(r"\S+")
    lines = lines.select("row", words=words).filter(pl.col("words").list.len() > 0)
    for row, own in lines.filter(pl.col("words").list.len() < _FIELD_COUNT).head(1).rows():
        raise InputError(f"{name}: row {row}: has {len(own)} fields, and a job in SWF has {_FIELD_COUNT}")
    fields = {}
    for field, (place, title) in _FIELDS.items():
        cells = lines["words"].list.get(place)
        values = fields[field] = cells.cast(pl.Float64, strict=False)
        is_missing = (values == _UNKNOWN) & (field in ("name", "created"))
        for is_wrong, problem in (
            (~values.is_finite().fill_null(False), "{} is not a number"),
            (is_missing, "missing"),
            ((values < 0) & (values != _UNKNOWN), "{} is negative"),
            (values > MOST_SECONDS, f"{{}} is more than {MOST_SECONDS:,}, which is vsched's limit"),
        ):
            for at in is_wrong.arg_true().head(1):
                raise InputError(
                    f"{name}: row {lines['row'][at]}: {title}: {problem.format(repr(cells[at])[:80])}"
                )
    return pl.DataFrame(fields).with_columns(lines["row"])


def _without_parts(name: str, jobs: pl.DataFrame) -> pl.DataFrame:
    """Drop the lines for the parts of a job, if another line is for the whole."""
    is_part = pl.col("status").is_in(list(map(float, _PARTS)))
    is_covered = is_part & (~is_part).any().over("name")
    if count := len(jobs.filter(is_covered)):
        warn(f"{name}: passed over {count:,} lines for parts of jobs; each such job runs in one piece")
    return jobs.filter(~is_covered)


def _without_unreplayable(name: str, jobs: pl.DataFrame, reader: Reader) -> pl.DataFrame:
    """Move to `Store.skipped_jobs` the jobs that never ran, or whose run time or size is unknown."""
    reason = (
        pl.when(pl.col("status") == _CANCELLED, pl.col("duration") <= 0)
        .then(pl.lit("it was cancelled before it ran"))
        .when(pl.col("duration") < 0)
        .then(pl.lit("its run time is unknown"))
        .when(pl.col("processors") <= 0)
        .then(pl.lit("its number of processors is unknown"))
    )
    jobs = jobs.with_columns(reason=reason)
    skipped = jobs.drop_nulls("reason")
    reader.store.skipped_jobs += [
        SkippedJob(reader.namespace, f"{number:.0f}", round(created * PER_SECOND), why)
        for number, created, why in skipped.select("name", "created", "reason").rows()
    ]
    for why, rows in (
        skipped.group_by("reason", maintain_order=True).agg(pl.col("row").cast(pl.String)).rows()
    ):
        warn(f"{name}: a job is skipped if {why}: row {listing(rows, 3)}")
    return jobs.filter(pl.col("reason").is_null())
