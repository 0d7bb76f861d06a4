"""Packs a `Stage`, whether its queues are Kueue's or stand for ResourceQuotas."""

from typing import Any

import numpy as np

from vsched.columns.arrays import Ints, column, power_of_two, span_sizes
from vsched.controlplane.queues.demands import set_jobs
from vsched_kernels.columns.tables import NONE
from vsched_kernels.quota import entries, stages, waiting

_MOST_LEVELS = 32  # of a k-d tree


def new_stage(workload_count: int) -> Any:
    """Return a stage at which no workload has or needs any quota."""
    stage: Any = stages.Stage()
    stage.job_of = np.full(workload_count, NONE, np.int32)
    stage.holding_of = np.full(workload_count, NONE, np.int32)
    return stage


def find_impossible(q: Any) -> Ints:
    """Return whether each job of `Quotas` would not fit even if no other were admitted."""
    never_fits = np.zeros(len(q.jobs), bool)
    entries.find_impossible(q, column(np.arange(len(q.jobs)), np.int32), column(never_fits))
    return never_fits


def pack_jobs(stage: Any, kinds: Ints, workloads: Ints) -> None:
    """Give a stage its jobs, which are in the order of their turns, each with its kind and its workload.

    `stage.q` comes with one job of each kind.
    """
    q = stage.q
    stage.queues = np.zeros(len(q.queues), stages.QueueState.dtype)
    stage.queues["is_monotone"] = _are_monotone(q)
    stage.trees = np.zeros(len(q.trees), stages.TreeState.dtype)
    stage.changed = np.zeros(len(q.trees), np.int32)
    stage.waiting = _pack_waiting(q, kinds)
    stage.job_of[workloads] = np.arange(len(workloads))
    stage.workload_of = column(workloads, np.int32)
    stage.arrived, stage.admitted = np.full(len(kinds), NONE), np.full(len(kinds), NONE)
    set_jobs(q, q.jobs[kinds])
    q.queues["head"] = NONE
    starts = q.trees["queues"] >> 32
    q.trees["queues"] = starts << 32 | starts


def pack_holdings(stage: Any, usages: Ints, spans: Ints, trees: Ints, holding_of: Ints) -> None:
    """Give a stage what is held at the outset: for each holding a span of `usages`, and its tree."""
    stage.usages = usages
    stage.holding_of = column(holding_of, np.int32)
    stage.holdings = np.zeros(len(spans), stages.Holding.dtype)
    stage.holdings["usages"], stage.holdings["tree"] = spans, trees
    stage.holdings["holders"] = np.bincount(holding_of[holding_of != NONE], minlength=len(spans))


def _are_monotone(q: Any) -> Ints:
    """Return `QueueState.is_monotone` for each queue."""
    before = np.append(0, np.cumsum(span_sizes(q.groups["flavors"]) > 1))
    has_choice = before[q.queues["groups"] & 0xFFFFFFFF] > before[q.queues["groups"] >> 32]
    has_pod_sets = np.isin(np.arange(len(q.queues)), q.jobs["queue"][span_sizes(q.jobs["pod_sets"]) > 1])
    return np.asarray(~(has_choice & has_pod_sets))


def _pack_waiting(q: Any, kinds: Ints) -> Any:
    """Return a `Waiting` without any job yet, given one job of each kind in `q` and the kinds of all."""
    w: Any = waiting.Waiting()
    w.kind_of = column(kinds, np.int32)
    w.heaps = np.zeros(len(kinds), np.int32)
    w.kinds = np.zeros(len(q.jobs), waiting.Kind.dtype)
    sizes = np.bincount(kinds, minlength=len(q.jobs))
    w.kinds["heap"] = np.cumsum(sizes) - sizes

    widths = span_sizes(q.queues["quotas"])
    counts = np.bincount(q.jobs["queue"], minlength=len(q.queues))
    leaves = np.array(list(map(power_of_two, counts.tolist())), np.int64)
    w.trees = np.zeros(len(q.queues), waiting.KdTree.dtype)
    w.trees["first_leaf"] = leaves
    w.trees["first_node"] = np.cumsum(2 * leaves) - 2 * leaves
    w.trees["first_need"] = np.cumsum(2 * leaves * widths) - 2 * leaves * widths
    w.first_jobs = np.full(2 * leaves.sum(), waiting.NO_JOB, np.int32)
    w.needs = np.zeros((2 * leaves * widths).sum(), np.int64)
    w.available = np.zeros(widths.max(initial=0), np.int64)
    w.stack = np.zeros(_MOST_LEVELS + 1, np.int32)

    by_queue = np.split(np.argsort(q.jobs["queue"], kind="stable"), np.cumsum(counts))
    for queue in np.flatnonzero(counts).tolist():
        own = by_queue[queue]
        needs = np.zeros((len(own), widths[queue]), np.int64)
        entries.find_needs(q, column(own, np.int32), column(needs))
        order = _kd_order(needs)
        w.kinds["leaf"][own[order]] = leaves[queue] + np.arange(len(own))
        start = w.trees["first_need"][queue] + leaves[queue] * widths[queue]
        w.needs[start : start + needs.size] = needs[order].ravel()
    return w


def _kd_order(points: Ints) -> Ints:
    """Return the order of some points as the leaves of a k-d tree, which splits by each axis in turn."""
    axes = list({each.tobytes(): each for each in points.T if each.min() < each.max()}.values())
    positions = order = np.arange(len(points))
    for level, height in enumerate(range((len(points) - 1).bit_length(), 1, -1) if axes else ()):
        order = order[np.lexsort((axes[level % len(axes)][order], positions >> height))]
    return order
