"""Stand-ins for the kubelets and for a volume provisioner. They run no container and admit every pod."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from bench.differential.controllers.pods import is_finished, is_terminating, node_of
from bench.differential.controllers.real.api import Api, manifest
from bench.differential.generator.names import ZONE
from vsched.benchmark.client import ApiError, Object

# A template's annotation: the exit code of its pods when they are deleted, if not 143, which SIGTERM gives.
EXIT_CODE = "example.com/exit-code"

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_HEARTBEAT_SECONDS = 3.0
# Pods start and end long ago, so that a Job's back-off after a failure is over at once.
_LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


class Kubelets:
    """Starts the pods that are bound, ends those that are deleted, and provisions volumes."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self.lost: set[str] = set()  # the nodes whose kubelets do nothing
        self.beating: list[str] = []  # the nodes whose Leases are renewed
        self._last_beat = 0.0
        self._seconds = 0

    def sync(self, pods: list[Object]) -> None:
        """Do what is due for these pods."""
        for pod in pods:
            if node_of(pod) is None or node_of(pod) in self.lost:
                continue
            with _unless_outdated():
                if is_terminating(pod):
                    self._finish_deletion(pod)
                elif "startTime" not in pod["status"]:
                    self.run(pod, ready=True)

    def run(self, pod: Object, *, ready: bool) -> None:
        """Report that a pod's containers run."""
        self._report(pod, "Running", ready, {"running": {"startedAt": self._tick()}})

    def hold(self, pod: Object) -> None:
        """Report that a pod's containers are still being created."""
        self._report(pod, "Pending", False, {"waiting": {"reason": "ContainerCreating"}})

    def end(self, pod: Object, exit_code: int) -> None:
        """Report that a pod's containers have exited."""
        state = {"terminated": {"exitCode": exit_code, "finishedAt": self._tick()}}
        self._report(pod, "Failed" if exit_code else "Succeeded", False, state)

    def beat(self) -> int:
        """Renew the Leases if that is due, and return how many were written."""
        if time.monotonic() - self._last_beat < _HEARTBEAT_SECONDS:
            return 0
        self._last_beat = time.monotonic()
        spec = {"renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}
        for node in self.beating:
            self._api.apply(manifest("Lease", node, "kube-node-lease", spec=spec))
        return len(self.beating)

    def provision(self) -> None:
        """Make a volume, in its node's zone, for each claim that kube-scheduler has chosen a node for."""
        for claim in self._api.list("PersistentVolumeClaim"):
            metadata, spec = claim["metadata"], claim["spec"]
            node = metadata.get("annotations", {}).get(_SELECTED_NODE)
            if not node or spec.get("volumeName"):
                continue
            zone = self._api.get(manifest("Node", node))["metadata"]["labels"][ZONE]
            term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
            volume = {
                "capacity": spec["resources"]["requests"],
                "accessModes": spec["accessModes"],
                "storageClassName": spec["storageClassName"],
                "claimRef": {field: metadata[field] for field in ("namespace", "name", "uid")},
                "csi": {"driver": "disk.example.com", "volumeHandle": metadata["uid"]},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
            }
            with _unless_outdated():
                self._api.create(manifest("PersistentVolume", f"pvc-{metadata['uid']}", spec=volume))

    def _finish_deletion(self, pod: Object) -> None:
        """End a pod's containers, and then delete it for good."""
        metadata = pod["metadata"]
        if not is_finished(pod):
            self.end(pod, int(metadata.get("annotations", {}).get(EXIT_CODE, 143)))
        if metadata["deletionGracePeriodSeconds"]:
            self._api.delete(pod, {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})

    def _report(self, pod: Object, phase: str, ready: bool, state: Object) -> None:
        """Write a pod's status, with every container in one state."""
        now = self._tick()
        others = [each for each in pod["status"].get("conditions", []) if each["type"] != "Ready"]
        containers = [
            {"name": each["name"], "image": each["image"], "ready": ready, "state": state}
            | {"resources": each["resources"], "allocatedResources": each["resources"].get("requests")}
            for each in pod["spec"]["containers"]
        ]
        status = {
            "phase": phase,
            "startTime": pod["status"].get("startTime", now),
            "conditions": [*others, {"type": "Ready", "status": str(ready), "lastTransitionTime": now}],
            "containerStatuses": containers,
        }
        version = {"resourceVersion": pod["metadata"]["resourceVersion"]}
        self._api.patch(pod, {"metadata": version, "status": status}, "/status")

    def _tick(self) -> str:
        """Return a time that is later than all before, so that no two pods start together."""
        self._seconds += 1
        return f"{_LONG_AGO + timedelta(seconds=self._seconds):%Y-%m-%dT%H:%M:%SZ}"


@contextmanager
def _unless_outdated() -> Iterator[None]:
    """Give up on an object that has changed or gone since it was read. The next pass sees it as it is."""
    try:
        yield
    except ApiError as error:
        if error.status not in (404, 409):
            raise
