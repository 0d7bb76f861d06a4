"""Sizes the clock's arrays. `vsched_kernels/replay/state.py` says what each is indexed by."""

import numpy as np

from vsched.columns.arrays import Ints, column, expand, grow, power_of_two, renew, span_sizes, words_for
from vsched.engine import memory
from vsched_kernels.columns import heap, sparse_bits
from vsched_kernels.columns.tables import CPU, EPHEMERAL_STORAGE, LARGEST, MEMORY, NONE, PODS
from vsched_kernels.replay import sleepers
from vsched_kernels.replay.classes import EVERYWHERE
from vsched_kernels.replay.state import FIRST_PREEMPTING, WAYS, Clock
from vsched_kernels.state import ALL_NODES, State

# A job that is short of any other resource, or that can use yet another set of nodes, is tried more often.
_MOST_SCALARS = 8
_MOST_GROUP_BYTES = 32 << 20
# Each start and finish updates a view for each priority. Jobs with any other use the next higher one's.
_MOST_PRIORITIES = 8


def size_clock(s: State, c: Clock) -> None:
    """Give a clock that has its jobs and classes all other arrays, but for the trees."""
    jobs, classes, nodes = len(c.jobs), len(c.classes), len(s.nodes.row)
    _size_room(s, c)
    renew(c, "needs", classes, len(c.room.resources))
    renew(c, "failures", classes, WAYS)
    renew(c, "batch", int(span_sizes(c.jobs["pods"]).max()))
    heap.allocate(c.finishes, jobs)
    sparse_bits.allocate(c.waiting, jobs)
    sparse_bits.allocate(c.active, jobs)
    sparse_bits.allocate(c.waiting_entries, len(c.entries))
    sparse_bits.allocate(c.sleepers.until_freed, classes)
    sparse_bits.allocate(c.sleepers.until_changed, classes)
    heap.allocate(c.sleepers.watchers, nodes)
    grow(c.reservation, "nodes copies", nodes)
    renew(c.reservation, "ending", jobs)
    c.reservation.job = NONE
    # In a `Failure`, 0 stands for never.
    c.changes = c.room.freed_count = c.sleepers.seen_freed = 1


def _size_room(s: State, c: Clock) -> None:
    room, nodes = c.room, len(s.nodes.row)
    room.resources = column(np.array(_requested_resources(s, c), np.int32))
    room.priorities = column(_preempting_priorities(s, c), np.int64)
    rows = len(room.resources) * (FIRST_PREEMPTING + len(room.priorities))
    renew(room, "free", rows, nodes)
    renew(room, "most_free", rows, memory.padded_blocks(s))
    renew(room, "amounts", len(room.resources))
    renew(room, "by_domain", nodes)
    # Every pod can leave before any of that is acted on.
    renew(room, "freed", power_of_two(len(c.pods) + 64))
    groups = 1 + min(len(c.classes), 8 * _MOST_GROUP_BYTES // nodes)
    renew(room, "groups", groups)
    renew(room, "usable", groups, nodes // 64)
    renew(room, "group_slots", power_of_two(2 * groups))
    room.groups["topology"][EVERYWHERE] = NONE
    room.usable[EVERYWHERE][:] = s.node_sets[ALL_NODES]
    room.group_count = 1


def _requested_resources(s: State, c: Clock) -> list[int]:
    """Return the tags of the resources to keep account of: the commonest scalars, and then the dense ones."""
    requests = s.tables.requests[np.flatnonzero(np.bincount(s.tables.pods["requests"][c.pods]))]
    scalars = s.tables.scalar_requests["resource"][expand(requests["scalars"])[1]]
    # A node without such a resource may yet have devices that stand for it.
    tags, counts = np.unique(scalars[s.devices.backed[scalars] == 0], return_counts=True)
    commonest = tags[np.argsort(-counts, kind="stable")[:_MOST_SCALARS]].tolist()
    dense = {CPU: "cpu", MEMORY: "memory", EPHEMERAL_STORAGE: "ephemeral_storage"}
    return [*commonest, *(tag for tag, field in dense.items() if requests[field].any()), PODS]


def _preempting_priorities(s: State, c: Clock) -> Ints:
    """Return the priorities to keep a view for: the highest, and others that are evenly spread below it."""
    distinct = np.unique(s.placements["priority"][c.pods])[1:]
    count = min(len(distinct), _MOST_PRIORITIES)
    return distinct[np.arange(1, count + 1) * len(distinct) // max(count, 1) - 1]


def plant_trees(c: Clock) -> None:
    """Give each group its tree of sleeping classes. The classes must have been described."""
    classes, groups = c.classes, c.room.groups[: c.room.group_count]
    counts = np.bincount(classes["group"], minlength=len(groups))
    groups["leaves"] = leaves = 1 << np.ceil(np.log2(np.maximum(counts, 1))).astype(np.int64)
    groups["first_row"] = 2 * (np.cumsum(leaves) - leaves)
    closeness = _z_order([classes["members"], classes["priority"], *c.needs.T])
    order = np.lexsort((closeness, classes["group"]))
    classes["leaf"][order] = np.arange(len(order)) + np.repeat(leaves - np.cumsum(counts) + counts, counts)

    own = c.sleepers
    own.tree = column(np.full((2 * leaves.sum(), sleepers.OTHER_ITEMS + len(c.room.resources)), LARGEST))
    renew(own, "classes", len(own.tree))
    own.classes[groups["first_row"][classes["group"]] + classes["leaf"]] = np.arange(len(classes))
    renew(own, "groups", words_for(len(groups)))
    renew(own, "stack", 2 + int(leaves.max()).bit_length())


def _z_order(columns: list[Ints]) -> Ints:
    """Return a key for each row of some columns, by which rows that are close in all columns sort together.

    It interleaves the bits of each value's rank in its column, from the highest bit down.
    """
    ranks = [np.unique(values, return_inverse=True)[1] for values in columns]
    widths = [int(each.max()).bit_length() for each in ranks]
    keys = np.zeros(len(columns[0]), np.int64)
    bits_left = len(keys).bit_length() + len(columns)  # which is enough to tell most rows apart
    for level in range(max(widths)):
        for rank, width in zip(ranks, widths, strict=True):
            if level < width and bits_left:
                keys = keys << 1 | rank >> width - 1 - level & 1
                bits_left -= 1
    return keys


def size_queue(s: State, c: Clock) -> None:
    """Give the engine an empty queue for the largest job, and have it log every change."""
    memory.resize_for_batch(s, len(c.batch))
    renew(s.queue, "avoided", s.node_sets.shape[1])
    if len(c.pod_classes):
        renew(s.external, "pod_classes", len(c.batch))
    s.undo_log.enabled = True


def grow_buffers(s: State, c: Clock, spare: int) -> None:
    """Enlarge all that a step can run out of, with room for so many more pods to come or go."""
    memory.grow_buffers(s, spare * s.entries_per_pod)
    grow(s.undo_log, "changes", s.undo_log.count + spare * s.entries_per_pod)
    grow(c, "lost_runs", c.lost_count + spare)
