"""Many pods as the columns of a frame. What they have in common is held once, in templates."""

import re
from dataclasses import dataclass

import polars as pl
from msgspec.structs import replace

from vsched.objects.pod import Pod, PodSpec

SCHEMA = pl.Schema(
    {
        "template": pl.Int64,  # an index into PodTable.templates
        "namespace": pl.String,
        "name": pl.String,
        "uid": pl.String,
        "node": pl.String,  # null for a pending pod
        "created": pl.Int64,  # creationTimestamp, in seconds since 1970
        "started": pl.Int64,  # status.startTime, likewise
        "position": pl.Int64,  # how many pods the input has before this one
    }
)
# The columns that a table of jobs may have beside those. Any cell may be null.
TRACE = pl.Schema(
    {
        "micros": pl.Int64,  # how many microseconds after `created` it arrives
        "duration": pl.Int64,  # in microseconds, or NEVER
        "queue": pl.String,
        "members": pl.Int64,  # how many pods the row stands for
        "total_cpu": pl.Int64,  # what all its members request together, if vsched is to choose how many
        "total_gpu": pl.Int64,
    }
)
TOTALS = {"total_cpu": "cpu", "total_gpu": "nvidia.com/gpu"}  # the resource of each such column
# What the catalog keeps of such a table. By then each member has a row, with its first name in `job`.
PACKED = pl.Schema(
    {"job": pl.String, "created": pl.Int64}
    | {name: TRACE[name] for name in ("micros", "duration", "queue", "members")}
)
MOST_MEMBERS = 1_000_000  # of one row
MOST_PODS = 5_000_000  # of all tables, with their members
KEY = ["namespace", "name"]
EXTRA = "extra"  # an optional column: a struct of the cells that only plugins read, under their own headers
SOME_NODE = "*"  # the nodeName in a template of placed pods


def plain_header(header: str) -> str:
    """Return the header of an extra column without its case and punctuation, which do not matter."""
    return re.sub(r"[\s_().-]", "", header.lower())


def as_text(cells: pl.Series) -> pl.Series:
    """Return an extra column as text without padding, with null for an empty cell."""
    if cells.dtype.is_float():  # pandas writes NaN for an empty cell
        cells = cells.fill_nan(None)
    elif cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    elif cells.dtype == pl.Boolean:
        cells = cells.cast(pl.Int8)
    return cells.cast(pl.String).str.strip_chars().replace("", None)


@dataclass
class PodTable:
    """The pods of one table or snapshot.

    The rows of one template share a namespace, and either all have a node or none has.
    """

    source: str  # the file's name, for messages
    templates: list[Pod]  # pods without the values that SCHEMA has a column for
    rows: pl.DataFrame  # one for each pod, with the columns of SCHEMA, perhaps some of TRACE, and EXTRA

    def firsts(self) -> pl.DataFrame:
        """Return the first row of each template that has rows."""
        return self.rows.filter(self.rows["template"].is_first_distinct())

    def trace_columns(self) -> list[str]:
        """Return the columns of TRACE that it has."""
        return [name for name in TRACE if name in self.rows]

    def replace_specs(self, specs: dict[tuple[str, str], PodSpec]) -> None:
        """Give the rows that have one of these keys a new template, with that spec."""
        numbers = self.rows["template"].to_list()
        added: dict[tuple[int, int], int] = {}  # by the old template and the `id` of the spec
        for at, key in enumerate(self.rows.select(KEY).iter_rows()):
            if spec := specs.get(key):
                old = numbers[at]
                numbers[at] = added.setdefault((old, id(spec)), len(self.templates))
                if numbers[at] == len(self.templates):
                    self.templates.append(replace(self.templates[old], spec=spec))
        self.rows = self.rows.with_columns(template=pl.Series(numbers, dtype=pl.Int64))
