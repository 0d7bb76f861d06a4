"""Containers with their requests, images and ports, and the other parts of a pod's request."""

from bench.differential.generator.dice import Dice
from bench.differential.generator.names import DONGLE, GPU, HUGEPAGES, IMAGES
from vsched.benchmark.client import Object

# The most that a LimitRange gives a container without requests.
DEFAULT_MILLICORES, DEFAULT_MIB = 50, 64


def random_containers(dice: Dice, typical_millicores: int) -> Object:
    """Return the part of a pod's spec that says what it runs and needs."""
    cpu = max(10, round(typical_millicores * dice.choice((0.25, 0.5, 0.5, 1, 1, 1, 1.5, 2.5)), -1))
    shares = {"main": 1.0}
    if dice.has("resources", 0.3):
        shares = {"main": 0.7, "helper": 0.3}
    if dice.has("resources", 0.35):
        for name in dice.some(("sidecar-a", "init-a", "sidecar-b", "init-b"), 1, 3):
            shares[name] = dice.choice((0.1, 0.2) if name.startswith("sidecar") else (0.2, 0.9, 1.3))
    spec: Object = {}
    total_cpu = total_memory = 0
    for name, share in shares.items():
        own_cpu = max(1, int(cpu * share))
        own_memory = int(own_cpu * dice.choice((0.5, 1, 2, 2, 3, 5))) + 1
        container = {"name": name, "image": _image(dice), "resources": _resources(dice, own_cpu, own_memory)}
        if name.startswith("sidecar"):
            container["restartPolicy"] = "Always"
        spec.setdefault("containers" if name in ("main", "helper") else "initContainers", []).append(
            container
        )
        total_cpu += max(own_cpu + 1, DEFAULT_MILLICORES)
        total_memory += max(own_memory, DEFAULT_MIB)
    if dice.has("resources", 0.15):
        spec["resources"] = _pod_level(dice, total_cpu, total_memory)
    elif dice.has("resources", 0.3):
        _add_scalar(dice, dice.choice([*spec["containers"], *spec.get("initContainers", [])]))
    if dice.has("ports", 0.35):
        _add_ports(dice, spec)
    return spec


def resize_status(dice: Dice, spec: Object) -> Object:
    """Return the status of a running pod whose containers do not yet have what its spec asks."""

    def amounts() -> Object:
        return {"cpu": f"{dice.choice((50, 300, 900, 1500))}m", "memory": f"{dice.choice((64, 700, 2048))}Mi"}

    def container_status(container: Object) -> Object:
        status = {"name": container["name"], "image": container["image"], "allocatedResources": amounts()}
        return status | ({"resources": {"requests": amounts()}} if dice.chance(0.85) else {})

    status: Object = {"containerStatuses": [container_status(each) for each in spec["containers"]]}
    if "initContainers" in spec:
        status["initContainerStatuses"] = [container_status(each) for each in spec["initContainers"]]
    if reason := dice.choice(("Infeasible", "Deferred", None)):
        status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    return status


def _image(dice: Dice) -> str:
    return dice.choice(list(IMAGES)) if dice.has("images") else "registry.example/app:1"


def _resources(dice: Dice, cpu: int, memory: int) -> Object:
    """Return a container's `resources`, at times in an unusual form or notation."""
    amounts = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
    if not dice.has("resources", 0.45):
        return {"requests": amounts}
    one = dice.choice(("cpu", "memory"))
    forms: list[Object] = [
        {},
        {"limits": amounts},
        {"requests": amounts, "limits": dict(amounts)},
        {"requests": {one: amounts[one]}},
        {"requests": {one: "0"}, "limits": amounts},
        {"requests": {"cpu": "0", "memory": "0"}},
        {"requests": {"cpu": f"{cpu / 1000:.3f}4", "memory": f"{memory}M"}},
        {"requests": {"cpu": f"{cpu * 1000}u", "memory": f"{memory}e6"}},
    ]
    return dice.choice(forms)


def _pod_level(dice: Dice, cpu: int, memory: int) -> Object:
    """Return pod-level resources, which must cover all that the containers request."""
    amounts = {"cpu": f"{cpu + dice.choice((0, 200))}m", "memory": f"{memory + dice.choice((0, 512))}Mi"}
    chosen = {name: amounts[name] for name in dice.some(list(amounts), 1, 2)}
    return {field: dict(chosen) for field in dice.some(("requests", "limits"), 1, 2)}


def _add_scalar(dice: Dice, container: Object) -> None:
    """Make a container ask for devices, ephemeral storage or huge pages."""
    resources = container["resources"]
    choices = {GPU: ("0", "1", "1", "2"), DONGLE: ("1", "2"), "ephemeral-storage": ("1Gi", "6Gi", "15G")}
    if resources:  # huge pages are valid only beside cpu or memory
        choices[HUGEPAGES] = ("64Mi", "256Mi")
    for name in dice.some(list(choices), 1, 2):
        amount = dice.choice(choices[name])
        resources.setdefault("limits", {})[name] = amount
        if dice.chance(0.5):
            resources.setdefault("requests", {})[name] = amount


def _add_ports(dice: Dice, spec: Object) -> None:
    """Give a pod's containers some ports, most of them on the host."""
    if host_network := dice.chance(0.2):
        spec["hostNetwork"] = True
    for number in dice.some((53, 80, 8080, 9100), 1, 2):
        port: Object = {"containerPort": number}
        if not host_network and dice.chance(0.9):
            port["hostPort"] = number
        if dice.chance(0.3):
            port["protocol"] = dice.choice(("TCP", "UDP", "SCTP"))
        if dice.chance(0.35):
            port["hostIP"] = dice.choice(("0.0.0.0", "192.0.2.1", "192.0.2.2"))
        container = dice.choice([*spec["containers"], *spec.get("initContainers", [])])
        container.setdefault("ports", []).append(port)
