"""Gives new nodes the pods without a template in the input: static pods, and those of absent DaemonSets."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec.structs import replace

from vsched.cluster.cluster import Cluster, Ids
from vsched.cluster.devices.replacements import ReplacementClaims
from vsched.controlplane.daemonset import DaemonHosts
from vsched.controlplane.templates import daemon_pods
from vsched.objects.findings import and_more
from vsched.objects.node import CONTROL_PLANE_LABELS, Node
from vsched.objects.owners import DaemonSet
from vsched.objects.pod import PodSpec
from vsched.objects.store import Key
from vsched.whatif.size.node_types import NodeType
from vsched_kernels.columns.tables import LARGEST, NONE

# What kubeadm runs as static pods, on control plane nodes alone.
_CONTROL_PLANE_PODS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")


class CopiedPods:
    """Binds copies of running pods to one type's new nodes."""

    def __init__(self, cluster: Cluster, node_type: NodeType) -> None:
        self._cluster = cluster
        self._catalog = cluster.catalog
        self._store = cluster.packer.store
        self._type = node_type
        self._warnings: list[str] = []
        self._guessed: dict[Key, None] = {}  # the DaemonSets that some new node got, and the model has not
        daemons = self._find_daemon_pods()
        claims = self._catalog.pods.array["claims"]
        self._daemons = {key: pod for key, pod in daemons.items() if claims[pod] == NONE}
        self._claiming = {key: pod for key, pod in daemons.items() if claims[pod] != NONE}
        self._claims = ReplacementClaims(cluster.packer)
        self._static = self._find_static_pods()

    def copy_to(self, nodes: dict[Key, Node]) -> dict[str, list[int]]:
        """Bind a copy of each pod that would run on a new node to that node. Return the copies by node."""
        catalog, hosts = self._catalog, DaemonHosts(nodes)
        suited = {key: set(self._suited(hosts, pod)) for key, pod in self._daemons.items()}
        guessed = {key for key, pod in self._daemons.items() if not self._is_on_model(pod)}
        by_node: dict[str, list[int]] = {}
        models: list[int] = []
        names, node_tags = [], []
        for _, name in nodes:
            daemons = [(key, pod) for key, pod in self._daemons.items() if name in suited[key]]
            self._guessed.update((key, None) for key, _ in daemons if key in guessed)
            by_node[name] = []
            for (_, owner), pod in (*daemons, *self._static.items()):
                by_node[name].append(catalog.pods.count + len(models))
                models.append(pod)
                names.append(f"{owner}-{name}")
                node_tags.append(catalog.tags.node(name))
        if models:
            catalog.copy_pods(np.array(models, np.int64), names, [None] * len(names))
            copies = catalog.pods.array[-len(models) :]
            copies["node"], copies["started"] = node_tags, LARGEST
            copies["volumes"] = copies["gang"] = copies["claims"] = NONE
        return by_node

    def claiming(self, nodes: dict[Key, Node]) -> dict[str, list[int]]:
        """Return, by new node, pending copies of the pods that need devices. `copy_to` leaves those out."""
        catalog, hosts = self._catalog, DaemonHosts(nodes)
        by_node: dict[str, list[int]] = {name: [] for _, name in nodes}
        for (namespace, owner), pod in self._claiming.items():
            names = self._suited(hosts, pod)
            if names and not self._is_on_model(pod):
                self._guessed[namespace, owner] = None
            labels, claims = catalog.labels_of(catalog.pods.array["labels"][pod]), self._claims.pack(pod)
            fields = {"node": NONE, "started": LARGEST, "volumes": NONE, "gang": NONE, "claims": claims}
            for name, pinned in zip(names, daemon_pods(catalog.pod_objects[pod], names), strict=True):
                shape = self._cluster.packer.shape(namespace, pinned, labels)
                by_node[name].append(catalog.copy_pod(pod, f"{owner}-{name}", shape=shape, **fields))
        return by_node

    def warnings(self) -> Iterator[str]:
        """Say which pods were guessed."""
        yield from self._warnings
        if self._guessed:
            yield (
                f"the input lacks DaemonSet {_named(list(self._guessed))}, so a running pod is copied to new "
                "nodes, whatever the template's node affinity"
            )

    def _running(self, kind: str) -> Ids:
        """Return the running pods whose controller is of a kind."""
        catalog = self._catalog
        has_kind = np.array([info.kind == kind for info in catalog.eviction_infos.values], bool)
        if not has_kind.any():
            return self._cluster.placed[:0]
        pods = self._cluster.placed
        pods = pods[has_kind[np.array(catalog.pod_eviction_infos, np.int32)[pods]]]
        return np.asarray(pods[~catalog.pods.array["terminating"][pods]])

    def _find_daemon_pods(self) -> dict[Key, int]:
        """Return one running pod of each DaemonSet that the input lacks, by the DaemonSet's key."""
        catalog = self._catalog
        pods = self._running("DaemonSet")
        if self._type.in_cluster:
            # The model's own pods go last, and so count.
            on_model = catalog.pods.array["node"][pods] == catalog.tags.node(self._type.name)
            pods = pods[np.argsort(on_model, kind="stable")]
        infos = catalog.eviction_infos.values
        rows = pods.tolist()
        owners = zip(
            map(catalog.pod_namespaces.__getitem__, rows),
            map(catalog.pod_eviction_infos.__getitem__, rows),
            strict=True,
        )
        latest = dict(zip(owners, range(len(rows)), strict=True))
        found = {
            (namespace, infos[info].controller or ""): rows[at]
            for (namespace, info), at in sorted(latest.items(), key=lambda item: item[1])
        }
        found = {key: pod for key, pod in found.items() if key not in self._store[DaemonSet]}
        if not self._type.in_cluster:
            return found
        # If the model seems to suit a DaemonSet and has no pod of it, the template's affinity keeps it off.
        # Otherwise the model's zone or a passing taint may, and neither need hold for a new node.
        model = DaemonHosts({("", self._type.name): self._store[Node]["", self._type.name]})
        return {
            key: pod for key, pod in found.items() if self._is_on_model(pod) or not self._suited(model, pod)
        }

    def _find_static_pods(self) -> dict[Key, int]:
        """Return the static pods of a new node, each by its name without its node's."""
        if self._type.static_pods:
            pods = {key: replace(pod, status=None) for key, pod in self._type.static_pods.items()}
            return dict(zip(pods, self._cluster.packer.pods(pods), strict=True))
        catalog = self._catalog
        mirrors = self._running("Node")
        if self._type.in_cluster:
            mirrors = mirrors[catalog.pods.array["node"][mirrors] == catalog.tags.node(self._type.name)]
        by_name: dict[Key, dict[str, int]] = defaultdict(dict)  # and then by node
        for pod, tag in zip(mirrors.tolist(), catalog.pods.array["node"][mirrors].tolist(), strict=True):
            node = catalog.tags.texts[tag]
            by_name[catalog.pod_namespaces[pod], catalog.pod_names[pod].removesuffix(f"-{node}")][node] = pod
        if self._type.in_cluster or not by_name:
            return {key: pods[self._type.name] for key, pods in by_name.items()}
        return self._static_pods_of_workers(by_name)

    def _static_pods_of_workers(self, by_name: dict[Key, dict[str, int]]) -> dict[Key, int]:
        """Return the static pods that most worker nodes run, for a manifest that brings none."""
        nodes = self._store[Node].items()
        workers = {
            name for (_, name), node in nodes if CONTROL_PLANE_LABELS.isdisjoint(node.metadata.labels or ())
        }
        common, rare = {}, []
        for key, pods in by_name.items():
            hosts = workers & pods.keys()
            if not hosts or key[1] in _CONTROL_PLANE_PODS:
                continue
            if 2 * len(hosts) > len(workers):
                common[key] = pods[min(hosts)]
            else:
                rare.append(key)
        if common:
            self._warnings.append(f"it is given static pod {_named(list(common))}, as most nodes are")
        if rare:
            self._warnings.append(
                f"it is not given static pod {_named(rare)}, which some nodes run; put its own in the "
                "--node-type file"
            )
        return common

    def _is_on_model(self, pod: int) -> bool:
        catalog = self._catalog
        return (
            self._type.in_cluster and catalog.tags.texts[catalog.pods.array["node"][pod]] == self._type.name
        )

    def _suited(self, hosts: DaemonHosts, pod: int) -> list[str]:
        """Return the nodes that suit what a DaemonSet's pod still shows of its template.

        That is the node selector and the tolerations. The controller has replaced the node affinity.
        """
        rules = self._catalog.shape_rules[self._catalog.pods.array["shape"][pod]]
        template = PodSpec(
            node_selector=msgspec.Raw(msgspec.json.encode(rules.node_selector)),
            tolerations=msgspec.Raw(msgspec.json.encode(rules.tolerations)),
        )
        return hosts.eligible(template, served=set())


def _named(keys: list[Key]) -> str:
    return "/".join(keys[0]) + and_more(len(keys))
