"""Keeps a controller's pods off the nodes that ask for it."""

import json

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod

_ANNOTATION = "scheduler.alpha.kubernetes.io/preferAvoidPods"


class NodePreferAvoidPods(Plugin):
    """score = 0 if the node's annotation names the pod's ReplicaSet or ReplicationController, else 100."""

    reads = ("owner",)

    def score(self, pod: Pod, nodes: Nodes) -> NDArray[np.int64]:
        owner, annotations = pod.owner or {}, nodes.annotation(_ANNOTATION)
        if owner.get("kind") not in ("ReplicaSet", "ReplicationController") or not (annotations != "").any():
            return np.full(len(nodes), 100)
        texts, which = np.unique(annotations, return_inverse=True)
        wanted = owner["kind"], owner.get("uid")
        return np.array([0 if wanted in _avoided(text) else 100 for text in texts.tolist()])[which]


def _avoided(annotation: str) -> list[tuple[str, str]]:
    try:
        entries = json.loads(annotation)["preferAvoidPods"]
        controllers = [entry["podSignature"]["podController"] for entry in entries]
        return [(each["kind"], each["uid"]) for each in controllers]
    except (ValueError, KeyError, TypeError):
        return []  # as upstream, a node whose annotation is malformed avoids nothing
