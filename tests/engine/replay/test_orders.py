"""Each order starts jobs when and where a few lines of Python say that it should, without any kernel."""

import random
from dataclasses import dataclass

import numpy as np
import pytest

from tests.engine.builders import load, node, pod, profiles
from tests.engine.replay.traces import runs_of
from vsched.engine.replay.times import Trace
from vsched.objects.times import NEVER
from vsched.synthetic.parts import POD_GROUP, pod_group

GPU = "nvidia.com/gpu"
# Without scores, a pod goes to the first node by name that has room.
FIRST_FIT = {"profiles": [{"plugins": {"score": {"disabled": [{"name": "*"}]}}}]}


@dataclass(eq=False)
class Job:
    name: str
    needs: np.ndarray  # CPUs, GiB and GPUs
    members: int
    pool: str | None
    priority: int
    arrival: int
    duration: int


class Reference:
    """Tries every waiting job at every instant."""

    def __init__(self, nodes, jobs, order, depth):
        self.nodes = nodes
        self.runs = {}
        self.running = []  # of (end, job, hosts)
        jobs = sorted(jobs, key=lambda job: (-job.priority, job.arrival))
        self.waiting = [job for job in jobs if self.place(job, self.free(NEVER + 1))]
        self.now = 0
        while self.now != NEVER:
            self.running = [each for each in self.running if each[0] > self.now]
            self.decide({"greedy": None, "fifo": 1, "backfill": depth}[order])
            arrivals = [job.arrival for job in jobs if job.arrival > self.now]
            self.now = min([NEVER, *arrivals, *(end for end, _, _ in self.running)])

    def free(self, time=-1):
        free = {name: capacity.copy() for name, (capacity, _) in self.nodes.items()}
        for end, job, hosts in self.running:
            for host in hosts if end > time else ():
                free[host] -= job.needs
        return free

    def place(self, job, free, allows=lambda hosts: True):
        hosts = []
        for _ in range(job.members):
            fitting = (name for name in free if job.pool in (None, self.nodes[name][1]))
            host = next((n for n in fitting if (free[n] >= job.needs).all() and allows([*hosts, n])), None)
            if host is None:
                return None
            free[host] = free[host] - job.needs
            hosts.append(host)
        return hosts

    def decide(self, depth):
        head, passed = None, 0
        for job in [job for job in self.waiting if job.arrival <= self.now]:
            if passed == depth:
                break
            end = min(self.now + job.duration, NEVER)
            hosts = self.place(job, self.free(), self.spares(head, job, end))
            if hosts:
                self.waiting.remove(job)
                self.running.append((end, job, hosts))
                self.runs |= {f"default/{job.name}-{at}": (self.now, end, n) for at, n in enumerate(hosts)}
            elif depth:
                head, passed = head or job, passed + 1

    def spares(self, head, job, end):
        """Return a test of whether the head would start no later, were the job on some nodes."""
        ends = sorted(end for end, _, _ in self.running if end != NEVER)
        start = head and next((time for time in ends if self.place(head, self.free(time))), None)
        if start is None or end <= start:
            return lambda hosts: True

        def allows(hosts):
            free = self.free(start)
            for host in hosts:
                free[host] -= job.needs
            return self.place(head, free)

        return allows


def random_case(seed):
    rng = random.Random(seed)
    nodes = {
        f"n{at:03}": (np.array([rng.choice([8, 16]), 32, rng.choice([0, 4, 4])]), rng.choice("ab"))
        for at in range(rng.choice([1, 3, 6, 12]))
    }
    has_few_sizes = rng.random() < 0.5
    priorities = rng.choice([[0], [0, 0, 1, 2]])
    jobs = []
    for at in range(rng.choice([40, 90])):
        few = [rng.choice([2, 8]), 4, rng.choice([0, 2])]
        needs = (
            few if has_few_sizes else [rng.randint(1, 17), rng.randint(0, 24), rng.choice([0, 0, 1, 2, 4])]
        )
        duration = NEVER if rng.random() < 0.01 else rng.choice([0, 1, 2, 3, 5, 10, 10, 20, 50])
        members, pool = rng.choice([1, 1, 1, 2, 3, 5]), rng.choice([None, None, None, "a", "b"])
        jobs.append(
            Job(f"j{at}", np.array(needs), members, pool, rng.choice(priorities), rng.randrange(60), duration)
        )
    return nodes, jobs


def replayed(nodes, jobs, **options):
    objects = [
        node(name, str(cpu), f"{gib}Gi", {"pool": pool}, {GPU: str(gpus)})
        for name, ((cpu, gib, gpus), pool) in nodes.items()
    ]
    for job in jobs:
        amounts = {"cpu": str(job.needs[0]), "memory": f"{job.needs[1]}Gi", GPU: str(job.needs[2])}
        fields = {
            "container": {"resources": {"limits": amounts}},
            "metadata": {"labels": {POD_GROUP: job.name} if job.members > 1 else {}},
            "nodeSelector": {"pool": job.pool} if job.pool else {},
            "priority": job.priority,
            "preemptionPolicy": "Never",
        }
        objects += [pod_group(job.name, job.members)] * (job.members > 1)
        objects += [pod(f"{job.name}-{at}", **fields) for at in range(job.members)]
    cluster = load(objects)
    by_name = {job.name: job for job in jobs}
    owners = [by_name[name.partition("-")[0]] for name in cluster.catalog.pod_names]
    arrival, duration = np.array([(job.arrival, job.duration) for job in owners]).T
    return runs_of(cluster, profiles(FIRST_FIT), Trace(0, arrival, duration, arrival), **options)[0]


@pytest.mark.parametrize("order", ["greedy", "fifo", "backfill"])
@pytest.mark.parametrize("seed", range(12))
def test_an_order_agrees_with_the_reference(order, seed):
    nodes, jobs = random_case(seed)
    depth = [1000, 2, 7][seed % 3]
    expected = Reference(nodes, jobs, order, depth).runs
    assert expected
    assert replayed(nodes, jobs, order=order, depth=depth) == expected
