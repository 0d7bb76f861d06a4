"""Keeps the search's answer for every node as node sets, which all pods with the same claims share.

Taking or freeing a device changes the answer only on the nodes that reach it. So the sets catch up by
searching again on those, which is mostly one node for each placement.
"""

from vsched_kernels.columns import label_index
from vsched_kernels.columns.devices import Slice
from vsched_kernels.columns.tables import NONE, Span, rows
from vsched_kernels.compiler import Column, Id, Struct, inline, kernel, outline
from vsched_kernels.compiler.intrinsics import popcount
from vsched_kernels.nodesets import bitsets, cached, scratch
from vsched_kernels.plugins.devices import candidates, counting, search, statuses, usage
from vsched_kernels.plugins.registry import DEVICE_FILTER
from vsched_kernels.state import ALL_NODES, NodeSet, State
from vsched_kernels.state.devices import Search

# The places in `FittingNodes.sets`. After these comes one for each binary digit of skipped alternatives.
FITTING, IRREGULAR, FIRST_DIGIT = range(3)


class FittingNodes(Struct):
    """The answers for the cycle's pod.

    A node is FITTING if it has the devices, and IRREGULAR if its status is any but 0 and CANNOT_ALLOCATE.
    """

    sets: Column[Id]
    set_count: int
    slot_by_name: Column[Id]  # by tag, or NONE


@outline
def load(s: State, own: FittingNodes, wanted: Search) -> None:
    """Bring the sets up to date for the requests that a search has listed."""
    counting.prepare(s, wanted)
    own.set_count = FIRST_DIGIT
    while wanted.matcher_count - wanted.step_count >> own.set_count - FIRST_DIGIT:
        own.set_count += 1
    were_hit = not s.plain
    for kind in range(own.set_count):
        own.sets[kind] = cached.lookup(s, DEVICE_FILTER, kind, wanted.specs, wanted.unallocated)
        were_hit &= cached.was_hit(s)
    since = cached.generation(s, own.sets[FITTING])
    if were_hit and s.devices.generation - since <= len(s.devices.ring):
        _catch_up(s, own, wanted, since)
    else:
        for kind in range(own.set_count):
            bitsets.clear(s, own.sets[kind])
        _search_each(s, own, wanted, ALL_NODES)
    cached.set_generation(s, own.sets[FITTING], s.devices.generation)


@inline
def _catch_up(s: State, own: FittingNodes, wanted: Search, since: int) -> None:
    """Search again on the nodes that reach a slice which has changed since a generation."""
    # If so, a node that lacked devices still does.
    only_worse = s.devices.last_release <= since and not wanted.can_improve
    mark = scratch.mark(s)
    outdated = NONE
    for generation in range(since, s.devices.generation):
        slice_row = usage.changed_at(s, generation)
        if slice_row == NONE:
            continue
        changed = s.devices.tables.slices[slice_row]
        if changed.affected_node != NONE:
            node = own.slot_by_name[changed.affected_node]
            if node != NONE and bitsets.has(s, own.sets[FITTING] if only_worse else ALL_NODES, node):
                _record(s, own, wanted, node, _status_on(s, wanted, node))
        elif _bears_on(s, wanted, changed.affected_devices) and not (
            only_worse and _has_plenty(s, wanted, changed)
        ):
            if outdated == NONE:
                outdated = scratch.empty(s)
            label_index.select(s.nodes.index, s.tables, changed.affected_nodes, 0, bitsets.block_count(s))
            bitsets.add_bitset(s, outdated, s.nodes.index.stack[0])
    if outdated != NONE:
        bitsets.intersect(s, outdated, own.sets[FITTING] if only_worse else ALL_NODES)
        _search_each(s, own, wanted, outdated)
    scratch.release(s, mark)


@outline
def _search_each(s: State, own: FittingNodes, wanted: Search, nodes: NodeSet) -> None:
    """Search on each node of a set. One that reaches the same slices as the one before gets its answer."""
    last_slices, status = NONE, 0
    node = bitsets.first(s, nodes)
    while node != NONE:
        slices = s.tables.nodes[s.nodes.row[node]].device_slices
        if slices != last_slices or wanted.has_extended_resources or s.plain:
            last_slices, status = slices, _status_on(s, wanted, node)
        _record(s, own, wanted, node, status)
        node = bitsets.after(s, nodes, node)


@inline
def _status_on(s: State, wanted: Search, node: int) -> int:
    status = counting.status_on(s, wanted, node)
    return search.status_on(s, wanted, node) if status == NONE else status


@inline
def _record(s: State, own: FittingNodes, wanted: Search, node: int, status: int) -> None:
    """Put a node in just those sets that the search's latest answer calls for."""
    if status:
        members = 0 if status == statuses.CANNOT_ALLOCATE else 1 << IRREGULAR
    else:
        members = 1 << FITTING | wanted.skipped_alternatives << FIRST_DIGIT
    bit = 1 << (node & 63)
    for kind in range(own.set_count):
        words = s.node_sets[own.sets[kind]]
        words[node >> 6] = words[node >> 6] & ~bit | bit * (members >> kind & 1)


@inline
def skipped_alternatives(s: State, own: FittingNodes, node: int) -> int:
    """Return `Search.skipped_alternatives` for a node that has the devices."""
    total = 0
    for kind in range(FIRST_DIGIT, own.set_count):
        total |= bitsets.has(s, own.sets[kind], node) << kind - FIRST_DIGIT
    return total


@kernel
def _bears_on(s: State, wanted: Search, devices: Span) -> bool:
    """Return whether the search could look at any of some devices."""
    tables = s.devices.tables
    found = 0
    for word in candidates.words(devices):
        selected = candidates.any_matcher(wanted, tables.selected, word)
        failing = candidates.any_matcher(wanted, tables.failing, word)
        found |= (selected | failing) & candidates.word_mask(devices, word)
    return found != 0


@kernel
def _has_plenty(s: State, wanted: Search, changed: Slice) -> bool:
    """Return whether a slice or its pool has so much left that taking its devices has changed no answer.

    That is so if each request that could use it finds as many free devices there as the whole pod could take,
    and any of them will do. An answer that had a device which is now taken can have another in its place.
    """
    tables = s.devices.tables
    if not changed.independent or wanted.wants_used_devices:
        return False
    for step in wanted.steps[: wanted.step_count]:
        for row in rows(tables.requests[step.request].alternatives):
            alternative = tables.alternatives[row]
            any_selected, free = _count_free(s, alternative.matcher, changed.affected_devices)
            if any_selected and (free < wanted.most_devices or alternative.constraints):
                return False
    return True


@inline
def _count_free(s: State, matcher: int, devices: Span) -> tuple[bool, int]:
    """Return whether a request could look at any of some devices, and how many of them it could take.

    The count is 0 if a selector fails on any of them.
    """
    tables = s.devices.tables
    any_selected, free = False, 0
    for word in candidates.words(devices):
        mask = candidates.word_mask(devices, word)
        if tables.failing[matcher, word] & mask:
            return True, 0
        any_selected |= tables.selected[matcher, word] & mask != 0
        free += popcount(
            tables.selected[matcher, word] & ~tables.tainted[matcher, word] & mask & ~s.devices.owned[word]
        )
    return any_selected, free
