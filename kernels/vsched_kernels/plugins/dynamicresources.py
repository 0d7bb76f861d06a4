"""DynamicResources: a node must have devices for the pod's claims, and reach those that they hold already.

Its score prefers the nodes on which firstAvailable gets its earlier alternatives. `devices/` has the parts.
"""

from vsched_kernels import queue
from vsched_kernels.columns.devices import MOST_ALTERNATIVES, MOST_CONSUMERS
from vsched_kernels.columns.tables import NONE, first_row, rows, span_between
from vsched_kernels.compiler import Column, Id, Struct, inline, kernel, outline
from vsched_kernels.nodesets import bitsets, cached, classes, scratch
from vsched_kernels.plugins.devices import (
    candidates,
    claims,
    counting,
    fitting_nodes,
    picks,
    search,
    statuses,
)
from vsched_kernels.plugins.devices.fitting_nodes import FIRST_DIGIT, FITTING, IRREGULAR, FittingNodes
from vsched_kernels.plugins.registry import plugin_state
from vsched_kernels.state import ALL_NODES, NodeSet, State
from vsched_kernels.state.devices import Search
from vsched_kernels.state.filter_status import FilterStatus


class DynamicResourcesState(Struct):
    """The claims of the cycle's pod."""

    cycle: int  # the number of the cycle that the rest is for
    claim_count: int
    search: Search  # has the claims that need devices
    fitting: FittingNodes
    available_on: Column[Id]  # by entry: the node set on which the claim can be used
    best_score: int  # the raw score of a node on which each firstAvailable gets its first alternative
    unavailable: int  # a bit for each claim that has kept the pod off a node which had passed all else


state = plugin_state(__name__, DynamicResourcesState)


@kernel
def refresh(s: State) -> bool:
    """Note the slot of each node's name."""
    if len(s.devices.tables.slices):
        for node in range(s.nodes.end):
            if s.nodes.row[node] != NONE:
                state(s).fitting.slot_by_name[s.tables.nodes[s.nodes.row[node]].name] = node
    return True


@kernel
def pre_filter(s: State) -> int:
    """Reject a pod with an unallocated claim whose class does not exist, or with a claim that is full.

    Upstream finds a node for the latter, and then fails to bind it there.
    """
    pod = s.cycle.pod
    for entry in range(claims.count(s, pod)):
        row = claims.entry_of(s, pod, entry)
        if claims.allocation_of(s, pod, entry) == NONE:
            if s.devices.tables.specs[row.spec].missing_class != NONE:
                return s.devices.tables.specs[row.spec].missing_class
        elif s.devices.claims[row.claim].reservations >= MOST_CONSUMERS and not claims.is_reserved_for(
            s, pod, entry
        ):
            return row.when_full
    return NONE


@kernel
def prepare_filter(s: State) -> bool:
    """Find the nodes on which each allocated claim can be used, and those with devices for the others."""
    own = state(s)
    pod = s.cycle.pod
    own.claim_count = claims.count(s, pod)
    if not own.claim_count:
        return False
    own.cycle = s.cycle.number
    own.best_score = own.search.unallocated = 0
    own.search.specs = s.tables.pod_claims[s.tables.pods[pod].claims].specs
    for entry in range(own.claim_count):
        allocation = claims.allocation_of(s, pod, entry)
        own.available_on[entry] = ALL_NODES if allocation == NONE else _nodes_of(s, allocation)
        if allocation == NONE:
            own.search.unallocated |= 1 << entry
        else:
            own.best_score += s.devices.allocations[allocation].score
    candidates.list_requests(s, own.search)
    for step in own.search.steps[: own.search.step_count]:
        own.best_score += MOST_ALTERNATIVES * s.devices.tables.requests[step.request].prioritized
    if own.search.unallocated:
        fitting_nodes.load(s, own.fitting, own.search)
        s.cycle.error_nodes = own.fitting.sets[IRREGULAR]
    return True


@outline
def _nodes_of(s: State, allocation: int) -> NodeSet:
    """Return the nodes that an allocation's nodeSelector matches."""
    tables = s.devices.tables
    row = s.devices.allocations[allocation]
    if row.pod == NONE:
        return cached.selected(s, row.nodes)
    if row.node != NONE:
        return cached.tagged(s, row.node)
    nodes = scratch.copy_of(s, ALL_NODES)
    for result in rows(row.results):
        reach = tables.slices[tables.devices[s.devices.results[result].device].slice].nodes
        bitsets.intersect(s, nodes, cached.selected(s, reach))
    return nodes


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse a node that lacks devices, or else one on which an allocated claim cannot be used."""
    own = state(s)
    if own.search.unallocated and not bitsets.has(s, own.fitting.sets[FITTING], node):
        is_irregular = bitsets.has(s, own.fitting.sets[IRREGULAR], node)
        return (search.status_on(s, own.search, node) if is_irregular else 0) or statuses.CANNOT_ALLOCATE
    unavailable = 0
    for entry in range(own.claim_count):
        unavailable |= (not bitsets.has(s, own.available_on[entry], node)) << entry
    own.unavailable |= unavailable
    return statuses.NOT_AVAILABLE if unavailable else 0


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare the nodes with devices, and those of each allocated claim."""
    own = state(s)
    for entry in range(own.claim_count):
        classes.depend_on(s, own.available_on[entry])
    if own.search.unallocated:
        classes.depend_on(s, own.fitting.sets[FITTING])
        if not bitsets.is_empty(s, own.fitting.sets[IRREGULAR]):
            classes.add_singletons(s, own.fitting.sets[IRREGULAR])


@kernel
def prepare_post_filter(s: State) -> bool:
    """Return whether the pod has a claim that could be deallocated."""
    state(s).unavailable = 0
    return _first_to_deallocate(s, -1) != NONE


@inline
def _first_to_deallocate(s: State, among: int) -> int:
    """Return the first of some entries whose claim is allocated, and reserved for no other pod; or NONE."""
    pod = s.cycle.pod
    for entry in range(claims.count(s, pod)):
        if among >> entry & 1 and claims.allocation_of(s, pod, entry) != NONE:
            reservations = s.devices.claims[claims.entry_of(s, pod, entry).claim].reservations
            if reservations == claims.is_reserved_for(s, pod, entry):
                return entry
    return NONE


@kernel
def post_filter(s: State, may_change: bool) -> FilterStatus:
    """Deallocate a claim that keeps the pod off a node, if no other pod uses it."""
    pod = s.cycle.pod
    if not claims.count(s, pod):
        return 0
    entry = _first_to_deallocate(s, state(s).unavailable)
    if entry == NONE:
        return statuses.STILL_NOT_SCHEDULABLE
    if may_change:
        claims.unreserve(s, pod, entry)
        claims.release(s, claims.allocation_of(s, pod, entry))
        queue.note_room_freed(s)
    return statuses.DEALLOCATED | claims.entry_of(s, pod, entry).claim << statuses.SUBJECT_SHIFT


@kernel
def prepare_score(s: State) -> bool:
    """Skip unless the filter has run, and a request has alternatives. Each that is passed over costs 1."""
    own = state(s)
    if own.cycle != s.cycle.number or not own.search.unallocated or own.fitting.set_count == FIRST_DIGIT:
        return False
    classes.add_term(s, ALL_NODES, ALL_NODES, own.best_score)
    for kind in range(FIRST_DIGIT, own.fitting.set_count):
        classes.add_term(s, own.fitting.sets[kind], ALL_NODES, -(1 << kind - FIRST_DIGIT))
    return True


@kernel
def score_node(s: State, node: int) -> int:
    """Return the sum, over the requests with firstAvailable, of 8 less the position of their alternative."""
    return state(s).best_score - fitting_nodes.skipped_alternatives(s, state(s).fitting, node)


@kernel
def normalize_score(s: State, raw: int, lowest: int, highest: int) -> int:
    """Return the score as a percentage of the highest."""
    return 100 * raw // highest if highest else 0


@kernel
def bound_normalized_score(s: State, lowest: int, highest: int) -> tuple[float, float]:
    """Return the line that `normalize_score` rounds down."""
    return 100 / highest if highest else 0.0, 0.0


@kernel
def reserve(s: State, node: int) -> None:
    """Allocate the claims that need devices."""
    wanted = state(s).search
    if not wanted.unallocated:
        return
    if search.pick_on(s, wanted, node):
        raise RuntimeError("the chosen node lacks the devices that the filter found")
    pick_count = wanted.pick_count
    search.give_all_back(s, wanted)
    for entry in range(state(s).claim_count):
        if wanted.unallocated >> entry & 1:
            _write_allocation(s, entry, pick_count, node)
            claims.allocate(s)


@inline
def _write_allocation(s: State, entry: int, pick_count: int, node: int) -> None:
    """Write one claim's picks after the last of `Devices.allocations`."""
    devices, tables, wanted = s.devices, s.devices.tables, state(s).search
    allocation = devices.allocations[devices.allocation_count]
    allocation.claim = claims.entry_of(s, s.cycle.pod, entry).claim
    allocation.pod = s.cycle.pod
    allocation.entry = entry
    allocation.node = NONE
    allocation.nodes = allocation.score = 0
    allocation.releasable = True
    start = devices.result_count
    for pick in wanted.picks[:pick_count]:
        step = wanted.steps[pick.step]
        if step.entry != entry:
            continue
        alternative = tables.alternatives[step.alternative]
        result = devices.results[devices.result_count]
        devices.result_count += 1
        result.device = wanted.candidates[pick.position].device
        result.request = alternative.name
        result.admin_access = alternative.admin_access
        result.shared = tables.devices[result.device].shared
        result.consumed = picks.consumption(s, alternative.matcher, result.device) if result.shared else 0
        if tables.devices[result.device].ties_to_node:
            allocation.node = s.tables.nodes[s.nodes.row[node]].name
    allocation.results = span_between(start, devices.result_count)
    for step in wanted.steps[: wanted.step_count]:
        request = tables.requests[step.request]
        if step.entry == entry and request.prioritized:
            allocation.score += MOST_ALTERNATIVES - step.alternative + first_row(request.alternatives)


@inline
def count_pod(s: State, pod: int, node: int, sign: int) -> None:
    """Reserve a pod's claims for it, or release them. Every such change is logged."""
    if s.tables.pods[pod].claims == NONE or s.undo_log.undoing:
        return
    if sign > 0:
        claims.reserve_all(s, pod)
    else:
        claims.unreserve_all(s, pod)


@kernel
def undo(s: State, subject: int, detail: int) -> None:
    """Take back one change to a claim."""
    claims.undo(s, subject, detail)


@kernel
def refusals_are_final(s: State) -> bool:
    """Return whether no claim could be deallocated, and no error could go away."""
    return not state(s).search.can_improve and _first_to_deallocate(s, -1) == NONE


@kernel
def limit_copies(s: State, nodes: NodeSet, copies: Column[Id], evicting: bool) -> None:
    """Divide each node's free devices by the pod's, if it has one claim of its own with one request."""
    own = state(s)
    if evicting or own.claim_count != 1 or claims.entry_of(s, s.cycle.pod, 0).claim != NONE:
        return
    if own.search.matcher_count != 1 or own.search.wants_used_devices:
        return
    count = s.devices.tables.alternatives[
        first_row(s.devices.tables.requests[own.search.steps[0].request].alternatives)
    ].count
    node = bitsets.first(s, nodes)
    while node != NONE:
        copies[node] = min(copies[node], counting.free_on(s, own.search, node) // count)
        node = bitsets.after(s, nodes, node)


@kernel
def placement_changes_answer(s: State) -> bool:
    """Return whether the pod has claims."""
    return claims.count(s, s.cycle.pod) != 0


@kernel
def register_events(s: State) -> None:
    """Keep the pod active if another could allocate one of its claims, or if an error could go away."""
    pod = s.cycle.pod
    for entry in range(claims.count(s, pod)):
        if state(s).search.can_improve or claims.entry_of(s, pod, entry).claim != NONE:
            queue.retry_every_round(s)


@kernel
def mark_preemption_sensitive(s: State, nodes: NodeSet) -> int:
    """Mark no node: in upstream's dry run, victims keep their devices."""
    return NONE


@kernel
def nominee_traits_of_interest(s: State) -> int:
    """Return no trait: a nominee has taken no device yet."""
    return 0
