"""Tries the pods of one job that have no node, under other minimums and topologies, and takes it all back."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.cluster.job_copies import job_models, pack_copies
from vsched.cluster.shapes import change_rules
from vsched.columns.arrays import Ints
from vsched.columns.table import span_rows
from vsched.engine.batch import Batch, Status
from vsched.engine.engine import Engine
from vsched.engine.jobs import find_members
from vsched.objects.jobs import BatchJob, TopologyRequest
from vsched.objects.node import Node
from vsched.objects.store import Store
from vsched_kernels.columns.tables import NONE

_MOST_DOMAINS = 3


class Fit(NamedTuple):
    """What one trial placed."""

    pods: Ids
    nodes: list[str]  # beside `pods`
    victims: tuple[str, ...]
    best_try: int  # if a gang fell short: how many members it had on nodes at most


def pods_of(cluster: Cluster, job: BatchJob) -> Ids:
    """Return a job's pods that are pending, or on one of the cluster's nodes."""
    pods = find_members(cluster.catalog, [job], cluster.pending).pods
    return np.asarray(pods[np.isin(pods, cluster.pending) | np.isin(pods, cluster.placed)], np.int32)


def held_pods(cluster: Cluster, engine: Engine, job: BatchJob, pods: Ids, admitted: BatchJob | None) -> Ids:
    """Give the engine the pods that a job would have if it were admitted, and return them, or none.

    `pods` are those that it has, and `admitted` is a copy of the job with the flavors that it would get.
    """
    catalog, store = cluster.catalog, cluster.packer.store
    if len(pods):
        if admitted or (engine.node_of(pods) != NONE).any():
            return pods[:0]  # packed pods cannot take flavors
        rows = [catalog.copy_pod(pod) for pod in pods.tolist()]
        change_rules(catalog, rows, gated=False)
    else:
        alone = Store()
        for (kind, key), position in store.workload_positions.items():
            if key == (job.namespace, job.name) and key in store[kind]:
                alone[kind][key], alone.workload_positions[kind, key] = store[kind][key], position
        shape = job.kind, [each.name for each in job.pod_sets]
        models = [
            m for m in job_models(alone) if (m.job.kind, [each.name for each in m.job.pod_sets]) == shape
        ]
        if len(models) != 1:
            return pods
        copy = models[0].waiting_copy("")
        for own, theirs in zip(copy.pod_sets, admitted.pod_sets if admitted else (), strict=False):
            own.flavors, own.topology = theirs.flavors, theirs.topology
        rows = pack_copies(cluster.packer, models[0], [copy])
    engine.add_pods(np.array(rows, np.int32))
    return np.array(rows, np.int32)


class JobTrials:
    """Tries one job on an engine that knows its pods. This rewrites its gang's rows for a while."""

    def __init__(self, cluster: Cluster, engine: Engine, job: BatchJob, pods: Ids) -> None:
        self.cluster = cluster
        self.engine = engine
        self.job = job
        self._catalog = catalog = cluster.catalog
        rows = catalog.pods.array[pods]
        self._gang = int(rows["gang"][0])
        packed_jobs = catalog.pod_sets.array["job"]
        self._first_pod_set = int(np.argmax(packed_jobs == packed_jobs[rows["pod_set"][0]]))
        self.on_nodes = pods[engine.node_of(pods) != NONE]
        with self._undone():
            decisions = Batch(engine, pods[engine.node_of(pods) == NONE], explained=False).run()
        # Those without a node that get an attempt, and so are not gated, rejected or another scheduler's.
        self.unplaced = np.sort(
            decisions.pods[np.isin(decisions.status, (Status.Scheduled, Status.Unschedulable))]
        )

    def pod_sets_of(self, pods: Ids) -> Ints:
        """Return the place of each pod's set among the job's."""
        return np.asarray(self._catalog.pods.array["pod_set"][pods] - self._first_pod_set)

    def run(
        self,
        pods: Ids | None = None,
        *,
        minimum: int | None = None,
        by_pod_set: bool = True,
        topologies: Mapping[int, TopologyRequest] | None = None,
        new_nodes: Sequence[int] = (),
        new_pods: Sequence[int] = (),
    ) -> Fit:
        """Schedule some of the `unplaced` pods, or all.

        `minimum` replaces the gang's, and without `by_pod_set` its pod sets have none. `topologies` replaces
        the requests of some pod sets, by their places. `new_nodes` and the `new_pods` on them are rows of
        the catalog.
        """
        engine, catalog = self.engine, self._catalog
        with self._undone(), self._rewritten(minimum, by_pod_set, topologies or {}):
            if new_nodes:
                engine.set_nodes(np.array(new_nodes, np.int32))
                engine.add_pods(np.array(new_pods, np.int32))
            decisions = Batch(engine, self.unplaced if pods is None else pods, explained=False).run()
        is_placed = decisions.status == Status.Scheduled
        return Fit(
            decisions.pods[is_placed],
            list(map(engine.node_name, decisions.node[is_placed].tolist())),
            tuple(map(catalog.pod_name, decisions.evictions["victim"].tolist())),
            0 if self._gang == NONE else int(decisions.gangs["fitting"][self._gang]),
        )

    def most(self) -> Fit:
        """Return the trial that places the most pods, whatever the job's minimums."""
        fit = self.run(minimum=len(self.on_nodes) + len(self.unplaced), by_pod_set=False)
        # A try that fell short is taken back, so ask again for just so many members as that had.
        minimum = fit.best_try
        while not len(fit.pods) and minimum > len(self.on_nodes):
            fit = self.run(minimum=minimum, by_pod_set=False)
            minimum = min(minimum - 1, fit.best_try)
        return fit

    def best_domains(self) -> list[tuple[str, str, int]]:
        """Return the key and the value of the few domains that take the most pods, with how many."""
        key, held = self.required_domain()
        found: list[tuple[str, str, int]] = []
        labels = {
            name: node.metadata.labels or {} for (_, name), node in self.cluster.packer.store[Node].items()
        }
        on_nodes = self.on_nodes[np.isin(self.pod_sets_of(self.on_nodes), held)]
        hosts = list(map(self.engine.node_name, self.engine.node_of(on_nodes).tolist()))
        with self._undone():
            # A job with pods on nodes has no choice of domain.
            for _ in range(1 if hosts else _MOST_DOMAINS) if key else ():
                fit = self.most()
                is_held = np.isin(self.pod_sets_of(fit.pods), held)
                nodes = [*hosts, *np.array(fit.nodes, object)[is_held]]
                values = Counter(labels[name][key] for name in nodes if key in labels[name])
                if not values:
                    break
                value, count = values.most_common(1)[0]
                found.append((key, value, count))
                taken = [name for name, own in labels.items() if own.get(key) == value]
                self.engine.remove_nodes(self.engine.slots_named(taken))
        return sorted(found, key=lambda row: -row[2])

    def required_domain(self) -> tuple[str, list[int]]:
        """Return a key of which some unplaced pods must share a domain, or "", and the pod sets with it."""
        catalog = self._catalog
        keys = {}
        sets, firsts = np.unique(self.pod_sets_of(self.unplaced), return_index=True)
        for at, pod in zip(sets.tolist(), self.unplaced[firsts].tolist(), strict=True):
            request = self.job.pod_sets[at].topology
            affinity = catalog.shape_rules[int(catalog.pods.array["shape"][pod])].affinity.pod_affinity
            if request and request.required:
                keys[at] = request.keys[0]
            elif affinity and affinity.required and self._gang != NONE:
                keys[at] = affinity.required[0].topology_key
        key = keys[max(keys, key=lambda at: self.job.pod_sets[at].count)] if keys else ""
        return key, [at for at, own in keys.items() if own == key]

    @contextlib.contextmanager
    def _undone(self) -> Iterator[None]:
        mark = self.engine.mark()
        try:
            yield
        finally:
            self.engine.undo(mark)

    @contextlib.contextmanager
    def _rewritten(
        self, minimum: int | None, by_pod_set: bool, topologies: Mapping[int, TopologyRequest]
    ) -> Iterator[None]:
        """Change the rows of the job's gang, if it has one, for the length of a block."""
        catalog = self._catalog
        if self._gang == NONE:
            yield
            return
        gangs, gang = catalog.gangs.array, self._gang
        pod_sets = catalog.pod_sets.array[span_rows(gangs["pod_sets"][gang])]
        before = gangs[gang].copy(), pod_sets.copy()
        if minimum is not None:
            gangs["min_members"][gang], gangs["min_resources"][gang] = minimum, 0
        pod_sets["min_members"] *= by_pod_set
        for at, request in topologies.items():
            pod_sets["topologies"][at] = catalog.ids.span_of(map(catalog.topology, request.keys))
            pod_sets["required"][at] = request.required
        try:
            yield
        finally:
            gangs[gang], pod_sets[:] = before
