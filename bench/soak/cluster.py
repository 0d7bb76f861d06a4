"""Changes and watches the control plane as its administrator, and keeps the ledger in step."""

import threading
import time
from collections.abc import Callable
from contextlib import closing

from bench.plane import ReusableControlPlane
from bench.soak.ledger import GANG_LABEL, POOL_LABEL, KnownNode, Ledger, SeenPod
from vsched.benchmark.client import TIMEOUT, ApiError, Object, collection_path
from vsched.live.api.resources import POD_GROUPS, Resource
from vsched.synthetic import parts

URGENT, GANGS = "urgent", "gangs"  # the PriorityClasses; no pod can preempt a gang's
_PODS = collection_path("Pod", "default")
_NODES = collection_path("Node")


def wait_for(condition: Callable[[], object], seconds: float = TIMEOUT) -> bool:
    """Poll a function, and return whether it became true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


class Cluster:
    """Makes and deletes the soak's objects. Its requests outlast a restart of the API server."""

    def __init__(self, plane: ReusableControlPlane, ledger: Ledger) -> None:
        self.ledger = ledger
        self.lists = 0  # how often the watch had to begin with a list
        self._plane = plane
        self._api = plane.api

    def send(self, method: str, path: str, body: Object | None = None) -> Object:
        """Repeat a request until it has had its effect. What exists already, or is gone, gives {}."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            try:
                return self._api.request(method, path, body)
            except (ApiError, ConnectionError) as error:
                status = getattr(error, "status", None)
                if (method, status) in (("POST", 409), ("DELETE", 404)):
                    return {}
                if status in (400, 422) or time.monotonic() > deadline:
                    raise
            time.sleep(0.2)

    def serve_pod_groups(self) -> None:
        """Install both CRDs of PodGroups. As in the real ones, only Volcano's has no status subresource."""
        for resource in POD_GROUPS:
            group, version = resource.api_version.split("/")
            schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
            subresources = {} if "volcano" in group else {"status": {}}
            served = {"name": version, "served": True, "storage": True, "schema": schema}
            spec = {
                "group": group,
                "scope": "Namespaced",
                "names": {"plural": "podgroups", "kind": "PodGroup"},
                "versions": [served | {"subresources": subresources}],
            }
            approval = {"api-approved.kubernetes.io": "unapproved"}
            crd = {"metadata": {"name": f"podgroups.{group}", "annotations": approval}, "spec": spec}
            self.send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
            self.send("GET", resource.path())

    def add_node(self, name: str, cores: int, pool: str) -> None:
        """Create a node on which only CPU runs out."""
        self.ledger.nodes[name] = KnownNode(1000 * cores, pool)
        size = {"cpu": str(cores), "memory": "1Ti", "pods": "1000"}
        metadata = {"name": name, "labels": {POOL_LABEL: pool}}
        self.send("POST", _NODES, parts.manifest("v1", "Node", metadata, status={"allocatable": size}))

    def cordon(self, name: str, *, cordoned: bool = True) -> None:
        """Cordon or uncordon a node."""
        self.ledger.nodes[name].cordoned = cordoned
        self.send("PATCH", f"{_NODES}/{name}", {"spec": {"unschedulable": cordoned}})

    def delete_node(self, name: str) -> None:
        """Delete a node. Its pods stay."""
        self.ledger.nodes[name].deleted = True
        self.send("DELETE", f"{_NODES}/{name}")

    def add_pod(
        self, name: str, millicores: int, pool: str, priority_class: str = "", gang: str | None = None
    ) -> None:
        """Create a pod that is gone as soon as it is deleted or preempted."""
        spec = parts.pod_spec(
            "soak",
            millicores,
            1,
            schedulerName="vsched",
            nodeSelector={POOL_LABEL: pool},
            priorityClassName=priority_class,
        )
        # Real pods have labels of their own, which a scheduler must not keep for ever.
        labels = {"pod-name": name} | ({GANG_LABEL: gang} if gang else {})
        self.send("POST", _PODS, parts.manifest("v1", "Pod", {"name": name, "labels": labels}, spec=spec))

    def delete_pod(self, name: str) -> None:
        """Delete a pod, if it is still there."""
        self._plane.remove_pod("default", name)

    def add_group(self, resource: Resource, name: str, minimum: int) -> None:
        """Create a PodGroup."""
        self.ledger.minimums[name] = minimum
        group = parts.manifest(resource.api_version, "PodGroup", {"name": name}, spec={"minMember": minimum})
        self.send("POST", resource.path(("default", "")), group)

    def delete_group(self, resource: Resource, name: str) -> None:
        """Delete a PodGroup."""
        self.send("DELETE", resource.path(("default", name)))

    def count_bound(self, gang: str) -> int:
        """Ask the server, and not the watch, how many of a gang's members have a node."""
        members = self.send("GET", f"{_PODS}?labelSelector={GANG_LABEL}={gang}")["items"]
        return sum("nodeName" in each["spec"] for each in members)

    def is_watch_current(self) -> bool:
        """Return whether the ledger has the pods that a list has."""
        listed = {each["metadata"]["name"]: SeenPod.of(each) for each in self.send("GET", _PODS)["items"]}
        return listed == self.ledger.pods()

    def watch_pods(self, stop: threading.Event) -> None:
        """Give the ledger every change to a pod. Once `stop` is set, this ends with the connection."""
        version = ""
        while not stop.is_set():
            try:
                if not version:
                    listed = self._api.request("GET", _PODS)
                    self.ledger.replace(listed["items"])
                    version = listed["metadata"]["resourceVersion"]
                    self.lists += 1
                with closing(self._api.watch("Pod", version)) as events:
                    for event, pod in events:
                        self.ledger.observe(event, pod)
                        version = pod["metadata"]["resourceVersion"]
            except (ApiError, ConnectionError) as error:
                if getattr(error, "status", None) == 410:
                    version = ""
                time.sleep(0.1)
