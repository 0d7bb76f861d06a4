"""The ReplicaSet controller: how many pods it makes, and which it deletes first."""

import numpy as np

from vsched.columns.arrays import Ints
from vsched.controlplane.rolling.state import Changes, Pods, share_out, sum_by
from vsched_kernels.columns.tables import NONE


def sync(replicas: Ints, pods: Pods, reverse_ties: bool) -> Changes:
    """Bring each revision's pods to its `replicas`. With `reverse_ties`, `Pods.tie` counts backwards."""
    is_active = ~pods.is_terminating
    surplus = sum_by(pods.revision, is_active, len(replicas)) - replicas
    created = np.repeat(np.arange(len(replicas)), np.maximum(-surplus, 0))
    found = np.flatnonzero(is_active & (surplus > 0)[pods.revision])
    if len(found):
        found = _in_deletion_order(pods, found if reverse_ties else found[::-1], reverse_ties)
        found = found[share_out(surplus, pods.revision[found], np.ones(len(found), np.int64)) > 0]
    return Changes(found, created, np.full(len(created), NONE))


def _in_deletion_order(pods: Pods, found: Ints, reverse_ties: bool) -> Ints:
    """Sort pods by revision. Within one, those go first that have no node, are not ready, or cost least.

    Next come those that share their node with the most pods of the same Deployment, and then the newest.
    """
    spots = pods.owner.astype(np.int64) << 32 | pods.node + 1
    _, spot, sharing = np.unique(spots[~pods.is_terminating], return_inverse=True, return_counts=True)
    crowding = np.zeros(len(spots), np.int64)
    crowding[~pods.is_terminating] = sharing[spot]
    health = (pods.node[found] != NONE).astype(np.int64) + pods.is_ready[found]
    tie = -pods.tie[found] if reverse_ties else pods.tie[found]
    # Three keys in one integer spare passes of the sort. A cost has 32 bits, and an age 6.
    cost_crowding_age = (pods.deletion_cost[found] << 30) - (crowding[found] << 6) + pods.age[found]
    return found[np.lexsort((tie, cost_crowding_age, 3 * pods.revision[found] + health))]
