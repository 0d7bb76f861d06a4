"""Sorts the clock's jobs into classes, within which the scheduler cannot tell them apart."""

from typing import get_args

import numpy as np
import polars as pl

from vsched.cluster.cluster import Ids
from vsched.columns.arrays import Ints, column, expand, span_sizes
from vsched.columns.table import span_rows
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import zeros
from vsched_kernels.replay import entries
from vsched_kernels.replay.state import Choice, Clock, JobClass
from vsched_kernels.scheduler.signature import Signature
from vsched_kernels.state import State


def pack_classes(s: State, c: Clock, choice_counts: Ints, has_begun: Ints, is_unique: Ints) -> None:
    """Fill in the clock's choices, entries and classes. Each argument after those has an item for each job.

    A job is in one class for each of its choices of flavors. If some of its pods can be on nodes while
    others wait, it also has a class of its own for those. So has a job that `is_unique`, for all its pods.
    """
    jobs = c.jobs
    jobs["first_choice"] = np.cumsum(choice_counts) - choice_counts
    # These have an item for each choice of each job.
    numbers = np.repeat(np.arange(len(jobs)), choice_counts)
    choices = np.arange(len(numbers)) - jobs["first_choice"][numbers]
    kinds = _job_kinds(s, c, numbers, choices)
    kinds = np.where(is_unique[numbers], len(kinds) + np.arange(len(kinds)), kinds)

    sizes = span_sizes(jobs["pods"])
    minimums = np.append(s.tables.gangs["min_members"], 1)[jobs["gang"]]
    with_rest = np.flatnonzero(((sizes > 1) & (has_begun | (minimums < sizes)))[numbers])
    keys = np.concatenate([kinds, 2 * len(kinds) + with_rest])
    owners = np.concatenate([np.arange(len(kinds)), with_rest])
    order = np.argsort(keys, kind="stable")
    entry_of = np.empty(len(order), np.int32)
    entry_of[order] = np.arange(len(order))

    c.choices = zeros([len(kinds)], Choice.dtype)
    c.choices["whole"] = entry_of[: len(kinds)]
    c.choices["rest"] = NONE
    c.choices["rest"][with_rest] = entry_of[len(kinds) :]
    c.entries = column(numbers[owners[order]], np.int32)
    is_first = np.diff(keys[order], prepend=NONE) != 0
    c.entry_classes = column(np.cumsum(is_first) - 1, np.int32)
    starts = np.flatnonzero(is_first)
    c.classes = zeros([len(starts)], JobClass.dtype)
    c.classes["entries"] = starts << 32 | np.append(starts[1:], len(order))
    c.classes["choice"] = choices[owners[order[starts]]]
    c.classes["is_rest"] = order[starts] >= len(kinds)


def _job_kinds(s: State, c: Clock, numbers: Ints, choices: Ints) -> Ints:
    """Return a number for each pair of a job and a choice, which is equal only for those that are alike."""
    spans, gangs = c.jobs["pods"][numbers], c.jobs["gang"][numbers]
    owners, rows = expand(spans)
    pods = c.pods[rows]
    pod_kinds = _pod_kinds(s, c, pods, c.first_shape[pods] + choices[owners])
    sizes = span_sizes(spans)
    starts = np.cumsum(sizes) - sizes
    kinds = pod_kinds[starts]
    at = np.flatnonzero(gangs != NONE)
    declared = s.tables.gangs[gangs[at]]
    is_mixed = np.minimum.reduceat(pod_kinds, starts) != np.maximum.reduceat(pod_kinds, starts)

    # A gang of like pods in one set is described by a few columns. Only the others need Python.
    mixtures = np.full(len(at), NONE)
    seen: dict[tuple[bytes, bytes], int] = {}
    for index in np.flatnonzero(is_mixed[at] | (span_sizes(declared["pod_sets"]) != 1)).tolist():
        start = starts[at[index]]
        minimums = s.tables.pod_sets["min_members"][span_rows(declared["pod_sets"][index])]
        key = pod_kinds[start : start + sizes[at[index]]].tobytes(), minimums.tobytes()
        mixtures[index] = seen.setdefault(key, len(seen))
    alike = _first_equal(kinds[at], sizes[at], declared["min_members"], declared["min_resources"], mixtures)
    kinds[at] = len(pod_kinds) + alike
    return _first_equal(kinds)


def _pod_kinds(s: State, c: Clock, pods: Ids, variants: Ints) -> Ints:
    """Return a number for each pod with its row of `Clock.shapes`, which is equal only for those alike."""
    signatures = zeros([len(get_args(Signature)), len(pods)], np.dtype(np.int64))
    entries.write_signatures(s, column(pods), column(c.shapes[variants]), signatures)
    places = np.full(len(pods), NONE)
    gangs, sets = s.tables.pods["gang"][pods], s.tables.pods["pod_set"][pods]
    members = np.flatnonzero((gangs != NONE) & (sets != NONE))
    first_sets = s.tables.gangs["pod_sets"][gangs[members]] >> 32
    declared = s.tables.pod_sets[sets[members]]
    requests = (
        declared["min_members"],
        declared["topologies"],
        declared["required"],
        c.topologies[variants[members]],
    )
    places[members] = _first_equal(sets[members] - first_sets, declared["leader"] - first_sets, *requests)
    external = [c.pod_classes[pods]] if len(c.pod_classes) else []
    return _first_equal(*signatures, places, *external)


def _first_equal(*columns: Ints) -> Ints:
    """Return, for each row of some columns, the index of the first row that equals it."""
    frame = pl.DataFrame([pl.Series(str(at), column(values)) for at, values in enumerate(columns)])
    first = frame.with_row_index().select(pl.col("index").first().over(frame.columns))
    return first.to_series().to_numpy().astype(np.int64)
