"""Keeps a Service's pods together by some node labels, and spreads them by others."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod
from vsched.framework.legacy.labels import keys, service_selectors


class ServiceAffinity(Plugin):
    """score = the mean over the labels of 100 * the share of the pods under another value of the label."""

    reason = "node(s) didn't match service affinity"

    def __init__(
        self, affinity_labels: Sequence[str] = (), anti_affinity_labels_preference: Sequence[str] = ()
    ) -> None:
        self._together = keys(affinity_labels, "affinityLabels")
        self._apart = keys(anti_affinity_labels_preference, "antiAffinityLabelsPreference")

    def pre_filter(self, pod: Pod, nodes: Nodes) -> None:
        """Configurations enable it here too, but `filter` needs nothing prepared."""

    def filter(self, pod: Pod, nodes: Nodes) -> NDArray[np.bool_]:
        wanted = {key: pod.node_selector[key] for key in self._together if key in pod.node_selector}
        if len(wanted) < len(self._together) and service_selectors(pod, nodes):
            # Upstream follows whichever of these pods it lists first. Here that is on the first node by name.
            hosts = np.flatnonzero(nodes.count_pods(pod.namespace, {"matchLabels": dict(pod.labels)}))
            for key in self._together if len(hosts) else ():
                if nodes.has_label(key)[hosts[0]]:
                    wanted.setdefault(key, nodes.label(key)[hosts[0]])
        passing = np.ones(len(nodes), bool)
        for key, value in wanted.items():
            passing &= nodes.has_label(key) & (nodes.label(key) == value)
        return passing

    def score(self, pod: Pod, nodes: Nodes) -> NDArray[np.float64]:
        selectors, scores = service_selectors(pod, nodes), np.zeros(len(nodes))
        counts = nodes.count_pods(pod.namespace, {"matchLabels": selectors[0]}) if selectors else 0
        counts = np.where(nodes.feasible, counts, 0)
        total = counts.sum()
        for key in self._apart:
            labelled, which = nodes.has_label(key), np.unique(nodes.label(key), return_inverse=True)[1]
            others = total - np.bincount(which, counts * labelled)[which]
            scores += labelled * (100 * (others / total) if total else 100) / len(self._apart)
        return scores
