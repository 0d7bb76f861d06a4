"""Storage classes, volumes and claims."""

from typing import Any

from vsched.synthetic.parts import manifest, node_selector
from vsched.synthetic.workload import Object

DRIVER = "ebs.csi.aws.com"


def storage_class(name: str, provisioner: str = DRIVER) -> Object:
    """Return a StorageClass whose claims wait for their first consumer."""
    fields = {
        "provisioner": provisioner,
        "reclaimPolicy": "Delete",
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    return manifest("storage.k8s.io/v1", "StorageClass", {"name": name}, **fields)


def csi_node(name: str, limit: int) -> Object:
    """Return the CSINode of a node that attaches at most `limit` volumes."""
    driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": limit}}
    return manifest("storage.k8s.io/v1", "CSINode", {"name": name}, spec={"drivers": [driver]})


def csi_source(number: int) -> Object:
    """Return the fields of a volume's spec that make it the CSI volume of this number."""
    return {"csi": {"driver": DRIVER, "volumeHandle": f"vol-{number:017x}"}}


def reachable_from(key: str, value: str) -> Object:
    """Return the fields of a volume's spec that confine it to the nodes with a label."""
    return {"nodeAffinity": {"required": node_selector(key, "In", value)}}


def mount(claim_name: str) -> Object:
    """Return the entry of a pod's `volumes` for a claim."""
    return {"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}


def claim(name: str, class_name: str, gibibytes: int, namespace: str = "default") -> Object:
    """Return a claim that is not bound."""
    spec = {**_common(class_name), "resources": {"requests": {"storage": f"{gibibytes}Gi"}}}
    metadata = {"name": name, "namespace": namespace}
    return manifest("v1", "PersistentVolumeClaim", metadata, spec=spec, status={"phase": "Pending"})


def volume(name: str, class_name: str, gibibytes: int, **fields: Any) -> Object:
    """Return an available PersistentVolume, with these further fields in its spec."""
    spec = {**_common(class_name), "capacity": {"storage": f"{gibibytes}Gi"}, **fields}
    return manifest("v1", "PersistentVolume", {"name": name}, spec=spec, status={"phase": "Available"})


def bind(pvc: Object, pv: Object) -> tuple[Object, Object]:
    """Bind a claim and a volume in place, as the volume controller would, and return them."""
    metadata = pvc["metadata"]
    metadata["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    pvc["spec"]["volumeName"] = pv["metadata"]["name"]
    pvc["status"] = {"phase": "Bound", "accessModes": ["ReadWriteOnce"], "capacity": pv["spec"]["capacity"]}
    reference = {key: metadata[key] for key in ("namespace", "name", "uid") if key in metadata}
    pv["spec"]["claimRef"] = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", **reference}
    pv["status"] = {"phase": "Bound"}
    return pvc, pv


def _common(class_name: str) -> Object:
    return {"accessModes": ["ReadWriteOnce"], "storageClassName": class_name, "volumeMode": "Filesystem"}
