"""Makes the pods that the controllers of a store's workloads would create."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import cast

from vsched.columns.matching import LabelMatcher
from vsched.controlplane import templates
from vsched.controlplane.daemonset import DaemonHosts, served_nodes
from vsched.controlplane.ownership import PodsByOwner, PodSet, count_active, count_pods
from vsched.controlplane.templates import COMPLETION_INDEX, TEMPLATE_HASH
from vsched.objects.fields import FieldError
from vsched.objects.findings import Findings
from vsched.objects.node import Node
from vsched.objects.owners import DaemonSet, Deployment, Job, ReplicaSet, StatefulSet, Workload
from vsched.objects.pod import Pod
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key, Store

MOST_PODS = 1_000_000  # that all workloads together may make

_JOB_ENDINGS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")  # types of condition


def expand_workloads(store: Store, findings: Findings) -> None:
    """Make the pods that each workload lacks, and put them in `store.made`, in the order of the input."""
    controllers = Controllers(store)
    made = {}
    # A StatefulSet's pods have no other names to take, so they choose first.
    for kind, key in sorted(store.workload_positions, key=lambda each: each[0] is not StatefulSet):
        workload = store[kind].get(key)
        if workload is None:
            continue
        try:
            made[kind, key] = controllers.missing_pods(key, cast(Workload, workload))
        except FieldError as error:
            findings.error(str(store.invalid(kind, key, error)))
    store.made = {each: made[each] for each in store.workload_positions if made.get(each)}


class Controllers:
    """Makes pods as the workload controllers do, and returns them for a Packer.

    The claims and ReplicaSets that the pods need go into the store. A pod is named WORKLOAD-SUFFIX, and one
    instance never uses a name twice. The methods raise FieldError for an invalid workload.
    """

    def __init__(self, store: Store, taken: Iterable[Key] = ()) -> None:
        """Keep clear of the names of the store's pods, and of those `taken` by pods that it has released."""
        self._store = store
        self._taken = set(taken)
        self._made_count = 0

    def missing_pods(self, key: Key, workload: Workload) -> dict[Key, Pod]:
        """Make the pods that a workload lacks among the store's."""
        if workload.metadata.deletion_timestamp:
            return {}
        if isinstance(workload, DaemonSet):
            served = served_nodes(self._pods.of("DaemonSet", key, workload.selector))
            return self._daemon_set_pods(key, workload, self._hosts, served)
        if isinstance(workload, Job):
            return self._missing_from_job(key, workload)
        if not workload.spec.replicas:
            return {}
        if isinstance(workload, ReplicaSet) and key in self._deployments:
            return {}  # its Deployment makes them
        if isinstance(workload, Deployment):
            return self._missing_from_deployment(key, workload)
        if isinstance(workload, StatefulSet):
            return self._missing_from_stateful_set(key, workload)
        existing = self._pods.of(type(workload).__name__, key, workload.selector)
        return self.more_pods(key, workload, workload.spec.replicas - count_active(existing))

    def more_pods(self, key: Key, workload: Workload, count: int) -> dict[Key, Pod]:
        """Make `count` more of a workload's pods, whatever it has already."""
        if count <= 0:
            return {}
        if isinstance(workload, StatefulSet):
            self._check_limit(count)
            ordinals = itertools.islice(self._free_numbers(key, workload.spec.ordinals.start), count)
            return self._stateful_set_pods(key, workload, list(ordinals))
        _validate(workload)
        self._count_against_limit(count)
        if isinstance(workload, Deployment):
            key, workload = self._current_replica_set(key, workload)
        pods = itertools.repeat(templates.base_pod(key, workload), count)
        return self._create(key, workload, zip(self._free_numbers(key, 0), pods, strict=False))

    def daemon_pods(self, nodes: dict[Key, Node]) -> dict[Key, Pod]:
        """Make the pods that all DaemonSets would give these new nodes."""
        hosts = DaemonHosts(nodes)
        pods: dict[Key, Pod] = {}
        for key, daemon_set in self._store[DaemonSet].items():
            if not daemon_set.metadata.deletion_timestamp:
                pods |= self._daemon_set_pods(key, daemon_set, hosts, served=set())
        return pods

    def _missing_from_deployment(self, key: Key, deployment: Deployment) -> dict[Key, Pod]:
        """Make the replicas that a Deployment's ReplicaSets lack between them."""
        set_keys = self._replica_sets[key]
        if deployment.spec.paused and not set_keys:
            return {}
        owned: list[PodSet] = []
        adopted: dict[int, PodSet] = {}  # by identity, since the ReplicaSets' selectors may overlap
        for set_key in set_keys:
            owned += self._pods.owned.get(("ReplicaSet", set_key), ())
            if replica_set := self._store[ReplicaSet].get(set_key):
                orphans = self._pods.orphans.matching(set_key[0], replica_set.selector)
                adopted |= {id(each): each for each in orphans}
        active = count_active([*owned, *adopted.values()])
        return self.more_pods(key, deployment, deployment.spec.replicas - active)

    def _current_replica_set(self, key: Key, deployment: Deployment) -> tuple[Key, ReplicaSet]:
        """Return the ReplicaSet that has a Deployment's template, and add it to the store if it is missing.

        If just one of its ReplicaSets is known only from its pods, that one is taken to have the template.
        """
        stored = self._store[ReplicaSet]
        revision = templates.template_hash(deployment.spec.template)
        for set_key in self._replica_sets[key]:
            if set_key in stored and templates.template_hash(stored[set_key].spec.template) == revision:
                return set_key, stored[set_key]
        absent = [set_key[1] for set_key in self._replica_sets[key] if set_key not in stored]
        if len(absent) == 1:
            revision = absent[0].removeprefix(f"{key[1]}-")
        set_key, replica_set = templates.replica_set(key, deployment, revision)
        stored[set_key] = replica_set
        return set_key, replica_set

    def _missing_from_stateful_set(self, key: Key, stateful_set: StatefulSet) -> dict[Key, Pod]:
        """Make a pod for each ordinal that has none. A pod that is being deleted still holds its name."""
        existing = self._pods.of("StatefulSet", key, stateful_set.selector)
        held = {name for pod_set in existing if not pod_set.pod.finished for name in pod_set.names}
        start, replicas = stateful_set.spec.ordinals.start, stateful_set.spec.replicas
        self._check_limit(replicas - len(held))
        ordinals = [each for each in range(start, start + replicas) if f"{key[1]}-{each}" not in held]
        return self._stateful_set_pods(key, stateful_set, ordinals)

    def _stateful_set_pods(self, key: Key, stateful_set: StatefulSet, ordinals: list[int]) -> dict[Key, Pod]:
        """Make a StatefulSet's pods with these ordinals, except those whose names other pods have."""
        if not ordinals:
            return {}
        _validate(stateful_set)
        # A finished pod of its own is not in the way: the controller deletes it and makes it again.
        existing = self._pods.of("StatefulSet", key, stateful_set.selector)
        own_names = {name for pod_set in existing for name in pod_set.names}
        ordinals = [each for each in ordinals if self._is_free(key, each) or f"{key[1]}-{each}" in own_names]
        self._count_against_limit(len(ordinals))
        base = templates.base_pod(key, stateful_set)
        pods = ((each, templates.stateful_pod(key, stateful_set, base, each)) for each in ordinals)
        return self._create(key, stateful_set, pods)

    def _daemon_set_pods(
        self, key: Key, daemon_set: DaemonSet, hosts: DaemonHosts, served: set[str]
    ) -> dict[Key, Pod]:
        """Make a DaemonSet's pod for each eligible node that is not `served` already."""
        base = templates.base_pod(key, daemon_set)
        nodes = hosts.eligible(base.spec, served)
        if not nodes:
            return {}
        _validate(daemon_set)
        self._count_against_limit(len(nodes))
        pods = zip(self._take_suffixes(key, nodes), templates.daemon_pods(base, nodes), strict=True)
        return self._create(key, daemon_set, pods)

    def _missing_from_job(self, key: Key, job: Job) -> dict[Key, Pod]:
        """Make the pods that a Job would start now, given its parallelism and the work that is left."""
        spec = job.spec
        conditions = job.status.conditions or ()
        has_ended = any(each.type in _JOB_ENDINGS and str(each.status) == "True" for each in conditions)
        if spec.suspend or has_ended:
            return {}
        existing = self._pods.of("Job", key, job.selector)
        succeeded = [each for each in existing if each.pod.status and each.pod.status.phase == "Succeeded"]
        running = [each for each in existing if not each.pod.finished]
        if spec.pod_replacement_policy != "Failed":
            # A pod that is being deleted is replaced at once.
            running = [each for each in running if not each.pod.metadata.deletion_timestamp]
        successes = max(job.status.succeeded, count_pods(succeeded))
        if spec.completions is None:
            left = 0 if successes else spec.parallelism  # the first success ends the work
        else:
            left = spec.completions - successes
        count = min(spec.parallelism, left) - count_pods(running)
        if count <= 0 or spec.completion_mode != "Indexed":
            return self.more_pods(key, job, count)
        _validate(job)
        self._count_against_limit(count)
        indexes = list(itertools.islice(_open_indexes(job, succeeded + running), count))
        base = templates.base_pod(key, job)
        pods = (templates.with_labels(base, {COMPLETION_INDEX: index}) for index in indexes)
        return self._create(key, job, zip(self._take_suffixes(key, indexes), pods, strict=True))

    def _create(self, key: Key, workload: Workload, pods: Iterable[tuple[object, Pod]]) -> dict[Key, Pod]:
        """Name each pod by the suffix that comes with it, and add the claims that it needs to the store."""
        made = {(key[0], f"{key[1]}-{suffix}"): pod for suffix, pod in pods}
        self._taken.update(made)
        for pod_key, pod in made.items():
            if pod.spec.volumes:
                for claim_key, claim in templates.claims_for(pod_key, pod, workload):
                    self._store[PersistentVolumeClaim].setdefault(claim_key, claim)
        return made

    def _free_numbers(self, key: Key, start: int) -> Iterator[int]:
        """Yield the numbers from `start` on that give a workload's pod a free name."""
        return (number for number in itertools.count(start) if self._is_free(key, number))

    def _take_suffixes(self, key: Key, wanted: list[str]) -> Iterator[str]:
        """Take and yield each wanted suffix, with -1, -2 and so on appended if its name is not free."""
        for suffix in wanted:
            candidates = itertools.chain([suffix], (f"{suffix}-{number}" for number in itertools.count(1)))
            free = next(each for each in candidates if self._is_free(key, each))
            self._taken.add((key[0], f"{key[1]}-{free}"))
            yield free

    def _is_free(self, key: Key, suffix: object) -> bool:
        pod_key = key[0], f"{key[1]}-{suffix}"
        return pod_key not in self._taken and pod_key not in self._pods.keys

    def _check_limit(self, count: int) -> None:
        if self._made_count + count > MOST_PODS:
            raise FieldError("spec", f"needs {count:,} pods; all workloads together may make {MOST_PODS:,}")

    def _count_against_limit(self, count: int) -> None:
        self._check_limit(count)
        self._made_count += count

    @cached_property
    def _pods(self) -> PodsByOwner:
        return PodsByOwner(self._store)

    @cached_property
    def _hosts(self) -> DaemonHosts:
        return DaemonHosts(self._store[Node])

    @cached_property
    def _deployments(self) -> dict[Key, Key]:
        """Each ReplicaSet's Deployment."""
        return deployments_of_replica_sets(self._store, self._pods)

    @cached_property
    def _replica_sets(self) -> dict[Key, list[Key]]:
        """Each Deployment's ReplicaSets."""
        replica_sets = defaultdict(list)
        for replica_set, deployment in self._deployments.items():
            replica_sets[deployment].append(replica_set)
        return replica_sets


def deployments_of_replica_sets(store: Store, pods: PodsByOwner) -> dict[Key, Key]:
    """Map each ReplicaSet to its Deployment, if the store has that Deployment.

    The ReplicaSet need not be in the store: its pods' ownerReferences are enough to know it.
    """
    deployments = store[Deployment]
    if not deployments:
        return {}
    found = {}
    orphans = []
    for key, replica_set in store[ReplicaSet].items():
        owner = replica_set.metadata.controller
        if owner is None:
            orphans.append(key)
        elif owner.kind == "Deployment" and (key[0], owner.name) in deployments:
            found[key] = key[0], owner.name or ""
    # A Deployment adopts the ReplicaSets that have no owner and match its selector.
    if orphans:
        index = LabelMatcher([store[ReplicaSet][key].metadata.labels for key in orphans])
        for key, deployment in deployments.items():
            matched = (orphans[position] for position in index.matching(deployment.selector))
            found |= {each: key for each in matched if each[0] == key[0]}
    # A ReplicaSet that the store lacks shows its Deployment in its name, DEPLOYMENT-HASH.
    for (kind, key), pod_sets in pods.owned.items():
        if kind == "ReplicaSet" and key not in store[ReplicaSet]:
            revision = (pod_sets[0].pod.metadata.labels or {}).get(TEMPLATE_HASH)
            deployment_key = key[0], key[1].removesuffix(f"-{revision}")
            if revision and deployment_key in deployments:
                found[key] = deployment_key
    return found


def _open_indexes(job: Job, pod_sets: list[PodSet]) -> Iterator[str]:
    """Yield, in order, the completion indexes that are neither completed nor held by one of these pods."""
    held = {(pod_set.pod.metadata.labels or {}).get(COMPLETION_INDEX) for pod_set in pod_sets}
    # completedIndexes reads like "0-4,7".
    ranges = re.findall(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", job.status.completed_indexes)
    completed = sorted((int(first), int(last or first)) for first, last in ranges)
    start, end = 0, job.spec.completions or 0
    for first, last in [*completed, (end, end)]:
        yield from (index for index in map(str, range(start, min(first, end))) if index not in held)
        start = max(start, last + 1)


def _validate(workload: Workload) -> None:
    """Raise FieldError if the API server would refuse the workload for a field that making pods needs."""
    template = workload.spec.template
    if not template.spec.containers:
        raise FieldError("spec.template.spec.containers", "a pod needs at least one container")
    if isinstance(workload, Job):
        if workload.spec.completion_mode == "Indexed" and workload.spec.completions is None:
            raise FieldError("spec.completions", "missing, and completionMode Indexed needs it")
    elif workload.selector and not LabelMatcher([template.labels]).matching(workload.selector):
        raise FieldError("spec.selector", "does not match spec.template.metadata.labels")
