"""The kernels that Python calls.

One that can lack room returns before it changes anything more; Python makes room and calls it again.
"""

from vsched_kernels import changes, counters, filtering, labels, lists, loop, nodes, planes, rows, scoring
from vsched_kernels.compiler import Column, Grid, Id, entry
from vsched_kernels.lists import Lists
from vsched_kernels.loop import DONE, NEEDS_ROOM
from vsched_kernels.plugins import PLUGINS, noderesourcesbalancedallocation, noderesourcesfit, volumebinding
from vsched_kernels.state import EVERY_NODE, FEASIBLE, State
from vsched_kernels.tables import NONE

# What `move_pods` can do to each pod.
ADMIT, PLACE, REMOVE, NOMINATE = range(4)

_FIT, _BALANCED = PLUGINS.index(noderesourcesfit), PLUGINS.index(noderesourcesbalancedallocation)


@entry
def extend(target: Lists, indices: Column[Id], first_value: int) -> None:
    """Append consecutive values, each to its own list."""
    for i in range(len(indices)):
        lists.append(target, indices[i], first_value + i)


@entry
def match_counters(s: State) -> bool:
    return counters.match(s)


@entry
def assign_nodes(s: State, slots: Column[Id], assigned: Column[Id]) -> None:
    for i in range(len(slots)):
        nodes.assign(s, slots[i], assigned[i])


@entry
def refresh_nodes(s: State) -> bool:
    nodes.refresh(s)
    for volume in range(s.volumes.posted, len(s.tables.volumes)):
        labels.post_all(s.volumes.index, s.tables, s.tables.volumes[volume].tags, volume, True)
        s.volumes.free[volume >> 6] |= 1 << (volume & 63)
    s.volumes.posted = len(s.tables.volumes)
    return volumebinding.refresh(s)


@entry
def move_pods(s: State, action: int, pods: Column[Id], targets: Column[Id]) -> int:
    """Do one thing to each pod, with a node where that takes one. Returns how many it got to."""
    for i in range(len(pods)):
        if not loop.has_room(s):
            return i
        pod = pods[i]
        if action == ADMIT:
            row, placement = s.tables.pods[pod], s.placements[pod]
            placement.node = placement.nominated = placement.position = NONE
            placement.priority = s.tables.shapes[row.shape].priority
            placement.terminating, placement.preempted = row.terminating, row.preempted
        if action == REMOVE and s.placements[pod].node != NONE:
            changes.remove(s, pod)
        if action == REMOVE or action == NOMINATE:
            changes.nominate(s, pod, targets[i])
        elif targets[i] != NONE:
            changes.place(s, pod, targets[i])
    return len(pods)


@entry
def backfill(s: State, first_counter: int, start: int) -> int:
    """Log placed pods in the counters that are newer than their placement. Returns the pod it got to."""
    matches = s.counters.matches
    for pod in range(start, s.admitted):
        if not loop.has_room(s):
            return pod
        node = s.placements[pod].node
        if node != NONE:
            for at in lists.items(matches, s.tables.pods[pod].labels):
                if matches.values[at] >= first_counter:
                    counters.record(s, matches.values[at], pod, node, 1)
    return s.admitted


@entry
def undo(s: State, kept: int) -> int:
    while s.trail.count > kept:
        if not loop.has_room(s):
            return NEEDS_ROOM
        changes.undo_last(s)
    return DONE


@entry
def decide(s: State, last_attempt: int) -> int:
    """Run the loop up to an attempt. When the queue is done, count the reasons of the pods left in it."""
    if not s.queue.recording:
        status = loop.run(s, last_attempt)
        if status != DONE:
            return status
        s.cycle.serial += 1
        s.queue.cursor, s.queue.twins.valid_from = 0, s.cycle.serial
    return loop.count_reasons(s)


@entry
def explain(s: State, pod: int, verdicts: Grid[int], scores: Grid[int]) -> int:
    """Fill in, by plugin and node, every verdict and each weighted score that the pod would get now.

    FEASIBLE is left holding the nodes that were scored. Returns the text of a rejection, or NONE.
    """
    filtering.begin_cycle(s, pod)
    planes.clear(s, FEASIBLE)
    rejection = filtering.prefilter(s)
    if rejection != NONE:
        return rejection
    rows.prepare(s)
    node = planes.first(s, EVERY_NODE)
    while node != NONE:
        filtering.suppose_nominees(s, node, 1)
        for plugin in s.cycle.filters[: s.cycle.filter_count]:
            verdicts[plugin, node] = filtering.plugin_verdict(s, plugin, node)
        filtering.suppose_nominees(s, node, -1)
        for plugin in s.cycle.filters[: s.cycle.filter_count]:
            verdicts[plugin, node] = verdicts[plugin, node] or filtering.plugin_verdict(s, plugin, node)
        node = planes.after(s, EVERY_NODE, node)
    plain, start, s.plain = s.plain, s.sampling_start, True
    loop.find_feasible(s)
    scoring.prepare(s)
    s.plain, s.sampling_start = plain, start
    found = s.groups
    for i in range(s.cycle.scorer_count):
        scoring.score_groups(s, s.cycle.scorers[i])
        for group in range(found.count):
            scores[s.cycle.scorers[i], found.node[group]] = s.cycle.weights[i] * found.raw[group]
    for node in found.node[: found.count]:
        if s.rows.fit_weight:
            scores[_FIT, node] = s.rows.fit_weight * noderesourcesfit.score_node(s, node)
        if s.rows.balanced_weight:
            scores[_BALANCED, node] = s.rows.balanced_weight * noderesourcesbalancedallocation.score_node(
                s, node
            )
    return NONE


SCHEDULING = (extend, match_counters, assign_nodes, refresh_nodes, move_pods, decide)
ALL = (*SCHEDULING, backfill, undo, explain)
