"""Every table of a cluster, with the strings behind their numbers."""

import threading
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from vsched.columns import topology_labels
from vsched.columns.devices import DeviceCatalog
from vsched.columns.extra_columns import ExtraColumns
from vsched.columns.pod_objects import PodObjects
from vsched.columns.selectors import EVERYTHING, NOTHING, Program
from vsched.columns.table import Table, span_rows
from vsched.columns.tags import Names, Space, Tags
from vsched.columns.trace_columns import TraceColumns
from vsched.features import Features
from vsched.objects.jobs import BatchJob
from vsched.objects.manifests import Manifests
from vsched.objects.node import CORDON_TAINT, Taint, decimal
from vsched.objects.pod import EvictionInfo, Pod
from vsched.objects.rules import Rules
from vsched_kernels.columns import tables
from vsched_kernels.columns.tables import NO_PODS, NONE

# The kernels' code for each effect of a taint.
EFFECTS = {
    "NoSchedule": tables.NO_SCHEDULE,
    "PreferNoSchedule": tables.PREFER_NO_SCHEDULE,
    "NoExecute": tables.NO_EXECUTE,
}


class Catalog:
    """Holds the tables that kernels read, and what Python needs to turn their numbers back into names.

    Scheduling and packing new pods or nodes add rows, and a new row means nothing until something refers to
    it. So the engines of one cluster share its catalog. Whoever rewrites a row needs a catalog of their own:

    - Live scheduling packs its own. As objects change, its packer rewrites `budgets.allowed`,
      `capacities.limit` and rows of `gangs`.
    - What-if questions and `explain` work on `Cluster.copy()`. A drain rewrites rows of `pods`, through
      `Engine.rewrite_pods`.
    - Admission rewrites `pods.shape` of new pods, before any engine knows them.
    - Packing a pod can set `attachments.shared` on an old row. A loaded cluster's catalog is never given
      another pod, since those who add pods are the first two above.
    """

    def __init__(self, manifests: Manifests, features: Features) -> None:
        self.manifests = manifests  # the objects as they were written, for plugins and extenders
        self.features = features  # the behaviour of the Kubernetes release that everything is packed for
        self.lock = threading.RLock()  # held by an engine while it adds rows or takes arrays

        # The tables. The record of each describes its fields.
        self.tag_rows = Table(tables.Tag.dtype)  # `Tables.tags`, which `self.tags` fills
        self.ids = Table(np.dtype(np.int32))  # lists of tags or rows, which other tables have spans of
        self.ops = Table(tables.Op.dtype)  # the instructions of all selectors
        self.amounts = Table(tables.Amount.dtype)  # nodes' scalars, images and volume limits; gangs' needs
        self.taints = Table(tables.Taint.dtype)  # each distinct taint
        self.tolerations = Table(tables.Toleration.dtype)  # each distinct list of tolerations
        self.nodes = Table(tables.Node.dtype)  # each version of each node
        self.scalar_requests = Table(tables.ScalarRequest.dtype)  # what pods request of scalar resources
        self.requests = Table(tables.Requests.dtype)  # each distinct total request of a pod
        self.ports = Table(tables.Port.dtype)  # each distinct host port
        self.containers = Table(tables.Containers.dtype)  # each distinct set of a pod's ports and images
        self.required_features = Table(np.dtype(np.int64))  # a selector for each set of features needed
        self.preferred_nodes = Table(tables.PreferredNodes.dtype)  # terms of preferred node affinity
        self.pod_selectors = Table(tables.PodSelector.dtype)  # each set of pods that some rule counts
        self.topologies = Table(tables.Topology.dtype)  # each topology key that some rule names
        self.spread_constraints = Table(tables.SpreadConstraint.dtype)  # the constraints of `spreads`
        self.spreads = Table(tables.Spread.dtype)  # each distinct set of spread constraints
        self.affinity_terms = Table(tables.AffinityTerm.dtype)  # terms of inter-pod affinity, anti or not
        self.shapes = Table(tables.Shape.dtype)  # each distinct set of a pod's scheduling rules
        self.label_sets = Table(np.dtype(np.int64))  # a span of `ids` for each distinct label set
        self.disks = Table(tables.Disk.dtype)  # pods' uses of inline disks
        self.mounts = Table(tables.Mount.dtype)  # pods' uses of claims and of attachable inline volumes
        self.pod_volumes = Table(tables.PodVolumes.dtype)  # each distinct set of a pod's mounts and disks
        self.attachments = Table(tables.Attachment.dtype)  # each volume that a CSI driver counts
        self.claims = Table(tables.Claim.dtype)  # each version of each claim that a pod uses
        self.volumes = Table(tables.Volume.dtype)  # the volumes that a delayed claim could be given
        self.pools = Table(tables.Pool.dtype)  # each distinct node affinity of those volumes
        self.capacities = Table(tables.StorageCapacity.dtype)  # each version of each CSIStorageCapacity
        self.claim_entries = Table(tables.ClaimEntry.dtype)  # pods' claims for devices
        self.pod_claims = Table(tables.PodClaims.dtype)  # each distinct list of those
        self.budgets = Table(tables.Budget.dtype)  # each disruption budget, once for each selector it has had
        self.gangs = Table(tables.Gang.dtype)  # each job whose pods are tried together
        self.pod_sets = Table(tables.PodSet.dtype)  # the pod sets of each version of each job
        self.pods = Table(tables.Pod.dtype)  # each version of each pod
        self.devices = DeviceCatalog()  # the tables of devices, and of what claims ask for and hold

        # The values behind the numbers in those tables.
        self.tags = Tags(self.tag_rows)  # labels, taints, and the names of nodes, resources and images
        self.texts: Names[str] = Names()  # messages, such as why a pod is rejected
        self.schedulers: Names[str] = Names()  # pods' schedulerNames
        self.drivers: Names[str] = Names()  # the names of CSI drivers
        self.capacity_classes: Names[str] = Names()  # the storage classes whose capacity is reported
        self.zones: Names[tuple[str, str]] = Names()  # nodes' regions and zones
        self.port_groups: Names[tuple[str, int]] = Names()  # host ports' protocols and numbers
        self.eviction_infos: Names[EvictionInfo] = Names()  # what a drain needs to know of pods

        # Each of these has an item for each row of one table.
        self.port_names: Names[tuple[str, int, str]] = Names()  # by port: its protocol, number and address
        self.taint_names: Names[Taint] = Names()  # by taint: its key, effect and value
        self.shape_rules: list[Rules] = []  # by shape: the rules that it was first packed from
        self.claim_names: list[tuple[str, str]] = []  # by claim: its namespace and name
        self.gang_names: list[tuple[str, str, str]] = []  # by gang: its job's kind, namespace and name
        self.jobs: list[BatchJob] = []  # by `PodSet.job`
        self.volume_names: list[str] = []  # by volume: its name
        self.pod_namespaces: list[str] = []  # by pod: its namespace
        self.pod_names: list[str] = []  # by pod: its name, without the namespace
        self.pod_uids: list[str | None] = []  # by pod: its UID, if it has one
        self.pod_eviction_infos: list[int] = []  # by pod: its number in `eviction_infos`
        self.pod_objects = PodObjects()  # by pod: the object that it was packed from
        self.extra_columns = ExtraColumns()  # by pod: the cells of its row that only plugins read
        self.trace_columns = TraceColumns()  # by pod: its row's job, queue and times

        self._order_keys = Table(np.dtype(np.uint8))  # the bytes of `pod_order_keys`
        self._order_offsets = Table(np.dtype(np.int64))  # where each pod's key starts, and the last one ends
        self._order_offsets.add(0)
        self._pod_selector_rows = {NOTHING: NO_PODS}  # rows of `pod_selectors`, by program
        self._named_pod_selectors: dict[tuple[object, ...], int] = {}  # rows of `pod_selectors`, by name

        # The rows that kernels know as NO_PODS, EACH_NODE and CORDON.
        self.pod_selectors.add(NONE, 0)
        self.topologies.add(NONE, NONE)
        self.taint(CORDON_TAINT)

    def table(self, name: str) -> Table:
        """Return a table by its name in `Tables`."""
        found: Table = self.tag_rows if name == "tags" else getattr(self, name)
        return found

    def selector(self, program: Program) -> int:
        """Intern a program, and return its span of `ops`."""
        return self.ops.intern_encoded(program)

    def pod_selector(self, program: Program) -> int:
        """Return the row of `pod_selectors` for the pods whose label sets a program selects."""
        if program not in self._pod_selector_rows:
            is_split = self.features.copies_topology_labels
            parts = topology_labels.split(self.tags, program) if is_split else (program, EVERYTHING)
            self._pod_selector_rows[program] = self.pod_selectors.intern(*map(self.selector, parts))
        return self._pod_selector_rows[program]

    def named_pod_selector(self, *name: object) -> int:
        """Return the row of `pod_selectors` for a set whose members a plugin names, such as a claim's users.

        `name` is any values that identify the set.
        """
        if name not in self._named_pod_selectors:
            self._named_pod_selectors[name] = self.pod_selectors.add(NONE, 0)
        return self._named_pod_selectors[name]

    def topology(self, key: str, absent_as_empty: bool = False) -> int:
        """Return the row of `topologies` for a key. Optionally, a node without it has the value ""."""
        default_label = self.tags.label(key, "") if absent_as_empty else NONE
        return self.topologies.intern(self.tags.of(Space.LABEL, key), default_label)

    def taint(self, taint: Taint) -> int:
        """Add a taint to `taints` if it is new, and return the tag of the nodes that have it."""
        tag = self.tags.of(Space.TAINT, str(taint))
        row = self.taint_names(Taint(taint.key, taint.effect, taint.value or None))
        if row == self.taints.count:
            key = self.tags.of(Space.WORD, taint.key)
            value = self.tags.of(Space.WORD, taint.value or "")
            number = decimal(taint.value)
            self.taints.add(tag, key, value, EFFECTS[taint.effect], number is not None, number or 0)
        return tag

    def text(self, text: str | None) -> int:
        """Return the number of a message in `texts`, or NONE for None."""
        return NONE if text is None else self.texts(text)

    def add_pods(
        self,
        rows: bytes,
        namespaces: Iterable[str],
        names: Iterable[str],
        uids: Iterable[str | None],
        eviction_infos: Iterable[int],
        objects: Iterable[Pod],
    ) -> None:
        """Append encoded rows to `pods`, and each pod's item to the lists that run beside that table."""
        self.pods.extend(rows)
        self.pod_namespaces += namespaces
        self.pod_names += names
        self.pod_uids += uids
        self.pod_eviction_infos += eviction_infos
        self.pod_objects += objects

    def copy_pods(
        self, models: NDArray[np.int64], names: list[str], uids: list[str | None], *, are_input: bool = False
    ) -> None:
        """Append a copy of each of these pods, under a name and a UID of its own.

        A copy has its model's extra columns, unless the copies `are_input`, as the rows of a table are.
        """
        if not are_input:
            self.extra_columns.note_copies(self.pods.count, np.array(models, np.int64))
        # As raw bytes, since NumPy copies the fields of a record one by one.
        rows = self.pods.array.view(f"V{tables.Pod.dtype.itemsize}")[models]
        listed = models.tolist()
        namespaces = list(map(self.pod_namespaces.__getitem__, listed))
        eviction_infos = list(map(self.pod_eviction_infos.__getitem__, listed))
        objects = list(map(self.pod_objects.__getitem__, listed))
        self.add_pods(rows.tobytes(), namespaces, names, uids, eviction_infos, objects)

    def copy_pod(self, model: int, name: str | None = None, **fields: int) -> int:
        """Append a copy of a pod, without its UID and with some fields replaced. Return its row."""
        row = self.pods.encode(*self.pods.changed(model, **fields))
        names = [name or self.pod_names[model]]
        self.extra_columns.note_copies(self.pods.count, np.array([model], np.int64))
        self.add_pods(
            row,
            [self.pod_namespaces[model]],
            names,
            [None],
            [self.pod_eviction_infos[model]],
            [self.pod_objects[model]],
        )
        return self.pods.count - 1

    def pod_name(self, pod: int) -> str:
        """Return a pod's namespace and name, as in "shop/web-0"."""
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
        """Return the amounts in a row of `requests`, by the name of the resource. Some may be 0."""
        requests = self.requests.array[row]
        # A dense resource's tag is its position.
        dense = enumerate(requests[["cpu", "memory", "ephemeral_storage"]].tolist())
        scalars = self.scalar_requests.array[span_rows(requests["scalars"])][["resource", "amount"]].tolist()
        return {self.tags.texts[tag]: amount for tag, amount in (*dense, *scalars)}

    def pod_order_keys(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """Return the keys that sort pods by namespace and name: their bytes, and the offset of each pod's.

        Only preemption reads them, so none are made while all pods have the same priority.
        """
        priorities = self.shapes.array["priority"]
        first_new = self._order_offsets.count - 1
        if (priorities != priorities[:1]).any() and first_new < len(self.pod_names):
            self._add_order_keys(self.pod_namespaces[first_new:], self.pod_names[first_new:])
        return self._order_keys.array, self._order_offsets.array

    def _add_order_keys(self, namespaces: list[str], names: list[str]) -> None:
        """Append a key for each pod: its namespace and its name, each followed by a zero byte."""
        parts = [""] * (2 * len(names) + 1)
        parts[:-1:2] = namespaces
        parts[1::2] = names
        text = "\0".join(parts)
        sizes = map(len, parts if text.isascii() else map(str.encode, parts))
        part_ends = self._order_keys.count + np.cumsum(np.fromiter(sizes, np.int64, len(parts)) + 1)
        self._order_keys.extend(text.encode())
        self._order_offsets.extend(part_ends[1::2].tobytes())
