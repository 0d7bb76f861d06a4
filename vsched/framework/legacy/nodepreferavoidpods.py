"""Keeps a controller's pods off the nodes that ask for it."""

import json

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod

_ANNOTATION = "scheduler.alpha.kubernetes.io/preferAvoidPods"


class NodePreferAvoidPods(Plugin):
    """Avoids the nodes whose annotation names the pod's ReplicaSet or ReplicationController."""

    reads = ("owner",)

    def score(self, pod: Pod, nodes: Nodes) -> NDArray[np.int64]:
        """Score 0 for a node that names the pod's controller, and 100 for any other."""
        owner = pod.owner or {}
        annotations = nodes.annotation(_ANNOTATION)
        if owner.get("kind") not in ("ReplicaSet", "ReplicationController") or not (annotations != "").any():
            return np.full(len(nodes), 100)
        texts, text_of_node = np.unique(annotations, return_inverse=True)
        controller = owner["kind"], owner.get("uid")
        scores = np.array([0 if controller in _avoided(text) else 100 for text in texts.tolist()])
        return scores[text_of_node]


def _avoided(annotation: str) -> list[tuple[str, str]]:
    """Return the kind and UID of each controller that an annotation names."""
    try:
        entries = json.loads(annotation)["preferAvoidPods"]
        controllers = [entry["podSignature"]["podController"] for entry in entries]
        return [(each["kind"], each["uid"]) for each in controllers]
    except (ValueError, KeyError, TypeError):
        return []  # as upstream, a node whose annotation is malformed avoids nothing
