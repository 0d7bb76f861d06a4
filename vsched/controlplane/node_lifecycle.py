"""Gives nodes the taints of the node lifecycle controller, and the labels of a current kubelet."""

import re
from itertools import compress

from msgspec.structs import replace

from vsched.objects.base import column
from vsched.objects.findings import and_more, warn
from vsched.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE, Node, NodeSpec, Taint
from vsched.objects.store import Store

# By a condition's type and status: the name of its taint, and whether that also evicts pods.
_TAINTS: dict[tuple[str | None, str], tuple[str, bool]] = {
    ("Ready", "False"): ("not-ready", True),
    ("Ready", "Unknown"): ("unreachable", True),
    ("MemoryPressure", "True"): ("memory-pressure", False),
    ("DiskPressure", "True"): ("disk-pressure", False),
    ("PIDPressure", "True"): ("pid-pressure", False),
    ("NetworkUnavailable", "True"): ("network-unavailable", False),
}
# By a deprecated beta label: the label that replaced it.
_CURRENT_LABELS = {
    BETA_ZONE: ZONE,
    BETA_REGION: REGION,
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
}
_BEFORE_1_17 = re.compile(r"v?1\.(1[0-6]|[0-9])\.")


def reconcile_nodes(store: Store) -> None:
    """Taint the store's nodes by their conditions, and give old nodes the current labels, with a warning."""
    nodes = store[Node]
    # In bulk, so that no Python runs for a node that reports neither conditions nor a kubelet version.
    statuses = column(nodes.values(), "status")
    reports = zip(column(statuses, "conditions"), column(statuses, "node_info"), strict=True)
    reporting = list(compress(nodes, map(any, reports)))
    relabelled = []
    for key in reporting:
        node = with_current_labels(nodes[key])
        if node is not nodes[key]:
            relabelled.append(key)
        nodes[key] = _with_condition_taints(node)
    if relabelled:
        which = store.locate(Node, relabelled[0]) + and_more(len(relabelled))
        warn(f"{which}: beta labels get their current names too")


def kubelet_versions(store: Store) -> list[str | None]:
    """Return the version that each node's kubelet reports."""
    return column(column(column(store[Node].values(), "status"), "node_info"), "kubelet_version")


def _with_condition_taints(node: Node) -> Node:
    """Return the node with the taints that its conditions call for.

    A key that the node has already is left as it is, since the controller may be holding back NoExecute.
    """
    if not node.status or not node.status.conditions:
        return node
    spec = node.spec or NodeSpec()
    taints = spec.taints or ()
    added = []
    for condition in node.status.conditions:
        if found := _TAINTS.get((condition.type, str(condition.status))):
            name, evicts = found
            key = f"node.kubernetes.io/{name}"
            if all(taint.key != key for taint in taints):
                added.append(Taint(key, "NoSchedule"))
                if evicts:
                    added.append(Taint(key, "NoExecute"))
    return replace(node, spec=replace(spec, taints=(*taints, *added))) if added else node


def with_current_labels(node: Node) -> Node:
    """Return the node with its beta labels copied to their current names, if its kubelet predates 1.17.

    Such a kubelet set only the beta labels. Any other node is returned as it is.
    """
    info = node.status and node.status.node_info
    if not info or not _BEFORE_1_17.match(info.kubelet_version or ""):
        return node
    labels = node.metadata.labels or {}
    added = {new: labels[old] for old, new in _CURRENT_LABELS.items() if old in labels and new not in labels}
    return replace(node, metadata=replace(node.metadata, labels=labels | added)) if added else node
