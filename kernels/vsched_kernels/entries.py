"""The kernels that Python calls.

One that can lack room returns before it changes anything more; Python makes room and calls it again.
"""

from typing import Any

from vsched_kernels import queue
from vsched_kernels.bounds import threads as team
from vsched_kernels.cluster import nodes
from vsched_kernels.cluster import pods as changes
from vsched_kernels.columns import label_index as labels
from vsched_kernels.columns import lists
from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Byte, Column, Entry, Grid, Id, entry
from vsched_kernels.nodesets import cached as masks
from vsched_kernels.plugins import tainttoleration, volumebinding
from vsched_kernels.podcounts import pod_selectors as counters
from vsched_kernels.preemption import candidates as preemption
from vsched_kernels.scheduler import explain as explanation
from vsched_kernels.scheduler import gangs, loop
from vsched_kernels.scheduler.loop import DONE, NEEDS_ROOM
from vsched_kernels.state import State

# What `move_pods` can do to each pod.
PLACE, REMOVE, NOMINATE = range(3)

_Entries = tuple[Entry[..., Any], ...]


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
def retaint_nodes(s: State, slots: Column[Id], assigned: Column[Id]) -> None:
    for i in range(len(slots)):
        nodes.retaint(s, slots[i], assigned[i])


@entry
def refresh_nodes(s: State) -> bool:
    nodes.refresh(s)
    for volume in range(s.volumes.posted, len(s.tables.volumes)):
        labels.post_all(s.volumes.index, s.tables, s.tables.volumes[volume].tags, volume, True)
        s.volumes.free[volume >> 6] |= 1 << (volume & 63)
    s.volumes.posted = len(s.tables.volumes)
    return volumebinding.refresh(s)


@entry
def admit_pods(s: State, pods: Column[Id], slots: Column[Id]) -> int:
    """Make pods known, on the nodes that they name. `slots` goes by name. Returns how many it got to."""
    for i in range(len(pods)):
        row, placement = s.tables.pods[pods[i]], s.placements[pods[i]]
        placement.node = placement.nominated = placement.position = NONE
        placement.priority = s.tables.shapes[row.shape].priority
        placement.terminating, placement.preempted = row.terminating, row.preempted
        slot = NONE if row.node == NONE else slots[row.node]
        if slot != NONE and s.nodes.row[slot] != NONE:
            if not loop.has_room(s):
                return i
            changes.place(s, pods[i], slot)
    return len(pods)


@entry
def move_pods(s: State, action: int, pods: Column[Id], targets: Column[Id]) -> int:
    """Do one thing to each pod, with a node where that takes one. Returns how many it got to."""
    for i in range(len(pods)):
        if not loop.has_room(s):
            return i
        pod = pods[i]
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
def in_queue_order(s: State, pods: Column[Id]) -> bool:
    return queue.in_order(s, pods)


@entry
def begin_batch(s: State, pods: Column[Id]) -> int:
    nominees = queue.begin(s, pods)
    gangs.begin_batch(s)
    return nominees


@entry
def end_batch(s: State, decisions: Column[queue.Decision]) -> None:
    queue.end(s, decisions)


@entry
def decide(s: State, last_attempt: int) -> int:
    return loop.run(s, last_attempt)


@entry
def refuse(s: State, pod: int) -> bool:
    """Take back a placement of this batch, for good. False if it lacks room."""
    if not loop.has_room(s):
        return False
    turn = s.queue.turns[s.placements[pod].position]
    changes.remove(s, pod)
    queue.requeue(s, s.placements[pod].position)
    queue.shake_gang(s, pod)
    turn.rest_round, turn.recorded = queue.FOREVER, True
    return True


@entry
def find_victims(s: State, node: int) -> int:
    return preemption.find_victims(s, node)


@entry
def offer_victims(s: State, node: int, violations: int) -> None:
    preemption.offer_victims(s, node, violations)


@entry
def assist(s: State, part: int) -> None:
    team.assist(s, part)


@entry
def explain(s: State, pod: int, verdicts: Grid[int], scores: Grid[int], spread: Grid[int]) -> bool:
    return explanation.fill(s, pod, verdicts, scores, spread)


@entry
def select_nodes(s: State, selector: int) -> int:
    """The plane of the nodes that a selector matches. It lasts until the next call."""
    s.cycle.serial += 1
    return masks.selected(s, selector)


@entry
def untolerated_taints(s: State, tolerations: int, untolerated: Column[Byte]) -> None:
    for row in range(len(s.tables.taints)):
        untolerated[row] = not tainttoleration.tolerates(s, tolerations, s.tables.taints[row])


SCHEDULING: _Entries = (
    extend,
    match_counters,
    assign_nodes,
    refresh_nodes,
    admit_pods,
    move_pods,
    in_queue_order,
    begin_batch,
    decide,
    end_batch,
)
EXTENDING: _Entries = (refuse, find_victims, offer_victims)
ALL = (
    *SCHEDULING,
    *EXTENDING,
    assist,
    backfill,
    undo,
    retaint_nodes,
    explain,
    select_nodes,
    untolerated_taints,
)
