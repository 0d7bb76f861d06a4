"""Skips the filters and scores for a pod that is just like the one placed before it.

Upstream calls this opportunistic batching. It applies if the two have one signature, nothing else has changed
since, and no plugin says that placing such a pod changes its answer. Then all that differs is the resources
of the node that was just used. So the classes and their totals carry over, and only that node is redone.

A node that is now full leaves its class. If that empties the class, the range by which scores are normalized
may change, so the next pod gets a whole cycle.
"""

from vsched_kernels import plugins
from vsched_kernels.bounds import request_cache, resource_scores
from vsched_kernels.columns.tables import MEMORY, NONE, rows
from vsched_kernels.compiler import inline, kernel
from vsched_kernels.framework import best_node
from vsched_kernels.nodesets import bitsets, classes
from vsched_kernels.podcounts import confinement
from vsched_kernels.scheduler import signature
from vsched_kernels.state import State

# How many slots, from the last winner on, are looked at for a node that ties with it.
_TIE_REACH = 8


@inline
def note_placement(s: State) -> None:
    """Record that the cycle's pod has been placed on the node with the best score."""
    s.score_reuse.placed_cycle = s.cycle.number
    s.score_reuse.generation = s.changed_nodes.generation


@inline
def next_node(s: State, pod: int) -> int:
    """Return the node for a pod that can reuse the last cycle, or NONE if it needs a cycle of its own."""
    reuse = s.score_reuse
    cycle = s.cycle
    if reuse.placed_cycle != cycle.number or reuse.generation != s.changed_nodes.generation:
        return NONE
    if signature.of(s.tables.pods[pod]) != signature.of(s.tables.pods[cycle.pod]) or s.nodes.nominee_count:
        return NONE
    if confinement.of(s, pod) != cycle.confinement:
        return NONE
    if reuse.checked_cycle != cycle.number and not _cycle_is_reusable(s):
        return NONE
    reuse.checked_cycle = cycle.number
    cycle.pod = pod
    if not bitsets.has(s, request_cache.load(s), s.best.node):
        members = classes.members(s, s.best.node_class)
        bitsets.discard(s, members, s.best.node)
        if bitsets.is_empty(s, members):
            return NONE
    return s.best.node if _move_to_tie(s) else best_node.among_classes(s)


@inline
def _move_to_tie(s: State) -> bool:
    """Look for the next winner just after the last, where there is one class. Return whether it was found.

    The last winner was the first node with the highest total. So the nodes before it are worse, those after
    it are no better, and the first from there on that reaches its total wins.
    """
    best = s.best
    if s.classes.count > 1 or s.seeded or not s.nodes.in_name_order:
        return False
    class_total = s.classes.totals[0]
    wanted = best.total - class_total
    needed = resource_scores.least_bound(s, wanted)
    bounds = s.request_cache.bounds[s.request_cache.current]
    for node in range(best.node, min(best.node + _TIE_REACH, s.nodes.end)):
        if bounds[node] >= needed and bitsets.has(s, classes.members(s, 0), node):
            score = _exact_score(s, node)
            if score >= wanted:
                best.node = node
                best.total = score + class_total
                return True
    return False


@inline
def _exact_score(s: State, node: int) -> int:
    """Return a node's resource scores, reusing those of the node scored last if its amounts are the same.

    Nodes of one type fill up in step, so they mostly are. This holds only if just CPU and memory are scored.
    """
    reuse = s.score_reuse
    same = s.resource_scores.cpu_memory_only != 0 and reuse.scored_cycle == s.cycle.number
    for resource in range(MEMORY + 1):
        last = reuse.last_amounts[resource]
        allocatable = s.resources.allocatable[resource, node]
        free = s.resources.free[resource, node]
        nonzero = s.resources.nonzero_requested[resource, node]
        # `&` and not `and`, so that there is no branch to mispredict.
        same &= (last.allocatable == allocatable) & (last.free == free) & (last.nonzero_requested == nonzero)
        last.allocatable = allocatable
        last.free = free
        last.nonzero_requested = nonzero
    if not same:
        reuse.scored_cycle = s.cycle.number
        reuse.last_score = resource_scores.exact(s, node)
    return reuse.last_score


@kernel
def _cycle_is_reusable(s: State) -> bool:
    """Return whether the last cycle's classes and totals also hold for an identical pod after it."""
    has_class_sets = 0 < s.classes.count == s.classes.set_count
    if classes.is_pointless(s) or s.sampling.enabled or not has_class_sets:
        return False
    profile = s.profiles.profiles[s.cycle.profile]
    if profile.callbacks or profile.has_compiled_plugin:
        return False
    for enabled in (profile.filters, profile.scorers):
        for row in rows(enabled):
            if plugins.placement_changes_answer(s.profiles.enabled[row].plugin, s):
                return False
    return True
