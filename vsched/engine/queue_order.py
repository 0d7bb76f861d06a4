"""The order in which a batch's pods are tried."""

from collections.abc import Mapping

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.columns.arrays import column
from vsched_kernels import entries
from vsched_kernels.columns.tables import NONE
from vsched_kernels.state import State


def in_queue_order(s: State, pods: Ids) -> Ids:
    """Return pods sorted by priority, highest first, then by age, and then as they were.

    A gang that has members on nodes and is below its minimum goes first among its priority, since those
    members hold room that is of no use until it is complete.
    """
    begun = _begun_gangs(s)
    if not len(begun) and entries.in_queue_order(s, column(pods, np.int32)):
        return pods.astype(np.int32, copy=False)
    keys = [s.tables.pods["created"][pods]]
    if len(begun):
        keys.append(~np.isin(s.tables.pods["gang"][pods], begun))
    # `~` reverses the order of integers, and unlike `-` it cannot overflow.
    keys.append(~s.placements["priority"][pods])
    return pods[np.lexsort(keys)].astype(np.int32)


def with_failing_members_last(s: State, queue: Ids, failures: Mapping[int, int]) -> Ids:
    """Reorder each gang's members of one priority, so that those with more failures come later.

    `failures` has a count by pod. The members only swap places, so the gang keeps its own in the queue.
    """
    counts = np.zeros(len(s.tables.pods), np.int64)
    counts[list(failures)] = list(failures.values())
    positions = np.flatnonzero(s.tables.pods["gang"][queue] != NONE)
    members = queue[positions]
    alike = s.placements["priority"][members], s.tables.pods["gang"][members]
    reordered = queue.copy()
    reordered[positions[np.lexsort(alike)]] = members[np.lexsort((counts[members], *alike))]
    return reordered


def _begun_gangs(s: State) -> Ids:
    """Return the gangs that have some members on nodes, but fewer than their minimum."""
    minimums = s.tables.gangs["min_members"]
    if not len(minimums):
        return np.empty(0, np.int32)
    members = s.gangs.states["members"][: len(minimums)]
    return np.flatnonzero((members > 0) & (members < minimums)).astype(np.int32)
