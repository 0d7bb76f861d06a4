"""The kernels that Python calls.

One that finds a buffer full returns before it changes anything more. Python then grows that and calls it
again: see `scheduler/buffers.py`.
"""

from typing import Any

from vsched_kernels import queue
from vsched_kernels.cluster import nodes, pods, taints, undo
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE, Pod
from vsched_kernels.compiler import Byte, Column, Entry, Grid, Id, entry
from vsched_kernels.plugins import compiled
from vsched_kernels.plugins.devices import claims
from vsched_kernels.podcounts import by_domain, pod_selectors, topology_labels
from vsched_kernels.podcounts.by_domain import Counts
from vsched_kernels.preemption import candidates, victims
from vsched_kernels.scheduler import buffers, explain, loop
from vsched_kernels.state import State, undo_log

# What `move_pods` can do to each pod.
PLACE, REMOVE, NOMINATE = range(3)


@entry
def match_pod_selectors(s: State) -> bool:
    """Match the tables' new pod selectors and label sets. Return False if a buffer is full."""
    return pod_selectors.match_new_rows(s)


@entry
def log_placed_pods(s: State, first_selector: int, first_pod: int) -> int:
    """Add the placed pods to the logs of the pod selectors that are newer than their placement.

    Return the pod that it got to, which is `s.known_pods` unless a buffer is full.
    """
    matching = s.pod_selectors.by_label_set
    for pod in range(first_pod, s.known_pods):
        if not buffers.can_take_changes(s):
            return pod
        node = s.placements[pod].node
        if node != NONE:
            if s.topology_labels.first_selector >= max(first_selector, 1):
                topology_labels.copy_from_node(s, pod, node)
            for at in lists.positions(matching, s.tables.pods[pod].labels):
                selector = matching.values[at]
                if selector >= first_selector and topology_labels.allow(s, selector, pod):
                    pod_selectors.log_pod(s, selector, pod, node, 1)
    return s.known_pods


@entry
def assign_nodes(s: State, slots: Column[Id], node_rows: Column[Id]) -> None:
    """Make each slot hold a row of `Tables.nodes`, or NONE. `refresh_nodes` must follow."""
    for i in range(len(slots)):
        nodes.assign(s, slots[i], node_rows[i])


@entry
def retaint_nodes(s: State, slots: Column[Id], node_rows: Column[Id]) -> int:
    """Make each slot hold a row that differs from its own only in taints and cordon. No refresh is needed.

    Return how many it got to, which is all unless the nodes' label index is full.
    """
    for i in range(len(slots)):
        if not taints.retaint(s, slots[i], node_rows[i]):
            return i
    return len(slots)


@entry
def refresh_nodes(s: State) -> bool:
    """Work out anew all that follows from the set of nodes. Return False if a plugin's buffer is full."""
    return nodes.refresh(s)


@entry
def add_pods(s: State, new_pods: Column[Id], slot_by_name: Column[Id]) -> int:
    """Take in new pods, and put each that names a node of the cluster on it.

    Return how many it got to, which is all unless a buffer is full.
    """
    for i in range(len(new_pods)):
        pod = new_pods[i]
        pods.take_in(s, pod)
        name = s.tables.pods[pod].node
        slot = NONE if name == NONE else slot_by_name[name]
        if slot != NONE and s.nodes.row[slot] != NONE:
            if not buffers.can_take_changes(s):
                return i
            pods.place(s, pod, slot)
    return len(new_pods)


@entry
def move_pods(s: State, action: int, moved: Column[Id], slots: Column[Id]) -> int:
    """PLACE each pod on its slot, NOMINATE it there, or REMOVE it from its node and drop its nomination.

    Return how many it got to, which is all unless a buffer is full.
    """
    for i in range(len(moved)):
        if not buffers.can_take_changes(s):
            return i
        pod = moved[i]
        if action == REMOVE and s.placements[pod].node != NONE:
            pods.remove(s, pod)
        if action != PLACE:
            pods.nominate(s, pod, slots[i] if action == NOMINATE else NONE)
        elif slots[i] != NONE:
            pods.place(s, pod, slots[i])
    return len(moved)


@entry
def rewrite_pods(s: State, rewritten: Column[Id], rows_by_pod: Column[Pod]) -> int:
    """Give pods that are on no node other rows of `Tables.pods`.

    Return how many it got to, which is all unless a buffer is full.
    """
    for i in range(len(rewritten)):
        if not buffers.can_take_changes(s) or s.undo_log.pod_row_count == len(s.undo_log.pod_rows):
            return i
        undo_log.log_rewrite(s, rewritten[i])
        pods.rewrite(s, rewritten[i], rows_by_pod[rewritten[i]])
    return len(rewritten)


@entry
def reset_records(s: State, of_nodes: int, subjects: Column[Id], words: Grid[int]) -> int:
    """Have some nodes, or some pods that are on no node, start from other records of compiled plugins.

    Return how many it got to, which is all unless a buffer is full.
    """
    for i in range(len(subjects)):
        if not buffers.can_take_changes(s):
            return i
        if of_nodes:
            compiled.reset_node(s, subjects[i], words[i])
        else:
            compiled.reset_pod(s, subjects[i], words[i])
    return len(subjects)


@entry
def take_in_claims(s: State) -> None:
    """Have the tables' new ResourceClaims hold their devices."""
    claims.take_in(s)


@entry
def forget_claims(s: State, replaced: Column[Id]) -> None:
    """Free the devices of some rows of the table of ResourceClaims, for good."""
    for claim in replaced:
        claims.forget(s, claim)


@entry
def undo_to(s: State, count: int) -> bool:
    """Take back changes until the undo log has only so many. Return False if a buffer is full."""
    while s.undo_log.count > count:
        if not buffers.can_take_changes(s):
            return False
        undo.undo_last(s)
    return True


@entry
def in_queue_order(s: State, pending: Column[Id]) -> bool:
    """Return whether pods need no sorting for the queue."""
    return queue.is_sorted(s, pending)


@entry
def begin_batch(s: State, pending: Column[Id]) -> int:
    """Start a batch of sorted pods. Return how many of them name a nominated node."""
    return loop.begin(s, pending)


@entry
def decide(s: State, last_attempt: int) -> int:
    """Run the batch's loop, and return why it stopped: see `loop.run`."""
    return loop.run(s, last_attempt)


@entry
def end_batch(s: State, decisions: Column[queue.Decision]) -> None:
    """End the batch, and write what became of the pod at each position."""
    queue.end(s, decisions)


@entry
def withdraw(s: State, pod: int) -> bool:
    """Take back a placement of this batch for good. Return False if a buffer is full."""
    if not buffers.can_take_changes(s):
        return False
    loop.withdraw(s, pod)
    return True


@entry
def find_victims(s: State, node: int) -> int:
    """Leave a node's victims in `Preemption.victims`, and return how many of them violate a budget."""
    return victims.find_victims(s, node)


@entry
def offer_candidate(s: State, node: int, violations: int) -> None:
    """Offer a node as the best to preempt on, with the victims that are in `Preemption.victims`."""
    candidates.offer_with_victims(s, node, violations)


@entry
def run_every_plugin(s: State, pod: int, statuses: Grid[int], scores: Grid[int]) -> bool:
    """Ask every plugin about every node for one pod: see `explain.run_every_plugin`."""
    return explain.run_every_plugin(s, pod, statuses, scores)


@entry
def count_at_node(s: State, counts: Counts, node: int) -> int:
    """Return the count of a node's domain, from counts that the last cycle made."""
    return by_domain.at_node(s, counts, node)


@entry
def match_pods(s: State, selector: int, subjects: Column[Id], matched: Column[Byte]) -> None:
    """Fill in whether a pod selector matches each of some pods, with the labels that they have now."""
    for i in range(len(subjects)):
        matched[i] = pod_selectors.matches(s, selector, subjects[i])


# An entry is compiled or loaded when it is first called. These groups let a command do that up front.
_Entries = tuple[Entry[..., Any], ...]
SCHEDULING: _Entries = (
    lists.append_consecutive,
    match_pod_selectors,
    assign_nodes,
    refresh_nodes,
    take_in_claims,
    add_pods,
    move_pods,
    in_queue_order,
    begin_batch,
    decide,
    end_batch,
)
EXTENDING: _Entries = (withdraw, find_victims, offer_candidate, reset_records)
SIMULATING: _Entries = (log_placed_pods, undo_to, retaint_nodes, rewrite_pods)
ALL: _Entries = (
    *SCHEDULING,
    *EXTENDING,
    *SIMULATING,
    forget_claims,
    run_every_plugin,
    count_at_node,
    match_pods,
)
