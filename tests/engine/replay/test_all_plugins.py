"""On random clusters, a replay does what a batch for each waiting job at each instant would do."""

import dataclasses
from collections import Counter

import numpy as np
import pytest

from bench.differential.generator import random_cluster, random_device_cluster
from tests.engine.builders import load, profiles
from tests.engine.replay.traces import random_trace, runs_of
from vsched import synthetic
from vsched.engine.batch import Batch
from vsched.engine.engine import Engine
from vsched.engine.queue_order import in_queue_order
from vsched.engine.replay.times import NEVER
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
        self.job_of = {}
        for pod in pods:
            members = np.array([pod], np.int32) if gangs[pod] == NONE else pods[gangs[pods] == gangs[pod]]
            self.rows["created"][pod] = trace.arrival[members].max()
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

    def run(self, order):
        infos = self.catalog.eviction_infos.values
        kinds = {pod: infos[self.catalog.pod_eviction_infos[pod]].kind for pod in self.runs}
        leaving = [pod for pod, kind in kinds.items() if kind not in ("DaemonSet", "Node")]
        holds_up = {job for job in self.waiting if order == "fifo" and self.would_start(job, leaving)}
        while self.now != NEVER:
            self.finish()
            while self.go_round(holds_up):
                pass
            self.engine.reset_budgets(slice(None))
            arrivals = self.rows["created"][[job[0] for job in self.waiting]]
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
            if self.rows["created"][job[0]] > self.now or len(self.on_nodes(job)) == len(job):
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


def case(kind, seed):
    if kind == "plain":
        objects, config = random_cluster(seed, nodes=3 + seed % 9, pods=30)
    elif kind == "devices":
        objects, config = random_device_cluster(seed, nodes=3 + seed % 4, pods=25)
    else:
        objects, config = list(synthetic.generate(kind, 8, 90, seed=seed)), synthetic.WORKLOADS[kind].config
    for each in objects:
        (each.get("status") or {}).pop("nominatedNodeName", None)
    cluster = load(objects)
    return cluster, without_chance(config), random_trace(cluster, seed, span=20)


CASES = [("plain", seed) for seed in range(6)] + [("devices", seed) for seed in range(3)]


@pytest.mark.parametrize("order", ["greedy", "fifo"])
@pytest.mark.parametrize(("kind", "seed"), CASES)
def test_it_agrees_with_a_batch_for_each_job(kind, seed, order):
    cluster, config, trace = case(kind, seed)
    assert runs_of(cluster, config, trace, order=order) == Reference(cluster, config, trace).run(order)
