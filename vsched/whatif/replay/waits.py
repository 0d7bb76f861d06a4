"""How long jobs wait, by queue and by size."""

from typing import Any

import polars as pl

_PERCENTILES = 50, 90, 99


def overall(jobs: pl.DataFrame) -> dict[str, Any]:
    """Return the measures of all jobs together."""
    return jobs.select(_measures()).row(0, named=True)


def by_queue(jobs: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each queue. Jobs without one are together in the last."""
    return jobs.group_by("queue").agg(_measures()).sort("queue", nulls_last=True)


def by_size(jobs: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each size, from one power of two to the next. `size` is the upper end.

    A job's size is its GPUs if any job has some, and otherwise its CPUs. A job without pods has none.
    """
    resource = "gpu" if jobs["gpu"].max() else "cpu"
    jobs, amount = jobs.drop_nulls(resource), pl.col(resource)
    # The logarithm of a power of two can come out a little too high.
    power = pl.lit(2.0).pow((amount.clip(1).log(2) - 1e-9).ceil())
    size = pl.when(amount > 0).then(power).otherwise(0).alias("size")
    return (
        jobs.group_by(size).agg(_measures()).sort("size").select(pl.lit(resource).alias("resource"), pl.all())
    )


def _measures() -> list[pl.Expr]:
    """Return how many jobs there are and start, and their waits."""
    wait = pl.col("wait")
    return [
        pl.len().cast(pl.Int64).alias("jobs"),
        wait.count().cast(pl.Int64).alias("started"),
        wait.mean().alias("mean"),
        *(wait.quantile(each / 100, "linear").alias(f"p{each}") for each in _PERCENTILES),
        wait.max().alias("max"),
    ]
