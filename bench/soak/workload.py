"""Makes pods, gangs and nodes come and go, and keeps the cluster nearly full, and at times overfull."""

import itertools
import random
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from bench.soak.cluster import GANGS, URGENT, Cluster
from vsched.live.api.resources import POD_GROUPS, Resource

_POOL = "main"
_CORES = 16
_MILLICORES = 250, 500, 500, 1000, 2000
_GANG_SHARE = 0.04  # of jobs
_URGENT_SHARE = 0.03
_NAME_REUSE_SHARE = 0.05
# The share of the nodes' CPU that the jobs ask for, in each wave. A pod that waits costs the server more.
_DEMANDS = 1.05, 0.85, 0.85, 0.85, 0.85, 0.85, 0.85, 0.85
_JOBS_PER_NODE_AND_WAVE = 5
_LEAST_USE = 0.7  # below this the scheduler is behind, so no job ends
_JOBS_PER_NODE_CHANGE = 100
_THREADS = 4


@dataclass
class _Job:
    """A lone pod, or a gang with its PodGroup."""

    name: str
    pods: list[str]
    millicores: int
    priority_class: str
    group: Resource | None = None
    minimum: int = 1
    returns: bool = False  # whether it is made again when it ends
    created: Future[None] | None = None


class Workload:
    """Starts a job while the demand is below that of the present wave, and otherwise ends the oldest."""

    def __init__(self, cluster: Cluster, seed: int, nodes: int) -> None:
        self.pods_created = 0
        self.gangs_created = 0
        self.node_changes = 0
        self._cluster = cluster
        self._ledger = cluster.ledger
        self._random = random.Random(seed)
        self._numbers = itertools.count()
        self._jobs: deque[_Job] = deque()  # oldest first
        self._threads = ThreadPoolExecutor(_THREADS)
        self._requests: deque[Future[None]] = deque()
        self._jobs_started = 0
        self._demand = 0  # the millicores that the jobs ask for, with any that were preempted
        self._nodes = [self._add_node() for _ in range(nodes)]

    def step(self) -> None:
        """Start or end one job, or wait a little if the scheduler is behind."""
        capacity = self._capacity()
        wave = self._jobs_started // (_JOBS_PER_NODE_AND_WAVE * len(self._nodes))
        if self._demand < _DEMANDS[wave % len(_DEMANDS)] * capacity:
            self._start(self._new_job())
        elif sum(self._ledger.used[name] for name in self._nodes) >= _LEAST_USE * capacity:
            self._end(self._jobs.popleft())
        else:
            time.sleep(0.02)

    def overfill(self) -> None:
        """Start more jobs than there is room for, so that any room which the scheduler has lost will show."""
        while self._demand < 1.2 * self._capacity():
            self._start(self._new_job())

    def finish(self) -> None:
        """Wait for all requests."""
        while self._requests:
            self._requests.popleft().result()

    def close(self) -> None:
        """Stop the threads."""
        self._threads.shutdown(cancel_futures=True)

    def end_jobs_on_deleted_nodes(self) -> None:
        """Do as the pod garbage collector and a job's controller would."""
        nodes = self._ledger.nodes
        lost = {name for name, pod in self._ledger.pods().items() if pod.node and nodes[pod.node].deleted}
        for job in [job for job in self._jobs if not lost.isdisjoint(job.pods)]:
            self._jobs.remove(job)
            job.returns = False
            self._end(job)

    def _capacity(self) -> int:
        return sum(1000 * _CORES for name in self._nodes if not self._ledger.nodes[name].cordoned)

    def _new_job(self) -> _Job:
        """Draw the next job. Now and then, change a node first."""
        draw = self._random
        number = next(self._numbers)
        if number % _JOBS_PER_NODE_CHANGE == 0:
            self._change_node()
        millicores = draw.choice(_MILLICORES)
        if draw.random() >= _GANG_SHARE:
            name = f"pod-{number}"
            priority_class = URGENT if draw.random() < _URGENT_SHARE else ""
            return _Job(name, [name], millicores, priority_class, returns=draw.random() < _NAME_REUSE_SHARE)
        name = f"gang-{number}"
        minimum = draw.randint(2, 8)
        members = [f"{name}-{index}" for index in range(minimum + draw.randint(0, 2))]
        self.gangs_created += 1
        self._ledger.minimums[name] = minimum
        return _Job(name, members, millicores, GANGS, draw.choice(POD_GROUPS), minimum)

    def _start(self, job: _Job, first: Callable[[_Job], None] = lambda job: None) -> None:
        """Have a job's objects created, after `first` has been called for it."""

        def create(job: _Job) -> None:
            first(job)
            if job.group:
                self._cluster.add_group(job.group, job.name, job.minimum)
            for name in job.pods:
                gang = job.name if job.group else None
                self._cluster.add_pod(name, job.millicores, _POOL, job.priority_class, gang)

        self.pods_created += len(job.pods)
        self._jobs_started += 1
        self._demand += job.millicores * len(job.pods)
        self._jobs.append(job)
        job.created = self._submit(create, job)

    def _end(self, job: _Job) -> None:
        """Delete a job. Some lone pods come back at once under the same name, as a StatefulSet's do."""
        if job.created:
            job.created.result()
        self._demand -= job.millicores * len(job.pods)
        if job.returns:
            job.returns = False
            self._start(job, first=self._delete)
        else:
            self._submit(self._delete, job)

    def _delete(self, job: _Job) -> None:
        for name in job.pods:
            self._cluster.delete_pod(name)
        if job.group:
            self._cluster.delete_group(job.group, job.name)

    def _change_node(self) -> None:
        """Replace a node, or cordon one and uncordon the last."""
        self.node_changes += 1
        index = self._random.randrange(len(self._nodes))
        if self._random.random() < 0.5:
            self._cluster.delete_node(self._nodes[index])
            self._nodes[index] = self._add_node()
            self.end_jobs_on_deleted_nodes()
            return
        for name in self._nodes:
            if self._ledger.nodes[name].cordoned:
                self._cluster.cordon(name, cordoned=False)
        self._cluster.cordon(self._nodes[index])

    def _add_node(self) -> str:
        name = f"node-{next(self._numbers)}"
        self._cluster.add_node(name, _CORES, _POOL)
        return name

    def _submit(self, request: Callable[[_Job], None], job: _Job) -> Future[None]:
        """Run a job's requests in a thread, once few enough others are under way."""
        while len(self._requests) >= 2 * _THREADS:
            self._requests.popleft().result()
        self._requests.append(self._threads.submit(request, job))
        return self._requests[-1]
