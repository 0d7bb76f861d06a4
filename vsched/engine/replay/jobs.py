"""Makes the clock's jobs of a cluster's pods: one of each gang, and one of each other pod."""

from typing import Any, NamedTuple

import numpy as np

from vsched.cluster.cluster import Ids
from vsched.columns.arrays import Ints, column
from vsched.engine.external.runtime import Runtime
from vsched.engine.queue_order import in_queue_order
from vsched.engine.replay.times import Trace
from vsched.objects.times import NEVER
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import zeros
from vsched_kernels.replay.state import Clock, Job, Run
from vsched_kernels.state import State


class Outset(NamedTuple):
    """What is on nodes when a replay begins."""

    running: Ids  # the jobs that run
    has_begun: Ints  # a flag for each job: whether any of its pods is on a node


def pack_jobs(s: State, c: Clock, pods: Ids, trace: Trace, runtime: Runtime | None) -> Outset:
    """Fill in the clock's jobs, in queue order, with their arrivals and the runs that are under way."""
    rows = s.tables.pods
    # A pod that is being deleted is no longer a member.
    gangs = np.where(rows["terminating"], NONE, rows["gang"])
    rows["created"][pods] = trace.arrival[pods]
    queue = in_queue_order(s, pods)
    queue = runtime.sort_queue(queue) if runtime else queue

    positions = np.arange(len(queue))
    first_positions = _by_gang(np.minimum, positions, gangs[queue])
    numbers = (np.cumsum(first_positions == positions) - 1)[first_positions]
    c.pods = column(queue[np.argsort(numbers, kind="stable")], np.int32)
    job_of = np.full(len(rows), NONE, np.int32)
    job_of[queue] = numbers
    c.job_of = column(job_of)

    ends = np.cumsum(np.bincount(numbers))
    starts = ends - np.bincount(numbers)
    jobs = c.jobs = zeros([len(starts)], Job.dtype)
    jobs["pods"] = starts << 32 | ends
    jobs["gang"] = gangs[c.pods[starts]]
    jobs["arrival"] = np.maximum.reduceat(trace.arrival[c.pods], starts)
    jobs["duration"] = np.maximum.reduceat(trace.duration[c.pods], starts)
    jobs["entry"] = NONE

    c.arrivals = column(np.argsort(jobs["arrival"], kind="stable"), np.int32)
    return _pack_runs(s, c, trace, starts)


def number_instants(s: State, c: Clock) -> None:
    """Number the start times of the pods that run at the outset, and count the instants on from there."""
    placed = np.flatnonzero(c.runs["node"] != NONE)
    times, s.tables.pods["started"][placed] = np.unique(c.runs["start"][placed], return_inverse=True)
    s.queue.now = c.instant = c.first_instant = len(times) + 1


def _by_gang(choose: Any, values: Ints, gangs: Ids) -> Ints:
    """Return some pods' values, with the one that a NumPy function chooses for all members of each gang."""
    members = np.flatnonzero(gangs != NONE)
    chosen = np.zeros(gangs.max(initial=NONE) + 1, values.dtype)
    chosen[gangs[members]] = values[members]
    choose.at(chosen, gangs[members], values[members])
    values = values.copy()
    values[members] = chosen[gangs[members]]
    return values


def _pack_runs(s: State, c: Clock, trace: Trace, starts: Ints) -> Outset:
    """Record the runs of the pods that are on nodes, and give an end to the jobs that they make run."""
    jobs = c.jobs
    runs = c.runs = zeros([len(s.tables.pods)], Run.dtype)
    runs["start"] = runs["end"] = NEVER
    runs["pod"] = np.arange(len(runs))
    runs["node"] = s.placements["node"][: len(runs)]
    placed = c.pods[runs["node"][c.pods] != NONE]
    runs["start"][placed] = trace.started[placed]
    c.now = trace.begin

    counts = np.bincount(c.job_of[placed], minlength=len(jobs))
    # The extra item is the one that NONE, for a job that is no gang, indexes.
    minimums = np.append(s.tables.gangs["min_members"], 1)[jobs["gang"]]
    sizes = np.diff(starts, append=len(c.pods))
    running = np.flatnonzero(counts >= np.clip(minimums, 1, sizes))
    started = np.full(len(jobs), -NEVER)
    np.maximum.at(started, c.job_of[placed], trace.started[placed])
    durations = jobs["duration"][running]
    ends = np.clip(started[running] + durations, trace.begin, NEVER)
    jobs["end"][running] = np.where(durations == NEVER, NEVER, ends)
    return Outset(running.astype(np.int32), counts > 0)
