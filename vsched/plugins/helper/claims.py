"""The part of an explanation that VolumeBinding and VolumeZone share."""

from collections.abc import Callable

from vsched.columns.arrays import Ints
from vsched.plugins.helper.cycle_view import CycleView, Detail


def out_of_reach(cycle: CycleView, claim_nodes: Ints) -> Callable[[int], list[Detail]]:
    """Return a function that names the claims whose volumes a node cannot use, given `ClaimNodes` records."""
    allowed = [(claim, cycle.members(nodes)) for claim, nodes in claim_nodes.tolist()]
    return lambda slot: [
        Detail(f"the volume of claim {cycle.claim_name(claim)} is out of this node's reach", claims=(claim,))
        for claim, nodes in allowed
        if not nodes[slot]
    ]
