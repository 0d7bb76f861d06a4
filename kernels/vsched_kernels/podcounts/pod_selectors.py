"""Counters: for each set of pods that some rule counts, a log of where they came and went.

Placing a pod appends to the logs that count it, found through its label set. Nothing walks over pods, and
nothing is stored for a node that holds none of them.
"""

from vsched_kernels import queue
from vsched_kernels.columns import label_index as labels
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.state import State

# An entry of a log is a node, shifted past these flags.
REMOVED, TERMINATING = 1, 2
NODE_SHIFT = 2


@outline
def record(s: State, counter: int, pod: int, node: int, sign: int) -> None:
    """Log that a pod came to a node (+1) or left it (-1)."""
    log, placement = s.counters.logs[counter], s.placements[pod]
    flags = (TERMINATING if placement.terminating else 0) | (REMOVED if sign < 0 else 0)
    lists.append(s.counters.entries, counter, node << NODE_SHIFT | flags)
    if sign > 0:
        log.lowest_priority = min(log.lowest_priority, placement.priority - LARGEST)
        queue.wake_waiters(s, counter)
        return
    log.removals += 1
    if 3 * log.removals > lists.length(s.counters.entries, counter):
        compact(s, counter)


@inline
def record_matches(s: State, pod: int, node: int, sign: int) -> None:
    matches = s.counters.matches
    for at in lists.items(matches, s.tables.pods[pod].labels):
        record(s, matches.values[at], pod, node, sign)


@outline
def compact(s: State, counter: int) -> None:
    """Cancel each removal against an arrival, leaving one entry for each pod."""
    entries, net, log = s.counters.entries, s.counters.net, s.counters.logs[counter]
    if not log.removals:
        return
    for at in lists.items(entries, counter):
        net[entries.values[at] >> 1] += -1 if entries.values[at] & REMOVED else 1
    start, kept = entries.segments[counter].start, 0
    for at in lists.items(entries, counter):
        entry = entries.values[at]
        if not entry & REMOVED and net[entry >> 1]:
            net[entry >> 1] -= 1
            entries.values[start + kept] = entry
            kept += 1
    lists.truncate(entries, counter, kept)
    log.removals = 0
    log.generation += 1


@inline
def population(s: State, counter: int) -> int:
    return lists.length(s.counters.entries, counter) - 2 * s.counters.logs[counter].removals


@outline
def selects(s: State, counter: int, pod: int) -> bool:
    matches = s.counters.matches
    for at in lists.items(matches, s.tables.pods[pod].labels):
        if matches.values[at] == counter:
            return True
    return False


@outline
def add_hosts(s: State, counter: int, plane: int) -> None:
    """Add to a plane every node that holds a counted pod, and perhaps some that once did."""
    entries = s.counters.entries
    for at in lists.items(entries, counter):
        planes.add(s, plane, entries.values[at] >> NODE_SHIFT)


@inline
def add_victims_hosts(s: State, counter: int, plane: int) -> None:
    """The same, unless the cycle's pod could evict none of those pods."""
    if s.counters.logs[counter].lowest_priority + LARGEST < s.cycle.priority:
        add_hosts(s, counter, plane)


@kernel
def match(s: State) -> bool:
    """Match new label sets against all counters, and new counters against all label sets.

    False if it ran out of room; it resumes where it stopped.
    """
    counters, tables = s.counters, s.tables
    sets = len(tables.label_sets)
    while counters.next_counter < len(tables.counters):
        counter = counters.next_counter
        selector = tables.counters[counter].selector
        start = counters.matched_sets if counter < counters.matched_counters else 0
        if selector != NONE and start < sets:
            if not lists.has_room(counters.matches, sets - start):
                return False
            while counters.posted_sets < sets:
                posted = counters.posted_sets
                labels.post_all(counters.index, tables, tables.label_sets[posted], posted, True)
                counters.posted_sets += 1
            labels.select(counters.index, tables, selector, start >> 6, (sets + 63) >> 6)
            found = counters.index.stack[0][: (sets + 63) >> 6]
            label_set = planes.next_bit(found, start)
            while label_set != NONE and label_set < sets:
                lists.append(counters.matches, label_set, counter)
                label_set = planes.next_bit(found, label_set + 1)
        counters.next_counter += 1
    counters.matched_sets, counters.matched_counters, counters.next_counter = sets, len(tables.counters), 0
    return True
