"""The Deployment controller, which scales its ReplicaSets."""

import numpy as np

from vsched.columns.arrays import Ints
from vsched.controlplane.rolling.state import Pods, Strategy, Workloads, share_out, sum_by


def scale_replica_sets(workloads: Workloads, owner: Ints, replicas: Ints, pods: Pods) -> Ints:
    """Return each revision's replicas once its Deployment has done all that these pods allow.

    `owner` has each revision's workload. The revisions are sorted by that, and then the oldest first.
    """
    replicas = replicas.copy()
    is_old = np.arange(len(owner)) != workloads.new[owner]
    _scale_up(workloads, owner, replicas)
    available = np.minimum(sum_by(pods.revision, pods.is_available, len(owner)), replicas)
    replicas -= _old_to_remove(workloads, owner, replicas, available, replicas * is_old)
    _scale_up(workloads, owner, replicas)

    recreates = workloads.strategy == Strategy.RECREATE
    if recreates.any():
        replicas[is_old & recreates[owner]] = 0
        # Old pods must be gone, and not just deleted.
        may_start = recreates & (sum_by(pods.owner, is_old[pods.revision], len(recreates)) == 0)
        replicas[workloads.new[may_start]] = workloads.desired[may_start]
    return replicas


def _scale_up(workloads: Workloads, owner: Ints, replicas: Ints) -> None:
    """Give each rolling Deployment's new ReplicaSet what its maxSurge allows."""
    total = sum_by(owner, replicas, len(workloads.desired))
    room = np.maximum(workloads.desired + workloads.max_surge - total, 0)
    scaled = np.minimum(replicas[workloads.new] + room, workloads.desired)
    rolls = workloads.strategy == Strategy.ROLLING
    replicas[workloads.new[rolls]] = scaled[rolls]


def _old_to_remove(workloads: Workloads, owner: Ints, replicas: Ints, available: Ints, old: Ints) -> Ints:
    """Return how many replicas maxUnavailable lets each old ReplicaSet lose, the unavailable ones first."""
    size = len(workloads.desired)
    least = workloads.desired - workloads.max_unavailable
    spare = sum_by(owner, replicas, size) - least - (replicas - available)[workloads.new]
    spare[workloads.strategy != Strategy.ROLLING] = 0
    unhealthy = share_out(spare, owner, np.maximum(old - available, 0))
    above_least = np.where(spare > 0, sum_by(owner, available, size) - least, 0)
    return unhealthy + share_out(above_least, owner, old - unhealthy)


def rescale(replicas: list[int], desired: int, most: int, most_before: int) -> list[int]:
    """Return the replicas of a Deployment's ReplicaSets, the oldest first, after `spec.replicas` changed.

    This comes before any step of a rollout, so old ReplicaSets grow too. Several share the change in
    proportion. `most` is the replicas with maxSurge, and `most_before` what that was before the change.
    """
    active = [at for at, count in enumerate(replicas) if count]
    scaled = list(replicas)
    if len(active) <= 1:
        scaled[active[0] if active else -1] = desired
        return scaled
    left = (most if desired else 0) - sum(replicas)
    grows = left > 0
    active.sort(key=lambda at: (-replicas[at], -at if grows else at))
    for at in active:
        if left:
            share = int(replicas[at] * most / most_before + 0.5) - replicas[at] if desired else -replicas[at]
            change = min(share, left) if grows else max(share, left)
            scaled[at] += change
            left -= change
    scaled[active[0]] = max(scaled[active[0]] + left, 0)
    return scaled
