"""What jobs ask of their queues. It is worked out once for all jobs that are alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from vsched.columns.arrays import Ints, span_sizes
from vsched.controlplane.queues.hierarchy import PODS, Hierarchy, Queue
from vsched.controlplane.queues.matching import FlavorMatcher
from vsched.errors import InputError
from vsched.objects.jobs import WHOLE_JOB, BatchJob, PodSet, TopologyRequest
from vsched.objects.owners import Template
from vsched.objects.pod import Toleration
from vsched.objects.policies import LimitRange
from vsched.objects.quantity import native
from vsched.objects.rules import read_rules
from vsched.objects.store import Store
from vsched_kernels.columns.tables import NONE
from vsched_kernels.quota import tables

RequestsOf = Callable[[str, Template], Mapping[str, int]]

_UNCONSTRAINED = TopologyRequest((), required=False)  # asks only for a flavor that has a Topology
_encode = msgspec.json.Encoder().encode


@dataclass(slots=True, eq=False)
class PodNeeds:
    """All that quotas read of a pod."""

    requests: dict[str, int]  # in the units of the tables
    mismatches: bytes  # by flavor
    tolerations: tuple[Toleration, ...]
    has_claims: bool


@dataclass(slots=True, eq=False)
class Shape:
    """All that quotas read of a job's pod sets."""

    pod_sets: list[PodSet]  # of the first job that has it
    pods: list[PodNeeds]  # for each pod set
    totals: list[dict[str, int]]  # likewise: what all its pods request
    members: list[list[int]]  # for each of its rows in the tables: the pod sets that share their flavors
    first_row: int
    resources: set[str]  # those that a queue must cover

    @property
    def may_shrink(self) -> bool:
        """Return whether Kueue may admit it with fewer pods."""
        return any(each.min_count and each.min_count < each.count for each in self.pod_sets)


class Demands:
    """Finds the shapes of jobs, and packs jobs into the tables."""

    def __init__(self, store: Store, hierarchy: Hierarchy, requests_of: RequestsOf) -> None:
        self._hierarchy = hierarchy
        self._requests_of = requests_of
        self._matcher = FlavorMatcher(store, list(hierarchy.flavors))
        self._with_defaults = {namespace for namespace, _ in store[LimitRange]}
        self._pods_by_text: dict[tuple[str | None, bytes], PodNeeds] = {}
        self._pods: dict[tuple[object, ...], PodNeeds] = {}
        self._rules: dict[tuple[bytes, ...], tuple[bytes, tuple[Toleration, ...]]] = {}
        self._shapes: dict[tuple[object, ...], Shape] = {}
        self._mismatch_rows: dict[tuple[bytes, TopologyRequest | None, bool], bytes] = {}
        self._requests: list[list[int]] = []
        self._mismatches: list[bytes] = []

    def shape(self, job: BatchJob, queue: Queue) -> Shape:
        """Return the shape of a job whose pod sets all have templates. Raise InputError if one is bad."""
        # Only a LimitRange makes a pod's requests depend on its namespace.
        namespace = job.namespace if job.namespace in self._with_defaults else None
        pods, requests = [], []
        fields: list[object] = [queue.implies_topology]
        for pod_set in job.pod_sets:
            template = pod_set.template
            assert template is not None
            text = namespace, _encode(template.spec)
            pod = self._pods_by_text.get(text)
            if pod is None:
                pod = self._pods_by_text[text] = self._read_pod(job, pod_set.name, template)
            request = pod_set.topology
            if request and request.group == WHOLE_JOB:  # Kueue knows nothing of it
                request = None
            if request is None and (annotations := template.metadata.annotations):
                request = _UNCONSTRAINED if annotations.any_topology else None
            pods.append(pod)
            requests.append(request)
            fields += pod_set.name, pod_set.count, pod_set.min_count
        key = *fields, *pods, *requests
        shape = self._shapes.get(key)
        if shape is None:
            shape = self._shapes[key] = self._add_shape(job.pod_sets, pods, requests, queue.implies_topology)
        return shape

    def _read_pod(self, job: BatchJob, pod_set: str, template: Template) -> PodNeeds:
        spec = template.spec
        texts = bytes(spec.node_selector), bytes(spec.tolerations), bytes(spec.affinity)
        try:
            given = self._requests_of(job.namespace, template)
            if texts not in self._rules:
                rules = read_rules(spec)
                self._rules[texts] = self._matcher.by_rules(rules), rules.tolerations
        except ValueError as error:
            raise InputError(f"{job.kind} {job.namespace}/{job.name}: pod set {pod_set}: {error}") from None
        requests = {resource: native(resource, amount) for resource, amount in given.items()}
        pod = PodNeeds(requests, *self._rules[texts], bool(spec.resource_claims))
        return self._pods.setdefault((*requests.items(), *self._rules[texts], pod.has_claims), pod)

    def _add_shape(
        self,
        pod_sets: list[PodSet],
        pods: list[PodNeeds],
        requests: list[TopologyRequest | None],
        implies_topology: bool,
    ) -> Shape:
        totals = []
        members: dict[str | int, list[int]] = {}
        for number, (pod_set, pod, request) in enumerate(zip(pod_sets, pods, requests, strict=True)):
            count = pod_set.count
            totals.append(
                {resource: amount * count for resource, amount in pod.requests.items()} | {PODS: count}
            )
            members.setdefault((request and request.group) or number, []).append(number)
        resources = {resource for total in totals for resource, amount in total.items() if amount} - {PODS}
        shape = Shape(pod_sets, pods, totals, list(members.values()), len(self._requests), resources)
        columns = self._hierarchy.resources
        for numbers in shape.members:
            row = [NONE] * len(columns)
            mismatches = b""
            for number in numbers:
                for resource, amount in totals[number].items():
                    if resource in columns:
                        row[columns[resource]] = min(max(row[columns[resource]], 0) + amount, tables.MOST + 1)
                own = self._mismatch_row(pods[number], requests[number], implies_topology)
                mismatches = _first_mismatches(mismatches, own) if mismatches else own
            self._requests.append(row)
            self._mismatches.append(mismatches)
        return shape

    def _mismatch_row(self, pod: PodNeeds, request: TopologyRequest | None, implies_topology: bool) -> bytes:
        key = pod.mismatches, request, implies_topology
        if key not in self._mismatch_rows:
            by_topology = self._matcher.by_topology(request, implies_topology)
            self._mismatch_rows[key] = _first_mismatches(by_topology, pod.mismatches)
        return self._mismatch_rows[key]

    def pack(self, queues: Sequence[Queue], shapes: Sequence[Shape], first_waiting: int) -> None:
        """Fill the tables of jobs, given the queue and the shape of each. The running ones come first."""
        hierarchy = self._hierarchy
        q: Any = hierarchy.tables
        count = len(self._requests)
        q.requests = np.array(self._requests, np.int64).reshape(count, len(hierarchy.resources))
        mismatches = np.frombuffer(bytearray().join(self._mismatches), np.uint8)
        q.mismatches = mismatches.reshape(count, len(hierarchy.flavors))
        jobs = np.zeros(len(shapes), tables.Job.dtype)
        first_rows = np.array([shape.first_row for shape in shapes], np.int64)
        sizes = np.array([len(shape.members) for shape in shapes], np.int64)
        jobs["pod_sets"] = first_rows << 32 | first_rows + sizes
        jobs["queue"] = [queue.row for queue in queues]
        jobs["is_covered"] = [
            shape.resources <= queue.covered for queue, shape in zip(queues, shapes, strict=True)
        ]
        set_jobs(q, jobs)
        # Link the waiting jobs of each queue.
        rows = first_waiting + np.argsort(jobs["queue"][first_waiting:], kind="stable")
        queue_rows = jobs["queue"][rows]
        is_first = np.diff(queue_rows, prepend=NONE) != 0
        jobs["next"][rows[:-1]] = np.where(is_first[1:], NONE, rows[1:])
        q.queues["first_job"][queue_rows[is_first]] = rows[is_first]


def set_jobs(q: Any, jobs: Ints) -> None:
    """Give `Quotas` these records of jobs, which are not linked yet, and the room that they need."""
    q.jobs = jobs
    jobs["generation"] = jobs["next"] = NONE
    sizes = span_sizes(jobs["pod_sets"])
    widths = sizes * span_sizes(q.queues["groups"])[jobs["queue"]]
    jobs["first_choice"] = np.cumsum(widths) - widths
    q.choices = np.full(widths.sum(), NONE, np.int32)
    q.starts = np.zeros(widths.max(initial=0), np.int32)
    most_obstacles = (sizes * span_sizes(q.queues["quotas"])[jobs["queue"]]).max(initial=0)
    q.obstacles = np.zeros(most_obstacles, tables.Obstacle.dtype)


def _first_mismatches(first: bytes, second: bytes) -> bytes:
    """Return for each flavor the first of two codes that is not SUITS."""
    return bytes(one or other for one, other in zip(first, second, strict=True))
