"""Deletes, creates and binds the pods of a dump."""

import itertools

import msgspec
import numpy as np
from msgspec.structs import replace

from vsched.cluster.cluster import Cluster
from vsched.cluster.saving.changes import Changes, Json
from vsched.cluster.saving.dump import Dump, Text, manifest_of, part, with_difference
from vsched.cluster.saving.made_pods import MadePods
from vsched.cluster.saving.table_rows import TableRows
from vsched.objects.base import Model
from vsched.objects.node import TOPOLOGY_LABELS, Node
from vsched.objects.owners import StatefulSet
from vsched.objects.pod import TAINT_EVICTION, Pod, PodSpec
from vsched.objects.store import Key
from vsched_kernels.columns.tables import NONE

# vsched has no clock. Of a deletionTimestamp, only the presence matters.
_SOME_TIME = "1970-01-01T00:00:00Z"
# What the API server gives a pod that it stores, and so what a new pod lacks.
_STORED_FIELDS = (
    "uid",
    "resourceVersion",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
)


class PodEdits:
    """Applies changes to the pods of a dump, and keeps what their claims and budgets need to know of that."""

    def __init__(self, cluster: Cluster, changes: Changes, dump: Dump) -> None:
        self._cluster = cluster
        self._catalog = catalog = cluster.catalog
        self._store = cluster.packer.store
        self._changes = changes
        self._dump = dump
        on_any_node = np.flatnonzero(catalog.pods.array["node"] != NONE)
        rows = [*cluster.placed.tolist(), *cluster.pending.tolist()]
        rows += np.setdiff1d(on_any_node, cluster.placed).tolist()
        self._rows = {(catalog.pod_namespaces[row], catalog.pod_names[row]): row for row in rows}
        self._made: list[Key] = []  # the pods that loading made for workloads
        self._manifests_of_made = MadePods(dump)
        dump.start_with_pods(self._texts())

        on_removed = np.isin(
            catalog.pods.array["node"][cluster.placed],
            [catalog.tags.node(name) for name in changes.removed_nodes if ("", name) in self._store[Node]],
        )
        self.left: set[Key] = changes.gone | {
            (catalog.pod_namespaces[row], catalog.pod_names[row])
            for row in cluster.placed[on_removed].tolist()
        }
        self.remains: dict[Key, Key] = {}  # by pod that has left: the terminating pod that is still there
        self.new: list[Key] = []  # the pods that did not exist before

    def before(self, key: Key) -> Pod | None:
        """Return the object that a pod was packed from, or None if the cluster had no such pod."""
        return self._catalog.pod_objects[self._rows[key]] if key in self._rows else None

    def node_before(self, key: Key) -> str | None:
        """Return the node that a pod was on."""
        tag = self._catalog.pods.array["node"][self._rows[key]] if key in self._rows else NONE
        return None if tag == NONE else self._catalog.tags.texts[tag]

    def after(self, key: Key) -> Pod:
        """Return a pod that exists after the changes. Read its owner and its claims from it, and no more."""
        return self._changes.created.get(key) or self._catalog.pod_objects[self._rows[key]]

    def apply(self) -> None:
        """Make the changes."""
        changes, dump = self._changes, self._dump
        self._admit_queued()
        new = {key: self._replacement(key, spec) for key, spec in changes.replaced.items()}
        for key, pod in changes.created.items():
            new[key] = msgspec.json.decode(self._manifests_of_made.text(key[0], pod))
        for key in sorted(self.left):
            if key in changes.terminating:
                self._leave_terminating(key, is_name_taken=key in new)
            elif key not in new:
                dump.delete(Pod, key)
        made = [key for key in self._made if key not in self.left and not self.node_before(key)]
        in_order = self._unplaced_in_order([*made, *new])
        never_created = self._refused(made) | changes.withheld
        for owner, pods in in_order.items():
            if len(pods) > 1 or self._holds_others_back(owner, pods[0]):
                never_created.update(pods)  # for loading to make them again, one after another
        for key in never_created:
            dump.delete(Pod, key)
        self.new = [key for key in new if key not in never_created]
        for key in self.new:
            dump.put(Pod, key, new[key])
        for key, node in changes.hosts.items():
            self._bind(key, node)
        # Loading takes a pod without conditions for a ready one, and would make those that wait for it.
        for key in {key for pods in in_order.values() for key in pods} - never_created:
            dump.edit(Pod, key)["status"] = {
                "phase": "Pending",
                "conditions": [{"type": "PodScheduled", "status": "False"}],
            }
        for key in changes.unnominated:
            if dump.has(Pod, key):
                part(dump.edit(Pod, key), "status").pop("nominatedNodeName", None)

    def _texts(self) -> dict[Key, Text]:
        """Return every pod as JSON: those that scheduling sees, in their order, and then the others."""
        manifests = self._store.manifests.of("Pod")
        table_rows = TableRows(self._catalog)
        texts: dict[Key, Text] = {}
        for key, row in self._rows.items():
            text = manifests.get(key)
            if text is None:
                text = msgspec.json.encode(table_rows.manifest(row))
            elif isinstance(text, Model):
                self._made.append(key)
                text = self._manifests_of_made.text(key[0], self._catalog.pod_objects[row])
            texts[key] = text
        return texts | {
            key: text for key, text in manifests.items() if key not in texts and not isinstance(text, Model)
        }

    def _admit_queued(self) -> None:
        """Give the pods of the jobs that were admitted on loading what Kueue changed in them."""
        for job in self._store.jobs:
            names = [name for each in job.pod_sets for name in each.pods] if job.was_decided else []
            for key in ((job.namespace, name) for name in names):
                if pod := self.before(key):
                    spec, admitted = part(self._dump.edit(Pod, key), "spec"), manifest_of(pod.spec)
                    for name in ("schedulingGates", "nodeSelector", "tolerations"):
                        spec.pop(name, None)
                        spec |= {name: admitted[name]} if name in admitted else {}

    def _replacement(self, key: Key, spec: PodSpec) -> Json:
        """Return the manifest of a pod that is made again with a spec, and with its own volumes."""
        manifest = self._dump.read(Pod, key)
        manifest.pop("status", None)
        for name in _STORED_FIELDS:
            part(manifest, "metadata").pop(name, None)
        old = self._catalog.pod_objects[self._rows[key]].spec
        before, after = (replace(each, volumes=None, node_name=None) for each in (old, spec))
        if before != after:
            manifest["spec"] = with_difference(manifest["spec"], manifest_of(before), manifest_of(after))
        manifest["spec"].pop("nodeName", None)
        if self._catalog.features.copies_topology_labels and (node := self.node_before(key)):
            labels = part(manifest, "metadata", "labels")
            for name, _ in labels.items() & self._topology_labels(node).items():
                del labels[name]
        return manifest

    def _leave_terminating(self, key: Key, is_name_taken: bool) -> None:
        """Mark a pod on a lost node as evicted. It gives up its name if its replacement has that."""
        manifest = self._dump.read(Pod, key)
        manifest["spec"]["nodeName"] = self._changes.terminating[key]
        part(manifest, "metadata").setdefault("deletionTimestamp", _SOME_TIME)
        part(manifest, "status")["conditions"] = [
            {"type": "DisruptionTarget", "status": "True", "reason": TAINT_EVICTION},
            {"type": "Ready", "status": "False"},
        ]
        own = key
        while is_name_taken and self._dump.has(Pod, own):
            own = own[0], f"{own[1]}-lost"
        self.remains[key] = own
        self._dump.put(Pod, own, manifest)

    def _refused(self, made: list[Key]) -> set[Key]:
        """Return those of some pods that loading made and admission refused."""
        catalog = self._catalog
        shapes = catalog.pods.array["shape"][[self._rows[key] for key in made]]
        is_refused = catalog.shapes.array["rejected"][shapes] != NONE
        return set(itertools.compress(made, is_refused.tolist()))

    def _unplaced_in_order(self, pods: list[Key]) -> dict[Key, list[Key]]:
        """Return, by OrderedReady StatefulSet, those of some new pods that have no node."""
        found: dict[Key, list[Key]] = {}
        for key in pods:
            owner = None if key in self._changes.hosts else self.after(key).metadata.controller
            if owner and owner.kind == "StatefulSet":
                stateful_set = self._store.get(StatefulSet, owner.name, key[0])
                if stateful_set and stateful_set.spec.pod_management_policy == "OrderedReady":
                    found.setdefault((key[0], owner.name or ""), []).append(key)
        return found

    def _holds_others_back(self, owner: Key, pod: Key) -> bool:
        """Tell whether a pod has its StatefulSet's template, and the last ordinal still waits behind it."""
        spec = self._store[StatefulSet][owner].spec
        replicas = part(self._dump.read(StatefulSet, owner), "spec").get("replicas", spec.replicas)
        last = owner[0], f"{owner[1]}-{spec.ordinals.start + replicas - 1}"
        is_missing = last != pod and last not in self._changes.hosts and not self._dump.has(Pod, last)
        return is_missing and self.after(pod).spec.containers is spec.template.spec.containers

    def _bind(self, key: Key, node: str) -> None:
        """Put a pod on a node, where it runs."""
        manifest = self._dump.edit(Pod, key)
        manifest["spec"]["nodeName"] = node
        status = part(manifest, "status")
        status.pop("nominatedNodeName", None)
        status["phase"] = "Running"
        status["conditions"] = [
            {"type": "PodScheduled", "status": "True"},
            {"type": "Ready", "status": str(key not in self._changes.unready)},
        ]
        # Any other pod gets these labels when it is loaded.
        if self._catalog.features.copies_topology_labels and part(manifest, "metadata").get(
            "resourceVersion"
        ):
            part(manifest, "metadata", "labels").update(self._topology_labels(node))

    def _topology_labels(self, node: str) -> dict[str, str]:
        if not self._dump.has(Node, ("", node)):
            return {}
        labels = part(self._dump.edit(Node, ("", node)), "metadata", "labels")
        return {name: labels[name] for name in TOPOLOGY_LABELS if name in labels}
