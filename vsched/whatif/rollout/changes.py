"""Says what a rollout has changed in its cluster, for the cluster that results."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from vsched.cluster.cluster import Cluster
from vsched.cluster.saving.changes import Changes
from vsched.cluster.saving.resulting import ResultingCluster
from vsched.engine.changes import FinalState
from vsched.objects.kinds import KINDS
from vsched.objects.owners import Deployment, ReplicaSet, Scalable
from vsched.objects.store import Store
from vsched.whatif.drain.changes import add_replacement
from vsched.whatif.rollout.applying import apply_release
from vsched.whatif.rollout.bystanders import Victims
from vsched.whatif.rollout.play import Play
from vsched.whatif.rollout.supply import Supply
from vsched.whatif.simulator import Simulator, concat_ids
from vsched_kernels.columns.tables import NONE


class _AfterRelease(ResultingCluster):
    """A resulting cluster whose changes start from the cluster with the release's objects in it."""

    def __init__(self, start: Cluster, release: Store, changes: Callable[[], Changes]) -> None:
        super().__init__(start, changes)
        self._release = release

    @cached_property
    def _started_from(self) -> Cluster:
        applied = super()._started_from.copy()
        apply_release(applied.packer, self._release)
        return applied


def resulting_cluster(
    start: Cluster, release: Store, simulator: Simulator, supply: Supply, play: Play, earlier: Victims | None
) -> ResultingCluster:
    """Return the cluster as a play has just left it. `earlier` has the victims of the backlog."""
    state = FinalState(simulator.engine)
    victims = [each for each in (earlier, play.victims) if each]
    return _AfterRelease(
        start, release, partial(_changes, start, simulator.store, supply, play, victims, state)
    )


def _changes(
    start: Cluster, store: Store, supply: Supply, play: Play, victims: list[Victims], state: FinalState
) -> Changes:
    own = concat_ids(*(pods.row for pods in play.pods.values()))
    created = own[own >= start.catalog.pods.count]
    deleted = np.setdiff1d(concat_ids(*(pods.row for pods in play.plan.pods.values())), own)
    # By victim that has a replacement at the end: who made that.
    replaced: dict[int, Victims] = {}
    for each in victims:
        replaced = {pod: maker for pod, maker in replaced.items() if pod not in each.evicted_from}
        replaced |= dict.fromkeys((*each.placed, *each.unplaced), each)
    replaced = {pod: replaced[pod] for pod in np.setdiff1d(list(replaced), deleted).astype(int).tolist()}

    changes = state.placing(concat_ids(np.setdiff1d(start.pending, deleted), created, list(replaced)))
    evicted = [pod for each in victims for pod in each.evicted_from]
    gone = concat_ids(deleted, evicted, start.placed[state.slots[start.placed] == NONE])
    changes.gone = set(map(state.key, gone.tolist()))
    for pod, maker in replaced.items():
        add_replacement(maker.replacements, maker.records, state, pod, changes)
    changes.created |= {state.key(pod): state.catalog.pod_objects[pod] for pod in created.tolist()}
    for each in victims:
        for job, failures in each.job_failures.items():
            changes.job_failures.setdefault(job, []).extend(
                (state.key(pod), action) for pod, action in failures
            )
    _add_workloads(store, supply, play, changes)
    return changes


def _add_workloads(store: Store, supply: Supply, play: Play, changes: Changes) -> None:
    """Add the replicas of the release's workloads and of their ReplicaSets."""
    plan = play.plan
    for subject in plan.subjects:
        obj = subject.obj
        manifest = store.manifests.get(subject.kind, subject.key)
        if isinstance(obj, Scalable) and manifest and not subject.refusal:
            manifest["spec"]["replicas"] = obj.spec.replicas
            if isinstance(obj, Deployment) and obj.spec.paused:
                manifest["spec"]["paused"] = True
            changes.objects[KINDS[subject.kind].type, subject.key] = manifest
    for number, replicas in zip(plan.source.tolist(), play.replicas.tolist(), strict=True):
        source = supply.sources[number]
        if source.workload[0] is Deployment and isinstance(source.maker, ReplicaSet) and source.has_template:
            spec = replace(source.maker.spec, replicas=replicas)
            changes.objects[ReplicaSet, source.key] = replace(source.maker, spec=spec)
