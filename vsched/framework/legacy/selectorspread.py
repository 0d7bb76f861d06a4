"""Spreads the pods of a Service or a controller over nodes and zones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod
from vsched.framework.legacy.labels import service_selectors

_ZONE_SHARE = 2 / 3


class SelectorSpread(Plugin):
    """score = 100 * (most - count) / most, a third by node and two thirds by zone, among feasible nodes."""

    def pre_score(self, pod: Pod, nodes: Nodes) -> None:
        """Configurations enable it here too, but `score` needs nothing prepared."""

    def score(self, pod: Pod, nodes: Nodes) -> NDArray[Any]:
        if pod.manifest["spec"].get("topologySpreadConstraints"):
            return np.zeros(len(nodes))
        selector = _selector(pod, nodes)
        counts = nodes.count_pods(pod.namespace, selector) if any(selector.values()) else 0
        counts = np.where(nodes.feasible, counts, 0)
        zones = np.char.add(np.char.add(_topology(nodes, "region"), "/"), _topology(nodes, "zone"))
        zoned, which = zones != "/", np.unique(zones, return_inverse=True)[1]
        by_node, by_zone = _emptiness(counts), _emptiness(np.bincount(which, counts * zoned)[which])
        return np.where(zoned, by_node * (1 - _ZONE_SHARE) + _ZONE_SHARE * by_zone, by_node)


def _emptiness(counts: NDArray[Any]) -> NDArray[Any]:
    most = counts.max()
    return np.asarray(100 * ((most - counts) / most)) if most else np.full(len(counts), 100.0)


def _topology(nodes: Nodes, level: str) -> NDArray[np.str_]:
    old = f"failure-domain.beta.kubernetes.io/{level}"
    return np.where(nodes.has_label(old), nodes.label(old), nodes.label(f"topology.kubernetes.io/{level}"))


def _selector(pod: Pod, nodes: Nodes) -> dict[str, Any]:
    """All that the pod's Services and its controller select by."""
    labels = {key: value for each in service_selectors(pod, nodes) for key, value in each.items()}
    own = _controller_selector(pod, nodes)
    return {
        "matchLabels": labels | (own.get("matchLabels") or {}),
        "matchExpressions": own.get("matchExpressions"),
    }


def _controller_selector(pod: Pod, nodes: Nodes) -> dict[str, Any]:
    owner = pod.owner or {}
    kind, name = owner.get("kind"), owner.get("name", "")
    if kind not in ("ReplicationController", "ReplicaSet", "StatefulSet"):
        return {}
    if found := nodes.objects(kind).get((pod.namespace, name)):
        selector = (found.get("spec") or {}).get("selector") or {}
        if kind != "ReplicationController":
            return selector
        return {
            "matchLabels": selector or found["spec"].get("template", {}).get("metadata", {}).get("labels")
        }
    # The ReplicaSet that a Deployment has yet to make.
    deployment, _, revision = name.rpartition("-")
    found = nodes.objects("Deployment").get((pod.namespace, deployment)) if kind == "ReplicaSet" else None
    if not found:
        return {}
    selector = dict(found["spec"].get("selector") or {})
    return selector | {"matchLabels": (selector.get("matchLabels") or {}) | {"pod-template-hash": revision}}
