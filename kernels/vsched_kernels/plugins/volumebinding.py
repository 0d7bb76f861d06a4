"""VolumeBinding: a node must reach the pod's bound volumes, and be able to give each delayed claim one.

Its score, where that is on, goes by how much of their storage the delayed claims would use.
"""

from vsched_kernels import queue
from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import Column, Grid, Struct, inline, kernel, outline
from vsched_kernels.nodesets import bitsets, cached, classes, scratch
from vsched_kernels.plugins.helper import pv_matching, storage_scoring
from vsched_kernels.plugins.helper.pod_volumes import ClaimNodes, mounts
from vsched_kernels.plugins.helper.pv_matching import PvMatching
from vsched_kernels.plugins.helper.storage_scoring import StorageScoring
from vsched_kernels.plugins.registry import number, plugin_state
from vsched_kernels.state import ALL_NODES, NodeSet, State, undo_log
from vsched_kernels.state.filter_status import UNRESOLVABLE, FilterStatus

# The reasons.
NODE_CONFLICT, BIND_CONFLICT, NOT_ENOUGH_SPACE, VOLUME_MISSING = 1, 2, 4, 8
# With more pools than this, claims that compete for volumes are matched node by node.
MOST_POOL_INPUTS = 24

_PLUGIN = number(__name__)
# The detail of a logged change that gave a claim a volume. Any other is the claim's earlier selected node.
_GOT_VOLUME = -2


class VolumeBindingState(Struct):
    """The storage that each node reaches, and the claims of the cycle's pod."""

    capacity: Grid[int]  # by capacity class and node: the largest volume that can be provisioned, or NONE
    bound: Column[ClaimNodes]  # the claims that are not delayed, with the nodes that reach their volumes
    bound_count: int
    matching: PvMatching  # the delayed claims, and the volumes that they could take
    scoring: StorageScoring


state = plugin_state(__name__, VolumeBindingState)


@kernel
def refresh(s: State) -> bool:
    """Work out which nodes reach each pool of volumes and each CSIStorageCapacity."""
    own = state(s)
    if not pv_matching.refresh(s, own.matching):
        return False
    for capacity_class in range(len(own.capacity)):
        own.capacity[capacity_class][:] = NONE
        own.scoring.totals[capacity_class][:] = 0
    for capacity in s.tables.capacities:
        # A new cycle number lets the cache reuse the slot of the previous capacity.
        s.cycle.number += 1
        nodes = cached.selected(s, capacity.topology)
        limits = own.capacity[capacity.capacity_class]
        totals = own.scoring.totals[capacity.capacity_class]
        node = bitsets.first(s, nodes)
        while node != NONE:
            # Upstream scores any one that is large enough for the claim. This one is, if any is.
            if capacity.limit > limits[node] or (
                capacity.limit == limits[node] and capacity.total > totals[node]
            ):
                limits[node] = capacity.limit
                totals[node] = capacity.total
            node = bitsets.after(s, nodes, node)
    return True


@kernel
def pre_filter(s: State) -> int:
    """Reject a pod with a claim that is missing, lost, being deleted, or unbound and not delayed."""
    volumes = s.tables.pods[s.cycle.pod].volumes
    return NONE if volumes == NONE else s.tables.pod_volumes[volumes].binding_rejection


@kernel
def prepare_filter(s: State) -> bool:
    """Sort the pod's claims into bound and delayed, and find the volumes that suit each delayed one."""
    if not mounts(s, s.cycle.pod):
        return False
    own = state(s)
    own.bound_count = own.matching.delayed_count = 0
    for row in rows(mounts(s, s.cycle.pod)):
        claim = s.tables.mounts[row].claim
        if claim == NONE:
            continue
        if s.storage.claims[claim].delayed:
            _insert_delayed(s, claim)
            continue
        own.bound[own.bound_count].claim = claim
        own.bound[own.bound_count].nodes = cached.selected(s, s.storage.claims[claim].affinity)
        own.bound_count += 1
    for i in range(own.matching.delayed_count):
        pv_matching.find_matching(s, own.matching, i)
    return True


@outline
def _insert_delayed(s: State, claim: int) -> None:
    """List a delayed claim in upstream's order: those being provisioned first, and then by size."""
    matching = state(s).matching
    at = matching.delayed_count
    while at and _sort_key(s, matching.delayed[at - 1].claim) > _sort_key(s, claim):
        matching.delayed[at].claim = matching.delayed[at - 1].claim
        at -= 1
    matching.delayed[at].claim = claim
    matching.delayed_count += 1


@inline
def _sort_key(s: State, claim: int) -> int:
    return -1 if s.storage.claims[claim].selected_node != NONE else s.storage.claims[claim].size


@kernel
def filter_node(s: State, node: int) -> FilterStatus:
    """Refuse a node that does not reach a bound volume, or that cannot serve a delayed claim."""
    own = state(s)
    status = 0
    for bound in own.bound[: own.bound_count]:
        if s.storage.claims[bound.claim].volume_missing:
            status = VOLUME_MISSING
            break
        if not bitsets.has(s, bound.nodes, node):
            status = NODE_CONFLICT
            break
    status |= _match_delayed(s, node)
    return status | UNRESOLVABLE if status else 0


@outline
def _match_delayed(s: State, node: int) -> FilterStatus:
    """Choose each delayed claim's volume on a node, and check that the rest can be provisioned there.

    The choices are left in `DelayedClaim.volume`. Return 0, or the reason why the node will not do.
    """
    own = state(s)
    delayed = own.matching.delayed
    for i in range(own.matching.delayed_count):
        selected_node = s.storage.claims[delayed[i].claim].selected_node
        if selected_node != NONE and selected_node != s.tables.nodes[s.nodes.row[node]].name:
            return BIND_CONFLICT
        delayed[i].volume = pv_matching.choose(s, own.matching, i, node)
    for i in range(own.matching.delayed_count):
        if delayed[i].volume != NONE:
            continue
        claim = s.storage.claims[delayed[i].claim]
        if not bitsets.has(s, cached.selected(s, claim.provisionable), node):
            return BIND_CONFLICT
        if claim.capacity_class != NONE and own.capacity[claim.capacity_class, node] < claim.size:
            return NOT_ENOUGH_SPACE
    return 0


@kernel
def declare_filter_inputs(s: State) -> None:
    """Declare the nodes that reach each bound volume, and those that could serve each delayed claim."""
    own = state(s)
    for bound in own.bound[: own.bound_count]:
        classes.depend_on(s, bound.nodes)
    for i in range(own.matching.delayed_count):
        claim = s.storage.claims[own.matching.delayed[i].claim]
        classes.depend_on(s, cached.selected(s, claim.provisionable))
        if claim.capacity_class != NONE:
            classes.depend_on(s, scratch.nodes_below(s, own.capacity[claim.capacity_class], claim.size))
        if claim.selected_node != NONE:
            classes.depend_on(s, cached.tagged(s, claim.selected_node))
        else:
            classes.depend_on(s, pv_matching.nodes_with_match(s, own.matching, i))
    if not pv_matching.claims_compete(s, own.matching):
        return
    # One claim may take the volume that another needs, so the answer depends on just which pools are reached.
    if len(s.tables.pools) > MOST_POOL_INPUTS:
        classes.add_singletons(s, ALL_NODES)
        return
    for pool in s.tables.pools:
        classes.depend_on(s, cached.selected(s, pool.affinity))


@kernel
def prepare_score(s: State) -> bool:
    """Skip unless the profile scores storage, and the filter has found delayed claims."""
    own = state(s)
    if not own.scoring.enabled[s.cycle.profile] or not _has_filtered(s) or not own.matching.delayed_count:
        return False
    storage_scoring.declare_inputs(s, own.matching)
    return True


@inline
def _has_filtered(s: State) -> bool:
    """Return whether the filter runs in this cycle, so that `matching` is about the cycle's pod."""
    found = False
    for plugin in s.cycle.filters[: s.cycle.filter_count]:
        found |= plugin == _PLUGIN
    return found


@kernel
def score_node(s: State, node: int) -> int:
    """Score the volumes that the delayed claims would take on a node, or else the capacity for new ones."""
    own = state(s)
    _match_delayed(s, node)
    return storage_scoring.score(s, own.scoring, own.matching, node)


@kernel
def placement_changes_answer(s: State) -> bool:
    """Return whether the pod has volumes."""
    return mounts(s, s.cycle.pod) != 0


@kernel
def register_events(s: State) -> None:
    """Wait for another pod that mounts a delayed claim, since placing that one binds the claim."""
    for row in rows(mounts(s, s.cycle.pod)):
        claim = s.tables.mounts[row].claim
        if claim != NONE and s.storage.claims[claim].delayed:
            queue.retry_on_placement(s, s.storage.claims[claim].users)


@kernel
def reserve(s: State, node: int) -> None:
    """Bind each delayed claim to its volume on the node, or else select the node to provision one for."""
    matching = state(s).matching
    _match_delayed(s, node)
    for delayed in matching.delayed[: matching.delayed_count]:
        claim = s.storage.claims[delayed.claim]
        if delayed.volume == NONE:
            undo_log.log_for_plugin(s, undo_log.PLUGIN_RESERVED, _PLUGIN, delayed.claim, claim.selected_node)
            claim.selected_node = s.tables.nodes[s.nodes.row[node]].name
            continue
        undo_log.log_for_plugin(s, undo_log.PLUGIN_RESERVED, _PLUGIN, delayed.claim, _GOT_VOLUME)
        volume = s.tables.volumes[delayed.volume]
        claim.delayed = False
        claim.volume = delayed.volume
        claim.attachment = volume.attachment
        claim.affinity = s.tables.pools[volume.pool].affinity
        claim.zone = volume.zone
        pv_matching.flip_free(s, delayed.volume)


@kernel
def undo(s: State, claim_row: int, detail: int) -> None:
    """Take back what `reserve` did to one claim."""
    claim = s.storage.claims[claim_row]
    if detail != _GOT_VOLUME:
        claim.selected_node = detail
        return
    pv_matching.flip_free(s, claim.volume)
    original = s.tables.claims[claim_row]
    claim.delayed = True
    claim.volume = NONE
    claim.attachment = original.attachment
    claim.affinity = original.affinity
    claim.zone = original.zone


@kernel
def mark_preemption_sensitive(s: State, nodes: NodeSet) -> int:
    """Mark no node: a victim's claims stay bound, so an eviction frees no volume."""
    return NONE


@kernel
def nominee_traits_of_interest(s: State) -> int:
    """Return no trait: a nominee has taken no volume yet."""
    return 0
