"""The drivers of generated devices, their classes, and the selectors that requests may add."""

from bench.differential.generator.dice import Dice
from bench.differential.generator.names import DONGLE, GPU, manifest
from vsched.benchmark.client import Object

GPU_DRIVER, NIC_DRIVER, FABRIC_DRIVER = "gpu.example.com", "nic.example.com", "fabric.example.com"
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"

_GPU, _NIC, _FABRIC = (f"device.attributes['{each}']" for each in (GPU_DRIVER, NIC_DRIVER, FABRIC_DRIVER))
_MEMORY = f"device.capacity['{GPU_DRIVER}'].memory"

# Each class is named after the attribute `type` of its devices.
DRIVERS = {
    "gpu": GPU_DRIVER,
    "mig": GPU_DRIVER,
    "nic": NIC_DRIVER,
    "link": FABRIC_DRIVER,
    "seat": FABRIC_DRIVER,
}
# For each class, expressions that fail on none of its devices.
SELECTORS = {
    "gpu": (
        f"{_GPU}.model == 'A100'",
        f"{_GPU}.model.lowerAscii().matches('^[ah]100$')",
        f"{_GPU}.model in ['H100', 'L4']",
        f"{_GPU}.index <= 2",
        f"{_GPU}.index % 2 == 1",
        f"{_GPU}.numa == 0",
        f"{_GPU}.numa != 0",
        f"{_GPU}.driverVersion.compareTo(semver('550.0.0')) >= 0",
        f"{_GPU}.driverVersion.isLessThan(semver('570.1.0'))",
        f"{_MEMORY}.compareTo(quantity('40Gi')) >= 0",
        f"{_MEMORY}.isLessThan(quantity('80G'))",
        f"has({_GPU}.ecc) && {_GPU}.ecc",
        f"{_GPU}.?ecc.orValue(true)",
        f"cel.bind(gpu, {_GPU}, gpu.index > 0 && gpu.model != 'L4')",
    ),
    "mig": (
        f"{_GPU}.profile == '1g'",
        f"{_GPU}.profile.startsWith('2')",
        f"{_MEMORY}.isGreaterThan(quantity('10Gi'))",
    ),
    "nic": (
        f"{_NIC}.rdma",
        f"{_NIC}.rdma == false",
        f"int({_NIC}.ifName.substring(3, 4)) < 2",
        "'pcieRoot' in device.attributes['resource.kubernetes.io']",
    ),
    "link": (f"{_FABRIC}.lane >= 1", f"{_FABRIC}.lane != 2"),
    "seat": (f"{_FABRIC}.lane > 1", f"{_FABRIC}.lane < 2 || {_FABRIC}.lane > 65"),
}
# These fail on a GPU that lacks `ecc`, or whose `firmware` is text.
FAILING_SELECTORS = (f"{_GPU}.ecc", f"{_GPU}.firmware > 2", f"{_GPU}.index < 2 || {_GPU}.ecc == true")
FAILING_CLASS = "checked-gpu"
# This matches the devices of every driver, so only a cluster with the feature "overlap" asks for it.
ANY_CLASS = "any"
# The extended resources that a class may answer for.
EXTENDED_RESOURCES = {"gpu": GPU, "nic": DONGLE}


def selectors(*expressions: str) -> list[Object]:
    """Return the `selectors` of a class or a request."""
    return [{"cel": {"expression": expression}} for expression in expressions]


def random_classes(dice: Dice) -> list[Object]:
    """Return a class for each type of device, one that may fail, and one without selectors."""
    specs: dict[str, Object] = {ANY_CLASS: {}}
    for name, driver in DRIVERS.items():
        tests = f"device.driver == '{driver}'", f"device.attributes['{driver}'].type == '{name}'"
        specs[name] = {"selectors": selectors(*tests) if dice.chance(0.5) else selectors(" && ".join(tests))}
    specs[FAILING_CLASS] = {
        "selectors": specs["gpu"]["selectors"] + selectors(dice.choice(FAILING_SELECTORS))
    }
    for name, resource in EXTENDED_RESOURCES.items():
        if dice.has("extended_resources", 0.85):
            specs[name]["extendedResourceName"] = resource
    return [manifest("DeviceClass", name, spec=spec) for name, spec in specs.items()]
