"""A stand-in for the resourceclaim controller, which also reads the devices that pods were given.

The real one would take a parked pod for a finished one, and delete its claims.
"""

from bench.differential.manifests import CLAIM_FINALIZER, controlled_by, key_of, namespace_of
from bench.differential.oracle.log import SchedulerLog
from bench.differential.oracle.stage import StagedCluster
from vsched.benchmark.client import LoopbackClient, Object, collection_path

_EXTENDED = "<extended-resources>"  # kube-scheduler's name for the claim that it makes itself
_NOT_MADE = "<not made>"  # no claim can have this name

# Changes to claims reach kube-scheduler in order, so once it logs one to this claim, it has all before.
_MARKER: Object = {
    "apiVersion": "resource.k8s.io/v1",
    "kind": "ResourceClaim",
    "metadata": {"namespace": "kube-system", "name": "vsched-marker"},
}


class ClaimController:
    """Follows the ResourceClaims through a batch. Each method returns once kube-scheduler is up to date."""

    def __init__(self, api: LoopbackClient, log: SchedulerLog, stage: StagedCluster) -> None:
        self._api = api
        self._log = log
        self._claims = {key_of(claim): claim for claim in stage.of_kind("ResourceClaim")}  # as last seen
        self._marks = 0  # changes to the marker so far
        self.deallocations = 0  # by PostFilter, so far
        if self._claims:
            self._settle()

    def lacks_claim(self, pod: Object) -> bool:
        """Return whether one of a pod's claims is missing or being deleted."""
        claims = [self._claims.get(key) for key in _claim_keys(pod).values()]
        return any(not claim or "deletionTimestamp" in claim["metadata"] for claim in claims)

    def note_attempt(self, pod: Object) -> None:
        """Read what an attempt did to a pod's claims. One that failed can only have deallocated."""
        is_bound = "nodeName" in pod["spec"]
        keys = [key for key in _claim_keys(pod).values() if is_bound or self._is_allocated(key)]
        for key in keys:
            namespace, _, name = key.partition("/")
            self._claims[key] = self._api.request(
                "GET", f"{collection_path('ResourceClaim', namespace)}/{name}"
            )
            self.deallocations += not self._is_allocated(key)
        if keys:
            self._settle()

    def devices(self, pod: Object) -> list[dict[str, str]]:
        """Return the devices of a bound pod, in the order of its claims and their results."""
        return [
            {"claim": name, **{field: result[field] for field in ("request", "driver", "pool", "device")}}
            for name, key in _claim_keys(pod).items()
            for result in self._claims[key]["status"]["allocation"].get("devices", {}).get("results", [])
        ]

    def release(self, pods: list[Object]) -> None:
        """Take pods that are gone off their claims, and deallocate a claim that this leaves without any."""
        gone = {pod["metadata"]["uid"] for pod in pods}
        for key, claim in self._claims.items():
            consumers = claim["status"].get("reservedFor", [])
            left = [consumer for consumer in consumers if consumer["uid"] not in gone]
            if left != consumers:
                status: Object = {"reservedFor": left}
                if not left and CLAIM_FINALIZER in claim["metadata"].get("finalizers", []):
                    status["allocation"] = None
                self._claims[key] = self._api.patch_status(claim, status)
                self._settle()

    def hand_over(self, new: Object) -> None:
        """Give a pod that was created again the claims that its status names."""
        if statuses := new["status"].get("resourceClaimStatuses"):
            for status in statuses:
                claim = self._claims[f"{namespace_of(new)}/{status['resourceClaimName']}"]
                self._api.patch(claim, {"metadata": {"ownerReferences": controlled_by(new)}})
            self._settle()
            # kube-scheduler may be holding the pod back as no owner, and a new owner is no event to it.
            for value in (None, statuses):
                self._api.patch_status(new, {"resourceClaimStatuses": value})

    def _is_allocated(self, key: str) -> bool:
        return "allocation" in self._claims[key]["status"]

    def _settle(self) -> None:
        """Wait until kube-scheduler has every change to a claim so far."""
        self._log.skip()
        if self._marks:
            self._api.patch(_MARKER, {"metadata": {"annotations": {"marks": str(self._marks)}}})
        else:
            self._api.request("POST", collection_path("ResourceClaim", namespace_of(_MARKER)), _MARKER)
        self._marks += 1
        self._log.wait_for_resource_claim(key_of(_MARKER))


def _claim_keys(pod: Object) -> dict[str, str]:
    """Return the namespace/name of each claim of a pod, by the pod's own name for it."""
    status = pod["status"]
    made = {each["name"]: each.get("resourceClaimName") for each in status.get("resourceClaimStatuses", [])}
    names = {
        entry["name"]: entry.get("resourceClaimName") or made.get(entry["name"], _NOT_MADE)
        for entry in pod["spec"].get("resourceClaims", [])
    }
    names[_EXTENDED] = status.get("extendedResourceClaimStatus", {}).get("resourceClaimName")
    return {own: f"{namespace_of(pod)}/{name}" for own, name in names.items() if name}
