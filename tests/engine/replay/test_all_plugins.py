"""On random clusters, a replay does what a batch for each waiting job at each instant would do."""

import dataclasses
import itertools
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from bench.differential.generator import FEATURES, random_cluster, random_device_cluster
from tests.engine.builders import load, profiles
from tests.engine.job_builders import PREFERRED, REQUIRED, gang, racks
from tests.engine.replay.traces import random_trace, runs_of
from vsched.engine.batch import Batch
from vsched.engine.engine import Engine
from vsched.engine.queue_order import in_queue_order
from vsched.objects.times import NEVER
from vsched.synthetic.parts import HOSTNAME, POD_GROUP, pod_group
from vsched_kernels.columns.tables import NONE
from vsched_kernels.queue import LAST_ROUND


class Reference:
    """Drives the plain scan from Python. It keeps nothing from one attempt to the next."""

    def __init__(self, cluster, config, trace):
        cluster = cluster.copy()
        self.catalog, self.trace = cluster.catalog, trace
        self.engine = Engine.of(cluster, config, plain=True)
        self.rows = self.catalog.pods.array
        pods = np.concatenate([cluster.placed, cluster.pending])
        gangs = np.where(self.rows["terminating"], NONE, self.rows["gang"])
        self.rows["created"][pods] = trace.arrival[pods]
        self.job_of = {}
        for pod in pods:
            members = np.array([pod], np.int32) if gangs[pod] == NONE else pods[gangs[pods] == gangs[pod]]
            self.job_of[pod] = tuple(in_queue_order(self.engine.state, members))
        self.waiting = list(dict.fromkeys(map(self.job_of.get, in_queue_order(self.engine.state, pods))))
        self.runs, self.ends, self.preemptions = {}, {}, Counter()
        for pod in cluster.placed:
            self.rows["started"][pod] = trace.started[pod] + 100
            self.runs[pod] = trace.started[pod], self.engine.node_of([pod])[0]
        for job in self.waiting:
            if (on_nodes := self.on_nodes(job)) and (len(on_nodes) == len(job) or not self.is_broken(job)):
                self.ends[job] = max(self.end_of(job, trace.started[on_nodes].max()), 0)
        self.finished = {}
        self.now, self.instant = 0, 1000

    def arrival(self, job):
        return self.trace.arrival[list(job)].max()

    def on_nodes(self, job):
        return [pod for pod in job if pod in self.runs]

    def is_broken(self, job):
        gang = self.rows["gang"][job[0]]
        return gang == NONE or len(self.on_nodes(job)) < self.catalog.gangs.array["min_members"][gang]

    def end_of(self, job, start):
        duration = self.trace.duration[list(job)].max()
        return NEVER if duration == NEVER else start + duration

    def batch(self, job, once=True):
        pods = np.array([pod for pod in job if self.engine.node_of([pod])[0] == NONE], np.int32)
        self.rows["started"][pods] = self.engine.state.queue.now = self.instant
        batch = Batch(self.engine, pods, nominations=False)
        if once and self.rows["gang"][pods[0]] == NONE and not batch.advance(1):
            self.engine.state.queue.pods["backoff_round"] = LAST_ROUND
        return batch.run()

    def would_start(self, job, without):
        """Return whether a job would start if some pods had left."""
        mark, started = self.engine.mark(), self.rows["started"].copy()
        self.engine.remove_pods(np.array(without, np.int32))
        starts = (self.batch(job, once=False).node != NONE).any()
        self.rows["started"] = started
        self.engine.undo(mark)
        return starts

    def leaving(self):
        """Return the running pods that the empty cluster lacks."""
        infos = self.catalog.eviction_infos.values
        kinds = {pod: infos[self.catalog.pod_eviction_infos[pod]].kind for pod in self.runs}
        return [pod for pod, kind in kinds.items() if kind not in ("DaemonSet", "Node")]

    def run(self, order):
        holds_up = {job for job in self.waiting if order == "fifo" and self.would_start(job, self.leaving())}
        while self.now != NEVER:
            self.finish()
            while self.go_round(holds_up):
                pass
            self.engine.reset_budgets(slice(None))
            arrivals = np.array(list(map(self.arrival, self.waiting)))
            self.now = min([NEVER, *self.ends.values(), *arrivals[arrivals > self.now]])
            self.instant += 1
        runs = self.finished | {pod: (start, NEVER, node) for pod, (start, node) in self.runs.items()}
        name = self.catalog.pod_name
        runs = {
            name(pod): (start, end, self.engine.node_name(node)) for pod, (start, end, node) in runs.items()
        }
        return runs, {name(pod): count for pod, count in self.preemptions.items()}

    def finish(self):
        for job in [job for job, end in self.ends.items() if end <= self.now]:
            self.engine.remove_pods(np.array(job, np.int32))
            for pod in self.on_nodes(job):
                start, node = self.runs.pop(pod)
                self.finished[pod] = start, self.now, node
            del self.ends[job]
            self.waiting.remove(job)

    def go_round(self, holds_up):
        has_progressed = False
        self.displaced = set()
        for job in self.waiting:
            if self.arrival(job) > self.now or len(self.on_nodes(job)) == len(job):
                continue
            if job not in self.displaced and self.attempt(job):
                has_progressed = True
                if holds_up:
                    break
            elif job in holds_up and not self.on_nodes(job):
                break
        return has_progressed

    def attempt(self, job):
        decisions = self.batch(job)
        has_freed = self.engine.state.queue.freed_attempt != NONE
        placed = decisions.pods[decisions.node != NONE]
        for pod in placed:
            self.runs[pod] = self.now, self.engine.node_of([pod])[0]
        if len(placed):
            self.ends.setdefault(job, self.end_of(job, self.now))
        victims = decisions.evictions["victim"].tolist()
        for victim in victims:
            self.lose(victim)
        for other in map(self.job_of.get, victims):
            if self.is_broken(other) or not self.on_nodes(other):
                self.ends.pop(other, None)
                for pod in self.on_nodes(other):
                    self.lose(pod)
        return len(placed) or has_freed

    def lose(self, pod):
        self.engine.remove_pods(np.array([pod], np.int32))
        del self.runs[pod]
        if self.rows["started"][pod] == self.instant:
            self.displaced.add(self.job_of[pod])
        else:
            self.preemptions[pod] += 1


def without_chance(config):
    """Return a configuration without sampling, whose start even a failed attempt can move."""
    config = profiles(config)
    whole = tuple(dataclasses.replace(each, percentage_of_nodes_to_score=None) for each in config.profiles)
    return dataclasses.replace(config, profiles=whole)


def in_gangs(objects, rng):
    """Put pods of one priority class, which differ in all else, into gangs. Some need only a few members."""
    gangs = defaultdict(list)
    for each in objects:
        if each["kind"] == "Pod" and rng.random() < 0.7:
            name = f"{each['spec'].get('priorityClassName')}-{rng.randrange(7)}".lower()
            each["metadata"]["labels"] = each["metadata"].get("labels", {}) | {POD_GROUP: name}
            gangs[each["metadata"].get("namespace", "default"), name].append(each)
    for (namespace, name), members in gangs.items():
        group = pod_group(name, rng.choice([len(members), rng.randint(1, len(members))]))
        group["metadata"]["namespace"] = namespace
        objects.append(group)


def rack_gangs(rng, priorities):
    """Return racks, and gangs of like pods. Some ask for a rack, and some for a node for each member."""
    objects = racks(3, 2, 4)
    for at in range(25):
        size = rng.choice([1, 1, 2, 3, 4])
        fields = {"priority": rng.choice(priorities)}
        if rng.random() < 0.2:
            term = {"labelSelector": {"matchLabels": {"app": f"g{at}"}}, "topologyKey": HOSTNAME}
            fields["affinity"] = {
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
            }
        group, *members = gang(f"g{at}", size, [None] * size, rng.choice([1, 2, 3, 4]), **fields)
        if request := rng.choice([None, REQUIRED, REQUIRED, PREFERRED]):
            for member in members:
                member["metadata"]["annotations"] = {request: "rack"}
        objects += [group, *members]
    return objects


def case(kind, seed, priorities=True):
    rng = random.Random(seed)
    if kind == "devices":
        objects, config = random_device_cluster(seed, nodes=3 + seed % 4, pods=25)
    elif kind == "racks":
        objects, config = rack_gangs(rng, [0, 0, 5, 9] if priorities and seed % 2 else [0]), None
    else:
        features = None if priorities else FEATURES.keys() - {"priorities", "volumes", "nominations"}
        objects, config = random_cluster(seed, nodes=3 + seed % 9, pods=30, features=features)
    if kind == "gangs":
        in_gangs(objects, rng)
    for each in objects:
        (each.get("status") or {}).pop("nominatedNodeName", None)
    cluster = load(objects)
    trace = random_trace(cluster, seed, span=20)
    if not priorities:
        trace.duration[trace.duration == 0] = 1
    return cluster, without_chance(config), trace


CASES = [(kind, seed) for kind in ("plain", "devices", "gangs", "racks") for seed in (1, 8, 13)]


@pytest.mark.parametrize("order", ["greedy", "fifo"])
@pytest.mark.parametrize(("kind", "seed"), CASES)
def test_it_agrees_with_a_batch_for_each_job(kind, seed, order):
    cluster, config, trace = case(kind, seed)
    assert runs_of(cluster, config, trace, order=order) == Reference(cluster, config, trace).run(order)


def earliest_start(reference, job, ends):
    """Return the first of some ends, which are by pod, after which a job would start."""
    for time in sorted(set(ends.values()) - {NEVER}):
        if reference.would_start(job, [pod for pod, end in ends.items() if end <= time]):
            return time
    return NEVER


@pytest.mark.parametrize(("kind", "seed"), [("plain", 1), ("plain", 4), ("gangs", 2), ("racks", 0)])
def test_no_backfilled_job_delays_the_first_that_waits(kind, seed):
    assert count_backfilled(kind, seed) > 0


def count_backfilled(kind, seed):
    """Make a replay's starts one by one. Check each that jumps the queue, and return how many do."""
    cluster, config, trace = case(kind, seed, priorities=False)
    runs, _ = runs_of(cluster, config, trace, order="backfill")
    reference = Reference(cluster, config, trace)
    engine, name = reference.engine, cluster.catalog.pod_name
    ends = {pod: reference.ends.get(reference.job_of[pod], NEVER) for pod in cluster.placed}
    waiting = [job for job in reference.waiting if not reference.on_nodes(job)]
    holds_up = [job for job in waiting if reference.would_start(job, reference.leaving())]
    starts = {
        job: min((runs[name(pod)][0] for pod in job if name(pod) in runs), default=NEVER) for job in waiting
    }
    placements = sorted(
        (runs[name(pod)][0], at, pod)
        for at, job in enumerate(reference.waiting)
        for pod in job
        if name(pod) in runs and pod not in ends
    )
    backfilled = 0
    for (now, at), own in itertools.groupby(placements, key=lambda each: each[:2]):
        engine.remove_pods(np.array([pod for pod, end in ends.items() if end <= now], np.int32))
        ends = {pod: end for pod, end in ends.items() if end > now}
        ahead = [job for job in reference.waiting[:at] if job in holds_up]
        head = next((job for job in ahead if reference.arrival(job) <= now < starts[job]), None)
        before = head and earliest_start(reference, head, ends)
        for _, _, pod in own:
            engine.place(np.array([pod], np.int32), engine.slots_named([runs[name(pod)][2]]))
            ends[pod] = runs[name(pod)][1]
        if head:
            backfilled += 1
            assert earliest_start(reference, head, ends) <= before
    return backfilled
