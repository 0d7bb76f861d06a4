"""What a question keeps of a schedule."""

from dataclasses import dataclass

import polars as pl

from vsched.engine.result import Result, Summary

# Of a row of `placements`: its message, without the part about preemption.
FILTER_MESSAGE = pl.col("message").str.replace(" preemption: .*", "")


@dataclass(frozen=True, eq=False)
class Outcome:
    """The frames of a `Result`, which unlike it can leave the machine that they were made on."""

    summary: Summary
    placements: pl.DataFrame
    utilisation: pl.DataFrame


def outcome_of(result: Result) -> Outcome:
    return Outcome(result.summary, result.placements, result.utilisation)
