"""Makes the pods that the controllers of a store's workloads would create."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

from vsched.columns.matching import LabelMatcher
from vsched.controlplane import templates
from vsched.controlplane.daemonset import DaemonHosts, served_nodes
from vsched.controlplane.job_progress import JobProgress, is_managed_elsewhere, with_finished_pods_counted
from vsched.controlplane.ownership import PodsByOwner, PodSet, count_active
from vsched.controlplane.statefulset import MissingOrdinals
from vsched.controlplane.templates import COMPLETION_INDEX, TEMPLATE_HASH
from vsched.objects.fields import FieldError
from vsched.objects.node import Node
from vsched.objects.owners import DaemonSet, Deployment, Job, ReplicaSet, StatefulSet, Workload
from vsched.objects.pod import Pod
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key, Store, describe

MOST_PODS = 1_000_000  # that all workloads together may make


class Shortfall(NamedTuple):
    """The pods that a workload lacks. They are counted before any is made, so that a refusal is quick."""

    pods: int = 0
    make: Callable[[], dict[Key, Pod]] = dict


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
        # By reason: the workloads that lack pods and make none.
        self.idle: dict[str, list[str]] = defaultdict(list)

    def index_pods(self) -> None:
        """Go by the pods that the store has now, whatever becomes of them there."""
        self._pods = PodsByOwner(self._store)

    def count_finished_pods(self) -> None:
        """Bring each Job's status up to date with its finished pods."""
        jobs = self._store[Job]
        for key, job in jobs.items():
            jobs[key] = with_finished_pods_counted(job, self._pods_of_job(key, job))

    def missing_pods(self, key: Key, workload: Workload) -> dict[Key, Pod]:
        """Make the pods that a workload lacks among the store's."""
        return self.shortfall(key, workload).make()

    def shortfall(self, key: Key, workload: Workload) -> Shortfall:
        """Count the pods that a workload lacks among the store's."""
        if workload.metadata.deletion_timestamp:
            return Shortfall()
        if isinstance(workload, DaemonSet):
            return self._daemon_set_shortfall(
                key, workload, self._hosts, served_nodes(self.pods_of(key, workload))
            )
        if isinstance(workload, Job):
            return self._job_shortfall(key, workload)
        if not workload.spec.replicas:
            return Shortfall()
        if isinstance(workload, StatefulSet):
            return self._stateful_set_shortfall(key, workload)
        if isinstance(workload, ReplicaSet) and key in self._deployments:
            return Shortfall()  # its Deployment makes them
        if isinstance(workload, Deployment) and workload.spec.paused and not self._replica_sets[key]:
            return Shortfall()
        count = max(workload.spec.replicas - count_active(self.pods_of(key, workload)), 0)
        return Shortfall(count, partial(self.more_pods, key, workload, count))

    def pods_of(self, key: Key, workload: Workload) -> list[PodSet]:
        """Return the pods that a workload has or would adopt. A Deployment has those of its ReplicaSets."""
        if not isinstance(workload, Deployment):
            return self._pods.of(type(workload).__name__, key, workload.selector)
        owned = [
            pods
            for each in self._replica_sets[key]
            for pods in self._pods.owned.get(("ReplicaSet", each), ())
        ]
        adopted = {  # by identity, since the ReplicaSets' selectors may overlap
            id(pods): pods
            for replica_set in self.replica_sets_of(key).values()
            for pods in self._pods.orphans.matching(key[0], replica_set.selector)
        }
        return [*owned, *adopted.values()]

    def replica_sets_of(self, deployment: Key) -> dict[Key, ReplicaSet]:
        """Return those of a Deployment's ReplicaSets that the store has."""
        stored = self._store[ReplicaSet]
        return {key: stored[key] for key in self._replica_sets[deployment] if key in stored}

    def more_pods(self, key: Key, workload: Workload, count: int) -> dict[Key, Pod]:
        """Make `count` more of a workload's pods, whatever it has already."""
        if count <= 0:
            return {}
        if isinstance(workload, StatefulSet):
            check_pod_limit(count, self._made_count + count)
            ordinals = itertools.islice(self._free_numbers(key, workload.spec.ordinals.start), count)
            return self._stateful_set_pods(key, workload, ordinals)
        validate_workload(workload)
        self._count_against_limit(count)
        if isinstance(workload, Deployment):
            key, workload = self._current_replica_set(key, workload)
        pods = itertools.repeat(templates.base_pod(key, workload), count)
        return self._create(key, workload, zip(self._free_numbers(key, 0), pods, strict=False))

    def operator_pods(self, key: Key, pods: dict[str, Pod]) -> dict[Key, Pod]:
        """Name the pods that an operator makes for a job, each by the suffix that it comes under."""
        self._count_against_limit(len(pods))
        return self._create(key, None, zip(self._take_suffixes(key, list(pods)), pods.values(), strict=True))

    def daemon_pods(self, nodes: dict[Key, Node]) -> dict[Key, Pod]:
        """Make the pods that all DaemonSets would give these new nodes."""
        hosts = DaemonHosts(nodes)
        pods: dict[Key, Pod] = {}
        for key, daemon_set in self._store[DaemonSet].items():
            if not daemon_set.metadata.deletion_timestamp:
                pods |= self._daemon_set_shortfall(key, daemon_set, hosts, served=set()).make()
        return pods

    def _current_replica_set(self, key: Key, deployment: Deployment) -> tuple[Key, ReplicaSet]:
        """Return the ReplicaSet that has a Deployment's template, and add it to the store if it is missing.

        If just one of its ReplicaSets is known only from its pods, that one is taken to have the template.
        """
        stored = self._store[ReplicaSet]
        wanted = templates.template_hash(deployment.spec.template)
        # Old ReplicaSets may differ from the current one only in fields that the hash leaves out.
        for set_key, each in sorted(
            self.replica_sets_of(key).items(), key=lambda item: -item[1].spec.replicas
        ):
            if templates.template_hash(each.spec.template) == wanted:
                return set_key, each
        revision = templates.revision_of(deployment.spec.template)
        absent = [set_key[1] for set_key in self._replica_sets[key] if set_key not in stored]
        if len(absent) == 1:
            revision = absent[0].removeprefix(f"{key[1]}-")
        set_key, replica_set = templates.replica_set(key, deployment, revision)
        stored[set_key] = replica_set
        return set_key, replica_set

    def _stateful_set_shortfall(self, key: Key, stateful_set: StatefulSet) -> Shortfall:
        missing = MissingOrdinals(key, stateful_set, self.pods_of(key, stateful_set))
        if missing.held_back:
            subject = f"{missing.held_back:,} of {describe('StatefulSet', key)} after {missing.awaited}"
            self.idle["under OrderedReady, pods behind one that is not ready are not created yet"].append(
                subject
            )
        return Shortfall(missing.count, partial(self._stateful_set_pods, key, stateful_set, missing))

    def _stateful_set_pods(
        self, key: Key, stateful_set: StatefulSet, ordinals: Iterable[int]
    ) -> dict[Key, Pod]:
        """Make a StatefulSet's pods with these ordinals, except those whose names other pods have."""
        validate_workload(stateful_set)
        # A finished pod of its own is not in the way: the controller deletes it and makes it again.
        own_names = {name for pod_set in self.pods_of(key, stateful_set) for name in pod_set.names}
        ordinals = [each for each in ordinals if self._is_free(key, each) or f"{key[1]}-{each}" in own_names]
        self._count_against_limit(len(ordinals))
        base = templates.base_pod(key, stateful_set)
        pods = ((each, templates.stateful_pod(key, stateful_set, base, each)) for each in ordinals)
        return self._create(key, stateful_set, pods)

    def _daemon_set_shortfall(
        self, key: Key, daemon_set: DaemonSet, hosts: DaemonHosts, served: set[str]
    ) -> Shortfall:
        """Count a pod for each eligible node that is not `served` already."""
        base = templates.base_pod(key, daemon_set)
        nodes = hosts.eligible(base.spec, served)
        if not nodes:
            return Shortfall()
        return Shortfall(len(nodes), partial(self._daemon_set_pods, key, daemon_set, base, nodes))

    def _daemon_set_pods(
        self, key: Key, daemon_set: DaemonSet, base: Pod, nodes: list[str]
    ) -> dict[Key, Pod]:
        validate_workload(daemon_set)
        self._count_against_limit(len(nodes))
        pods = zip(self._take_suffixes(key, nodes), templates.daemon_pods(base, nodes), strict=True)
        return self._create(key, daemon_set, pods)

    def _pods_of_job(self, key: Key, job: Job) -> list[PodSet]:
        existing = self.pods_of(key, job)
        if existing and not job.metadata.resource_version and self._store.is_helm_hook(Job, key):
            return []  # Helm deletes the Job of its last run, and makes a new one
        return existing

    def _job_shortfall(self, key: Key, job: Job) -> Shortfall:
        progress = JobProgress(job, self._pods_of_job(key, job))
        count = progress.pods_to_start()
        if count and is_managed_elsewhere(job):
            subject = f"{describe('Job', key)} ({job.spec.managed_by})"
            self.idle["no pods are made for a Job that is managedBy another controller"].append(subject)
            return Shortfall()
        if count and job.spec.completion_mode == "Indexed":
            return Shortfall(count, partial(self._indexed_pods, key, job, progress, count))
        return Shortfall(count, partial(self.more_pods, key, job, count))

    def _indexed_pods(self, key: Key, job: Job, progress: JobProgress, count: int) -> dict[Key, Pod]:
        """Make pods for the first `count` of an Indexed Job's open indexes."""
        validate_workload(job)
        self._count_against_limit(count)
        indexes = list(itertools.islice(progress.open_indexes(), count))
        base = templates.base_pod(key, job)
        pods = (templates.with_labels(base, {COMPLETION_INDEX: index}) for index in indexes)
        return self._create(key, job, zip(self._take_suffixes(key, indexes), pods, strict=True))

    def _create(
        self, key: Key, workload: Workload | None, pods: Iterable[tuple[object, Pod]]
    ) -> dict[Key, Pod]:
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

    def _count_against_limit(self, count: int) -> None:
        check_pod_limit(count, self._made_count + count)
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


def check_pod_limit(count: int, total: int) -> None:
    """Raise FieldError if a workload's `count` pods bring those of all workloads to too large a `total`."""
    if total > MOST_PODS:
        raise FieldError("spec", f"needs {count:,} pods; all workloads together may make {MOST_PODS:,}")


def validate_workload(workload: Workload) -> None:
    """Raise FieldError if the API server would refuse the workload for a field that making pods needs."""
    template = workload.spec.template
    if not template.spec.containers:
        raise FieldError("spec.template.spec.containers", "a pod needs at least one container")
    if isinstance(workload, Job):
        spec = workload.spec
        # With neither completions nor parallelism, both default to 1.
        if spec.completion_mode == "Indexed" and spec.completions is None and spec.parallelism != 1:
            raise FieldError("spec.completions", "missing, and completionMode Indexed needs it")
    elif workload.selector and not LabelMatcher([template.labels]).matching(workload.selector):
        raise FieldError("spec.selector", "does not match spec.template.metadata.labels")
