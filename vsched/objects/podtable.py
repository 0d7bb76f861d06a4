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
KEY = ["namespace", "name"]
EXTRA = "extra"  # an optional column: a struct of the cells that only plugins read, under their own headers
SOME_NODE = "*"  # the nodeName in a template of placed pods


def plain_header(header: str) -> str:
    """Return the header of an extra column without its case and punctuation, which do not matter."""
    return re.sub(r"[\s_().-]", "", header.lower())


@dataclass
class PodTable:
    """The pods of one table or snapshot.

    The rows of one template share a namespace, and either all have a node or none has.
    """

    source: str  # the file's name, for messages
    templates: list[Pod]  # pods without the values that SCHEMA has a column for
    rows: pl.DataFrame  # one for each pod, with the columns of SCHEMA, and perhaps EXTRA

    def firsts(self) -> pl.DataFrame:
        """Return the first row of each template that has rows."""
        return self.rows.filter(self.rows["template"].is_first_distinct())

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
