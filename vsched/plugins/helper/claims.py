"""The part of an explanation that VolumeBinding and VolumeZone share."""

from collections.abc import Callable

from vsched.columns.arrays import Ints
from vsched.objects.meta import ObjectMeta
from vsched.plugins.helper.cycle_view import CycleView, Detail


def out_of_reach(cycle: CycleView, claim_nodes: Ints) -> Callable[[int], list[Detail]]:
    """Return a function that names the claims whose volumes a node cannot use, given `ClaimNodes` records."""
    allowed = [(claim, cycle.members(nodes)) for claim, nodes in claim_nodes.tolist()]
    return lambda slot: [
        Detail(f"the volume of claim {cycle.claim_name(claim)} is out of this node's reach", claims=(claim,))
        for claim, nodes in allowed
        if not nodes[slot]
    ]


def is_owned_by_pod(claim: ObjectMeta, pod_name: str, pod_meta: ObjectMeta) -> bool:
    """Return whether a pod controls a claim. A pod that has no UID yet is recognised by its name."""
    controller = claim.controller
    if controller is None:
        return False
    if pod_meta.uid:
        return controller.uid == pod_meta.uid
    return controller.kind == "Pod" and controller.name == pod_name
