"""The claims of pods that have to move."""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from vsched.columns import selectors
from vsched.columns.matching import Labelled
from vsched.columns.table import span_rows
from vsched.objects.meta import AnnotatedMeta, ObjectMeta, OwnerReference
from vsched.objects.node import Node
from vsched.objects.pod import ClaimSource, EphemeralSource, Volume
from vsched.objects.selectors import NodeSelector
from vsched.objects.storage import PersistentVolume, PersistentVolumeClaim
from vsched.whatif.simulator import Stage
from vsched_kernels.columns.tables import NONE


class Claims:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._catalog, self._store = stage, stage.catalog, stage.store
        self._reaches: dict[NodeSelector, frozenset[str]] = {}

    def renewed(self, pod: int) -> int:
        """The `Tables.pod_volumes` row of a pod's successor, whose ephemeral volumes are new."""
        catalog, row = self._catalog, int(self._catalog.pods.array["volumes"][pod])
        mounts = self._mounts(pod)
        if not any(ephemeral for *_, ephemeral in mounts):
            return row
        namespace, name = catalog.pod_namespaces[pod], catalog.pod_names[pod]
        # No real pod has such a name, so the claims are its own.
        successor, volumes = f"{name}+", []
        for claim, _, ephemeral in mounts:
            if claim == NONE:
                continue
            key = catalog.claim_names[claim]
            if not ephemeral:
                volumes.append(Volume(persistent_volume_claim=ClaimSource(key[1])))
                continue
            volumes.append(Volume(name=key[1].removeprefix(f"{name}-"), ephemeral=EphemeralSource()))
            old, own = self._store[PersistentVolumeClaim][key], f"{successor}-{volumes[-1].name}"
            meta = AnnotatedMeta(own, owner_references=(OwnerReference("v1", "Pod", successor, None, True),))
            self._store[PersistentVolumeClaim][namespace, own] = PersistentVolumeClaim(
                metadata=meta, spec=replace(old.spec, volume_name=None)
            )
        new = self._stage.cluster.packer.volumes.pack((namespace, successor), ObjectMeta(), volumes)
        table = catalog.pod_volumes
        claimed = catalog.mounts.array[span_rows(table.array["mounts"][new])].tolist()
        every = catalog.mounts.span([*claimed, *(each for each in mounts if each[0] == NONE)])
        return table.intern(*table.changed(new, mounts=every, disks=int(table.array["disks"][row])))

    def pins(self, pod: int, nodes: set[str]) -> Iterator[tuple[str, str | None]]:
        """The claims and volumes of a pod that no other nodes than these can reach."""
        catalog = self._catalog
        for claim, _, ephemeral in self._mounts(pod):
            if claim == NONE or ephemeral:
                continue
            key = catalog.claim_names[claim]
            given, selected = self._stage.engine.claim_binding(claim)
            name = self._store[PersistentVolumeClaim][key].spec.volume_name
            if given != NONE:
                name = catalog.volume_names[given]
            volume = self._store.get(PersistentVolume, name)
            required = volume.spec.node_affinity.required if volume and volume.spec.node_affinity else None
            if required and self._reach(required) <= nodes:
                yield key[1], name
            elif not name and selected != NONE and catalog.tags.texts[selected] in nodes:
                yield key[1], None

    def _mounts(self, pod: int) -> list[tuple[int, int, bool]]:
        catalog = self._catalog
        span = catalog.pod_volumes.array["mounts"][catalog.pods.array["volumes"][pod]]
        mounts: list[tuple[int, int, bool]] = catalog.mounts.array[span_rows(span)].tolist()
        return mounts

    def _reach(self, required: NodeSelector) -> frozenset[str]:
        if required not in self._reaches:
            (names, index), terms = self._nodes, required.node_selector_terms or ()
            program = selectors.any_of(selectors.node_term(index.tags, each, False) for each in terms)
            self._reaches[required] = frozenset(map(names.__getitem__, index.select(program)))
        return self._reaches[required]

    @cached_property
    def _nodes(self) -> tuple[list[str], Labelled]:
        nodes = self._store[Node]
        return [name for _, name in nodes], Labelled([each.metadata.labels for each in nodes.values()])
