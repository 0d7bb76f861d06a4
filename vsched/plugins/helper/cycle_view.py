"""One pod's scheduling cycle, stopped so that plugins can explain it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vsched.columns.arrays import Ints, column
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.config.profile import Profile
from vsched.objects.resource_claims import ExactRequest
from vsched.objects.rules import Rules
from vsched_kernels import entries
from vsched_kernels.columns.tables import NONE
from vsched_kernels.state import State

# The detail for a node that fails only with the pods that are nominated to it.
NOMINEES = "counting the pods nominated to this node"


class Detail(NamedTuple):
    """One particular of why a filter refuses a node: the numbers, the taint, the pod."""

    text: str
    subject: Any = None  # whatever the plugin's own `suggest` needs to know
    blocking_pods: tuple[int, ...] = ()  # the placed pods that are in the way
    reason: str | None = None  # kube-scheduler's words for this detail, if not those of the whole status
    cause: str | None = None  # what the nodes that are grouped under it have in common, if not the reason
    gap: float = 1.0  # how far the node is from passing: from near 0, up to 1 where there are no degrees
    implied: bool = False  # it goes away with another of the node's details
    claims: tuple[int, ...] = ()  # the claims that can have no volume on the node


class Imposed(NamedTuple):
    """What an edit of the pod's spec cannot change. Amounts are in the scheduler's units."""

    overhead: Mapping[str, int] = {}  # what its RuntimeClass adds to its requests
    least_requests: Mapping[str, int] = {}  # what a LimitRange demands of its containers together
    limit_ratios: frozenset[str] = frozenset()  # the resources whose limits a LimitRange ties to the requests
    labels: frozenset[str] = frozenset()  # the keys of its nodeSelector that have to stay
    node: bool = False  # a DaemonSet's controller writes its required node affinity
    host_network: bool = False  # each of its container ports is a host port


# Takes a node's slot and the reason bits of its status. No detail means that nominated pods are the cause.
Explainer = Callable[[int, int], list[Detail]]


@dataclass(frozen=True)
class CycleView:
    """The answers of every plugin for one pod.

    The plugins' states, node sets and counts hold only until the engine changes or runs another cycle.
    """

    state: State
    catalog: Catalog
    profile: Profile
    pod: int
    node_names: Ints  # by slot: the tag of the node's name
    rejected: bool  # whether the cycle ended at PreFilter, so that no node was looked at
    statuses: dict[str, Ints]  # by plugin, in the order of the profile's filters, and then by slot
    scores: dict[str, Ints]  # weighted, by plugin or extender and then by slot
    scored: Ints  # by slot: whether the node was scored
    imposed: Imposed = Imposed()  # noqa: RUF009, since it is immutable
    # For suggestions: takes a class, its selectors and a request, and returns the number of their matcher.
    pack_matcher: Callable[[str, tuple[str, ...], ExactRequest], int] | None = None
    # If its gang holds it to one topology domain: the key, and by slot whether the node is in that domain.
    domain: tuple[str, Ints] | None = None

    @property
    def row(self) -> Any:
        """The pod's record in `Tables.pods`."""
        return self.catalog.pods.array[self.pod]

    @property
    def shape(self) -> Any:
        """The pod's record in `Tables.shapes`."""
        return self.catalog.shapes.array[self.row["shape"]]

    @property
    def rules(self) -> Rules:
        """What the pod's shape was packed from."""
        return self.catalog.shape_rules[int(self.row["shape"])]

    @cached_property
    def slots(self) -> list[int]:
        """The nodes, in the order of their names."""
        return list(self.state.nodes.by_name[: self.state.nodes.count].tolist())

    def refuses_any(self, plugin: str) -> bool:
        """Return whether a filter refuses some node."""
        return plugin in self.statuses and bool(self.statuses[plugin].any())

    def members(self, node_set: int) -> Ints:
        """Return, by slot, whether each node is in a node set."""
        return members(self.state, node_set)

    def count_at(self, counts: int, slot: int) -> int:
        """Return the count of a node's domain, from counts by domain that a plugin made in this cycle."""
        return entries.count_at_node(self.state, counts, slot)

    def node_name(self, slot: int) -> str:
        """Return the name of a node."""
        return self.catalog.tags.texts[int(self.node_names[slot])]

    def node_tags(self, slot: int) -> list[int]:
        """Return the tags of a node's name, taints and labels."""
        tables = self.state.tables
        return list(tables.ids[span_rows(tables.nodes["tags"][self.state.nodes.row[slot]])].tolist())

    def node_labels(self, slot: int) -> dict[str, str]:
        """Return a node's labels."""
        return self.catalog.labels_in(self.state.tables.nodes["tags"][self.state.nodes.row[slot]])

    def domain_name(self, topology: int, slot: int) -> str:
        """Return a node's domain as "key=value", or just the key if the node lacks that label."""
        key = self.catalog.tags.texts[int(self.state.tables.topologies["key"][topology])]
        value = self.node_labels(slot).get(key)
        return key if value is None else f"{key}={value}"

    def claim_name(self, claim: int) -> str:
        """Return the name of a claim, without its namespace."""
        return self.catalog.claim_names[claim][1]

    @cached_property
    def placed(self) -> Ints:
        """The pods that are on nodes."""
        return np.flatnonzero(self.state.placements["node"] != NONE)

    @cached_property
    def hosts(self) -> Ints:
        """The slot of each of the `placed` pods."""
        return self.state.placements["node"][self.placed]

    def pods_on(self, slot: int) -> Ints:
        """Return the pods on a node."""
        return np.asarray(self.placed[self.hosts == slot])

    def matched_by(self, pod_selector: int) -> Ints:
        """Return whether a pod selector matches the labels of each of the `placed` pods."""
        matched = np.zeros(len(self.placed), np.uint8)
        entries.match_pods(self.state, int(pod_selector), column(self.placed, np.int32), column(matched))
        return matched.view(bool)


def members(s: State, node_set: int) -> Ints:
    """Return, by slot, whether each node is in a node set."""
    return np.unpackbits(s.node_sets[node_set].view(np.uint8), bitorder="little").view(bool)
