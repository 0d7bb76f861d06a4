"""Adds the pods that the controllers of a store's workloads would create."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import cast

from vsched.columns.matching import Labelled
from vsched.controlplane import templates
from vsched.controlplane.daemonset import DaemonHosts, hosts_of
from vsched.controlplane.ownership import Census, Group, active
from vsched.controlplane.templates import COMPLETION_INDEX, TEMPLATE_HASH
from vsched.objects.fields import FieldError
from vsched.objects.findings import Findings
from vsched.objects.node import Node
from vsched.objects.owners import DaemonSet, Deployment, Job, ReplicaSet, StatefulSet, Workload
from vsched.objects.pod import Pod
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key, Store

MOST_PODS = 1_000_000  # from all workloads together

_JOB_ENDINGS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")


def expand_workloads(store: Store, findings: Findings) -> None:
    """Fill `store.made`."""
    controllers, made = Controllers(store), {}
    # A StatefulSet's pods have no other names to take, so they choose first.
    for kind, key in sorted(store.workload_positions, key=lambda each: each[0] is not StatefulSet):
        if (workload := store[kind].get(key)) is not None:
            try:
                if pods := controllers.missing(key, cast(Workload, workload)):
                    made[kind, key] = pods
            except FieldError as error:
                findings.error(str(store.invalid(kind, key, error)))
    store.made = {each: made[each] for each in store.workload_positions if each in made}


class Controllers:
    """Makes pods, and returns them for a Packer. The claims and ReplicaSets that they need go into the store.

    One instance never uses a name twice. Its methods raise FieldError.
    """

    def __init__(self, store: Store, taken: Iterable[Key] = ()) -> None:
        """`taken` names pods that the store has released."""
        self._store, self._taken, self._count = store, set(taken), 0

    def missing(self, key: Key, workload: Workload) -> dict[Key, Pod]:
        """The pods that a workload lacks among the store's."""
        if workload.metadata.deletion_timestamp:
            return {}
        if isinstance(workload, DaemonSet):
            served = hosts_of(self._census.of("DaemonSet", key, workload.selector))
            return self._daemons(key, workload, self._hosts, served)
        if isinstance(workload, Job):
            return self._job(key, workload)
        if not workload.spec.replicas or (isinstance(workload, ReplicaSet) and key in self._deployments):
            return {}
        if isinstance(workload, Deployment):
            return self._deployment(key, workload)
        groups = self._census.of(type(workload).__name__, key, workload.selector)
        if isinstance(workload, StatefulSet):
            # A pod that is being deleted holds its name until it is gone.
            held = {name for group in groups if not group.pod.finished for name in group.names}
            start, count = workload.spec.ordinals.start, workload.spec.replicas
            self._allow(count - len(held), reserve=False)
            return self._stateful(
                key, workload, [n for n in range(start, start + count) if f"{key[1]}-{n}" not in held]
            )
        return self.copies(key, workload, workload.spec.replicas - active(groups))

    def copies(self, key: Key, workload: Workload, count: int) -> dict[Key, Pod]:
        """So many more of a workload's pods, whatever it has already."""
        if count <= 0:
            return {}
        if isinstance(workload, StatefulSet):
            self._allow(count, reserve=False)
            free = (n for n in itertools.count(workload.spec.ordinals.start) if self._is_free(key, n))
            return self._stateful(key, workload, list(itertools.islice(free, count)))
        _check(workload)
        self._allow(count)
        if isinstance(workload, Deployment):
            key, workload = self._replica_set(key, workload)
        free = (n for n in itertools.count() if self._is_free(key, n))
        return self._named(
            key, workload, zip(free, itertools.repeat(templates.base_pod(key, workload), count), strict=False)
        )

    def daemons(self, nodes: dict[Key, Node]) -> dict[Key, Pod]:
        """The pods that all DaemonSets would give these new nodes."""
        hosts = DaemonHosts(nodes)
        return {
            name: pod
            for key, workload in self._store[DaemonSet].items()
            if not workload.metadata.deletion_timestamp
            for name, pod in self._daemons(key, workload, hosts, set()).items()
        }

    def _deployment(self, key: Key, workload: Deployment) -> dict[Key, Pod]:
        sets = self._sets[key]
        if workload.spec.paused and not sets:
            return {}
        groups = [group for each in sets for group in self._census.owned.get(("ReplicaSet", each), ())]
        # Their selectors are narrower than the Deployment's, and may overlap.
        held = self._store[ReplicaSet]
        adopted = {
            id(group): group
            for each in sets
            if each in held
            for group in self._census.of("", each, held[each].selector)
        }
        return self.copies(key, workload, workload.spec.replicas - active([*groups, *adopted.values()]))

    def _replica_set(self, key: Key, workload: Deployment) -> tuple[Key, ReplicaSet]:
        """The one with the Deployment's template. One known only from its pods is taken to have it."""
        held, revision = self._store[ReplicaSet], templates.template_hash(workload.spec.template)
        for each in self._sets[key]:
            if each in held and templates.template_hash(held[each].spec.template) == revision:
                return each, held[each]
        absent = [each for each in self._sets[key] if each not in held]
        if len(absent) == 1:
            revision = absent[0][1].removeprefix(f"{key[1]}-")
        key, made = templates.replica_set(key, workload, revision)
        held[key] = made
        return key, made

    def _stateful(self, key: Key, workload: StatefulSet, ordinals: list[int]) -> dict[Key, Pod]:
        if not ordinals:
            return {}
        _check(workload)
        # A finished pod is deleted and made again. Any other of the same name is in the way.
        ended = {
            name for group in self._census.of("StatefulSet", key, workload.selector) for name in group.names
        }
        ordinals = [n for n in ordinals if self._is_free(key, n) or f"{key[1]}-{n}" in ended]
        self._allow(len(ordinals))
        base = templates.base_pod(key, workload)
        return self._named(
            key, workload, ((n, templates.stateful_pod(key, workload, base, n)) for n in ordinals)
        )

    def _daemons(self, key: Key, workload: DaemonSet, hosts: DaemonHosts, served: set[str]) -> dict[Key, Pod]:
        base = templates.base_pod(key, workload)
        nodes = hosts.eligible(base.spec, served)
        if not nodes:
            return {}
        _check(workload)
        self._allow(len(nodes))
        return self._named(
            key, workload, zip(self._suffixes(key, nodes), templates.pinned(base, nodes), strict=True)
        )

    def _job(self, key: Key, job: Job) -> dict[Key, Pod]:
        spec, conditions = job.spec, job.status.conditions or ()
        if spec.suspend or any(
            each.type in _JOB_ENDINGS and str(each.status) == "True" for each in conditions
        ):
            return {}
        groups = self._census.of("Job", key, job.selector)
        done = [each for each in groups if each.pod.status and each.pod.status.phase == "Succeeded"]
        waits = spec.pod_replacement_policy == "Failed"
        running = [each for each in groups if (not each.pod.finished if waits else active([each]))]
        succeeded = max(job.status.succeeded, sum(len(each.names) for each in done))
        # Without completions, the first success ends the work.
        left = (
            (0 if succeeded else spec.parallelism)
            if spec.completions is None
            else spec.completions - succeeded
        )
        count = min(spec.parallelism, left) - sum(len(each.names) for each in running)
        if count <= 0 or spec.completion_mode != "Indexed":
            return self.copies(key, job, count)
        _check(job)
        self._allow(count)
        indexes = list(itertools.islice(_open_indexes(job, done + running), count))
        base = templates.base_pod(key, job)
        pods = (templates.labelled(base, {COMPLETION_INDEX: index}) for index in indexes)
        return self._named(key, job, zip(self._suffixes(key, indexes), pods, strict=True))

    def _named(self, key: Key, workload: Workload, pods: Iterable[tuple[object, Pod]]) -> dict[Key, Pod]:
        made = {(key[0], f"{key[1]}-{suffix}"): pod for suffix, pod in pods}
        self._taken.update(made)
        for name, pod in made.items():
            if pod.spec.volumes:
                for claim_key, claim in templates.claims_for(name, pod, workload):
                    self._store[PersistentVolumeClaim].setdefault(claim_key, claim)
        return made

    def _suffixes(self, key: Key, wanted: list[str]) -> Iterator[str]:
        for each in wanted:
            candidates = itertools.chain([each], (f"{each}-{n}" for n in itertools.count(1)))
            suffix = next(one for one in candidates if self._is_free(key, one))
            self._taken.add((key[0], f"{key[1]}-{suffix}"))
            yield suffix

    def _is_free(self, key: Key, suffix: object) -> bool:
        name = key[0], f"{key[1]}-{suffix}"
        return name not in self._taken and name not in self._census.keys

    def _allow(self, count: int, reserve: bool = True) -> None:
        if self._count + count > MOST_PODS:
            raise FieldError("spec", f"needs {count:,} pods; all workloads together may make {MOST_PODS:,}")
        self._count += count if reserve else 0

    @cached_property
    def _census(self) -> Census:
        return Census(self._store)

    @cached_property
    def _hosts(self) -> DaemonHosts:
        return DaemonHosts(self._store[Node])

    @cached_property
    def _deployments(self) -> dict[Key, Key]:
        return deployments_of_sets(self._store, self._census)

    @cached_property
    def _sets(self) -> dict[Key, list[Key]]:
        sets = defaultdict(list)
        for replica_set, deployment in self._deployments.items():
            sets[deployment].append(replica_set)
        return sets


def deployments_of_sets(store: Store, census: Census) -> dict[Key, Key]:
    """Each ReplicaSet's Deployment, if the store has that. A ReplicaSet may be known only from its pods."""
    deployments, found, orphans = store[Deployment], {}, []
    if not deployments:
        return {}
    for key, replica_set in store[ReplicaSet].items():
        owner = replica_set.metadata.controller
        if owner is None:
            orphans.append(key)
        elif owner.kind == "Deployment" and (key[0], owner.name) in deployments:
            found[key] = key[0], owner.name or ""
    if orphans:
        index = Labelled([store[ReplicaSet][key].metadata.labels for key in orphans])
        for key, deployment in deployments.items():
            matched = (orphans[position] for position in index.matching(deployment.selector))
            found |= {each: key for each in matched if each[0] == key[0]}
    for (kind, key), groups in census.owned.items():
        if kind == "ReplicaSet" and key not in store[ReplicaSet]:
            revision = (groups[0].pod.metadata.labels or {}).get(TEMPLATE_HASH)
            if revision and (named := (key[0], key[1].removesuffix(f"-{revision}"))) in deployments:
                found[key] = named
    return found


def _open_indexes(job: Job, groups: list[Group]) -> Iterator[str]:
    used = {(group.pod.metadata.labels or {}).get(COMPLETION_INDEX) for group in groups}
    ranges = re.findall(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", job.status.completed_indexes)
    start, end = 0, job.spec.completions or 0
    for first, last in [*sorted((int(low), int(high or low)) for low, high in ranges), (end, end)]:
        yield from (index for index in map(str, range(start, min(first, end))) if index not in used)
        start = max(start, last + 1)


def _check(workload: Workload) -> None:
    template, selector = workload.spec.template, workload.selector
    if not template.spec.containers:
        raise FieldError("spec.template.spec.containers", "a pod needs at least one container")
    if isinstance(workload, Job):
        if workload.spec.completion_mode == "Indexed" and workload.spec.completions is None:
            raise FieldError("spec.completions", "missing, and completionMode Indexed needs it")
    elif selector and not Labelled([template.labels]).matching(selector):
        raise FieldError("spec.selector", "does not match spec.template.metadata.labels")
