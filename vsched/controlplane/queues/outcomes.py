"""Reads from the kernels' tables what became of each job, and words it as Kueue does."""

from dataclasses import dataclass, field

from vsched.controlplane.queues.demands import Shape
from vsched.controlplane.queues.flavors import flavor_spec
from vsched.controlplane.queues.hierarchy import Hierarchy, Queue, Quota
from vsched.controlplane.queues.matching import untolerated_taint
from vsched.objects.jobs import BatchJob
from vsched.objects.quantity import format_quantity
from vsched.objects.store import Store
from vsched_kernels.columns.tables import NONE
from vsched_kernels.quota import assignment, entries, tables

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


def job_name(job: BatchJob) -> str:
    """Return what messages call a job."""
    return f"{job.kind} {job.namespace}/{job.name}"


class Outcomes:
    """Makes the outcomes of the jobs in the tables, once for all that are alike."""

    def __init__(self, store: Store, hierarchy: Hierarchy) -> None:
        self._store = store
        self._hierarchy = hierarchy
        self._flavors = list(hierarchy.flavors)
        self._flavor_of_choice = hierarchy.tables.group_flavors["flavor"].tolist()
        self._admitted: dict[tuple[Queue, Shape, bytes], Outcome] = {}
        self._waiting: dict[tuple[Queue, Shape], Outcome] = {}
        self._behind: dict[Outcome, Outcome] = {}

    def of_all(self, jobs: list[BatchJob], queues: list[Queue], shapes: list[Shape]) -> list[Outcome]:
        """Return the outcome of each row of the table of jobs."""
        q = self._hierarchy.tables
        heads = q.queues["head"].tolist()
        choices = q.choices.tobytes()
        starts = [*(q.jobs["first_choice"] * q.choices.itemsize).tolist(), len(choices)]
        outcomes: list[Outcome] = []
        for row, is_admitted in enumerate(q.jobs["is_admitted"].tolist()):
            queue, shape = queues[row], shapes[row]
            if is_admitted:
                key = queue, shape, choices[starts[row] : starts[row + 1]]
                outcome = self._admitted.get(key) or self._admitted.setdefault(key, self._of_admitted(*key))
            else:
                outcome = self._waiting.get((queue, shape)) or self._of_waiting(row, queue, shape)
                head = heads[queue.row]
                if NONE < head < row and not outcome.never_fits:
                    outcome = self._behind.get(outcome) or self._of_blocked(
                        outcome, jobs[head], outcomes[head]
                    )
            outcomes.append(outcome)
        return outcomes

    def _of_admitted(self, queue: Queue, shape: Shape, choices: bytes) -> Outcome:
        flavors: list[dict[str, str]] = [{} for _ in shape.pod_sets]
        chosen = iter(memoryview(choices).cast("i"))
        for members in shape.members:
            for resources, choice in zip(queue.groups, chosen, strict=False):
                if choice != NONE:
                    flavor = self._flavors[self._flavor_of_choice[choice]]
                    for number in members:
                        flavors[number] |= {
                            name: flavor for name in resources if name in shape.totals[number]
                        }
        used = [queue.quotas[flavor, resource] for each in flavors for resource, flavor in each.items()]
        return Outcome(queue, shape, flavors, used)

    def _of_waiting(self, row: int, queue: Queue, shape: Shape) -> Outcome:
        """Return why a job does not fit, now that all others are decided."""
        q = self._hierarchy.tables
        outcome = self._waiting[queue, shape] = Outcome(queue, shape)
        if uncovered := sorted(shape.resources - queue.covered):
            reasons = ", ".join(f"resource {name} unavailable in ClusterQueue" for name in uncovered)
            outcome.never_fits = outcome.is_stuck = True
            outcome.message = (
                f"ClusterQueue {queue.name} can never admit it: {reasons}, "
                "unless Kueue's configuration leaves that out of quotas"
            )
        elif entries.find_obstacles(q, row, assignment.IF_EMPTY) != tables.FIT:
            outcome.never_fits = outcome.is_stuck = True
            outcome.message = f"ClusterQueue {queue.name} can never admit it: {self._read_obstacles(outcome)}"
        elif entries.find_obstacles(q, row, assignment.AS_IT_IS) != tables.FIT:
            outcome.message = f"{_WAITS} {queue.name}: {self._read_obstacles(outcome)}"
        else:
            outcome.quotas = [quota for quota in queue.quotas.values() if quota.resource in shape.resources]
            outcome.message = (
                f"{_WAITS} {queue.name}: what is unused is reserved for the head of "
                "a StrictFIFO queue in its cohort"
            )
        return outcome

    def _of_blocked(self, own: Outcome, head: BatchJob, of_head: Outcome) -> Outcome:
        """Return the outcome of jobs that get no turn, since the head of their queue keeps it."""
        queue = own.queue
        strategy = ", which is StrictFIFO," if queue.is_strict else ""
        forever = ", which it can never admit" if of_head.never_fits else ""
        self._behind[own] = Outcome(
            queue,
            own.shape,
            quotas=of_head.quotas + own.quotas,
            message=f"{_WAITS} {queue.name}{strategy} behind {job_name(head)}{forever}",
            is_stuck=of_head.never_fits,
        )
        return self._behind[own]

    def _read_obstacles(self, outcome: Outcome) -> str:
        """Note the quotas that the last job fell short of, and return Kueue's message."""
        q = self._hierarchy.tables
        shape = outcome.shape
        reasons: dict[int, list[str]] = {}
        for row, flavor_row, mismatch, quota_row, mode, *amounts in q.obstacles[: q.obstacle_count].tolist():
            flavor = self._flavors[flavor_row]
            if mismatch == tables.SUITS:
                quota = self._hierarchy.quotas[quota_row]
                outcome.quotas.append(quota)
                if mode == tables.PREEMPT:
                    outcome.claims.append(quota)
                reason = _shortage(quota, *amounts)
            elif mismatch == tables.UNTOLERATED_TAINT:
                spec = flavor_spec(self._store, flavor)
                members = shape.members[row - shape.first_row]
                taints = (untolerated_taint(spec, shape.pods[number].tolerations) for number in members)
                reason = f"untolerated taint {next(filter(None, taints))} in flavor {flavor}"
            else:
                reason = _MISMATCHES[mismatch].format(flavor=flavor)
            reasons.setdefault(row - shape.first_row, []).append(reason)
        return "; ".join(
            f"couldn't assign flavors to pod set {shape.pod_sets[number].name}: {', '.join(sorted(texts))}"
            for row, texts in reasons.items()
            for number in shape.members[row]
        )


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
