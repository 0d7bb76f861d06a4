"""Reads from the kernels' tables what became of each job, and words it as Kueue does."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vsched.columns.table import span_rows
from vsched.controlplane.queues.demands import Shape
from vsched.controlplane.queues.flavors import flavor_spec
from vsched.controlplane.queues.hierarchy import Hierarchy, Queue, Quota
from vsched.controlplane.queues.matching import untolerated_taint
from vsched.objects.jobs import BatchJob
from vsched.objects.quantity import format_quantity
from vsched.objects.store import Store
from vsched_kernels.columns.tables import NONE
from vsched_kernels.quota import entries, tables

_OBSTACLES_AT_ONCE = 4096
_NO_FLAVORS = "couldn't assign flavors to pod set"
_WAITS = "waits for quota in ClusterQueue"
_MISMATCHES = {
    tables.NOT_TOPOLOGY_AWARE: 'Flavor "{flavor}" does not support TopologyAwareScheduling',
    tables.LACKS_LEVEL: 'Flavor "{flavor}" does not contain the requested level',
    tables.ONLY_TOPOLOGY_AWARE: 'Flavor "{flavor}" supports only TopologyAwareScheduling',
    tables.NODE_AFFINITY: "flavor {flavor} doesn't match node affinity",
}


@dataclass(slots=True, eq=False)
class Outcome:
    """What became of some like jobs of one queue."""

    queue: Queue
    shape: Shape
    flavors: list[dict[str, str]] | None = None  # if they are admitted: for each pod set, by resource
    quotas: list[Quota] = field(default_factory=list)  # those that they use, or else wait for
    claims: list[Quota] = field(default_factory=list)  # those that they wait for, and are entitled to
    message: str | None = None  # why they are not admitted
    never_fits: bool = False  # not even if no other job were admitted
    is_stuck: bool = False  # they never fit, or wait behind a job that never does

    def usage(self, hierarchy: Hierarchy) -> Iterator[tuple[Quota, int]]:
        """Yield each quota that one admitted job uses, with the amount, once for each of its pod sets."""
        for totals, by_resource in zip(self.shape.totals, self.flavors or (), strict=True):
            for resource, flavor in by_resource.items():
                if quota := hierarchy.charged_quota(self.queue, flavor, resource):
                    yield quota, totals.get(resource, 0)


def job_name(job: BatchJob) -> str:
    """Return what messages call a job."""
    return f"{job.kind} {job.namespace}/{job.name}"


class Outcomes:
    """Makes the outcomes of the jobs in the tables, once for all that are alike."""

    def __init__(self, store: Store, hierarchy: Hierarchy) -> None:
        self._store = store
        self._hierarchy = hierarchy
        self._flavors = list(hierarchy.flavors)
        self._flavor_of_choice = [
            self._flavors[row] for row in hierarchy.tables.group_flavors["flavor"].tolist()
        ]
        self._shortages: dict[tuple[int, int, int], str] = {}

    def of_all(self, jobs: list[BatchJob], queues: list[Queue], shapes: list[Shape]) -> list[Outcome]:
        """Return the outcome of each row of the table of jobs."""
        q = self._hierarchy.tables
        choices = q.choices.tobytes()
        starts = [*(q.jobs["first_choice"] * q.choices.itemsize).tolist(), len(choices)]
        known: dict[tuple[Queue, Shape, bytes | None], Outcome] = {}
        waiting: dict[int, Outcome] = {}  # by the row of the first job that has it
        outcomes = []
        for row, is_admitted in enumerate(q.jobs["is_admitted"].tolist()):
            key = queues[row], shapes[row], choices[starts[row] : starts[row + 1]] if is_admitted else None
            outcome = known.get(key)
            if outcome is None:
                outcome = known[key] = Outcome(queues[row], shapes[row])
                if key[2] is None:
                    waiting[row] = outcome
                else:
                    self._read_choices(outcome, key[2])
            outcomes.append(outcome)
        self._diagnose(waiting)
        # A head that keeps its turn holds up all later jobs of its queue.
        heads = q.queues["head"][q.jobs["queue"]]
        is_held = (heads != NONE) & (heads < np.arange(len(heads))) & ~q.jobs["is_admitted"]
        held: dict[Outcome, Outcome] = {}
        for row, head in zip(np.flatnonzero(is_held).tolist(), heads[is_held].tolist(), strict=True):
            own = outcomes[row]
            if not own.never_fits:
                outcomes[row] = held.get(own) or held.setdefault(
                    own, _behind(own, jobs[head], outcomes[head])
                )
        return outcomes

    def _read_choices(self, outcome: Outcome, choices: bytes) -> None:
        """Fill in the outcome of admitted jobs, given their rows of `Quotas.choices`."""
        queue, shape = outcome.queue, outcome.shape
        flavors = outcome.flavors = [{} for _ in shape.pod_sets]
        chosen = iter(memoryview(choices).cast("i"))
        for members in shape.members:
            for resources in queue.groups:
                choice = next(chosen)
                for number in members if choice != NONE else ():
                    for resource in filter(shape.totals[number].__contains__, resources):
                        flavor = flavors[number][resource] = self._flavor_of_choice[choice]
                        outcome.quotas.append(queue.quotas[flavor, resource])

    def _diagnose(self, waiting: dict[int, Outcome]) -> None:
        """Fill in the outcomes of jobs that are not admitted, as things stand now that all are decided."""
        q = self._hierarchy.tables
        diagnoses: Any = np.zeros(len(waiting), tables.Diagnosis.dtype)
        diagnoses["job"] = list(waiting)
        buffer: Any = np.zeros(len(q.obstacles) + _OBSTACLES_AT_ONCE, tables.Obstacle.dtype)
        while len(diagnoses):
            done = entries.diagnose(q, diagnoses, buffer)
            obstacles = buffer[: span_rows(diagnoses["obstacles"][done - 1]).stop].tolist()
            for row, span, never_fits in diagnoses[:done].tolist():
                outcome = waiting[row]
                outcome.never_fits = outcome.is_stuck = never_fits
                reasons = self._reasons(outcome, obstacles[span_rows(span)])
                name = outcome.queue.name
                start = f"ClusterQueue {name} can never admit it" if never_fits else f"{_WAITS} {name}"
                outcome.message = f"{start}: {reasons}"
            diagnoses = diagnoses[done:]

    def _reasons(self, outcome: Outcome, obstacles: list[tuple[int, ...]]) -> str:
        """Return why jobs are not admitted, and note the quotas that they wait for."""
        queue, shape = outcome.queue, outcome.shape
        if not shape.resources <= queue.covered:
            names = sorted(shape.resources - queue.covered)
            texts = [f"resource {name} unavailable in ClusterQueue" for name in names]
            return f"{', '.join(texts)}, unless Kueue's configuration leaves that out of quotas"
        if not obstacles:
            outcome.quotas = [quota for quota in queue.quotas.values() if quota.resource in shape.resources]
            return "what is unused is reserved for the head of a StrictFIFO queue in its cohort"
        reasons: dict[int, list[str]] = defaultdict(list)
        for row, flavor, mismatch, quota_row, mode, assumed, request, available in obstacles:
            if mismatch == tables.SUITS:
                quota = self._hierarchy.quotas[quota_row]
                outcome.quotas.append(quota)
                if mode == tables.PREEMPT:
                    outcome.claims.append(quota)
                key = quota_row, assumed, request
                reason = self._shortages.get(key) or _shortage(quota, assumed, request, available)
                self._shortages[key] = reason
            else:
                reason = self._mismatch(
                    shape, shape.members[row - shape.first_row], self._flavors[flavor], mismatch
                )
            reasons[row - shape.first_row].append(reason)
        return "; ".join(
            [
                f"{_NO_FLAVORS} {shape.pod_sets[number].name}: {', '.join(sorted(texts))}"
                for row, texts in reasons.items()
                for number in shape.members[row]
            ]
        )

    def _mismatch(self, shape: Shape, members: list[int], flavor: str, mismatch: int) -> str:
        """Return Kueue's words for a flavor that does not suit some pod sets."""
        if mismatch != tables.UNTOLERATED_TAINT:
            return _MISMATCHES[mismatch].format(flavor=flavor)
        spec = flavor_spec(self._store, flavor)
        taints = (untolerated_taint(spec, shape.pods[number].tolerations) for number in members)
        return f"untolerated taint {next(filter(None, taints))} in flavor {flavor}"


def _behind(own: Outcome, head: BatchJob, of_head: Outcome) -> Outcome:
    """Return the outcome of jobs that get no turn, given the one that they would have by themselves."""
    strategy = ", which is StrictFIFO," if own.queue.is_strict else ""
    message = f"{_WAITS} {own.queue.name}{strategy} behind {job_name(head)}"
    if not own.queue.is_strict:
        message += ", which Kueue keeps trying"
    if of_head.never_fits:
        message += ", which it can never admit" if own.queue.is_strict else " and can never admit"
    quotas = of_head.quotas + own.quotas
    return Outcome(own.queue, own.shape, quotas=quotas, message=message, is_stuck=of_head.never_fits)


def _shortage(quota: Quota, assumed: int, request: int, available: int) -> str:
    """Return Kueue's words for a request that exceeds what is available of a quota."""
    resource = quota.resource
    scale = 1 if resource == "cpu" else 1000
    subject = f"{resource} in flavor {quota.flavor}"
    if assumed + request <= quota.capacity:
        lacking = format_quantity(resource, (assumed + request - available) * scale)
        return f"insufficient unused quota for {subject}, {lacking} more needed"
    earlier, own, capacity = (
        format_quantity(resource, each * scale) for each in (assumed, request, quota.capacity)
    )
    return (
        f"insufficient quota for {subject}, previously considered podsets requests ({earlier}) "
        f"+ current podset request ({own}) > maximum capacity ({capacity})"
    )
