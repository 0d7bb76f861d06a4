"""Packs Kueue's queues, with the jobs that run at the outset and all that will ask for quota."""

import dataclasses
from typing import Any

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.columns.arrays import Ints
from vsched.columns.table import Table
from vsched.controlplane.jobs.templates import Templates
from vsched.controlplane.queues import has_queues
from vsched.controlplane.queues.deciding import charge_running, find_queue, sort_others
from vsched.controlplane.queues.demands import Demands, Shape
from vsched.controlplane.queues.hierarchy import Hierarchy, Queue
from vsched.controlplane.queues.outcomes import Outcome, Outcomes
from vsched.controlplane.queues.routing import Router
from vsched.engine.jobs import NOT_ADMITTED
from vsched.engine.replay.admission.flavors import MOST_CHOICES, Choices, Variants, pack_variants
from vsched.engine.replay.admission.jobs import find_jobs
from vsched.engine.replay.admission.stages import find_impossible, new_stage, pack_holdings, pack_jobs
from vsched.engine.replay.admission.workloads import Workloads, number_distinct, reasons_frame
from vsched.objects.jobs import Admission, BatchJob
from vsched_kernels.columns.tables import NONE
from vsched_kernels.quota import entries, stages
from vsched_kernels.quota.tables import MOST

_TOO_MANY_CHOICES = (
    f"it could get its flavors in more than {MOST_CHOICES} ways, which is the limit of a replay"
)


class KueueStage:
    """The stage of Kueue's quotas. A kind is the jobs of one queue and one shape."""

    def __init__(self, cluster: Cluster, workloads: Workloads) -> None:
        self._cluster, self._workloads = cluster, workloads
        store = cluster.packer.store
        self.stage = new_stage(workloads.count)
        self.variants = Variants.none(workloads.count, cluster.catalog.pods.count)
        self.jobs = find_jobs(cluster, workloads)
        self.kinds: list[tuple[Queue, Shape]] = []
        self.uncounted: dict[BatchJob, Queue] = {}  # the jobs that may use quota, and are not counted
        self.never_ending: dict[BatchJob, Queue] = {}  # those that use quota, and have no pod that could end
        self._is_impossible = np.zeros(0, bool)  # by job of the stage
        # By the number of a model: the status and the message of jobs that do not get into a queue.
        self._refusals = {
            number: (NOT_ADMITTED[job.admission.name], job.message or "")
            for number, job in enumerate(self.jobs.models)
            if job.admission is Admission.REFUSED
        }
        if has_queues(store) and any(job.awaits_quota for job in self.jobs.models):
            self.hierarchy = Hierarchy(store)
            self.stage.q = self.hierarchy.tables
            self.router = Router(store)
            self._demands = Demands(store, self.hierarchy, Templates(cluster.packer.admission).requests)
            self._pack_running()
            self._pack_waiting()
        self._is_unrouted = np.isin(self._models_of_workloads(), list(self._refusals))
        self.is_refused = self._is_unrouted.copy()  # by workload
        self.is_refused[self.stage.workload_of[self._is_impossible]] = True

    def job_at(self, row: int) -> BatchJob:
        """Return a job of the stage, under its own name."""
        workload = self.stage.workload_of[row]
        model: BatchJob = self.jobs.models[self.jobs.model_of[self.jobs.of_workload[workload]]]
        if model.was_decided:
            return model
        catalog, pod = self._cluster.catalog, self._workloads.first_pod[workload]
        gang = catalog.pods.array["gang"][pod]
        return dataclasses.replace(
            model, name=catalog.pod_names[pod] if gang == NONE else catalog.gang_names[gang][2]
        )

    def unadmitted(self) -> pl.DataFrame:
        """Return a `reasons_frame` of the workloads that are refused, or that still wait."""
        unrouted = np.flatnonzero(self._is_unrouted)
        models, numbers = np.unique(self._models_of_workloads()[unrouted], return_inverse=True)
        refused = reasons_frame(unrouted, numbers, [self._refusals[each] for each in models.tolist()])
        stage = self.stage
        rows = np.flatnonzero(self._is_impossible | ((stage.arrived != NONE) & (stage.admitted == NONE)))
        return pl.concat([refused, self._diagnose(rows)]) if len(rows) else refused

    def _diagnose(self, rows: Ints) -> pl.DataFrame:
        """Say why some jobs of the stage are not admitted. One speaks for all that are alike."""
        q = self.stage.q
        all_jobs, heads = q.jobs, q.queues["head"].copy()
        kinds = self.stage.waiting.kind_of[rows]
        firsts, numbers = number_distinct(kinds, np.sign(rows - heads[all_jobs["queue"][rows]]))
        chosen = rows[firsts]
        q.jobs = all_jobs[chosen]
        q.queues["head"] = np.where(heads == NONE, NONE, np.searchsorted(chosen, heads))
        queues, shapes = zip(*(self.kinds[kind] for kind in kinds[firsts].tolist()), strict=True)
        outcomes = Outcomes(self._cluster.packer.store, self.hierarchy).of_all(
            list(map(self.job_at, chosen.tolist())), list(queues), list(shapes)
        )
        q.jobs, q.queues["head"] = all_jobs, heads
        reasons = [("OverQuota", each.message or "") for each in outcomes]
        return reasons_frame(self.stage.workload_of[rows], numbers, reasons)

    def _models_of_workloads(self) -> Ints:
        # The extra item is the one that NONE, for a workload of no job, indexes.
        return np.asarray(np.append(self.jobs.model_of, NONE)[self.jobs.of_workload])

    def _pack_running(self) -> None:
        """Count the quota of the jobs that run at the outset, and note what each is to give back."""
        jobs, hierarchy, demands = self.jobs, self.hierarchy, self._demands
        running = [job for job in jobs.models if not job.awaits_quota]
        with_flavors, without, self.uncounted = sort_others(running, self.router, hierarchy)
        models = list(map(jobs.models.__getitem__, jobs.model_of.tolist()))  # by job
        holders = np.concatenate(
            [
                np.flatnonzero(np.array([job in own for job in jobs.models])[jobs.model_of])
                for own in (with_flavors, without)
            ]
        )
        outcomes = charge_running(with_flavors, hierarchy, demands)
        packed = [models[job] for job in holders[len(outcomes) :].tolist()]
        shape_of = {job: demands.shape(job, queue) for job, queue in without.items()}
        queues, shapes = list(map(without.__getitem__, packed)), list(map(shape_of.__getitem__, packed))
        demands.pack(queues, shapes, len(packed))
        entries.admit_running(hierarchy.tables, len(packed))
        outcomes += Outcomes(self._cluster.packer.store, hierarchy).of_all(packed, queues, shapes)

        usages = Table(stages.Usage.dtype)
        spans: dict[Outcome, int] = {
            outcome: usages.span((quota.row, min(amount, MOST)) for quota, amount in outcome.usage(hierarchy))
            for outcome in set(outcomes)
        }
        holding_of_job = np.full(len(models) + 1, NONE)  # the extra item is the one that NONE indexes
        holding_of_job[holders] = np.arange(len(holders))
        pack_holdings(
            self.stage,
            usages.array,
            np.array([spans[each] for each in outcomes], np.int64),
            np.array([each.queue.tree for each in outcomes], np.int64),
            holding_of_job[jobs.of_workload],
        )
        without_pods = np.flatnonzero(self.stage.holdings["holders"] == 0).tolist()
        self.never_ending = {models[holders[at]]: outcomes[at].queue for at in without_pods}

    def _pack_waiting(self) -> None:
        """Give the stage the jobs that are to ask for quota, and pack their pods for each choice."""
        models, workloads = self.jobs.models, self._workloads
        q: Any = self.stage.q
        known: dict[tuple[Queue, Shape], int] = {}
        kind_of_model = np.full(len(models) + 1, NONE)  # the extra item is the one that NONE indexes
        for number, job in enumerate(models):
            found = find_queue(job, self.router, self.hierarchy) if job.awaits_quota else None
            if isinstance(found, Queue):
                kind_of_model[number] = known.setdefault((found, self._demands.shape(job, found)), len(known))
            elif found:
                self._refusals[number] = NOT_ADMITTED[found[0].name], found[1]
        self.kinds = list(known)
        self._demands.pack([queue for queue, _ in known], [shape for _, shape in known], len(known))
        never_fits = find_impossible(q)
        choices = Choices(self._cluster.packer.store, self.hierarchy, self.kinds)
        for number in np.flatnonzero(np.isin(kind_of_model, choices.beyond_limit)).tolist():
            self._refusals[number] = "Unsupported", _TOO_MANY_CHOICES
            self.uncounted[models[number]] = self.kinds[kind_of_model[number]][0]
            kind_of_model[number] = NONE

        model_of = self._models_of_workloads()
        waiting = np.flatnonzero(kind_of_model[model_of] != NONE)
        priorities = np.array([job.priority for job in models], np.int64)
        waiting = waiting[workloads.order(waiting, priorities[model_of[waiting]])]
        kinds = kind_of_model[model_of[waiting]]
        pack_jobs(self.stage, kinds, waiting)
        self._is_impossible = never_fits[kinds]
        self.variants = pack_variants(self._cluster.packer, workloads, choices, kind_of_model[model_of])
