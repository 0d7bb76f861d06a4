"""Brings a node to where its controller and a current kubelet would have it."""

import re
from itertools import compress

from msgspec.structs import replace

from vsched.objects.base import column
from vsched.objects.findings import and_more, warn
from vsched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE, Node, NodeSpec, Taint
from vsched.objects.store import Store

# By a condition's type and status: the taint, and whether it also evicts.
_TAINTS: dict[tuple[str | None, str], tuple[str, bool]] = {
    ("Ready", "False"): ("not-ready", True),
    ("Ready", "Unknown"): ("unreachable", True),
    ("MemoryPressure", "True"): ("memory-pressure", False),
    ("DiskPressure", "True"): ("disk-pressure", False),
    ("PIDPressure", "True"): ("pid-pressure", False),
    ("NetworkUnavailable", "True"): ("network-unavailable", False),
}
_SUCCESSORS = {
    BETA_ZONE: ZONE,
    BETA_REGION: REGION,
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
}
_BEFORE_1_17 = re.compile(r"v?1\.(1[0-6]|[0-9])\.")


def reconcile_nodes(store: Store) -> None:
    nodes, old = store[Node], []
    statuses = column(nodes.values(), "status")
    reports = zip(column(statuses, "conditions"), column(statuses, "node_info"), strict=True)
    for key in list(compress(nodes, map(any, reports))):
        if (current := with_current_labels(nodes[key])) is not nodes[key]:
            old.append(key)
        nodes[key] = with_condition_taints(current)
    if old:
        warn(f"{store.locate(Node, old[0])}{and_more(len(old))}: beta labels get their current names too")


def with_condition_taints(node: Node) -> Node:
    """A node that has a taint of the key already is left so: the controller may be holding back NoExecute."""
    spec, added = node.spec or NodeSpec(), []
    for condition in node.status.conditions or () if node.status else ():
        if found := _TAINTS.get((condition.type, str(condition.status))):
            key = f"node.kubernetes.io/{found[0]}"
            if all(taint.key != key for taint in spec.taints or ()):
                added += [Taint(key, "NoSchedule"), *([Taint(key, "NoExecute")] if found[1] else [])]
    return replace(node, spec=replace(spec, taints=(*(spec.taints or ()), *added))) if added else node


def with_current_labels(node: Node) -> Node:
    """A kubelet from before 1.17 set only beta labels. Any other node's labels are as they were meant."""
    info, labels = node.status and node.status.node_info, node.metadata.labels or {}
    if not info or not _BEFORE_1_17.match(info.kubelet_version or ""):
        return node
    added = {new: labels[old] for old, new in _SUCCESSORS.items() if old in labels and new not in labels}
    return replace(node, metadata=replace(node.metadata, labels=labels | added)) if added else node
