"""Pods as a controller makes them, admission completes them and a kubelet reports on them."""

from random import Random

from vsched.synthetic import volumes
from vsched.synthetic.parts import manifest, node_affinity, timestamp
from vsched.synthetic.realistic.apps import PRIORITIES, App
from vsched.synthetic.realistic.metadata import digest, field_set, managed, owner, stamp, suffix
from vsched.synthetic.realistic.nodes import Host, address
from vsched.synthetic.workload import Object

_SYSTEM_NODE_CRITICAL = 2_000_001_000
_TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_NAMESPACE_FILE = {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}, "path": "namespace"}
_TOKEN = {
    "defaultMode": 420,
    "sources": [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"items": [{"key": "ca.crt", "path": "ca.crt"}], "name": "kube-root-ca.crt"}},
        {"downwardAPI": {"items": [_NAMESPACE_FILE]}},
    ],
}
_DEFAULT_TOLERATIONS = [
    {
        "effect": "NoExecute",
        "key": f"node.kubernetes.io/{state}",
        "operator": "Exists",
        "tolerationSeconds": 300,
    }
    for state in ("not-ready", "unreachable")
]
_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")


class PodMaker:
    """Makes the pods of one controller."""

    def __init__(self, rng: Random, app: App, controller: Object) -> None:
        self._rng = rng
        self._app = app
        self._names: set[str] = set()
        self._image_id = f"{app.image.rpartition(':')[0]}@sha256:{digest(rng)}"
        name = controller["metadata"]["name"]
        template = controller["spec"]["template"]
        self._metadata = {
            **template["metadata"],
            "generateName": f"{name}-",
            "ownerReferences": owner("apps/v1", app.kind, name, controller["metadata"]["uid"]),
        }
        if app.kind != "ReplicaSet":
            self._metadata["labels"] = {
                **self._metadata["labels"],
                "controller-revision-hash": suffix(rng, 10),
            }
        # What the controller manager owns in each pod, for managedFields.
        self._fields = field_set({"metadata": self._metadata, "spec": template["spec"]})
        self._spec = {
            **template["spec"],
            "enableServiceLinks": True,
            "preemptionPolicy": "PreemptLowerPriority",
            "priority": PRIORITIES.get(app.priority_class, _SYSTEM_NODE_CRITICAL),
            "serviceAccount": "default",
            "serviceAccountName": "default",
        }
        if app.kind != "DaemonSet":
            self._spec["tolerations"] = [*self._spec.get("tolerations", ()), *_DEFAULT_TOLERATIONS]

    def pending(self, ordinal: int, created: int, pinned_to: Host | None = None) -> Object:
        """Return a replica that has no node yet. A DaemonSet's pod is `pinned_to` the node that it is for."""
        name = self._name(ordinal)
        token = f"kube-api-access-{suffix(self._rng, 5)}"
        mounts: list[Object] = [{"mountPath": _TOKEN_PATH, "name": token, "readOnly": True}]
        metadata = {**self._metadata, "generation": 1, "name": name, "namespace": self._app.namespace}
        spec = {
            **self._spec,
            "containers": [{**self._spec["containers"][0], "volumeMounts": mounts}],
            "volumes": [{"name": token, "projected": _TOKEN}],
        }
        if self._app.kind == "StatefulSet":
            identity = {
                "apps.kubernetes.io/pod-index": str(ordinal),
                "statefulset.kubernetes.io/pod-name": name,
            }
            metadata["labels"] = {**metadata["labels"], **identity}
            spec.update(hostname=name, subdomain=self._app.name)
            spec["volumes"].insert(0, volumes.mount(f"data-{name}"))
            mounts.insert(0, {"mountPath": "/data", "name": "data"})
        if pinned_to:
            spec["affinity"] = node_affinity("metadata.name", "In", pinned_to.name)
        metadata["managedFields"] = [managed("kube-controller-manager", timestamp(created), self._fields)]
        status = {"phase": "Pending", "qosClass": "Burstable"}
        return stamp(self._rng, manifest("v1", "Pod", metadata, spec=spec, status=status), created)

    def start(self, pod: Object, host: Host, number: int) -> None:
        """Change a pending pod into the cluster's `number`th running one."""
        time = pod["metadata"]["creationTimestamp"]
        ip = address(128, 2 + number)
        container = pod["spec"]["containers"][0]
        report = {
            "allocatedResources": container["resources"]["requests"],
            "containerID": f"containerd://{digest(self._rng)}",
            "image": container["image"],
            "imageID": self._image_id,
            "lastState": {},
            "name": container["name"],
            "ready": True,
            "resources": container["resources"],
            "restartCount": 0,
            "started": True,
            "state": {"running": {"startedAt": time}},
            "volumeMounts": [
                {"mountPath": m["mountPath"], "name": m["name"]} for m in container["volumeMounts"]
            ],
        }
        status = {
            "conditions": [
                {"lastProbeTime": None, "lastTransitionTime": time, "status": "True", "type": kind}
                for kind in _CONDITIONS
            ],
            "containerStatuses": [report],
            "hostIP": host.address,
            "hostIPs": [{"ip": host.address}],
            "phase": "Running",
            "podIP": ip,
            "podIPs": [{"ip": ip}],
            "startTime": time,
        }
        pod["spec"]["nodeName"] = host.name
        pod["status"].update(status)
        pod["metadata"]["managedFields"].append(managed("kubelet", time, field_set({"status": status})))

    def _name(self, ordinal: int) -> str:
        """Return a pod's name: by its ordinal in a StatefulSet, and otherwise with a new random suffix."""
        prefix: str = self._metadata["generateName"]
        if self._app.kind == "StatefulSet":
            return f"{prefix}{ordinal}"
        name = prefix + suffix(self._rng, 5)
        while name in self._names:
            name = prefix + suffix(self._rng, 5)
        self._names.add(name)
        return name
