"""Says what became of each workload in a play that has come to rest."""

from typing import NamedTuple

import numpy as np

from vsched.columns.arrays import Ints
from vsched.controlplane.rolling.state import Flags, Pods, Strategy, has_pod, sum_by
from vsched.objects.owners import Deployment
from vsched.whatif.rollout.plan import Controller
from vsched.whatif.rollout.play import Play


class Verdicts(NamedTuple):
    """Each array has an item for each workload."""

    is_stuck: Flags
    is_unchanged: Flags
    replicas: Ints  # the pods that exist
    updated: Ints  # those of them that have the release's template, with or without a node
    available: Ints
    unreplaced: int  # how many victims outside the release have no replacement on a node

    def status(self, workload: int) -> str:
        """Return Complete, Stuck or Unchanged."""
        if self.is_stuck[workload]:
            return "Stuck"
        return "Unchanged" if self.is_unchanged[workload] else "Complete"


def judge(play: Play) -> Verdicts:
    """Return the verdicts. A workload is done when `kubectl rollout status` would say so."""
    plan, workloads = play.plan, play.plan.workloads

    def is_new(pods: Pods) -> Flags:
        return np.asarray(pods.revision == workloads.new[pods.owner])

    replicas = play.count(lambda pods: ~pods.is_terminating)
    updated, available = play.count(is_new), play.count(lambda pods: pods.is_available)
    is_short = (available != workloads.desired) | (replicas != workloads.desired)
    is_outdated = updated != replicas
    for controller in (Controller.STATEFUL_SET, Controller.DAEMON_SET):
        places, pods, size = plan.places[controller], play.pods[controller], len(replicas)
        owner = places.owner
        is_own = np.array([each.controller is controller for each in plan.subjects], bool)
        is_due = (workloads.strategy[owner] == Strategy.ROLLING) & (
            places.number >= workloads.partition[owner]
        )
        has_old = has_pod(places, pods, ~is_new(pods))
        lacks = np.where(places.is_wanted, ~has_pod(places, pods, pods.is_available), False)
        lacks |= ~places.is_kept & has_pod(places, pods, ~pods.is_terminating)
        is_short[is_own] = sum_by(owner, lacks, size)[is_own] > 0
        is_outdated[is_own] = sum_by(owner, places.is_wanted & is_due & has_old, size)[is_own] > 0

    is_changed = np.array([each.is_changed for each in plan.subjects], bool)
    was_available = sum(sum_by(each.owner, each.is_available, len(replicas)) for each in plan.pods.values())
    was_outdated = sum(
        sum_by(each.owner, ~is_new(each) & ~each.is_terminating, len(replicas)) for each in plan.pods.values()
    )
    # One that the release leaves alone is not to blame for pods that were pending or unready before.
    is_rolled = (was_outdated > replicas - updated) & play.has_moved & (workloads.strategy != Strategy.NEVER)
    is_touched = is_changed | is_rolled
    is_paused = np.array(
        [isinstance(each.obj, Deployment) and each.obj.spec.paused for each in plan.subjects], bool
    )
    is_stuck = (is_outdated & (is_changed | ~is_paused)) | (
        is_short & (is_touched | (available < was_available))
    )
    is_stuck |= np.array([bool(each.refusal) for each in plan.subjects], bool)
    # Under OnDelete, or behind a partition, a new template may change no pod.
    is_unchanged = ~is_touched | (~play.has_moved & (updated < replicas))
    victims = play.victims
    unreplaced = len({*victims.lost, *victims.unplaced, *victims.withheld})
    return Verdicts(is_stuck, is_unchanged, replicas, updated, available, unreplaced)
