"""Nodes of a few sizes, so that ties on score are common."""

from bench.differential.generator.dice import Dice
from bench.differential.generator.names import (
    BETA_ZONE,
    DONGLE,
    GPU,
    HOSTNAME,
    HUGEPAGES,
    IMAGES,
    NODE_LABELS,
    RACK,
    REGION,
    TAINTS,
    ZONE,
    ZONES,
    manifest,
)
from vsched.benchmark.client import Object

# (millicores, MiB)
_SIZES = ((2000, 4096), (3920, 7600), (4000, 16384), (6000, 12288), (7910, 14900), (8000, 32768))


def random_nodes(dice: Dice, count: int) -> list[Object]:
    """Return nodes of up to four sizes, in two to four zones."""
    sizes = dice.some(_SIZES, 1, 4)
    zones = ZONES[: dice.randint(2, 4)]
    # Unpadded numbers in no order: neither counting nor input order may pass for bytewise order.
    return [
        _node(dice, f"n-{number}", dice.choice(sizes), zones) for number in dice.sample(range(count), count)
    ]


def millicores(node: Object) -> int:
    """Return the CPU capacity of a generated node."""
    return int(node["status"]["capacity"]["cpu"].removesuffix("m"))


def _node(dice: Dice, name: str, size: tuple[int, int], zones: tuple[str, ...]) -> Object:
    """Return a node, which may be tainted or cordoned, have images, or state only its capacity."""
    node = manifest("Node", name, spec={}, status={"capacity": _capacity(dice, *size)})
    node["metadata"]["labels"] = _labels(dice, name, dice.choice(zones))
    if not dice.has("resources", 0.1):
        node["status"]["allocatable"] = dict(node["status"]["capacity"])
    if dice.has("taints", 0.4):
        effects = {"NoSchedule": 2, "NoExecute": 1, "PreferNoSchedule": 4.0}
        node["spec"]["taints"] = [
            {"key": key, **({"value": value} if value else {}), "effect": dice.weighted(effects)}
            for key, value in dict(dice.some(TAINTS, 1, 3)).items()
        ]
    if dice.has("taints", 0.07):
        node["spec"]["unschedulable"] = True
    if dice.has("images", 0.8):
        node["status"]["images"] = [
            {"names": list(names), "sizeBytes": size * 2**20 + 12_345}
            for names, size in dice.some(list(IMAGES.values()), 1, 3)
        ]
    return node


def _capacity(dice: Dice, cpu: int, memory: int) -> Object:
    """Return a node's capacity, which may include further resources or allow few pods."""
    capacity = {"cpu": f"{cpu}m", "memory": f"{memory}Mi", "pods": "110"}
    if dice.has("resources", 0.15):
        capacity["pods"] = str(dice.randint(3, 8))
    for resource, share, amounts in (
        ("ephemeral-storage", 0.85, ("20Gi", "50G")),
        (GPU, 0.45, ("0", "2", "4", "8")),
        (DONGLE, 0.4, ("1", "3", "10")),
        (HUGEPAGES, 0.5, ("256Mi", "1Gi")),
    ):
        if dice.has("resources", share):
            capacity[resource] = dice.choice(amounts)
    return capacity


def _labels(dice: Dice, name: str, zone: str) -> Object:
    """Return a node's labels. Any of them may be missing, even the hostname."""
    labels = {key: dice.choice(values) for key, values in NODE_LABELS.items() if dice.chance(0.85)}
    if dice.chance(0.98):
        labels[HOSTNAME] = name
    if dice.chance(0.92):
        labels |= {ZONE: zone, REGION: zone[:-2]}
    if dice.chance(0.08):
        labels[BETA_ZONE] = zone
    if dice.chance(0.8):
        labels[RACK] = f"rack-{dice.randrange(5)}"
    if dice.has("volumes", 0.9):  # what the CSI drivers of migrated volumes go by
        labels |= {"topology.ebs.csi.aws.com/zone": zone, "topology.gke.io/zone": zone}
    return labels
