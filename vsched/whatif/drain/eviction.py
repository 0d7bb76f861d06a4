"""What draining, losing or tainting a node does to the node, and to each of its pods."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from msgspec import Raw
from msgspec.structs import replace

from vsched.controlplane.admission import Admission
from vsched.errors import InputError
from vsched.objects.node import CORDON_TAINT, Node, NodeSpec, Taint
from vsched.objects.pod import EvictionInfo, PodSpec, Toleration
from vsched.whatif.selection import listed, parse_taint

_UNREACHABLE = (
    Taint("node.kubernetes.io/unreachable", "NoSchedule"),
    Taint("node.kubernetes.io/unreachable", "NoExecute"),
)


class Impact(IntEnum):
    """What happens to a pod on a disrupted node."""

    REPLACED = 0  # it is evicted, and its controller makes a new pod
    LOST = 1  # it is evicted, and nothing replaces it
    STAYS = 2
    TOLERATES = 3  # it is on a lost node and is never evicted, so it moves only once the Node is deleted


@dataclass(frozen=True)
class PodImpact:
    """What happens to a pod on a disrupted node, why, and when."""

    kind: Impact
    reason: str | None = None  # why it stays, is lost, or waits for a lost Node to be deleted
    toleration_seconds: int | None = None  # for how long it tolerates the taints before it is evicted
    waits_until_gone: bool = False  # its controller replaces it only once it is gone, not while it terminates


@dataclass(frozen=True)
class NodeDisruption:
    """Something that is done to nodes: they are drained, lost or tainted."""

    kind: str  # drain, lose or taint
    taints: tuple[Taint, ...]  # that the nodes get
    recreate: bool  # pods without a controller are replaced too
    delete_nodes: bool = False  # the lost Nodes are deleted afterwards

    @classmethod
    def of(
        cls, lose: bool, taints: str | Iterable[str], recreate: bool, delete_nodes: bool = False
    ) -> "NodeDisruption":
        """Build the disruption that the arguments of `vsched.drain` ask for."""
        given = tuple(map(parse_taint, listed(taints)))
        if lose and given:
            raise InputError("nodes are either lost or tainted, not both")
        if delete_nodes and not lose:
            raise InputError("only lost nodes are deleted, so delete_nodes needs lose")
        if lose:
            return cls("lose", _UNREACHABLE, recreate, delete_nodes)
        if given:
            return cls("taint", given, recreate)
        return cls("drain", (CORDON_TAINT,), recreate)

    def applied_to(self, node: Node) -> Node:
        """Return the node tainted, and for a drain cordoned. A taint replaces one of its key and effect."""
        spec = node.spec or NodeSpec()
        replaced = {(taint.key, taint.effect) for taint in self.taints}
        kept = [taint for taint in spec.taints or () if (taint.key, taint.effect) not in replaced]
        cordoned = spec.unschedulable or self.kind == "drain"
        return replace(node, spec=NodeSpec(cordoned, (*kept, *self.taints)))

    def is_tolerated_by(self, tolerations: tuple[Toleration, ...]) -> bool:
        """Tell whether a pod with these tolerations tolerates every taint that the nodes get."""
        return all(any(each.tolerates(taint) for each in tolerations) for taint in self.taints)

    def impact(self, info: EvictionInfo, admission: Admission, waits_until_gone: bool) -> PodImpact:
        """Decide what happens to a pod on a disrupted node."""
        if info.kind == "Node":
            return PodImpact(Impact.STAYS, "mirror pod")
        if info.kind == "DaemonSet" and self.kind != "taint":
            return PodImpact(Impact.STAYS, "DaemonSet pod")
        seconds = None
        # A drain evicts whatever the pod tolerates. Otherwise the taint eviction controller decides.
        if self.kind != "drain":
            evicting = [taint for taint in self.taints if taint.effect == "NoExecute"]
            if not evicting:
                return PodImpact(Impact.STAYS, "only NoExecute evicts")
            tolerations = _tolerations_used(info, admission, evicting)
            if len(tolerations) == len(evicting):
                limits = [
                    each.toleration_seconds for each in tolerations if each.toleration_seconds is not None
                ]
                if limits:
                    seconds = max(0, min(limits))
                elif self.kind == "taint":
                    return PodImpact(Impact.STAYS, "tolerates the taint")
                elif info.kind is not None or self.recreate:
                    return PodImpact(Impact.TOLERATES, "it tolerates an unreachable node with no time limit")
        if info.kind == "DaemonSet":
            return PodImpact(Impact.LOST, "its DaemonSet does not tolerate the taint", seconds)
        if info.kind is None and not self.recreate:
            return PodImpact(Impact.LOST, "no controller", seconds)
        reason = f"its {info.kind} replaces it only once it is gone" if waits_until_gone else None
        return PodImpact(Impact.REPLACED, reason, seconds, waits_until_gone)


def _tolerations_used(info: EvictionInfo, admission: Admission, taints: list[Taint]) -> list[Toleration]:
    """Return a pod's first toleration of each taint that it tolerates. The controller reads no other."""
    spec = PodSpec(tolerations=Raw(info.tolerations), runtime_class_name=info.runtime_class_name)
    tolerations = admission.rules(spec, info.needs_admission).tolerations
    used = []
    for taint in taints:
        matching = [each for each in tolerations if each.tolerates(taint)]
        used += matching[:1]
    return used
