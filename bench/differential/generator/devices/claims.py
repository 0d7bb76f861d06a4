"""The `resourceClaims` of pods, and the claims and templates behind them."""

import copy
from typing import NamedTuple

from bench.differential.generator.devices.pools import Pools, PublishedDevice
from bench.differential.generator.devices.requests import random_claim_spec
from bench.differential.generator.dice import Dice
from bench.differential.generator.names import manifest
from bench.differential.generator.storage import mark_deleted
from bench.differential.manifests import CLAIM_FINALIZER, controlled_by, namespace_of
from vsched.benchmark.client import Object

# The ways in which a pod may come by a claim, with their weights.
_USES = {
    "template": 6,
    "made": 1.5,  # from a template, and named in the pod's status already
    "named": 1,
    "shared": 2.5,  # the pods of a workload name one claim
    "allocated": 1.5,  # an earlier attempt left it allocated
}


class Entry(NamedTuple):
    """What all pods of a workload have in one entry of `resourceClaims`."""

    name: str
    use: str
    spec: Object  # of the claim


def plan_claims(dice: Dice) -> list[Entry]:
    """Choose a workload's claims."""
    uses = [dice.weighted(_USES) if dice.has("named_claims") else "template" for _ in dice.few()]
    if uses == ["allocated"] * 2:  # which of them PostFilter frees would be chance
        uses.pop()
    fallible = dice.randrange(len(uses))
    return [
        Entry(f"c{number}", use, random_claim_spec(dice, may_fail=number == fallible))
        for number, use in enumerate(uses)
    ]


class DeviceClaimMaker:
    """Gives pods their claims, and collects the objects that those need."""

    def __init__(self, dice: Dice, pools: Pools, node_names: list[str]) -> None:
        self._dice = dice
        self._pools = pools
        self._node_names = node_names
        self._objects: dict[tuple[str, str, str], Object] = {}  # by kind, namespace and name

    @property
    def objects(self) -> list[Object]:
        """The claims and templates made so far."""
        return list(self._objects.values())

    def template_entry(self, namespace: str, workload: str, entry: Entry) -> Object:
        """Make a workload's template for an entry, and return that entry as a pod has it."""
        name = f"{workload}-{entry.name}"
        self._add("ResourceClaimTemplate", namespace, name, {"spec": entry.spec})
        return {"name": entry.name, "resourceClaimTemplateName": name}

    def give(self, pod: Object, workload: str, plan: list[Entry]) -> None:
        """Add the claims of its workload's plan to a pod. Those of a running pod are allocated."""
        pod["metadata"]["uid"] = f"uid-{pod['metadata']['name']}"
        pod["spec"]["resourceClaims"] = [self._entry(pod, workload, entry) for entry in plan]
        # Whether a pod that waits for a claim holds the room of its nomination depends on timing.
        waits = not pod["spec"].keys() & {"nodeName", "schedulingGates"}
        if waits and "nominatedNodeName" not in pod.get("status", {}) and self._dice.has("missing", 0.1):
            pod["spec"]["resourceClaims"].append(self._unusable_entry(pod))

    def add_idle_claim(self, name: str) -> None:
        """Add a claim that no pod of the cluster uses, but that holds devices."""
        claim = self._add("ResourceClaim", "lab", name, {})
        self._allocate(claim, self._dice.choice(self._node_names))
        if self._dice.chance(0.3):
            mark_deleted(claim)

    def _entry(self, pod: Object, workload: str, entry: Entry) -> Object:
        """Return one entry of a pod's `resourceClaims`, and make or reserve its claim."""
        dice = self._dice
        namespace, node = namespace_of(pod), pod["spec"].get("nodeName")
        if entry.use == "template" and not node:
            return self.template_entry(namespace, workload, entry)
        name = (
            f"{workload}-{entry.name}-shared"
            if entry.use == "shared"
            else f"{pod['metadata']['name']}-{entry.name}-x"
        )
        claim = self._add("ResourceClaim", namespace, name, entry.spec)
        if "status" not in claim and (node or entry.use == "allocated"):
            self._allocate(claim, node or dice.choice(self._node_names))
        if node or (entry.use == "allocated" and dice.chance(0.5)):
            # An allocation for a consumer that is absent from the input is kept.
            user = pod["metadata"] if node or dice.chance(0.7) else {"name": "absent", "uid": "uid-absent"}
            consumer = {"resource": "pods", "name": user["name"], "uid": user["uid"]}
            claim["status"].setdefault("reservedFor", []).append(consumer)
        if entry.use in ("template", "made"):
            claim["metadata"]["ownerReferences"] = controlled_by(pod)
            made = {"name": entry.name, "resourceClaimName": name}
            pod.setdefault("status", {}).setdefault("resourceClaimStatuses", []).append(made)
            return self.template_entry(namespace, workload, entry)
        if entry.use == "named" and dice.chance(0.3):
            claim["metadata"].pop("finalizers", None)  # so the controller leaves it allocated
        return {"name": entry.name, "resourceClaimName": name}

    def _unusable_entry(self, pod: Object) -> Object:
        """Return an entry whose claim or template is missing, or whose claim is being deleted."""
        name = f"{pod['metadata']['name']}-lost"
        fault = self._dice.choice(("no claim", "no template", "deleted"))
        if fault == "deleted":
            mark_deleted(self._add("ResourceClaim", namespace_of(pod), name, {}))
        return {
            "name": "lost",
            "resourceClaimTemplateName" if fault == "no template" else "resourceClaimName": name,
        }

    def _add(self, kind: str, namespace: str, name: str, spec: Object) -> Object:
        """Return a claim or a template, which is made unless it is there."""
        obj = manifest(kind, name, namespace, spec=copy.deepcopy(spec))
        return self._objects.setdefault((kind, namespace, name), obj)

    def _allocate(self, claim: Object, node: str) -> None:
        """Give a claim some free devices, of a node or now and then of the fabric, and a request for them."""
        dice = self._dice
        taken = self._pools.take(None if dice.has("network_pools", 0.2) else node, 2)
        admin_access = {"adminAccess": True} if dice.has("admin_access", 0.15) else {}
        device_class = taken[0].device["attributes"]["type"]["string"] if taken else "gpu"
        request = {"deviceClassName": device_class, "count": max(1, len(taken)), **admin_access}
        results = [self._result(each) | admin_access for each in taken]
        unpublished = {"request": "held", "driver": "gone.example.com", "pool": node, "device": "gone"}
        allocation: Object = {"devices": {"results": results or [unpublished]}}
        if dice.has("allocation_times"):
            allocation["allocationTimestamp"] = "2025-01-01T00:00:00Z"
        reach = taken[0].spec if taken else {"nodeName": node}
        if "nodeName" in reach:
            by_name = {"key": "metadata.name", "operator": "In", "values": [node]}
            allocation["nodeSelector"] = {"nodeSelectorTerms": [{"matchFields": [by_name]}]}
        elif "nodeSelector" in reach:
            allocation["nodeSelector"] = reach["nodeSelector"]
        claim["spec"] = {"devices": {"requests": [{"name": "held", "exactly": request}]}}
        claim["metadata"]["finalizers"] = [CLAIM_FINALIZER]
        claim["status"] = {"allocation": allocation}

    def _result(self, taken: PublishedDevice) -> Object:
        """Return the result that gives a claim a device, or a share of it."""
        device, spec = taken
        result = {
            "request": "held",
            "driver": spec["driver"],
            "pool": spec["pool"]["name"],
            "device": device["name"],
        }
        if device.get("allowMultipleAllocations"):
            amounts = {"memory": "10Gi", "bandwidth": "4G", "queues": "1"}
            result["shareID"] = f"00000000-0000-4000-8000-{self._dice.getrandbits(48):012x}"
            result["consumedCapacity"] = {name: amounts[name] for name in device["capacity"]}
        return result
