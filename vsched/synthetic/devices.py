"""A workload whose pods ask for GPUs through Dynamic Resource Allocation."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from vsched.synthetic.parts import manifest, node, node_name, pod, pod_spec
from vsched.synthetic.workload import Object, Workload

API_VERSION = "resource.k8s.io/v1"
_DRIVER = "gpu.example.com"
_GPUS_PER_NODE = 8
_PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
_ATTRIBUTES, _CAPACITY = f"device.attributes['{_DRIVER}']", f"device.capacity['{_DRIVER}']"


class _Product(NamedTuple):
    """A model of GPU."""

    name: str
    gibibytes: int
    compute_capability: str


# In each of these, a value is its key's weight in a random choice.
_PRODUCTS = {
    _Product("Lark 24GB", 24, "8.9.0"): 1,
    _Product("Heron 40GB", 40, "8.0.0"): 1,
    _Product("Condor 80GB", 80, "9.0.0"): 2,
    _Product("Condor 144GB", 144, "9.0.0"): 1,
}
_COUNTS = {1: 12, 2: 5, 4: 3, 8: 1}
# By name: a selector in one of the forms that drivers' own examples use, and its weight.
_SELECTORS = {
    "small": (f"{_CAPACITY}.memory.compareTo(quantity('20Gi')) >= 0", 6),
    "large": (f"{_CAPACITY}.memory.isGreaterThan(quantity('32Gi'))", 4),
    "modern": (f"{_ATTRIBUTES}.computeCapability.compareTo(semver('8.9.0')) >= 0", 3),
    "condor": (f"{_ATTRIBUTES}.productName.lowerAscii().matches('^condor')", 4),
    "heron": (f"{_ATTRIBUTES}.productName == 'Heron 40GB'", 1),
    "lark": (f"{_ATTRIBUTES}.productName.startsWith('Lark')", 2),
}
# By a number of GPUs: the attribute that so many can have in common.
_ALIGNED_BY = {2: _PCIE_ROOT, 4: f"{_DRIVER}/numaNode"}


def _dra(rng: Random, nodes: int, pods: int) -> Iterator[Object]:
    """Yield nodes with GPUs of one model each, and pods that claim some, each after its template."""
    selectors = _selectors(f"device.driver == '{_DRIVER}' && {_ATTRIBUTES}.type == 'gpu'")
    yield manifest(API_VERSION, "DeviceClass", {"name": _DRIVER}, spec={"selectors": selectors})
    for index in range(nodes):
        yield node(index, 96_000, 1024 * 1024)
        yield _slice(node_name(index), *rng.choices(list(_PRODUCTS), list(_PRODUCTS.values())))
    specs: dict[str, Object] = {}  # by the name of a template
    for index in range(pods):
        (selector,) = rng.choices(list(_SELECTORS), [weight for _, weight in _SELECTORS.values()])
        (count,) = rng.choices(list(_COUNTS), list(_COUNTS.values()))
        aligned_by = rng.choice((None, _ALIGNED_BY.get(count)))
        name = f"{selector}-x{count}{'-aligned' if aligned_by else ''}"
        if name not in specs:
            yield _template(name, _SELECTORS[selector][0], count, aligned_by)
            claims = [{"name": "gpus", "resourceClaimTemplateName": name}]
            specs[name] = pod_spec(name, 8000 * count, 64 * 1024 * count, resourceClaims=claims)
            specs[name]["containers"][0]["resources"]["claims"] = [{"name": "gpus"}]
        yield pod(f"p-{index}", name, specs[name])


def _selectors(expression: str) -> list[Object]:
    return [{"cel": {"expression": expression}}]


def _slice(host: str, product: _Product) -> Object:
    """Return a node's GPUs. Each two share a PCIe root, and each four a NUMA node."""
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {
                "type": {"string": "gpu"},
                "uuid": {"string": f"GPU-{host}-{index}"},
                "productName": {"string": product.name},
                "computeCapability": {"version": product.compute_capability},
                "driverVersion": {"version": "570.86.15"},
                "numaNode": {"int": index // 4},
                _PCIE_ROOT: {"string": f"pci0000:{index // 2:02x}"},
            },
            "capacity": {"memory": {"value": f"{product.gibibytes}Gi"}},
        }
        for index in range(_GPUS_PER_NODE)
    ]
    pool = {"name": host, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": _DRIVER, "nodeName": host, "pool": pool, "devices": devices}
    return manifest(API_VERSION, "ResourceSlice", {"name": f"{host}-{_DRIVER}"}, spec=spec)


def _template(name: str, expression: str, count: int, aligned_by: str | None) -> Object:
    """Return a ResourceClaimTemplate for some GPUs, which may have to agree in an attribute."""
    exactly = {"deviceClassName": _DRIVER, "count": count, "selectors": _selectors(expression)}
    devices: Object = {"requests": [{"name": "gpu", "exactly": exactly}]}
    if aligned_by:
        devices["constraints"] = [{"matchAttribute": aligned_by}]
    metadata = {"name": name, "namespace": "default"}
    return manifest(API_VERSION, "ResourceClaimTemplate", metadata, spec={"spec": {"devices": devices}})


WORKLOADS = {
    "dra": Workload(
        "Nodes with 8 GPUs, and pods that claim 1 to 8 by CEL selectors and constraints", _dra, pods=20_000
    )
}
