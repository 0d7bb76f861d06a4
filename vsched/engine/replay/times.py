"""What a replay is given of each pod's times, and what it finds. Arrays are by row of the catalog's pods."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vsched.cluster.cluster import Ids
from vsched.columns.arrays import Ints
from vsched.engine.fragmentation import Fragmentation


@dataclass(frozen=True)
class Trace:
    """When pods arrive, and for how long they run. A gang has the latest arrival and the longest run."""

    begin: int  # the first instant; a pod that arrived before it is found waiting then
    arrival: Ints
    duration: Ints  # of one whole run, or NEVER
    started: Ints  # of a pod that is on a node at `begin`; if its run is over by then, it ends at `begin`


@dataclass(frozen=True)
class Timeline:
    """What became of each pod."""

    start: Ints  # of its last run, or NEVER if it is left without one
    end: Ints  # of that run, or NEVER
    node: Ids  # the name tag of the node of that run, or NONE
    preemptions: Ints  # how many runs it lost
    lost_runs: Ints  # records of a `pod`, and the `start` and `end` of a run that it lost
    # The columns `pod`, `status` and `message`, for the pods without a run. The status is one of a batch's,
    # or OverQuota.
    unstarted: pl.DataFrame
    fragmentation: Fragmentation  # when the clock stops
    shares: dict[str, NDArray[np.float64]]  # by resource that a plugin shares out: how much each pod takes
    # What a cluster does about quotas and the replay does not, where that bears on the answer.
    caveats: tuple[str, ...] = ()
