"""Builds the plan of a rollout from a cluster and the workloads of a release."""

import functools
from typing import Any, cast

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.controlplane import templates
from vsched.controlplane.autoscaling import Bound, autoscaled, scaled_replicas, set_replicas
from vsched.controlplane.daemonset import DaemonHosts, served_nodes
from vsched.controlplane.job_progress import JobProgress
from vsched.controlplane.ownership import PodSet
from vsched.controlplane.rolling import deployments, revisions
from vsched.controlplane.rolling.revisions import Revision, Update
from vsched.controlplane.rolling.state import Places, Pods, Strategy, Workloads
from vsched.controlplane.rolling.strategies import Limits, limits_of
from vsched.controlplane.statefulset import ordinal_of
from vsched.controlplane.workloads import check_pod_limit
from vsched.objects.autoscaling import HorizontalPodAutoscaler
from vsched.objects.fields import FieldError
from vsched.objects.node import Node
from vsched.objects.owners import DaemonSet, Deployment, Job, ReplicaSet, Scalable, StatefulSet, Workload
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Store
from vsched.whatif.rollout import caveats
from vsched.whatif.rollout.applying import Applied
from vsched.whatif.rollout.census import Census, ages, are_ready, deletion_costs, ties
from vsched.whatif.rollout.plan import Controller, Plan, Subject
from vsched.whatif.rollout.supply import Source, Supply
from vsched.whatif.simulator import Simulator, concat_ids
from vsched_kernels.columns.tables import NONE


def make_plan(
    simulator: Simulator, supply: Supply, release: Store, applied: Applied, pods: Ids, hpa: Bound | None
) -> Plan:
    """Plan the rollout of a release that has been applied. `pods` are all that exist, placed or pending."""
    planner = _Planner(simulator, supply, release, pods, hpa)
    for update in applied.updates:
        planner.add_workload(update, applied.refusals.get(update.reference))
    planner.add_autoscaled()
    planner.add_bare_pods()
    return planner.finish()


class _Planner:
    """Collects the rows of a plan's arrays, workload by workload."""

    def __init__(
        self, simulator: Simulator, supply: Supply, release: Store, pods: Ids, hpa: Bound | None
    ) -> None:
        self._simulator, self._supply, self._release = simulator, supply, release
        self._catalog, self._store = simulator.catalog, simulator.store
        self._existing, self._hpa = pods, hpa
        self._census = Census(self._catalog, self._store, pods)
        self._autoscalers = dict(autoscaled(self._store))
        self._hosts = DaemonHosts(self._store[Node])
        self._names_elsewhere = functools.cache(self._find_names_elsewhere)
        self._total = 0  # the pods that the workloads want
        self._subjects: list[Subject] = []
        self._workloads: list[tuple[int, ...]] = []  # the fields of `Workloads`
        self._revisions: list[tuple[int, int, int]] = []  # the owner, the replicas and the source
        self._places: dict[Controller, list[tuple[int, int, bool, bool]]] = {each: [] for each in Controller}
        # The pods of each revision: their rows, the revision, and their places.
        self._pods: dict[Controller, list[tuple[Ids, int, Ids]]] = {each: [] for each in Controller}

    def add_workload(self, update: Update, refusal: str | None) -> None:
        """Add a workload of the release."""
        subject = Subject(update.key, update.workload, refusal=refusal or caveats.why_not_played(update))
        self._subjects.append(subject)
        workload = update.workload
        if update.earlier is None:
            subject.notes += caveats.of_new(update, self._names_elsewhere(update.reference[0], update.key[0]))
        if subject.refusal or (isinstance(workload, Job) and update.earlier):
            self._add_plain(update, [], 0)
        elif isinstance(workload, Job):
            subject.is_changed = True
            self._add_plain(
                update, [], 0 if workload.spec.suspend else JobProgress(workload, []).pods_to_start()
            )
        elif isinstance(workload, Deployment):
            self._add_deployment(subject, update)
        elif isinstance(workload, StatefulSet | DaemonSet):
            self._add_with_places(subject, update)
        else:
            pod_sets = self._census.controllers.pods_of(update.key, workload)
            self._add_plain(update, pod_sets, self._scale(subject, update, len(self._census.rows(pod_sets))))

    def _find_names_elsewhere(self, kind: Any, namespace: str) -> set[str]:
        """Return the names of the cluster's own workloads of a kind in other namespaces."""
        return {key[1] for key in self._store[kind] if key[0] != namespace and key not in self._release[kind]}

    def add_autoscaled(self) -> None:
        """Add the cluster's workloads that an autoscaler of the release is for."""
        given = {id(each.spec) for each in self._release[HorizontalPodAutoscaler].values()}
        for (kind, key), spec in self._autoscalers.items():
            if id(spec) in given and key not in self._release[kind]:
                workload = cast(Workload, self._store[kind][key])
                manifest = self._store.manifests.get(kind.__name__, key) or {}
                self.add_workload(Update(key, workload, manifest, workload, manifest), None)

    def add_bare_pods(self) -> None:
        """Add the release's pods. One that the cluster has already stays as it is."""
        if not self._release[Pod]:
            return
        keys = list(zip(self._catalog.pod_namespaces, self._catalog.pod_names, strict=True))
        existing = set(map(keys.__getitem__, self._existing.tolist()))
        for key, pod in self._release[Pod].items():
            if pod.metadata.controller:  # in an edited dump, it is its controller's to make
                continue
            is_new = key not in existing and not pod.finished
            self._subjects.append(Subject(key, pod, is_changed=is_new))
            revision = self._add_revision(Source((Pod, key), key, pod, concat_ids()), int(is_new))
            self._add_row(Limits(), int(is_new), revision)

    def _add_plain(self, update: Update, pod_sets: list[PodSet], desired: int) -> None:
        """Add a workload that only keeps a number of pods."""
        rows = self._census.rows(pod_sets)
        source = Source(update.reference, update.key, update.workload, rows)
        self._add_row(Limits(), desired, self._add_revision(source, desired))

    def _add_deployment(self, subject: Subject, update: Update) -> None:
        is_changed = revisions.changes_template(update)
        found = revisions.replica_sets(self._store, self._census.controllers, update, is_changed)
        rows = [self._census.rows(each.pod_sets) for each in found]
        terminating = self._catalog.pods.array["terminating"]
        replicas = [
            each.replica_set.spec.replicas if each.replica_set else int((~terminating[own]).sum())
            for each, own in zip(found, rows, strict=True)
        ]
        before = cast(Scalable, update.earlier).spec.replicas if update.earlier else sum(replicas)
        desired = self._scale(subject, update, before)
        deployment = cast(Deployment, subject.obj)
        limits = limits_of(deployment, desired)
        # Loading the cluster has made the pods that the Deployment lacked, and left its ReplicaSets alone.
        is_rescaled = desired != before or sum(map(bool, replicas)) == 1
        if found and (deployment.spec.paused or (is_rescaled and any(replicas))):
            most_before = before + limits_of(update.earlier or deployment, before).max_surge
            replicas = deployments.rescale(replicas, desired, desired + limits.max_surge, max(most_before, 1))

        sample = self._note_additions(subject, found, rows)
        new = NONE
        for revision, own, count in zip(found, rows, replicas, strict=True):
            if not (revision.is_new or count or len(own)):
                continue
            key = update.key[0], revision.name
            maker = revision.replica_set or ReplicaSet()
            if revision.is_new and not revision.template:
                maker = templates.replica_set(update.key, deployment, revision.name.rpartition("-")[2])[1]
            is_known = bool(revision.template or revision.is_new or not len(own))
            source = Source(update.reference, key, maker, own, is_known, sample)
            number = self._add_revision(source, count)
            new = number if revision.is_new else new
        subject.is_changed |= is_changed or (new == NONE and not deployment.spec.paused and desired > 0)
        if new == NONE:
            key, maker = self._new_replica_set(update.key, deployment, {each.name for each in found})
            new = self._add_revision(Source(update.reference, key, maker, concat_ids(), True, sample), 0)
        self._add_row(
            limits._replace(strategy=Strategy.NEVER) if deployment.spec.paused else limits, desired, new
        )

    def _new_replica_set(self, key: Key, deployment: Deployment, taken: set[str]) -> tuple[Key, ReplicaSet]:
        """Put the ReplicaSet for a Deployment's template into the store, under a name of its own."""
        revision = templates.revision_of(deployment.spec.template)
        while f"{key[1]}-{revision}" in taken:  # the template differs in a field that the hash leaves out
            revision = f"{(int(revision, 16) + 1) % 16**10:010x}"
        set_key, replica_set = templates.replica_set(key, deployment, revision)
        self._store[ReplicaSet][set_key] = replica_set
        return set_key, replica_set

    def _add_with_places(self, subject: Subject, update: Update) -> None:
        """Add a StatefulSet or a DaemonSet."""
        is_changed = revisions.changes_template(update)
        found = revisions.controller_revisions(self._store, self._census.controllers, update, is_changed)
        old = [each for each in found if not each.is_new]
        old_rows = [self._census.rows(each.pod_sets) for each in old]
        new_rows = self._census.rows(pod_set for each in found if each.is_new for pod_set in each.pod_sets)
        rows = concat_ids(*old_rows, new_rows)
        subject.is_changed = is_changed or (update.earlier is None and (bool(old) or not found))
        workload = update.workload
        if isinstance(workload, StatefulSet):
            subject.controller = Controller.STATEFUL_SET
            wanted = kept = concat_ids(np.arange(self._scale(subject, update, len(rows))))
            ordinals = [ordinal_of(update.key, self._catalog.pod_names[row]) for row in rows.tolist()]
            numbers = np.array(ordinals, np.int64) - workload.spec.ordinals.start
        else:
            subject.controller = Controller.DAEMON_SET
            spec = templates.base_pod(update.key, workload).spec
            slots = self._simulator.engine.slots_named
            wanted, kept = (slots(self._hosts.eligible(spec, set(), stay)) for stay in (False, True))
            numbers = self._daemon_nodes(rows)
        every = np.union1d(wanted, numbers)
        places = self._places[subject.controller]
        own_places = len(places) + np.searchsorted(every, numbers)
        owner = [len(self._workloads)] * len(every)
        places += zip(owner, every.tolist(), np.isin(every, wanted), np.isin(every, kept), strict=True)

        reference = update.reference
        sample = self._note_additions(subject, found, [self._census.rows(each.pod_sets) for each in found])
        split = np.split(own_places, np.cumsum([len(each) for each in old_rows], dtype=int))
        current = NONE
        for revision, own, at in zip(old, old_rows, split, strict=False):
            maker = cast(Workload, update.earlier) if revision.template else workload
            number = self._add_revision(
                Source(reference, update.key, maker, own, bool(revision.template)), 0, at
            )
            # While a rollout is under way, the current revision is the one from before it.
            current = number if current == NONE or not revision.template else current
        if not found and is_changed and update.earlier:
            current = self._add_revision(Source(reference, update.key, update.earlier, rows), 0, split[-1])
        new = self._add_revision(
            Source(reference, update.key, workload, new_rows, True, sample), 0, split[-1]
        )
        if isinstance(workload, DaemonSet) and subject.is_changed:
            # The engine takes in new rows far quicker together than a node at a time.
            self._supply.models(np.full(len(wanted), self._revisions[new][2]), wanted)
        is_ordered = isinstance(workload, StatefulSet) and workload.spec.pod_management_policy != "Parallel"
        self._add_row(limits_of(workload, len(wanted)), len(wanted), new, current, is_ordered)

    def _daemon_nodes(self, rows: Ids) -> Any:
        """Return the slot of the node that each of a DaemonSet's pods is on, or is waiting for."""
        engine = self._simulator.engine
        slots = engine.node_of(rows).astype(np.int64)
        for at in np.flatnonzero(slots == NONE).tolist():
            pod = self._catalog.pod_objects[rows[at]]
            nodes = served_nodes([PodSet("", pod, (), (pod.spec.node_name or "",))])
            slots[at] = max(engine.slots_named(nodes), default=NONE)
        return slots

    def _scale(self, subject: Subject, update: Update, running: int) -> int:
        """Give a workload the replicas that its manifest and its autoscaler leave it, and return them."""
        workload = cast(Scalable, update.workload)
        kind: Any = update.reference[0]
        before = cast(Scalable, update.earlier).spec.replicas if update.earlier else running
        desired = workload.spec.replicas
        if update.manifest["spec"].get("replicas") is None and (update.earlier or running):
            desired = before
        if autoscaler := self._autoscalers.get((kind, update.key)):
            stated, desired = desired, scaled_replicas(desired, autoscaler, self._hpa)
            if desired != stated and update.earlier and not self._hpa:
                subject.notes.append(caveats.AUTOSCALER_FIRST)
        self._total += desired
        try:
            check_pod_limit(desired, self._total)
        except FieldError as error:
            raise self._release.invalid(kind, update.key, error) from None
        set_replicas(self._store, update.key, workload, desired)
        subject.obj = self._store[kind][update.key]
        subject.is_changed |= desired != before or not (update.earlier or running)
        return desired

    def _note_additions(self, subject: Subject, found: list[Revision], rows: list[Ids]) -> int:
        """Note if a workload's pods have containers beyond its template. Return one of the pods, or NONE."""
        for revision, own in zip(found, rows, strict=True):
            if len(own):
                template = revision.template or cast(Workload, subject.obj).spec.template
                subject.notes += caveats.of_running(self._catalog.pod_objects[own[0]], template)
                return int(own[0])
        return NONE

    def _add_revision(self, source: Source, replicas: int, places: Any = None) -> int:
        """Add a revision of the latest subject, with its running pods, and return its number."""
        number = len(self._revisions)
        self._revisions.append((len(self._workloads), replicas, self._supply.add_source(source)))
        places = np.full(len(source.running), NONE) if places is None else places
        self._pods[self._subjects[-1].controller].append((source.running, number, places))
        return number

    def _add_row(
        self, limits: Limits, desired: int, new: int, current: int = NONE, is_ordered: bool = False
    ) -> None:
        """Add the latest subject's row of `Workloads`."""
        strategy, *bounds = limits
        self._workloads.append(
            (strategy, desired, *bounds, is_ordered, new, new if current == NONE else current)
        )

    def finish(self) -> Plan:
        """Return the plan."""
        workloads = Workloads._make(_columns(self._workloads, len(Workloads._fields)))
        workloads = workloads._replace(is_ordered=workloads.is_ordered > 0)
        owner, replicas, source = _columns(self._revisions, 3)
        places = {}
        for controller, rows in self._places.items():
            own, number, is_wanted, is_kept = _columns(rows, 4)
            places[controller] = Places(own, number, is_wanted > 0, is_kept > 0)
        pods = {controller: self._pod_arrays(parts, owner) for controller, parts in self._pods.items()}
        # A pod that several selectors match is adopted by the first.
        adopted = concat_ids()
        for controller, table in pods.items():
            firsts = np.sort(np.unique(table.row, return_index=True)[1])
            pods[controller] = table.take(firsts[~np.isin(table.row[firsts], adopted)])
            adopted = concat_ids(adopted, table.row)
        pending = self._existing[self._simulator.engine.node_of(self._existing) == NONE]
        backlog = pending[~np.isin(pending, adopted)]
        return Plan(self._subjects, workloads, owner, replicas, source, places, pods, backlog)

    def _pod_arrays(self, parts: list[tuple[Ids, int, Ids]], owner: Any) -> Pods:
        catalog = self._catalog
        rows = concat_ids(*(own for own, _, _ in parts))
        revision = np.repeat([number for _, number, _ in parts], [len(own) for own, _, _ in parts]).astype(
            int
        )
        node = self._simulator.engine.node_of(rows)
        return Pods(
            row=rows,
            owner=owner[revision],
            revision=revision,
            place=concat_ids(*(places for _, _, places in parts)),
            node=node,
            is_ready=are_ready(catalog, rows) & (node != NONE),
            is_terminating=catalog.pods.array["terminating"][rows],
            deletion_cost=deletion_costs(catalog, rows),
            age=ages(catalog, rows),
            tie=ties(catalog, rows),
            charge=concat_ids(*(self._supply.charges_of_running(own) for own, _, _ in parts)),
        )


def _columns(rows: list[Any], width: int) -> list[Any]:
    """Return the columns of some rows of integers."""
    return list(np.array(rows, np.int64).reshape(len(rows), width).T.copy())
