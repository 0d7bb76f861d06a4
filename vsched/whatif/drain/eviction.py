"""What draining, losing or tainting a node does to it, and to each of its pods."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from msgspec import Raw
from msgspec.structs import replace

from vsched.controlplane.admission import Admission
from vsched.errors import InputError
from vsched.objects.node import Node, NodeSpec, Taint
from vsched.objects.pod import EvictionInfo, PodSpec
from vsched.whatif.selection import listed, parse_taint

_CORDON = (Taint("node.kubernetes.io/unschedulable", "NoSchedule"),)
_UNREACHABLE = (
    Taint("node.kubernetes.io/unreachable", "NoSchedule"),
    Taint("node.kubernetes.io/unreachable", "NoExecute"),
)


class Fate(IntEnum):
    MOVES = 0
    LOST = 1
    STAYS = 2
    ENDS = 3  # it was being deleted already


@dataclass(frozen=True)
class Verdict:
    fate: Fate
    reason: str | None = None
    seconds: int | None = None  # for which it tolerates the taints


@dataclass(frozen=True)
class Event:
    kind: str  # drain, lose or taint
    taints: tuple[Taint, ...]
    recreate: bool

    @classmethod
    def of(cls, lose: bool, taints: str | Iterable[str], recreate: bool) -> "Event":
        given = tuple(map(parse_taint, listed(taints)))
        if lose and given:
            raise InputError("nodes are either lost or tainted, not both")
        kind = "lose" if lose else "taint" if given else "drain"
        return cls(kind, _UNREACHABLE if lose else given or _CORDON, recreate)

    def changed(self, node: Node) -> Node:
        spec, replaced = node.spec or NodeSpec(), {(each.key, each.effect) for each in self.taints}
        kept = [each for each in spec.taints or () if (each.key, each.effect) not in replaced]
        cordoned = spec.unschedulable or self.kind == "drain"
        return replace(node, spec=NodeSpec(cordoned, (*kept, *self.taints)))

    def verdict(self, info: EvictionInfo, admission: Admission) -> Verdict:
        if info.kind == "Node":
            return Verdict(Fate.STAYS, "mirror pod")
        daemon, seconds = info.kind == "DaemonSet", None
        if daemon and self.kind != "taint":
            return Verdict(Fate.STAYS, "DaemonSet pod")
        if self.kind != "drain":
            if not (evicting := [each for each in self.taints if each.effect == "NoExecute"]):
                return Verdict(Fate.STAYS, "only NoExecute evicts")
            spec = PodSpec(tolerations=Raw(info.tolerations), runtime_class_name=info.runtime_class_name)
            own = admission.rules(spec, info.needs_admission).tolerations
            # As the eviction controller does, take the first toleration that matches each taint.
            used = [next((each for each in own if each.tolerates(taint)), None) for taint in evicting]
            limits = [each.toleration_seconds if each else 0 for each in used]
            if all(limit is None for limit in limits):
                return Verdict(Fate.STAYS, "tolerates the taint")
            if all(used):
                seconds = max(0, min(limit for limit in limits if limit is not None))
        if daemon:
            return Verdict(Fate.LOST, "its DaemonSet does not tolerate the taint", seconds)
        if info.kind is None and not self.recreate:
            return Verdict(Fate.LOST, "no controller", seconds)
        return Verdict(Fate.MOVES, None, seconds)
