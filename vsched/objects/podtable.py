"""Many pods as columns. What they have in common is held once, in templates."""

from dataclasses import dataclass

import polars as pl

from vsched.objects.pod import Pod

# `created` and `started` are seconds since 1970. `position` is a pod's place among all pods of the input.
SCHEMA = pl.Schema(
    {
        "template": pl.Int64,
        "namespace": pl.String,
        "name": pl.String,
        "uid": pl.String,
        "node": pl.String,
        "created": pl.Int64,
        "started": pl.Int64,
        "position": pl.Int64,
    }
)
KEY = ["namespace", "name"]
SOME_NODE = "*"  # the nodeName in a template of placed pods


@dataclass
class PodTable:
    """The rows of one template share a namespace, and either all have a node or none has."""

    source: str
    templates: list[Pod]
    rows: pl.DataFrame

    def firsts(self) -> pl.DataFrame:
        """The first row of each template that has rows."""
        return self.rows.filter(self.rows["template"].is_first_distinct())
