"""Finds the gangs that lose members and are left below their minimum."""

import numpy as np

from vsched.columns.arrays import Ints, expand
from vsched.columns.catalog import Catalog
from vsched.engine.batch import Decisions
from vsched_kernels.columns.tables import NONE


def broken_gangs(catalog: Catalog, decisions: Decisions, gone: Ints) -> Ints:
    """Return the gang of each pod that has lost its node, if that is short once a batch is done, or NONE.

    A gang is short if it has fewer members on nodes than its minimum, or a pod set has fewer than its own.
    """
    gangs = catalog.pods.array["gang"][gone]
    hit = np.unique(gangs[gangs != NONE])
    rows = catalog.gangs.array[hit]
    is_short = decisions.gangs["members"][hit] < rows["min_members"]
    owners, pod_sets = expand(rows["pod_sets"])
    minimums = catalog.pod_sets.array["min_members"][pod_sets]
    is_short[owners[decisions.pod_set_members[pod_sets] < minimums]] = True
    return np.where(np.isin(gangs, hit[is_short]), gangs, NONE)
