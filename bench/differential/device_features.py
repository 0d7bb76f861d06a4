"""Which features of devices each decision of a recording involves."""

from collections.abc import Iterator

from bench.differential.manifests import namespace_of
from bench.differential.pieces import as_json, found_in
from bench.differential.recording import RecordedDecision
from vsched.benchmark.client import Object

# Features that show as a piece of JSON in one of the pod's claims.
_IN_CLAIM = {
    "claims: any": '"metadata"',
    "claims: selectors": '"selectors"',
    "claims: All": '"All"',
    "claims: matchAttribute": '"matchAttribute"',
    "claims: firstAvailable": '"firstAvailable"',
    "claims: adminAccess": '"adminAccess"',
    "claims: from a template": '"ownerReferences"',
    "claims: allocated already": '"allocation"',
    "claims: distinctAttribute": '"distinctAttribute"',
    "claims: tolerations": '"tolerations"',
    "claims: capacity": '"capacity"',
}
# Features that show as a piece of JSON in a device that the pod got, or in the rest of its slice's spec.
_IN_DEVICE = {
    "devices: any": '"name"',
    "devices: by nodeSelector": '"nodeSelector"',
    "devices: for all nodes": '"allNodes"',
    "devices: perDeviceNodeSelection": '"perDeviceNodeSelection"',
    "devices: bindsToNode": '"bindsToNode"',
    "devices: tainted": '"taints"',
    "devices: with counters": '"consumesCounters"',
    "devices: shareable": '"allowMultipleAllocations"',
}
# Features that show in the pod's message.
_IN_MESSAGE = {
    "reason: no devices": "cannot allocate all claims",
    "reason: claim elsewhere": "resourceclaim not available",
    "reason: missing class": "device class",
    "reason: selector error": "CEL runtime error",
    "reason: error in preemption": 'preemption: running "DynamicResources"',
    "reason: incomplete pool": "currently being updated",
    "reason: invalid pool": "invalid",
    "reason: All breaks a constraint": "constraint would not be satisfied",
    "reason: too many devices": "exceeds the claim limit",
}
_FROM_OBJECTS = (
    *("claims: missing", "claims: shared", "claims: nominated pod", "claims: allocated anew"),
    *("claims: displaced in the batch", "claims: of a victim"),
    *("devices: a later alternative", "devices: of a victim", "devices: extended resource"),
)
ALL = frozenset(_FROM_OBJECTS).union(_IN_CLAIM, _IN_DEVICE, _IN_MESSAGE)


class DeviceFeatures:
    """Finds the features of devices in the decisions of one recording."""

    def __init__(self, objects: dict[str, dict[str, Object]]) -> None:
        """Take the recording's objects by kind, and then by namespace/name."""
        self._pods = objects.get("Pod", {})
        self._claims = objects.get("ResourceClaim", {})
        specs = (each["spec"] for each in objects.get("ResourceSlice", {}).values())
        self._devices = {
            (spec["driver"], spec["pool"]["name"], device["name"]): spec | {"devices": [device]}
            for spec in specs
            for device in spec.get("devices", [])
        }

    def of(self, decision: RecordedDecision) -> set[str]:
        """Return the names of the features that a decision involves."""
        claims = self._claims_of(decision.pod)
        devices = [self._devices.get(_device_of(result)) for result in decision.devices]
        found = found_in(_IN_CLAIM, as_json(claims)) | found_in(_IN_DEVICE, as_json(devices))
        found |= found_in(_IN_MESSAGE, decision.message or "")
        return found.union(self._from_objects(decision, claims))

    def _from_objects(self, decision: RecordedDecision, claims: list[Object]) -> Iterator[str]:
        """Yield the features that no piece of text shows."""
        given = set(map(_device_of, decision.devices))
        of_victims = [claim for victim in decision.victims for claim in self._claims_of(victim)]
        is_nominated = "nominatedNodeName" in self._pods[decision.pod].get("status", {})
        tests = {
            "claims: missing": decision.gated,
            "claims: shared": any(claim["metadata"]["name"].endswith("-shared") for claim in claims),
            "claims: nominated pod": claims and is_nominated,
            "claims: allocated anew": decision.node and not _allocated(claims) <= given,
            "claims: displaced in the batch": claims and decision.displaced,
            "claims: of a victim": of_victims,
            "devices: a later alternative": any(
                each["request"][-3:] in ("/a1", "/a2") for each in decision.devices
            ),
            "devices: of a victim": given & _allocated(of_victims),
            "devices: extended resource": any(
                each["claim"] == "<extended-resources>" for each in decision.devices
            ),
        }
        return (name for name, holds in tests.items() if holds)

    def _claims_of(self, key: str) -> list[Object]:
        """Return those of a pod's claims that exist."""
        pod = self._pods[key]
        entries = pod["spec"].get("resourceClaims", []) + pod.get("status", {}).get(
            "resourceClaimStatuses", []
        )
        keys = (f"{namespace_of(pod)}/{entry.get('resourceClaimName')}" for entry in entries)
        return [self._claims[key] for key in keys if key in self._claims]


def _allocated(claims: list[Object]) -> set[tuple[str, str, str]]:
    """Return the devices that claims have in the input."""
    allocations = (claim.get("status", {}).get("allocation", {}) for claim in claims)
    return {
        _device_of(result) for each in allocations for result in each.get("devices", {}).get("results", [])
    }


def _device_of(result: Object) -> tuple[str, str, str]:
    return result["driver"], result["pool"], result["device"]
