"""The node lifecycle controller's brake: it slows or stops evictions where many nodes are down at once."""

from collections import Counter
from typing import NamedTuple

from vsched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE, Node
from vsched.objects.store import Store

# kube-controller-manager's defaults for --unhealthy-zone-threshold and --large-cluster-size-threshold.
_UNHEALTHY_SHARE = 0.55
_LARGE_ZONE = 50
_EXCLUDED = "node.kubernetes.io/exclude-disruption"  # a node with this label counts for no zone

_ALL_DOWN = "the node controller evicts nothing while every node is down"
MOSTLY_DOWN = f"the node controller evicts nothing while most of a zone of up to {_LARGE_ZONE} nodes is down"

_Zone = tuple[str, str]  # a region and a zone, both empty for the nodes that have neither


class Brake(NamedTuple):
    """What the controller does about some lost nodes."""

    stopped: dict[str, str]  # by the name of a node from which it evicts nothing: why
    slowed: list[str]  # the nodes that it gets to at a rate of one in 100 seconds


class ZoneHealth:
    """Counts a store's nodes by zone, and how many of them are down already."""

    def __init__(self, store: Store) -> None:
        self._nodes = store[Node]
        counted = [node for node in self._nodes.values() if _is_counted(node)]
        self._sizes = Counter(map(_zone, counted))
        self._down = Counter(_zone(node) for node in counted if not is_ready(node))

    def brake_on(self, names: list[str]) -> Brake:
        """Return how the controller holds back once these nodes are down too."""
        nodes = [self._nodes["", name] for name in names]
        down = self._down + Counter(_zone(node) for node in nodes if _is_counted(node) and is_ready(node))
        if down.total() == self._sizes.total():
            return Brake(dict.fromkeys(names, _ALL_DOWN), [])
        brake = Brake({}, [])
        for name, node in zip(names, nodes, strict=True):
            count, size = down[_zone(node)], self._sizes[_zone(node)]
            # A zone that is wholly down is taken to have failed, and is emptied at the usual rate.
            if 2 < count < size and count / size >= _UNHEALTHY_SHARE:
                if size > _LARGE_ZONE:
                    brake.slowed.append(name)
                else:
                    brake.stopped[name] = MOSTLY_DOWN
        return brake


def _zone(node: Node) -> _Zone:
    labels = node.metadata.labels or {}
    return labels.get(BETA_REGION, labels.get(REGION, "")), labels.get(BETA_ZONE, labels.get(ZONE, ""))


def _is_counted(node: Node) -> bool:
    return _EXCLUDED not in (node.metadata.labels or ())


def is_ready(node: Node) -> bool:
    """Tell whether a node is ready. One that reports no such condition is taken to be."""
    conditions = node.status.conditions if node.status else None
    return all(str(each.status) == "True" for each in conditions or () if each.type == "Ready")
