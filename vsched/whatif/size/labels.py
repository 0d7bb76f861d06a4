"""Gives a new node the labels that it would join with."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from vsched.cluster.cluster import Cluster
from vsched.objects.findings import listing
from vsched.objects.node import BETA_REGION, BETA_ZONE, HOSTNAME, REGION, ZONE
from vsched.whatif.size.label_scopes import Holders, LabelScopes, Scope
from vsched.whatif.size.node_types import NodeType
from vsched.whatif.zones import zone_of

# The kubelet sets these on every node.
_KUBELET_KEYS = ("kubernetes.io/os", "kubernetes.io/arch")
_STANDARD_PLACES = (ZONE, REGION, BETA_ZONE, BETA_REGION)


class NewLabels:
    """The labels of one type's new nodes.

    A label that belongs to one node takes the new node's name as its value. One that goes with the zone is
    taken from the most similar node of the new node's zone. A manifest also gains the labels that it leaves
    out and that the kubelet, the cloud or a CSI driver has given to most of the cluster's nodes.
    """

    def __init__(self, cluster: Cluster, node_type: NodeType) -> None:
        self._type = node_type
        self._scopes = LabelScopes(cluster, node_type)
        self._stated = node_type.node.metadata.labels or {}
        self._guesses: dict[str, str] = {}  # by key: what had to be guessed of it
        gained = [] if node_type.in_cluster else self._common_keys()
        self._verdicts = {key: self._scopes.verdict(key) for key in (*self._stated, HOSTNAME, *gained)}
        self.own_keys = {key for key, verdict in self._verdicts.items() if verdict.scope is Scope.NODE}
        self._by_zone = {zone: self._shared_labels(zone) for zone in node_type.zones}

    def of(self, name: str, zone: str | None) -> dict[str, str]:
        """Return the labels of a new node in one of the type's zones."""
        return self._by_zone[zone] | dict.fromkeys(sorted(self.own_keys), name)

    def warnings(self) -> Iterator[str]:
        """Say what was guessed of the labels that some rule reads."""
        for key, (scope, inferred) in self._verdicts.items():
            if key not in self._scopes.keys_in_use:
                continue
            if key in self._guesses:
                yield self._guesses[key]
            elif key in self._scopes.topology_keys and self._is_missing(key):
                yield f"it has no label {key}, which most nodes have and pods use as a topology key"
            elif scope is Scope.NODE and inferred:
                yield f"no two nodes share a value of {key}, so each new node is given its own"
            elif scope is Scope.ZONE and inferred and self._type.zones != (zone_of(self._type.node),):
                yield f"{key} seems to go with the zone, so new nodes take it from a node of their zone"
            elif (
                scope is not Scope.NODE
                and not self._is_missing(key)
                and (inferred or self._divides_zones(key))
            ):
                yield f"nodes differ in {key}, and all new nodes of a zone are given the same value"

    def gang_warnings(self, keys: list[str]) -> Iterator[str]:
        """Say which domains the new nodes are in, for keys by which gangs keep together."""
        for key in keys:
            if key in self.own_keys or key in _STANDARD_PLACES:
                continue
            values = sorted({labels[key] for labels in self._by_zone.values() if key in labels})
            if values:
                yield (
                    f"gangs need one {key} each, and all new nodes are assumed to go in "
                    f"{listing(values, 3)}; smaller domains may take more nodes"
                )
            else:
                yield f"gangs need one {key} each, and it has no such label, so they cannot use it"

    def _is_missing(self, key: str) -> bool:
        return key not in self.own_keys and any(key not in labels for labels in self._by_zone.values())

    def _divides_zones(self, key: str) -> bool:
        """Tell whether pods are spread or kept apart by a label, like a rack, that varies within a zone."""
        if key not in self._scopes.topology_keys or key in _STANDARD_PLACES:
            return False
        holders = self._scopes.holders(key)
        return len(set(zip(holders.zones, holders.values, strict=True))) > len(set(holders.zones))

    def _common_keys(self) -> list[str]:
        """Return the keys that the type lacks, and that most nodes have or every kubelet sets."""
        nodes = self._scopes.node_labels
        counts = Counter(chain.from_iterable(nodes))
        common = [key for key, count in counts.items() if 2 * count > len(nodes) or key in _KUBELET_KEYS]
        return [key for key in common if key not in self._stated]

    def _shared_labels(self, zone: str | None) -> dict[str, str]:
        """Return the labels that all new nodes of a zone have."""
        labels = {}
        for key, verdict in self._verdicts.items():
            value = self._stated.get(key)
            if zone and key in (ZONE, BETA_ZONE):
                value = zone
            elif zone and verdict.scope is Scope.ZONE:
                value = self._value_in(zone, key)
            elif value is None and key in _KUBELET_KEYS:
                value = self._most_common(key)
            if value is not None:
                labels[key] = value
        if zone and (zone_of(self._type.node) is None or BETA_ZONE not in self._stated):
            labels[ZONE] = zone
        return labels

    def _most_common(self, key: str) -> str:
        """Return the value that most nodes have of a label that the type lacks."""
        counts = Counter(self._scopes.holders(key).values)
        value = counts.most_common(1)[0][0]
        if len(counts) > 1:
            self._guesses[key] = f"it has no label {key}, and is given {value}, which most nodes have"
        return value

    def _value_in(self, zone: str, key: str) -> str | None:
        """Return a new node's value of a label that goes with the zone, or None if it has none."""
        stated, stated_zone = self._stated.get(key), zone_of(self._type.node)
        holders = self._scopes.holders(key)
        if stated is not None and (
            zone == stated_zone or (stated_zone is None and stated not in holders.values)
        ):
            return stated
        there = [at for at, each in enumerate(holders.zones) if each == zone]
        if any(holders.values[at] == stated for at in there):
            return stated
        if there:
            nearest = max(there, key=lambda at: len(holders.labels[at].items() & self._stated.items()))
            return holders.values[nearest]
        if stated is None:
            return self._derived(zone, key, holders.values[0], holders.zones[0], holders)
        return self._derived(zone, key, stated, stated_zone, holders)

    def _derived(self, zone: str, key: str, value: str, its_zone: str | None, holders: Holders) -> str | None:
        """Return a label's value for a zone in which no node has it, given its `value` in another zone."""
        if its_zone is None:
            return self._stated.get(key)
        if value == its_zone or (len(its_zone) > 2 and its_zone in value):
            return value.replace(its_zone, zone)
        if value and its_zone.startswith(value):
            # A region, which most clouds name as its zones less their last letter or number.
            if zone.startswith(value):
                return value
            suffix = len(its_zone) - len(value)
            if len(zone) > len(value) // 2 + suffix:
                self._guesses[key] = f"no node is in zone {zone}, so its {key} is read from the zone's name"
                return zone[:-suffix]
        zones_with_value = {
            each for each, own in zip(holders.zones, holders.values, strict=True) if own == value
        }
        if len(zones_with_value) > 1 or key in (REGION, BETA_REGION):
            return value
        self._guesses[key] = f"no node shows the {key} of zone {zone}, so new nodes there match no rule on it"
        return f"unknown-{zone}"
