"""Every table of a cluster, with the strings behind their numbers."""

import threading
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from vsched.columns.selectors import NOTHING, Program
from vsched.columns.table import Table, span_rows
from vsched.columns.tags import Names, Space, Tags
from vsched.features import Features
from vsched.objects.manifests import Manifests
from vsched.objects.node import Taint
from vsched.objects.pod import EvictionInfo
from vsched.objects.rules import Rules
from vsched_kernels.columns import tables
from vsched_kernels.columns.tables import NO_PODS, NONE

EFFECTS = {
    "NoSchedule": tables.NO_SCHEDULE,
    "PreferNoSchedule": tables.PREFER_NO_SCHEDULE,
    "NoExecute": tables.NO_EXECUTE,
}


class Catalog:
    """Rows are only ever added, and a row means nothing until something refers to it.

    So engines share one catalog, and each adds what it needs without changing what the others see.
    """

    def __init__(self, manifests: Manifests, features: Features) -> None:
        self.manifests = manifests
        self.features = features
        self.lock = threading.RLock()  # held by an engine while it adds rows or takes arrays
        self.tag_rows = Table(tables.Tag.dtype)
        self.ids = Table(np.dtype(np.int32))
        self.ops = Table(tables.Op.dtype)
        self.amounts = Table(tables.Amount.dtype)
        self.taints = Table(tables.Taint.dtype)
        self.tolerations = Table(tables.Toleration.dtype)
        self.nodes = Table(tables.Node.dtype)
        self.scalar_requests = Table(tables.ScalarRequest.dtype)
        self.requests = Table(tables.Requests.dtype)
        self.ports = Table(tables.Port.dtype)
        self.containers = Table(tables.Containers.dtype)
        self.preferred_nodes = Table(tables.PreferredNodes.dtype)
        self.pod_selectors = Table(tables.PodSelector.dtype)
        self.topologies = Table(tables.Topology.dtype)
        self.spread_constraints = Table(tables.SpreadConstraint.dtype)
        self.spreads = Table(tables.Spread.dtype)
        self.affinity_terms = Table(tables.AffinityTerm.dtype)
        self.shapes = Table(tables.Shape.dtype)
        self.label_sets = Table(np.dtype(np.int64))
        self.disks = Table(tables.Disk.dtype)
        self.mounts = Table(tables.Mount.dtype)
        self.pod_volumes = Table(tables.PodVolumes.dtype)
        self.attachments = Table(tables.Attachment.dtype)
        self.claims = Table(tables.Claim.dtype)
        self.volumes = Table(tables.Volume.dtype)
        self.pools = Table(tables.Pool.dtype)
        self.capacities = Table(tables.StorageCapacity.dtype)
        self.budgets = Table(tables.Budget.dtype)
        self.gangs = Table(tables.Gang.dtype)
        self.pods = Table(tables.Pod.dtype)

        self.tags = Tags(self.tag_rows)
        self.texts: Names[str] = Names()
        self.schedulers: Names[str] = Names()
        self.drivers: Names[str] = Names()
        self.capacity_classes: Names[str] = Names()
        self.zones: Names[tuple[str, str]] = Names()
        self.port_groups: Names[tuple[str, int]] = Names()
        self.eviction_infos: Names[EvictionInfo] = Names()
        # Each of these runs beside the table of its name.
        self.port_names: Names[tuple[str, int, str]] = Names()
        self.taint_names: Names[Taint] = Names()
        self.shape_rules: list[Rules] = []
        self.claim_names: list[tuple[str, str]] = []
        self.gang_names: Names[tuple[str, str]] = Names()
        self.volume_names: list[str] = []
        self.pod_namespaces: list[str] = []
        self.pod_names: list[str] = []
        self.pod_uids: list[str | None] = []
        self.pod_eviction_infos: list[int] = []

        self._order_keys = Table(np.dtype(np.uint8))
        self._order_ends = Table(np.dtype(np.int64))
        self._order_ends.add(0)
        self._named_pod_selectors: dict[tuple[object, ...], int] = {}
        self.pod_selectors.add(NONE)
        self.topologies.add(NONE, NONE)
        self.taint(Taint("node.kubernetes.io/unschedulable", "NoSchedule"))

    def table(self, name: str) -> Table:
        """By its name in `Tables`."""
        found: Table = self.tag_rows if name == "tags" else getattr(self, name)
        return found

    def selector(self, program: Program) -> int:
        return self.ops.intern_encoded(program)

    def pod_selector(self, program: Program) -> int:
        """Counts the pods that a selector matches."""
        return NO_PODS if program == NOTHING else self.pod_selectors.intern(self.selector(program))

    def named_pod_selector(self, *name: object) -> int:
        """Counts the pods that refer to it."""
        if name not in self._named_pod_selectors:
            self._named_pod_selectors[name] = self.pod_selectors.add(NONE)
        return self._named_pod_selectors[name]

    def topology(self, key: str, absent_as_empty: bool = False) -> int:
        default_label = self.tags.label(key, "") if absent_as_empty else NONE
        return self.topologies.intern(self.tags.of(Space.LABEL, key), default_label)

    def taint(self, taint: Taint) -> int:
        """The tag of the nodes that have it."""
        tag = self.tags.of(Space.TAINT, str(taint))
        if self.taint_names(Taint(taint.key, taint.effect, taint.value or None)) == self.taints.count:
            key, value = self.tags.of(Space.WORD, taint.key), self.tags.of(Space.WORD, taint.value or "")
            self.taints.add(tag, key, value, EFFECTS[taint.effect])
        return tag

    def text(self, text: str | None) -> int:
        return NONE if text is None else self.texts(text)

    def add_pods(
        self,
        rows: bytes,
        namespaces: Iterable[str],
        names: Iterable[str],
        uids: Iterable[str | None],
        eviction_infos: Iterable[int],
    ) -> None:
        """Append encoded rows to `pods`, and each pod's item to the lists that run beside that table."""
        self.pods.extend(rows)
        self.pod_namespaces += namespaces
        self.pod_names += names
        self.pod_uids += uids
        self.pod_eviction_infos += eviction_infos

    def copy_pods(self, models: NDArray[np.int64], names: list[str], uids: list[str | None]) -> None:
        """Append a copy of each of these pods, under a name and a UID of its own."""
        # As raw bytes, since NumPy copies the fields of a record one by one.
        rows = self.pods.array.view(f"V{tables.Pod.dtype.itemsize}")[models]
        namespaces = np.array(self.pod_namespaces, object)[models].tolist()
        eviction_infos = np.array(self.pod_eviction_infos, object)[models].tolist()
        self.add_pods(rows.tobytes(), namespaces, names, uids, eviction_infos)

    def copy_pod(self, model: int, name: str | None = None, **fields: int) -> int:
        """Append a copy of a pod, without its UID and with some fields replaced. Return its row."""
        row = self.pods.encode(*self.pods.changed(model, **fields))
        names = [name or self.pod_names[model]]
        self.add_pods(row, [self.pod_namespaces[model]], names, [None], [self.pod_eviction_infos[model]])
        return self.pods.count - 1

    def pod_name(self, pod: int) -> str:
        return f"{self.pod_namespaces[pod]}/{self.pod_names[pod]}"

    def labels_of(self, label_set: int) -> dict[str, str]:
        """Return the labels of a row of `label_sets`."""
        return self.labels_in(self.label_sets.array[label_set])

    def labels_in(self, span: int) -> dict[str, str]:
        """Return the labels among a span of tags, such as a node's."""
        tags = self.ids.array[span_rows(span)]
        texts = self.tags.texts
        return {
            texts[key]: texts[tag]
            for tag, key in zip(tags.tolist(), self.tag_rows.array["key"][tags].tolist(), strict=True)
            if key != NONE and self.tags.find(Space.LABEL, texts[key]) == key
        }

    def requests_of(self, row: int) -> dict[str, int]:
        """A row of `Tables.requests`, by the names of resources. Amounts may be 0."""
        own = self.requests.array[row]
        scalars = self.scalar_requests.array[span_rows(own["scalars"])][["resource", "amount"]].tolist()
        dense = enumerate(own[["cpu", "memory", "ephemeral_storage"]].tolist())
        return {self.tags.texts[tag]: amount for tag, amount in (*dense, *scalars)}

    def pod_order_keys(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """Bytes that sort pods by namespace and name, and where each pod's start."""
        priorities = self.shapes.array["priority"]
        # Only preemption reads them, and with one priority there is none.
        done = self._order_ends.count - 1 if (priorities != priorities[:1]).any() else len(self.pod_names)
        if done < len(self.pod_names):
            # Each namespace and each name ends in a zero byte.
            parts = [""] * (2 * (len(self.pod_names) - done) + 1)
            parts[:-1:2], parts[1::2] = self.pod_namespaces[done:], self.pod_names[done:]
            text = "\0".join(parts)
            sizes = map(len, parts if text.isascii() else map(str.encode, parts))
            ends = self._order_keys.count + np.cumsum(np.fromiter(sizes, np.int64, len(parts)) + 1)[1::2]
            self._order_keys.extend(text.encode())
            self._order_ends.extend(ends.tobytes())
        return self._order_keys.array, self._order_ends.array
