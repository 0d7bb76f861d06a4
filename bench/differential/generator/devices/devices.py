"""The devices that the drivers publish: GPUs and their partitions, NICs, and those of a fabric."""

from bench.differential.generator.devices.classes import GPU_DRIVER, PCIE_ROOT
from bench.differential.generator.dice import Dice
from vsched.benchmark.client import Object

TAINTS = (("example.com/unhealthy", "ecc"), ("example.com/unhealthy", "heat"), ("reserved", ""))

_MODELS = {"A100": "40Gi", "H100": "80Gi", "L4": "24G"}  # with their memory
_DRIVER_VERSIONS = ("535.104.5", "550.0.0-rc.1", "550.54.15", "570.86.10")
_BANDWIDTH_POLICIES: tuple[Object | None, ...] = (
    None,
    {"default": "2G", "validRange": {"min": "1G"}},
    {"default": "2G", "validRange": {"min": "2G", "max": "6G", "step": "2G"}},
    {"default": "1G", "validValues": ["1G", "4G", "5G"]},
)


def random_gpus(dice: Dice, *, mixed_models: bool) -> list[Object]:
    """Return the GPUs of one node, in an order that may not be that of their names."""
    model, version, count = (
        dice.choice(list(_MODELS)),
        dice.choice(_DRIVER_VERSIONS),
        dice.choice((2, 4, 6, 6)),
    )
    gpus = []
    for index in range(count):
        numa = index * 2 // count
        gpu = _device(dice, "gpu", index, model=model, index=index, numa=numa)
        attributes = gpu["attributes"]
        attributes["driverVersion"] = {"version": version}
        attributes["firmware"] = _attribute("3" if dice.chance(0.08) else dice.choice((2, 3, 3)))
        if dice.chance(0.9):
            attributes["ecc"] = {"bool": dice.chance(0.8)}
        if dice.chance(0.95):
            attributes[PCIE_ROOT] = {"string": f"pci0000:0{numa}"}
        if dice.chance(0.15):
            attributes[f"{GPU_DRIVER}/numa"] = attributes.pop("numa")
        gpu["capacity"] = {"memory": {"value": _MODELS[model]}}
        if dice.has("shared_devices", 0.2):
            gpu["allowMultipleAllocations"] = True
        gpus.append(gpu)
    if mixed_models:
        gpus[-1]["attributes"]["model"] = {"string": "T4"}
    if dice.chance(0.3):
        dice.shuffle(gpus)
    return gpus


def random_partitions(dice: Dice) -> list[Object]:
    """Return partitions of a node's first two GPUs."""
    partitions = []
    for index in range(dice.randint(2, 5)):
        size = dice.choice((1, 1, 2))
        partitions.append(_device(dice, "mig", index, profile=f"{size}g", parent=f"gpu-{dice.randrange(2)}"))
        partitions[-1]["capacity"] = {"memory": {"value": f"{10 * size}Gi"}}
    return partitions


def share_counters(dice: Dice, devices: list[Object]) -> list[Object]:
    """Make a node's first two GPUs and their partitions consume counters, and return the counter sets."""
    counter_sets = {
        name: {"engines": {"value": str(dice.randint(2, 4))}, "memory": {"value": "40Gi"}}
        for name in ("gpu-0", "gpu-1")
    }
    for device in devices:
        if parent := device["attributes"].get("parent"):
            engines = {"value": device["attributes"]["profile"]["string"].removesuffix("g")}
            counters = {"engines": engines, "memory": dict(device["capacity"]["memory"])}
            device["consumesCounters"] = [{"counterSet": parent["string"], "counters": counters}]
        elif whole := counter_sets.get(device["name"]):
            device["consumesCounters"] = [{"counterSet": device["name"], "counters": whole}]
    return [{"name": name, "counters": counters} for name, counters in counter_sets.items()]


def random_nics(dice: Dice) -> list[Object]:
    """Return the NICs of one node, whose bandwidth several claims may share."""
    nics = []
    for index in range(dice.randint(1, 4)):
        nic = _device(dice, "nic", index, ifName=f"eth{index}", rdma=dice.chance(0.6))
        if dice.chance(0.85):
            nic["attributes"][PCIE_ROOT] = {"string": f"pci0000:0{dice.randrange(2)}"}
        nic["capacity"] = {"bandwidth": {"value": dice.choice(("6G", "10G"))}}
        if dice.has("shared_devices", 0.75):
            nic["allowMultipleAllocations"] = True
            if policy := dice.choice(_BANDWIDTH_POLICIES):
                nic["capacity"]["bandwidth"]["requestPolicy"] = policy
            if dice.chance(0.3):
                nic["capacity"]["queues"] = {"value": "3", "requestPolicy": {"default": "1"}}
        nics.append(nic)
    return nics


def fabric_devices(dice: Dice, device_type: str, count: int) -> list[Object]:
    """Return devices for a pool that several nodes reach."""
    devices = [_device(dice, device_type, lane, lane=lane, switch=dice.randrange(2)) for lane in range(count)]
    for device in devices:
        if dice.has("node_selection", 0.2):
            device["bindsToNode"] = True
    return devices


def _device(dice: Dice, device_type: str, number: int, **attributes: str | int) -> Object:
    """Return a device, which may be tainted."""
    device: Object = {
        "name": f"{device_type}-{number}",
        "attributes": {
            name: _attribute(value) for name, value in {"type": device_type, **attributes}.items()
        },
    }
    if dice.has("device_taints", 0.25):
        device["taints"] = [
            {"key": key, "value": value, "effect": dice.choice(("NoSchedule", "NoExecute", "None"))}
            for key, value in dice.some(TAINTS, 1, 2)
        ]
    return device


def _attribute(value: str | int) -> Object:
    return {{str: "string", int: "int", bool: "bool"}[type(value)]: value}
