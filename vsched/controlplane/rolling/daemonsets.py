"""The DaemonSet controller."""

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
    share_out,
    sum_by,
)


def sync(workloads: Workloads, places: Places, pods: Pods, reverse_ties: bool) -> Changes:
    """Give each eligible node a pod, and replace outdated pods within maxUnavailable or maxSurge.

    The controller takes the nodes in a random order. Here they go by name, or backwards with `reverse_ties`.
    """
    owner, wanted, size = places.owner, places.is_wanted, len(workloads.desired)
    is_new = pods.revision == workloads.new[pods.owner]
    is_active, is_available = ~pods.is_terminating, pods.is_available
    exists = has_pod(places, pods, np.ones(len(pods.row), bool))
    has_new, has_old = (has_pod(places, pods, is_active & each) for each in (is_new, ~is_new))
    new_is_up, old_is_up = (has_pod(places, pods, is_available & each) for each in (is_new, ~is_new))
    rolls = workloads.strategy[owner] == Strategy.ROLLING
    surges = workloads.max_surge[owner] > 0

    def choose(budgets: Ints, candidates: Flags) -> Flags:
        if reverse_ties:
            return share_out(budgets[::-1], size - 1 - owner[::-1], candidates[::-1])[::-1] > 0
        return share_out(budgets, owner, candidates) > 0

    # An old pod that is not available is replaced whatever the limits are.
    is_due = rolls & has_old & ~has_new
    is_down = (wanted | exists) & ((has_new & has_old) | ~(new_is_up | old_is_up))
    spare = workloads.max_unavailable - sum_by(owner, is_down, size)
    emptied = is_due & ~surges & (~old_is_up | choose(spare, is_due & old_is_up & places.is_kept))
    spare = workloads.max_surge - sum_by(owner, has_old & has_new & ~new_is_up, size)
    surged = is_due & surges & wanted & (~old_is_up | choose(spare, is_due & wanted & old_is_up))
    is_superseded = has_old & has_new & (new_is_up | ~old_is_up)

    goes = ~places.is_kept[pods.place] | (~is_new & (emptied | is_superseded)[pods.place])
    # Of two pods on a node without a surge, the older stays.
    goes |= is_new & (has_old & ~surges & ~is_superseded)[pods.place]
    created = np.flatnonzero(surged | (wanted & ~exists))
    return Changes(np.flatnonzero(goes & is_active), workloads.new[owner[created]], created)
