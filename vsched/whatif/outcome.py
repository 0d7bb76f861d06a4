"""The part of a schedule's result that the answer to a question keeps."""

from dataclasses import dataclass

import polars as pl

from vsched.engine.result import Result, Summary
from vsched.objects.devices import IMPLICIT_PREFIX

# The message of a row of `placements`, without what PostFilter says of claims and of preemption.
FILTER_MESSAGE = (
    pl.col("message")
    .str.replace(" preemption: .*", "")
    .str.strip_suffix(" still not schedulable,")
    .str.strip_suffix(" still not schedulable")
)
# Whether a row of `utilisation` counts the devices of a class.
COUNTS_DEVICES = pl.col("resource").str.starts_with(IMPLICIT_PREFIX)


@dataclass(frozen=True, eq=False)
class Outcome:
    """The summary and the frames of a `Result`. Unlike a `Result`, it can be sent to another machine."""

    summary: Summary
    placements: pl.DataFrame
    utilisation: pl.DataFrame


def outcome_of(result: Result) -> Outcome:
    """Build a result's frames now, and return them without the catalog that they came from."""
    return Outcome(result.summary, result.placements, result.utilisation)


def is_gpu(resource: str) -> bool:
    """Tell whether a resource counts GPUs, like nvidia.com/gpu, gpu.intel.com/i915 or nvidia.com/mig-1g.5gb.

    A GPU's memory does not.
    """
    return ("gpu" in resource or "/mig-" in resource) and "mem" not in resource
