"""Spreads the pods of a Service or a controller over nodes and zones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod
from vsched.framework.legacy.labels import service_selectors

_ZONE_SHARE = 2 / 3


class SelectorSpread(Plugin):
    """Prefers the nodes and zones that hold the fewest of a pod's siblings.

    Among the feasible nodes, score = 100 * (most - count) / most: a third by node and two thirds by zone.
    """

    def pre_score(self, pod: Pod, nodes: Nodes) -> None:
        """Do nothing. Configurations enable the plugin here too, but `score` needs nothing prepared."""

    def score(self, pod: Pod, nodes: Nodes) -> NDArray[Any]:
        """Score each node, unless the pod has topology spread constraints, which take precedence."""
        if pod.manifest["spec"].get("topologySpreadConstraints"):
            return np.zeros(len(nodes))
        selector = _sibling_selector(pod, nodes)
        counts = nodes.count_pods(pod.namespace, selector) if any(selector.values()) else 0
        counts = np.where(nodes.feasible, counts, 0)
        zones = np.char.add(np.char.add(_topology(nodes, "region"), "/"), _topology(nodes, "zone"))
        has_zone = zones != "/"
        _, zone_of_node = np.unique(zones, return_inverse=True)
        by_node = _emptiness(counts)
        by_zone = _emptiness(np.bincount(zone_of_node, counts * has_zone)[zone_of_node])
        return np.where(has_zone, by_node * (1 - _ZONE_SHARE) + _ZONE_SHARE * by_zone, by_node)


def _emptiness(counts: NDArray[Any]) -> NDArray[Any]:
    """Scale counts so that none gives 100 and the highest gives 0."""
    most = counts.max()
    return np.asarray(100 * ((most - counts) / most)) if most else np.full(len(counts), 100.0)


def _topology(nodes: Nodes, level: str) -> NDArray[np.str_]:
    """Return each node's region or zone. The beta label takes precedence, as it did upstream."""
    old = f"failure-domain.beta.kubernetes.io/{level}"
    return np.where(nodes.has_label(old), nodes.label(old), nodes.label(f"topology.kubernetes.io/{level}"))


def _sibling_selector(pod: Pod, nodes: Nodes) -> dict[str, Any]:
    """Merge the selectors of a pod's Services and of its controller into one labelSelector."""
    labels = {key: value for each in service_selectors(pod, nodes) for key, value in each.items()}
    controller = _controller_selector(pod, nodes)
    return {
        "matchLabels": labels | (controller.get("matchLabels") or {}),
        "matchExpressions": controller.get("matchExpressions"),
    }


def _controller_selector(pod: Pod, nodes: Nodes) -> dict[str, Any]:
    """Return the labelSelector of a pod's controller, or an empty one if that is unknown."""
    owner = pod.owner or {}
    kind, name = owner.get("kind"), owner.get("name", "")
    if kind not in ("ReplicationController", "ReplicaSet", "StatefulSet"):
        return {}
    if found := nodes.objects(kind).get((pod.namespace, name)):
        selector = (found.get("spec") or {}).get("selector") or {}
        if kind != "ReplicationController":
            return selector
        # Its selector is plain labels, and defaults to those of its template.
        return {
            "matchLabels": selector or found["spec"].get("template", {}).get("metadata", {}).get("labels")
        }
    # The owner may be a ReplicaSet that a Deployment in the input has yet to make.
    deployment, _, revision = name.rpartition("-")
    found = nodes.objects("Deployment").get((pod.namespace, deployment)) if kind == "ReplicaSet" else None
    if not found:
        return {}
    selector = dict(found["spec"].get("selector") or {})
    return selector | {"matchLabels": (selector.get("matchLabels") or {}) | {"pod-template-hash": revision}}
