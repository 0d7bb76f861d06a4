"""VolumeBinding's score: how much of their storage a pod's delayed claims would use on a node.

For each storage class, the percent used is the claims' sizes over the sizes of the volumes that they would
take. If no claim takes a volume, it is their sizes over the class's CSIStorageCapacity. The profile's curve
turns each percent into a score, and the node gets the rounded mean.
"""

from vsched_kernels.columns import bits
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import Column, Grid, Struct, inline, kernel, outline
from vsched_kernels.nodesets import cached, classes
from vsched_kernels.plugins.helper import pv_matching
from vsched_kernels.plugins.helper.pv_matching import PvMatching
from vsched_kernels.state import ALL_NODES, State

# With more pools than this, or more capacities, the nodes that they serve are scored one by one.
MOST_INPUTS = 24


class StorageScoring(Struct):
    """Each profile's curve, and the capacity that each node is scored by."""

    enabled: Column[int]  # by profile: whether it scores storage
    curves: Grid[int]  # by profile and percent used: the score
    totals: Grid[int]  # by capacity class and node: the `total` of the capacity that has the highest limit


@kernel
def declare_inputs(s: State, matching: PvMatching) -> None:
    """Declare what decides the sizes of the volumes that the claims take, and the capacity for new ones."""
    if len(s.tables.pools) <= MOST_INPUTS:
        for pool in s.tables.pools:
            classes.depend_on(s, cached.selected(s, pool.affinity))
    else:
        compete = pv_matching.claims_compete(s, matching)
        for i in range(matching.delayed_count):
            nodes = pv_matching.nodes_with_match(s, matching, i)
            if compete or _sizes_differ(s, matching.matching[i]):
                classes.add_singletons(s, nodes)
            else:
                classes.depend_on(s, nodes)

    has_capacity = False
    for delayed in matching.delayed[: matching.delayed_count]:
        has_capacity |= s.storage.claims[delayed.claim].capacity_class != NONE
    if has_capacity and len(s.tables.capacities) > MOST_INPUTS:
        classes.add_singletons(s, ALL_NODES)
    elif has_capacity:
        for capacity in s.tables.capacities:
            classes.depend_on(s, cached.selected(s, capacity.topology))


@outline
def _sizes_differ(s: State, volumes: Column[int]) -> bool:
    """Return whether a bitset of volumes has two of different sizes."""
    smallest = bits.first_from(volumes, 0)
    if smallest == NONE:
        return False
    larger = pv_matching.smallest_of_size(s, s.tables.volumes[smallest].size + 1)
    return larger < len(s.tables.volumes) and bits.first_from(volumes, larger) != NONE


@outline
def score(s: State, own: StorageScoring, matching: PvMatching, node: int) -> int:
    """Return a node's score, given that `DelayedClaim.volume` holds the choices on that node."""
    takes_volumes = False
    for delayed in matching.delayed[: matching.delayed_count]:
        takes_volumes |= delayed.volume != NONE
    total = class_count = 0
    for i in range(matching.delayed_count):
        storage_class = _scored_class(s, matching, i, takes_volumes)
        is_first = storage_class != NONE
        for earlier in range(i):
            is_first &= _scored_class(s, matching, earlier, takes_volumes) != storage_class
        if not is_first:
            continue
        requested = capacity = 0
        for other in range(i, matching.delayed_count):
            if _scored_class(s, matching, other, takes_volumes) == storage_class:
                claim = s.storage.claims[matching.delayed[other].claim]
                requested += claim.size
                if takes_volumes:
                    capacity += s.tables.volumes[matching.delayed[other].volume].size
                else:
                    capacity = own.totals[claim.capacity_class, node]
        percent = 100 if capacity == 0 or requested > capacity else requested * 100 // capacity
        # The product wraps for a claim of over 80 PiB, as it does upstream.
        total += own.curves[s.cycle.profile, min(max(percent, 0), 100)]
        class_count += 1
    return (2 * total + class_count) // (2 * class_count) if class_count else 0


@inline
def _scored_class(s: State, matching: PvMatching, index: int, takes_volumes: bool) -> int:
    """Return the storage class of a delayed claim, or NONE if the claim is left out of the score."""
    claim = s.storage.claims[matching.delayed[index].claim]
    if takes_volumes:
        return NONE if matching.delayed[index].volume == NONE else claim.storage_class
    return (
        claim.storage_class
        if claim.capacity_class != NONE and s.features.scores_provisioned_capacity
        else NONE
    )
