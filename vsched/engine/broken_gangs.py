"""Finds the gangs that lose members and are left below their minimum."""

import numpy as np

from vsched.columns.arrays import Ints, expand
from vsched.columns.catalog import Catalog
from vsched.engine.batch import Decisions
from vsched_kernels.columns.tables import NONE


def short_gangs(catalog: Catalog, gangs: Ints, by_gang: Ints, by_pod_set: Ints) -> Ints:
    """Return, once each, those of some gangs that lack members for their minimum or for a pod set's.

    The last two arguments count the members, by row of `Tables.gangs` and of `Tables.pod_sets`.
    """
    distinct = np.unique(gangs[gangs != NONE])
    rows = catalog.gangs.array[distinct]
    is_short = by_gang[distinct] < rows["min_members"]
    owners, pod_sets = expand(rows["pod_sets"])
    is_short[owners[by_pod_set[pod_sets] < catalog.pod_sets.array["min_members"][pod_sets]]] = True
    return np.asarray(distinct[is_short])


def broken_gangs(catalog: Catalog, decisions: Decisions) -> Ints:
    """Return the gang of each victim of a batch if that is short in the end, or else NONE."""
    gangs = catalog.pods.array["gang"][decisions.evictions["victim"]]
    short = short_gangs(catalog, gangs, decisions.gangs["members"], decisions.pod_set_members)
    return np.where(np.isin(gangs, short), gangs, NONE)
