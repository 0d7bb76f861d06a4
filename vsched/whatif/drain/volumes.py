"""Works out the volumes of an evicted pod's replacement, and the claims that tie it to the drained nodes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from vsched.columns import selectors
from vsched.columns.matching import LabelMatcher
from vsched.columns.table import span_rows
from vsched.objects.meta import AnnotatedMeta, ObjectMeta, OwnerReference
from vsched.objects.node import Node
from vsched.objects.pod import ClaimSource, EphemeralSource, Volume
from vsched.objects.selectors import NodeSelector
from vsched.objects.storage import PersistentVolume, PersistentVolumeClaim
from vsched.objects.store import Key
from vsched.whatif.simulator import Simulator
from vsched_kernels.columns.tables import NONE


class PinnedClaim(NamedTuple):
    """A claim whose volume only the disrupted nodes can reach, so that its pod cannot move elsewhere."""

    pod: int
    claim: str
    volume: str | None  # None if it has yet to be provisioned


class ReplacementVolumes:
    """Answers what becomes of the volumes of a simulator's pods when the pods are replaced."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._catalog = simulator.catalog
        self._store = simulator.store
        self._with_volumes = set(np.flatnonzero(self._catalog.pods.array["volumes"] != NONE).tolist())
        self._selected_nodes: dict[NodeSelector, frozenset[str]] = {}

    def pack_for_replacement(self, pod: int) -> int:
        """Return the `Tables.pod_volumes` row of a pod's replacement, whose ephemeral volumes are new."""
        catalog = self._catalog
        old_row = int(catalog.pods.array["volumes"][pod])
        mounts = self._mounts(pod)
        if not any(ephemeral for *_, ephemeral in mounts):
            return old_row
        namespace, name = catalog.pod_namespaces[pod], catalog.pod_names[pod]
        new_name = f"{name}+"  # no real pod has such a name, so no real claim is taken for one of its own
        volumes = []
        for claim, _, ephemeral in mounts:
            if claim == NONE:
                continue
            key = catalog.claim_names[claim]
            if ephemeral:
                volume_name = key[1].removeprefix(f"{name}-")
                self._add_unbound_claim(key, new_name, volume_name)
                volumes.append(Volume(name=volume_name, ephemeral=EphemeralSource()))
            else:
                volumes.append(Volume(persistent_volume_claim=ClaimSource(key[1])))
        new_row = self._simulator.cluster.packer.volumes.pack((namespace, new_name), ObjectMeta(), volumes)
        # That row has only the claims. Inline volumes and disks are taken over from the old one.
        table = catalog.pod_volumes
        claimed = catalog.mounts.array[span_rows(table.array["mounts"][new_row])].tolist()
        inline = [mount for mount in mounts if mount[0] == NONE]
        all_mounts = catalog.mounts.span(claimed + inline)
        disks = int(table.array["disks"][old_row])
        return table.intern(*table.changed(new_row, mounts=all_mounts, disks=disks))

    def pinned_claims(self, pods: list[int], names: list[str]) -> list[PinnedClaim]:
        """Return the claims of these pods whose volumes no node but the named ones can reach."""
        pinned = []
        nodes = set(names)
        for pod in filter(self._with_volumes.__contains__, pods):
            for claim, _, ephemeral in self._mounts(pod):
                if claim != NONE and not ephemeral:
                    volume, reachable_from = self._locate(claim)
                    if reachable_from is not None and reachable_from <= nodes:
                        pinned.append(PinnedClaim(pod, self._catalog.claim_names[claim][1], volume))
        return pinned

    def _locate(self, claim: int) -> tuple[str | None, frozenset[str] | None]:
        """Return the name of a claim's volume, and the nodes that reach it, or None if all do.

        A volume that has yet to be provisioned has no name, and only the claim's selected node reaches it.
        """
        catalog = self._catalog
        given_volume, selected_node = self._simulator.engine.claim_binding(claim)
        if given_volume == NONE:
            name = self._store[PersistentVolumeClaim][catalog.claim_names[claim]].spec.volume_name
        else:
            name = catalog.volume_names[given_volume]
        volume = self._store.get(PersistentVolume, name)
        if volume and volume.spec.node_affinity and volume.spec.node_affinity.required:
            return name, self._nodes_matching(volume.spec.node_affinity.required)
        if not name and selected_node != NONE:
            return None, frozenset([catalog.tags.texts[selected_node]])
        return name, None

    def _add_unbound_claim(self, model: Key, pod_name: str, volume_name: str) -> None:
        """Add the claim of a new pod's ephemeral volume to the store: like `model`, but not bound yet."""
        claims = self._store[PersistentVolumeClaim]
        name = f"{pod_name}-{volume_name}"
        meta = AnnotatedMeta(name, owner_references=(OwnerReference("v1", "Pod", pod_name, None, True),))
        spec = replace(claims[model].spec, volume_name=None)
        claims[model[0], name] = PersistentVolumeClaim(metadata=meta, spec=spec)

    def _mounts(self, pod: int) -> list[tuple[int, int, bool]]:
        """Return a pod's rows of `Tables.mounts`. An inline volume has NONE for its claim."""
        catalog = self._catalog
        span = catalog.pod_volumes.array["mounts"][catalog.pods.array["volumes"][pod]]
        mounts: list[tuple[int, int, bool]] = catalog.mounts.array[span_rows(span)].tolist()
        return mounts

    def _nodes_matching(self, selector: NodeSelector) -> frozenset[str]:
        """Return the names of the nodes that a volume's node affinity selects."""
        if selector not in self._selected_nodes:
            names, index = self._node_index
            program = selectors.node_selector(index.tags, selector, with_fields=False)
            self._selected_nodes[selector] = frozenset(names[position] for position in index.select(program))
        return self._selected_nodes[selector]

    @cached_property
    def _node_index(self) -> tuple[list[str], LabelMatcher]:
        nodes = self._store[Node]
        return [name for _, name in nodes], LabelMatcher([node.metadata.labels for node in nodes.values()])
