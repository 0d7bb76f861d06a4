"""Packs the ResourceQuotas of each namespace as one queue, whose resources are the limits of all of them."""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from vsched.cluster.admitting import first_alike, in_namespaces, is_rejected
from vsched.cluster.cluster import Cluster
from vsched.cluster.refused_claims import charge_for_own_claims
from vsched.columns.arrays import Ints, column
from vsched.controlplane.queues.demands import set_jobs
from vsched.controlplane.quota import Charge
from vsched.engine.replay.admission.stages import find_impossible, new_stage, pack_holdings, pack_jobs
from vsched.engine.replay.admission.workloads import Workloads, number_distinct, reasons_frame
from vsched.objects.store import Key
from vsched_kernels.columns.tables import NONE
from vsched_kernels.quota import stages, tables
from vsched_kernels.quota.tables import MOST


class _Limit(NamedTuple):
    """One name in one ResourceQuota."""

    quota: Key
    name: str
    unit: int  # in thousandths, which for memory could overflow. It divides what any pod uses.


class _Sums(NamedTuple):
    """What some workloads use."""

    workloads: Ints
    queues: Ints  # beside those
    amounts: Ints  # likewise, and by the place of a limit in its namespace


class NamespaceStage:
    """The stage of ResourceQuotas. Only a namespace with pods that have yet to be counted gets a queue."""

    def __init__(self, cluster: Cluster, workloads: Workloads) -> None:
        self.stage = new_stage(workloads.count)
        self.is_refused = np.zeros(workloads.count, bool)  # by workload: it is too large for a quota
        self._quotas = cluster.packer.admission.quotas
        self._limits: list[list[_Limit]] = []  # by queue
        if cluster.uncounted is None or not len(cluster.uncounted):
            return
        self._wanted, held = self._sum_charges(cluster, cluster.uncounted, workloads)
        self._pack_queues(held)
        self._pack_jobs(workloads)

    def unadmitted(self) -> pl.DataFrame:
        """Return a `reasons_frame` of the workloads that are too large, or that still wait."""
        if not self._limits:
            return reasons_frame(np.zeros(0, int), np.zeros(0, int), [])
        stage, wanted = self.stage, self._wanted
        waits = self.is_refused.copy()
        waits[stage.workload_of[(stage.arrived != NONE) & (stage.admitted == NONE)]] = True
        rows = np.flatnonzero(waits[wanted.workloads])
        firsts, numbers = number_distinct(self._kinds[rows])
        alone, in_the_end = self._quotas.fork(), self._quotas.fork()
        usage = stage.q.quotas["usage"].tolist()
        for row, limit in enumerate(each for own in self._limits for each in own):
            alone.count(((limit.quota, {limit.name: limit.unit}),), -self._held[row])
            in_the_end.count(((limit.quota, {limit.name: limit.unit}),), usage[row] - self._held[row])
        reasons = []
        for row in rows[firsts].tolist():
            charge = self._charge(wanted.queues[row], wanted.amounts[row].tolist())
            if self.is_refused[wanted.workloads[row]]:
                reasons.append(("OverQuota", f"a ResourceQuota can never admit it: {alone.exceeded(charge)}"))
            else:
                reasons.append(("OverQuota", f"waits for a ResourceQuota: {in_the_end.exceeded(charge)}"))
        return reasons_frame(wanted.workloads[rows], numbers, reasons)

    def _charge(self, queue: int, amounts: list[int]) -> Charge:
        by_quota: dict[Key, dict[str, int]] = {}
        for limit, amount in zip(self._limits[queue], amounts, strict=False):
            if amount:
                by_quota.setdefault(limit.quota, {})[limit.name] = amount * limit.unit
        return tuple(sorted(by_quota.items()))

    def _sum_charges(self, cluster: Cluster, uncounted: Ints, workloads: Workloads) -> tuple[_Sums, _Sums]:
        """Find the limits. Return what workloads have yet to be given, and what they have at the outset."""
        packer, catalog = cluster.packer, cluster.catalog
        namespaces = set(map(catalog.pod_namespaces.__getitem__, uncounted.tolist()))
        queue_of = {name: queue for queue, name in enumerate(sorted(namespaces))}
        pods = workloads.pods[in_namespaces(packer, workloads.pods, namespaces)]
        pods = pods[~is_rejected(packer, pods)]
        firsts, numbers = np.unique(first_alike(packer, pods), return_inverse=True)

        queues, charges = [], []  # for each distinct pod
        units: list[dict[tuple[Key, str], int]] = [{} for _ in queue_of]
        for pod in pods[firsts].tolist():
            namespace = catalog.pod_namespaces[pod]
            own = packer.admission.charge(namespace, catalog.pod_objects[pod]) + charge_for_own_claims(
                packer, pod
            )
            charge: dict[tuple[Key, str], int] = {}
            for key, usage in own:
                charge |= {(key, name): charge.get((key, name), 0) + usage[name] for name in usage}
            known = units[queue_of[namespace]]
            known |= {limit: math.gcd(known.get(limit, 0), amount) for limit, amount in charge.items()}
            queues.append(queue_of[namespace])
            charges.append(charge)
        self._limits = [[_Limit(*limit, unit) for limit, unit in own.items()] for own in units]
        amounts = np.zeros((len(charges), max(map(len, units))), np.int64)
        for row, (queue, charge) in enumerate(zip(queues, charges, strict=True)):
            own_amounts = [
                min(charge.get(limit, 0) // unit, MOST + 1) for limit, unit in units[queue].items()
            ]
            amounts[row, : len(own_amounts)] = own_amounts

        def sums(is_chosen: Ints) -> _Sums:
            kinds = numbers[is_chosen]
            return _sum_by_workload(
                workloads.of_pod[pods[is_chosen]], np.array(queues)[kinds], amounts[kinds]
            )

        is_charged, is_new = np.array(list(map(bool, charges)), bool)[numbers], np.isin(pods, uncounted)
        return sums(is_charged & is_new), sums(is_charged & ~is_new)

    def _pack_queues(self, held: _Sums) -> None:
        """Fill the tables of queues and quotas, and give the workloads what they have at the outset."""
        q: Any = self.stage.q
        count = len(self._limits)
        widths = np.array(list(map(len, self._limits)))
        starts = np.cumsum(widths) - widths
        spans, each_own = starts << 32 | starts + widths, np.arange(count) << 32 | np.arange(count) + 1
        q.queues = _records(tables.Queue, count, groups=each_own, quotas=spans, tree=np.arange(count))
        q.trees = _records(tables.Tree, count, queues=each_own)
        q.groups = _records(tables.ResourceGroup, count, resources=spans, flavors=each_own)
        q.group_flavors = _records(tables.GroupFlavor, count, first_quota=starts)
        q.group_resources = column(np.arange(widths.sum()) - np.repeat(starts, widths), np.int32)
        q.queue_order = np.arange(count, dtype=np.int32)

        owners, places = np.nonzero(held.amounts)
        usages = _records(
            stages.Usage,
            len(owners),
            quota=starts[held.queues[owners]] + places,
            amount=held.amounts[owners, places],
        )
        bounds = np.searchsorted(owners, np.arange(len(held.workloads) + 1))
        holding_of = self.stage.holding_of
        holding_of[held.workloads] = np.arange(len(held.workloads))
        pack_holdings(self.stage, usages, bounds[:-1] << 32 | bounds[1:], held.queues, holding_of)

        usage = np.zeros(widths.sum(), np.int64)
        np.add.at(usage, usages["quota"], usages["amount"])
        self._held: list[int] = usage.tolist()
        # What is used beyond that is never given back, and so counts as a lower limit.
        totals = []
        for limit, amount in zip((each for own in self._limits for each in own), self._held, strict=True):
            hard, used = self._quotas.amounts(limit.quota, limit.name)
            totals.append(min(max((hard - used) // limit.unit + amount, 0), MOST))
        q.quotas = _records(
            tables.Quota, len(totals), parent=NONE, total=totals, capacity=totals, usage=usage
        )

    def _pack_jobs(self, workloads: Workloads) -> None:
        q: Any = self.stage.q
        wanted = self._wanted
        firsts, self._kinds = number_distinct(wanted.queues, *wanted.amounts.T)
        q.requests = column(np.where(wanted.amounts[firsts], wanted.amounts[firsts], NONE))
        q.mismatches = np.full((len(firsts), 1), tables.SUITS, np.uint8)
        each_own = np.arange(len(firsts)) << 32 | np.arange(len(firsts)) + 1
        set_jobs(
            q,
            _records(
                tables.Job, len(firsts), pod_sets=each_own, queue=wanted.queues[firsts], is_covered=True
            ),
        )
        self.is_refused[wanted.workloads] = find_impossible(q)[self._kinds]
        order = workloads.order(wanted.workloads, workloads.priority[wanted.workloads])
        pack_jobs(self.stage, self._kinds[order], wanted.workloads[order])


def _sum_by_workload(workloads: Ints, queues: Ints, amounts: Ints) -> _Sums:
    """Add up the rows of pods that have one workload."""
    order = np.argsort(workloads, kind="stable")
    starts = np.flatnonzero(np.diff(workloads[order], prepend=NONE))
    amounts = amounts[order]
    is_too_large = np.add.reduceat(amounts, starts, dtype=float) > MOST
    sums = np.where(is_too_large, MOST + 1, np.add.reduceat(amounts, starts))
    return _Sums(workloads[order[starts]], queues[order[starts]], sums)


def _records(kind: Any, count: int, **fields: Any) -> Ints:
    """Return so many records, whose other fields are 0."""
    records = np.zeros(count, kind.dtype)
    for name, values in fields.items():
        records[name] = values
    return records
