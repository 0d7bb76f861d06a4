"""Makes the objects of Dynamic Resource Allocation, and pods that use them."""

from tests.live.harness import node, pod
from vsched.synthetic import parts

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"


def device_class(name="gpu", **spec):
    """Make a class of all the driver's devices."""
    spec = {"selectors": selectors(f"device.driver == '{DRIVER}'"), **spec}
    return parts.manifest(API, "DeviceClass", {"name": name}, spec=spec)


def selectors(expression):
    return [{"cel": {"expression": expression}}]


def devices(count, **fields):
    """Make devices that know their index."""
    return [{"name": f"gpu-{at}", "attributes": {"index": {"int": at}}, **fields} for at in range(count)]


def resource_slice(pool, listed, generation=1, **reach):
    """Make the only slice of a pool. By default, the node of that name reaches it."""
    whole = {"name": pool, "generation": generation, "resourceSliceCount": 1}
    spec = {"driver": DRIVER, "pool": whole, "devices": listed, **(reach or {"nodeName": pool})}
    return parts.manifest(API, "ResourceSlice", {"name": pool}, spec=spec)


def gpu_node(name, count, cores=64):
    """Make a node and its slice."""
    return node(name, cores), resource_slice(name, devices(count))


def request(name="gpu", **fields):
    return {"name": name, "exactly": {"deviceClassName": "gpu", **fields}}


def resource_claim(name, *requests, **fields):
    """Make a claim, by default for one device."""
    spec = {"devices": {"requests": list(requests or [request()]), **fields}}
    return parts.manifest(API, "ResourceClaim", {"name": name, "namespace": "default"}, spec=spec)


def allocated(claim, pool, device="gpu-0", **status):
    """Return a claim for one device as a scheduler leaves it."""
    result = {"request": "gpu", "driver": DRIVER, "pool": pool, "device": device}
    only_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pool]}]}
    allocation = {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [only_node]}}
    metadata = claim["metadata"] | {"finalizers": ["resource.kubernetes.io/delete-protection"]}
    return claim | {"metadata": metadata, "status": {"allocation": allocation, **status}}


def template(name="one"):
    """Make a template of a claim for one device."""
    metadata = {"name": name, "namespace": "default"}
    return parts.manifest(API, "ResourceClaimTemplate", metadata, spec={"spec": resource_claim("")["spec"]})


def using(*names):
    """Return the fields of a pod's spec that name these claims."""
    return {"resourceClaims": [{"name": name, "resourceClaimName": name} for name in names]}


FROM_TEMPLATE = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}


def claimant(name, *requests, **spec):
    """Make a claim and a pod of one name."""
    return resource_claim(name, *requests), pod(name, **using(name), **spec)
