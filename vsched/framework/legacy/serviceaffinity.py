"""Keeps a Service's pods together by some node labels, and spreads them by others."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vsched.framework import Nodes, Plugin, Pod
from vsched.framework.legacy.labels import label_keys, service_selectors


class ServiceAffinity(Plugin):
    """Requires one value of each affinity label for a Service's pods, and prefers many of the others."""

    reason = "node(s) didn't match service affinity"

    def __init__(
        self, affinity_labels: Sequence[str] = (), anti_affinity_labels_preference: Sequence[str] = ()
    ) -> None:
        self._together = label_keys(affinity_labels, "affinityLabels")
        self._apart = label_keys(anti_affinity_labels_preference, "antiAffinityLabelsPreference")

    def pre_filter(self, pod: Pod, nodes: Nodes) -> None:
        """Do nothing. Configurations enable the plugin here too, but `filter` needs nothing prepared."""

    def filter(self, pod: Pod, nodes: Nodes) -> NDArray[np.bool_]:
        """Pass the nodes with the label values of the pod's nodeSelector, or else of a sibling's node."""
        wanted = {key: pod.node_selector[key] for key in self._together if key in pod.node_selector}
        if len(wanted) < len(self._together) and service_selectors(pod, nodes):
            # Upstream follows whichever of these pods it lists first. Here that is on the first node by name.
            hosts = np.flatnonzero(nodes.count_pods(pod.namespace, {"matchLabels": dict(pod.labels)}))
            for key in self._together:
                if len(hosts) and nodes.has_label(key)[hosts[0]]:
                    wanted.setdefault(key, nodes.label(key)[hosts[0]])
        passing = np.ones(len(nodes), bool)
        for key, value in wanted.items():
            passing &= nodes.has_label(key) & (nodes.label(key) == value)
        return passing

    def score(self, pod: Pod, nodes: Nodes) -> NDArray[np.float64]:
        """Score each node by the percentage of the Service's pods under another value of a label.

        The score is the mean of that over the anti-affinity labels.
        """
        selectors = service_selectors(pod, nodes)
        counts = nodes.count_pods(pod.namespace, {"matchLabels": selectors[0]}) if selectors else 0
        counts = np.where(nodes.feasible, counts, 0)
        total = counts.sum()
        scores = np.zeros(len(nodes))
        for key in self._apart:
            labelled = nodes.has_label(key)
            _, value_of_node = np.unique(nodes.label(key), return_inverse=True)
            others = total - np.bincount(value_of_node, counts * labelled)[value_of_node]
            scores += labelled * (100 * (others / total) if total else 100) / len(self._apart)
        return scores
