"""Puts pods on nodes, takes them off and nominates them. Every such change goes through here."""

from vsched_kernels import plugins, queue, resources
from vsched_kernels.bounds import cpu_memory
from vsched_kernels.columns.tables import LARGEST, NONE, PODS, Pod, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.nodesets import bitsets
from vsched_kernels.plugins import compiled
from vsched_kernels.podcounts import confinement, pod_selectors, topology_labels
from vsched_kernels.state import HAS_NOMINEES, State, callbacks, changed_nodes, undo_log


@inline
def take_in(s: State, pod: int) -> None:
    """Give a pod that is new to the engine its placement: on no node, and in no queue."""
    row = s.tables.pods[pod]
    placement = s.placements[pod]
    placement.node = placement.nominated = placement.position = NONE
    placement.priority = s.tables.shapes[row.shape].priority
    placement.terminating = row.terminating
    placement.preempted = row.preempted


@outline
def _count(s: State, pod: int, node: int, sign: int) -> None:
    """Tell all that keeps account of pods that one has come to a node (+1) or left it (-1)."""
    resources.count_pod(s, pod, node, sign)
    plugins.count_pod(s, pod, node, sign)
    compiled.count_pod(s, pod, node, sign)
    pod_selectors.log_by_labels(s, pod, node, sign)
    gang = s.tables.pods[pod].gang
    if gang != NONE and not s.placements[pod].terminating:
        s.gangs.states[gang].members += sign
        if s.tables.pods[pod].pod_set != NONE:
            confinement.count_member(s, s.tables.pods[pod].pod_set, node, sign)
    changed_nodes.add(s, node)
    resources.note_free(s, node)
    cpu_memory.note_node(s, node)
    changed_nodes.outdate_preemption(s, node)


@kernel
def rewrite(s: State, pod: int, row: Pod) -> None:
    """Give a pod that is on no node, in no queue and not nominated another row of `Tables.pods`."""
    s.tables.pods[pod] = row
    take_in(s, pod)


@kernel
def place(s: State, pod: int, node: int) -> None:
    """Put a pod that is on no node on this one, whether or not it fits."""
    nodes = s.nodes
    placement = s.placements[pod]
    placement.node = node
    placement.next = nodes.first_pod[node]
    nodes.first_pod[node] = pod
    nodes.unsorted[node] = True
    nodes.lowest_priority[node] = min(nodes.lowest_priority[node], placement.priority)
    nodes.lowest_priority_ever = min(nodes.lowest_priority_ever, placement.priority)
    if topology_labels.are_selected_on(s):
        topology_labels.copy_from_node(s, pod, node)
    _count(s, pod, node, 1)
    nodes.most_pods = max(nodes.most_pods, resources.usage(s, node, PODS)[0])
    undo_log.log(s, undo_log.PLACED, pod, node)


@outline
def remove(s: State, pod: int) -> None:
    """Take a pod off its node, which gives every failed pod another attempt."""
    node = s.placements[pod].node
    _unlink(s, pod, node)
    s.placements[pod].node = NONE
    _count(s, pod, node, -1)
    if topology_labels.are_selected_on(s):
        topology_labels.drop(s, pod)
    undo_log.log(s, undo_log.REMOVED, pod, node)
    if s.external.wants_unreserve and s.placements[pod].position != NONE:
        callbacks.call(s, callbacks.UNRESERVE, pod)
    queue.note_room_freed(s)


@inline
def _unlink(s: State, pod: int, node: int) -> None:
    """Take a pod out of its node's list, and work out the lowest priority of the pods that stay."""
    nodes = s.nodes
    other = nodes.first_pod[node]
    previous = NONE
    lowest = LARGEST
    unlinked = False
    # Each step is a cache miss, so stop once the pod is out and another is known to have the lowest priority.
    while other != NONE and not (unlinked and lowest == nodes.lowest_priority[node]):
        following = s.placements[other].next
        if other != pod:
            previous = other
            lowest = min(lowest, s.placements[other].priority)
        elif previous == NONE:
            nodes.first_pod[node] = following
        else:
            s.placements[previous].next = following
        unlinked |= other == pod
        other = following
    nodes.lowest_priority[node] = lowest


@outline
def nominate(s: State, pod: int, node: int) -> None:
    """Move a pod's nomination to a node, or clear it with NONE. The room that it held is freed."""
    nodes = s.nodes
    placement = s.placements[pod]
    old_node = placement.nominated
    if old_node == node:
        return
    undo_log.log(s, undo_log.NOMINATION_MOVED, pod, old_node)
    if old_node != NONE:
        other = nodes.first_nominee[old_node]
        if other == pod:
            nodes.first_nominee[old_node] = placement.next_nominee
        else:
            while s.placements[other].next_nominee != pod:
                other = s.placements[other].next_nominee
            s.placements[other].next_nominee = placement.next_nominee
        if nodes.first_nominee[old_node] == NONE:
            bitsets.discard(s, HAS_NOMINEES, old_node)
        nodes.nominee_count -= 1
        changed_nodes.outdate_preemption(s, old_node)
        queue.note_room_freed(s)
    if node != NONE:
        placement.next_nominee = nodes.first_nominee[node]
        nodes.first_nominee[node] = pod
        bitsets.add(s, HAS_NOMINEES, node)
        nodes.nominee_count += 1
        changed_nodes.outdate_preemption(s, node)
    placement.nominated = node


@outline
def mark_preempted(s: State, pod: int) -> None:
    """Make a placed pod a terminating victim. It is taken off and put back, so that every count follows."""
    placement = s.placements[pod]
    node = placement.node
    remove(s, pod)
    undo_log.log(s, undo_log.MARKED_TERMINATING, pod, placement.terminating | placement.preempted << 1)
    placement.terminating = placement.preempted = True
    place(s, pod, node)


@kernel
def is_below_minimum(s: State, gang: int) -> bool:
    """Return whether a gang, or one of its pod sets, has fewer members on nodes than it needs."""
    is_below = s.gangs.states[gang].members < s.tables.gangs[gang].min_members
    for row in rows(s.tables.gangs[gang].pod_sets):
        is_below |= s.gangs.pod_sets[row].members < s.tables.pod_sets[row].min_members
    return is_below


@outline
def check_gang_of(s: State, pod: int) -> None:
    """Mark a pod's gang as broken, if losing this pod has taken it below its minimum.

    The loop then withdraws all that this batch placed of the gang. One that is on trial is left to its trial.
    """
    gangs = s.gangs
    gang = s.tables.pods[pod].gang
    if gang == NONE or gangs.states[gang].batch != gangs.batch:
        return
    state = gangs.states[gang]
    if is_below_minimum(s, gang) and not state.broken and gang != gangs.on_trial:
        state.broken = True
        state.next_to_withdraw = state.first_member
        gangs.broken[gangs.broken_count] = gang
        gangs.broken_count += 1
