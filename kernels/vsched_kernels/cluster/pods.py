"""Every change to where pods are, and undo."""

from vsched_kernels import plugins, queue
from vsched_kernels.bounds import request_cache as rows
from vsched_kernels.columns.tables import LARGEST, NONE, PODS
from vsched_kernels.compiler import kernel, outline
from vsched_kernels.nodesets import bitsets as planes
from vsched_kernels.plugins import nodeports, volumebinding
from vsched_kernels.podcounts import pod_selectors as counters
from vsched_kernels.state import NOMINATED, State
from vsched_kernels.state import callbacks as hooks
from vsched_kernels.state import undo_log as trail


@outline
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    plugins.count_pod(s, pod, node, sign)
    counters.record_matches(s, pod, node, sign)
    if s.tables.pods[pod].gang != NONE and not s.placements[pod].terminating:
        s.gangs.states[s.tables.pods[pod].gang].members += sign
    rows.track(s, node)
    s.preemption.stale_at[node] = s.preemption.clock


@kernel
def place(s: State, pod: int, node: int) -> None:
    nodes, placement = s.nodes, s.placements[pod]
    placement.node, placement.next = node, nodes.first_pod[node]
    nodes.first_pod[node], nodes.unsorted[node] = pod, True
    nodes.lowest_priority[node] = min(nodes.lowest_priority[node], placement.priority)
    nodes.lowest_ever = min(nodes.lowest_ever, placement.priority)
    count_pod(s, pod, node, 1)
    nodes.most_pods = max(nodes.most_pods, s.resources.allocatable[PODS, node] - s.resources.free[PODS, node])
    trail.note(s, trail.PLACED, pod, node)


@outline
def remove(s: State, pod: int) -> None:
    nodes, node = s.nodes, s.placements[pod].node
    other, previous, lowest = nodes.first_pod[node], NONE, LARGEST
    # Each step is a cache miss, so stop once the pod is out and another has the lowest priority.
    found = False
    while other != NONE and not (found and lowest == nodes.lowest_priority[node]):
        found |= other == pod
        following = s.placements[other].next
        if other != pod:
            previous, lowest = other, min(lowest, s.placements[other].priority)
        elif previous == NONE:
            nodes.first_pod[node] = following
        else:
            s.placements[previous].next = following
        other = following
    s.placements[pod].node, nodes.lowest_priority[node] = NONE, lowest
    count_pod(s, pod, node, -1)
    trail.note(s, trail.REMOVED, pod, node)
    if s.external.reserves and s.placements[pod].position != NONE:
        hooks.call(s, hooks.RELEASE, pod)
    queue.release(s)


@outline
def nominate(s: State, pod: int, node: int) -> None:
    """Move a pod's nomination to a node, or with NONE clear it."""
    nodes, placement = s.nodes, s.placements[pod]
    old = placement.nominated
    if old == node:
        return
    trail.note(s, trail.NOMINATED, pod, old)
    if old != NONE:
        other = nodes.first_nominee[old]
        if other == pod:
            nodes.first_nominee[old] = placement.next_nominee
        else:
            while s.placements[other].next_nominee != pod:
                other = s.placements[other].next_nominee
            s.placements[other].next_nominee = placement.next_nominee
        if nodes.first_nominee[old] == NONE:
            planes.discard(s, NOMINATED, old)
        nodes.nominees -= 1
        queue.release(s)
    if node != NONE:
        placement.next_nominee, nodes.first_nominee[node] = nodes.first_nominee[node], pod
        planes.add(s, NOMINATED, node)
        nodes.nominees += 1
    placement.nominated = node


@outline
def mark(s: State, pod: int, terminating: bool, preempted: bool) -> None:
    """Change whether a placed pod is on its way out."""
    placement, node = s.placements[pod], s.placements[pod].node
    remove(s, pod)
    trail.note(s, trail.MARKED, pod, placement.terminating | placement.preempted << 1)
    placement.terminating, placement.preempted = terminating, preempted
    place(s, pod, node)


@kernel
def undo_last(s: State) -> None:
    s.trail.count -= 1
    change = s.trail.changes[s.trail.count]
    subject, detail = change.subject, change.detail
    s.trail.enabled, s.trail.undoing = False, True
    if change.kind == trail.PLACED:
        remove(s, subject)
    elif change.kind == trail.REMOVED:
        place(s, subject, detail)
    elif change.kind == trail.PORT_FLIPPED:
        nodeports.flip(s, subject, detail)
    elif change.kind == trail.BUDGET_SPENT:
        s.preemption.allowed[subject] += 1
        s.preemption.cache.valid_from = s.cycle.serial + 1
    elif change.kind == trail.CLAIM_BOUND or change.kind == trail.CLAIM_PINNED:
        volumebinding.undo(s, change.kind, subject, detail)
    elif change.kind == trail.NOMINATED:
        nominate(s, subject, detail)
    elif change.kind == trail.MARKED:
        s.placements[subject].terminating, s.placements[subject].preempted = detail & 1 != 0, detail & 2 != 0
    s.trail.enabled, s.trail.undoing = True, False
