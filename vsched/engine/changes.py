"""Reads from an engine where its pods are and what their claims hold, for the cluster that results."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.arrays import expand
from vsched.engine.batch import Decisions
from vsched.engine.devices import NO_DEVICES
from vsched.engine.engine import Engine
from vsched.objects.store import Key
from vsched_kernels.columns.tables import NONE

if TYPE_CHECKING:
    from vsched.cluster.saving.changes import Changes


class FinalState:
    """A copy of the part of an engine's state that outlasts an answer. It takes a few arrays to make."""

    def __init__(self, engine: Engine) -> None:
        s = engine.state
        self.catalog = engine.catalog
        count = min(len(s.placements), len(s.tables.pods))
        self.slots = np.array(s.placements["node"][:count])  # by pod: its node's, or NONE
        self.pod_records = s.compiled.pods[:count].copy()  # the words of compiled plugins
        self._is_nominated = s.placements["nominated"][:count] != NONE
        self._names = engine.names
        self._claims = s.storage.claims[: len(s.tables.claims)].copy()
        self._volumes = np.array(s.tables.pods["volumes"]) if len(self._claims) else None
        own = s.devices
        self._devices = (
            engine.devices_of(np.arange(count, dtype=np.int32)) if own.results_per_pod else NO_DEVICES
        )
        allocations = own.claims["allocation"][: own.known_claims]
        is_kept = allocations != NONE
        is_kept[is_kept] = own.allocations["pod"][allocations[is_kept]] == NONE
        self._without_old_devices = np.flatnonzero(~is_kept)  # rows of the table of ResourceClaims

    def key(self, pod: int) -> Key:
        """Return a pod's namespace and name."""
        return self.catalog.pod_namespaces[pod], self.catalog.pod_names[pod]

    def placing(self, pods: Ids) -> "Changes":
        """Return the changes that give these pods their nodes, volumes and devices, if they have any."""
        from vsched.cluster.devices.allocation import DeviceChoice
        from vsched.cluster.saving.changes import Changes

        catalog, changes = self.catalog, Changes()
        placed = pods[self.slots[pods] != NONE]
        nodes = map(catalog.tags.texts.__getitem__, self._names[self.slots[placed]].tolist())
        changes.hosts = dict(zip(map(self.key, placed.tolist()), nodes, strict=True))
        was_nominated = catalog.pods.array["nominated"][pods] != NONE
        cleared = pods[was_nominated & ~self._is_nominated[pods] & (self.slots[pods] == NONE)]
        changes.unnominated = set(map(self.key, cleared.tolist()))
        texts, devices = catalog.texts.values, defaultdict(list)
        is_wanted = np.isin(self._devices.position, placed)
        for pod, claim, request, device in np.column_stack(self._devices)[is_wanted].tolist():
            choice = DeviceChoice(texts[claim], texts[request], *catalog.devices.names[device])
            devices[self.key(pod)].append(choice)
        changes.devices = dict(devices)
        changes.deallocated = set(map(catalog.devices.claim_names.__getitem__, self._without_old_devices))
        self._bind_claims(pods, changes)
        return changes

    def _bind_claims(self, pods: Ids, changes: "Changes") -> None:
        """Add the volumes and the nodes that the delayed claims of some pods were given."""
        if self._volumes is None:
            return
        catalog = self.catalog
        users = pods[self._volumes[pods] != NONE]
        owners, rows = expand(catalog.pod_volumes.array["mounts"][self._volumes[users]])
        for pod, (claim, _, ephemeral) in zip(
            users[owners], catalog.mounts.array[rows].tolist(), strict=True
        ):
            if claim == NONE or not catalog.claims.array["delayed"][claim]:
                continue
            namespace, name = catalog.claim_names[claim]
            if ephemeral and "+-" in name:  # a replacement's is packed as POD+-VOLUME
                name = f"{catalog.pod_names[pod]}-{name.rpartition('+-')[2]}"
            volume, node = self._claims[claim][["volume", "selected_node"]].tolist()
            if volume != NONE:
                changes.volumes[namespace, name] = catalog.volume_names[volume]
            elif node != NONE:
                changes.selected_nodes[namespace, name] = catalog.tags.texts[node]


def changes_of(cluster: Cluster, state: FinalState, *batches: Decisions) -> "Changes":
    """Return what some batches have changed. Their victims are gone, and count against their Jobs."""
    from vsched.controlplane.job_failure import failure_on_eviction, job_of

    changes = state.placing(np.concatenate([each.pods for each in batches]))
    for victim in np.concatenate([each.evictions["victim"] for each in batches]).tolist():
        key, pod = state.key(victim), state.catalog.pod_objects[victim]
        if state.slots[victim] != NONE:
            continue
        changes.gone.add(key)
        if not pod.metadata.deletion_timestamp and (found := job_of(cluster.packer.store, key[0], pod)):
            action = failure_on_eviction(found[1], pod, has_exit_code=True).action
            changes.job_failures.setdefault(found[0], []).append((key, action))
    return changes
