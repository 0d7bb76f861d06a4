"""The ResourceSlices of a cluster.

Without the feature "overlap", the devices of one class that reach a node are all in one slice.
"""

from typing import NamedTuple

from bench.differential.generator.devices.classes import FABRIC_DRIVER, GPU_DRIVER, NIC_DRIVER
from bench.differential.generator.devices.devices import (
    fabric_devices,
    random_gpus,
    random_nics,
    random_partitions,
    share_counters,
)
from bench.differential.generator.dice import Dice
from bench.differential.generator.names import RACK, ZONE, ZONES, manifest, requirement
from vsched.benchmark.client import Object


class PublishedDevice(NamedTuple):
    """A device, and the spec of its slice."""

    device: Object
    spec: Object


class Pools:
    """Builds the `slices` of a cluster, and hands out their devices to claims that are allocated already."""

    def __init__(self, dice: Dice, node_names: list[str]) -> None:
        self._dice = dice
        self.slices: list[Object] = []
        self._free: list[PublishedDevice] = []
        faulty, *others = dice.sample(node_names, len(node_names))
        self._add_faulty_node(faulty, others)
        for node in others:
            if dice.chance(0.9):
                self._add_gpus(node)
            if dice.chance(0.7):
                self._add_pool(NIC_DRIVER, node, [{"nodeName": node, "devices": random_nics(dice)}])
        if dice.has("network_pools"):
            self._add_fabric(node_names)
        dice.shuffle(self.slices)

    def take(self, node: str | None, count: int) -> list[PublishedDevice]:
        """Take up to `count` devices of one type: a node's own, or with None, some that several reach."""
        local = [each for each in self._free if each.spec.get("nodeName") == node]
        if not local:
            return []
        spec = self._dice.choice(local).spec
        taken = self._dice.some([each for each in local if each.spec is spec], 1, count)
        self._free = [each for each in self._free if each not in taken]
        return taken

    def _add_faulty_node(self, node: str, others: list[str]) -> None:
        """Give a node GPUs alone, in a pool that has the cluster's fault, if that is one of pools."""
        dice = self._dice
        gpus = random_gpus(dice, mixed_models=dice.has("mixed_models"))
        specs: list[Object] = [{"nodeName": node, "devices": gpus}]
        if dice.has("invalid_pool"):
            twin = dice.choice(gpus)
            if dice.has("partitions", 0.5):
                twin["consumesCounters"] = [{"counterSet": "absent", "counters": {"engines": {"value": "1"}}}]
            else:
                specs.append({"nodeName": node, "devices": [twin]})
        if others and dice.has("incomplete_pool", 0.4):
            # A pool on two nodes, which 1.34 finds incomplete on each.
            second = others.pop()
            specs.append({"nodeName": second, "devices": random_partitions(dice)})
            self._add_pool(GPU_DRIVER, node, specs)
        else:
            self._add_pool(GPU_DRIVER, node, specs, missing=dice.has("incomplete_pool"))

    def _add_gpus(self, node: str) -> None:
        """Give a node a pool of GPUs, perhaps with partitions, in one slice or several."""
        dice = self._dice
        gpus = random_gpus(dice, mixed_models=False)
        partitions = random_partitions(dice) if dice.chance(0.55) else []
        devices = gpus + partitions
        cut = dice.randrange(len(devices)) if dice.has("overlap") else dice.choice((0, len(gpus)))
        specs: list[Object] = [{"devices": part} for part in (devices[:cut], devices[cut:]) if part]
        if partitions and dice.has("partitions", 0.8):
            specs.append({"sharedCounters": share_counters(dice, devices)})
        self._add_pool(GPU_DRIVER, node, [{"nodeName": node, **spec} for spec in specs])

    def _add_fabric(self, node_names: list[str]) -> None:
        """Add pools of links for racks and perhaps zones, and one of seats that every node reaches."""
        dice = self._dice
        domains = [(RACK, f"rack-{number}") for number in dice.some(range(5), 2, 5)]
        if dice.has("overlap"):
            domains += [(ZONE, zone) for zone in dice.some(ZONES, 1, 2)]
        for key, value in domains:
            links = fabric_devices(dice, "link", dice.randint(2, 5))
            spec = {"nodeSelector": _node_selector(key, value), "devices": links}
            self._add_pool(FABRIC_DRIVER, value, [spec])
        # 70 are more than a word of bits holds, and than a slice may have with gated fields.
        seats = fabric_devices(dice, "seat", dice.choice((3, 8, 20, 70)))
        halves = [seats[:35], seats[35:]] if dice.has("overlap") or dice.has("device_taints") else [seats]
        self._add_pool(
            FABRIC_DRIVER, "seats", [{"allNodes": True, "devices": each} for each in halves if each]
        )
        if dice.has("node_selection"):
            links = fabric_devices(dice, "link", dice.randint(3, 6))
            for link in links:
                reaches: list[Object] = [
                    {"nodeName": dice.choice(node_names)},
                    {"nodeSelector": _node_selector(ZONE, dice.choice(ZONES))},
                    {"allNodes": True},
                ]
                link |= dice.choice(reaches)
            self._add_pool(FABRIC_DRIVER, "mesh", [{"perDeviceNodeSelection": True, "devices": links}])

    def _add_pool(self, driver: str, name: str, specs: list[Object], *, missing: bool = False) -> None:
        """Publish a pool with a slice for each spec, and perhaps a slice of an older generation."""
        dice = self._dice
        pool = {"name": name, "generation": dice.randint(2, 11), "resourceSliceCount": len(specs) + missing}
        specs = [{"driver": driver, "pool": pool, **spec} for spec in specs]
        self._free += [PublishedDevice(device, spec) for spec in specs for device in spec.get("devices", [])]
        if dice.has("generations", 0.4):
            outdated = [{**device, "name": f"old-{device['name']}"} for device in specs[0]["devices"][:2]]
            older = {**pool, "generation": dice.randrange(pool["generation"]), "resourceSliceCount": 1}
            specs.append({**specs[0], "pool": older, "devices": outdated + specs[0]["devices"][:1]})
        # Neither counting nor the order of input may pass for the order of names.
        for number, spec in zip(dice.sample(range(8, 13), len(specs)), specs, strict=True):
            self.slices.append(manifest("ResourceSlice", f"{name}-{driver}-{number}", spec=spec))


def _node_selector(key: str, value: str) -> Object:
    return {"nodeSelectorTerms": [{"matchExpressions": [requirement(key, "In", value)]}]}
