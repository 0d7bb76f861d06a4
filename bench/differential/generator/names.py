"""The small vocabulary that all of a cluster shares, so that selectors often match."""

from vsched.benchmark.client import Object
from vsched.objects.kinds import KINDS

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
RACK = "example.com/rack"
ZONES = ("north-1-a", "north-1-b", "north-1-c", "south-1-a")

GPU = "nvidia.com/gpu"
DONGLE = "example.com/dongle"
HUGEPAGES = "hugepages-2Mi"

NAMESPACES = {"default": {}, "shop": {"team": "sales", "env": "prod"}, "lab": {"team": "research"}}
POD_LABELS = {
    "app": ("web", "db", "cache", "queue", "batch"),
    "tier": ("front", "back"),
    "revision": ("r1", "r2"),
}
NODE_LABELS = {
    "disk": ("ssd", "hdd"),
    "pool": ("blue", "green", "red"),
    "generation": ("3", "5", "12", "new"),
}
TAINTS = (("dedicated", "batch"), ("dedicated", "db"), ("spot", ""), ("maintenance", "soon"))

# By the name that a pod gives an image: the names that a node lists it under, and its size in MiB.
IMAGES = {
    "registry.example/app:1": (("registry.example/app:1",), 310),
    "registry.example/model": (("registry.example/model:latest", "registry.example/model:7"), 2400),
    "registry.example:5000/tool": (("registry.example:5000/tool:latest",), 870),
    "registry.example/tiny:2": (("registry.example/tiny:2",), 12),
    "proxy": (("registry.example/library/proxy:latest",), 640),
}


def manifest(kind: str, name: str, namespace: str | None = None, **fields: object) -> Object:
    """Return an object of a kind, with these top-level fields."""
    metadata = {"name": name} if namespace is None else {"name": name, "namespace": namespace}
    return {"apiVersion": KINDS[kind].api_versions[0], "kind": kind, "metadata": metadata, **fields}


def requirement(key: str, operator: str, *values: str) -> Object:
    """Return one requirement of a label selector or a node selector."""
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}
