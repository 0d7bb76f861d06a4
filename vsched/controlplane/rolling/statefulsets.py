"""The StatefulSet controller, without the feature gate MaxUnavailableStatefulSet."""

import numpy as np

from vsched.columns.arrays import Ints
from vsched.controlplane.rolling.state import (
    Changes,
    Flags,
    Places,
    Pods,
    Strategy,
    Workloads,
    has_pod,
    sum_before,
    sum_by,
)


def sync(workloads: Workloads, places: Places, pods: Pods) -> Changes:
    """Make the missing pods, then delete the surplus ones, then replace one outdated pod.

    Under OrderedReady each of these waits until all pods before it are ready.
    """
    owner, wanted = places.owner, places.is_wanted
    is_ordered = workloads.is_ordered[owner]
    exists = has_pod(places, pods, np.ones(len(pods.row), bool))
    is_active = has_pod(places, pods, ~pods.is_terminating)
    is_unwell = ~has_pod(places, pods, pods.is_available) & (wanted | exists)
    is_first_unwell = _first(owner, is_unwell)
    is_missing = wanted & ~exists
    created = np.flatnonzero(is_missing & (~is_ordered | is_first_unwell))
    is_below = places.number < workloads.partition[owner]
    revisions = np.where(is_below, workloads.current[owner], workloads.new[owner])[created]

    waits = _any(owner, np.where(is_ordered, is_unwell & wanted, is_missing))
    is_surplus = exists & ~wanted
    is_next = _last(owner, is_surplus) & (~is_unwell | is_first_unwell)
    scaled_down = is_surplus & ~waits & (~is_ordered | is_next)

    waits |= is_ordered & _any(owner, is_surplus)
    is_outdated = is_active & has_pod(places, pods, pods.revision != workloads.new[pods.owner])
    rolls = (workloads.strategy[owner] == Strategy.ROLLING) & wanted & ~is_below & ~waits
    replaced = _last(owner, rolls & (is_outdated | is_unwell)) & is_outdated
    deleted = np.flatnonzero((scaled_down | replaced)[pods.place] & ~pods.is_terminating)
    return Changes(deleted, revisions, created)


def _first(owner: Ints, flags: Flags) -> Flags:
    """Keep only each workload's first flag."""
    return np.asarray(flags & (sum_before(owner, flags) == 0))


def _last(owner: Ints, flags: Flags) -> Flags:
    """Keep only each workload's last flag."""
    return np.asarray(flags & (sum_before(owner, flags) + 1 == sum_by(owner, flags, 0)[owner]))


def _any(owner: Ints, flags: Flags) -> Flags:
    """Return, for each place, whether its workload has a flag."""
    return sum_by(owner, flags, 0)[owner] > 0
