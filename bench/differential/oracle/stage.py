"""Putting a cluster on the API server so that kube-scheduler decides nothing until a pod is offered.

kube-scheduler does not watch finished pods, so a pending pod is *parked* in phase Failed until its turn. It
keeps its UID that way, which ephemeral claims refer to. A nominated pod must be seen to hold its room, so a
scheduling gate *holds* it instead. A gate also holds a pod that is created again while kube-scheduler runs,
which would be decided before it could be parked.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import itemgetter

from bench.differential.manifests import is_pending, key_of, namespace_of
from bench.differential.oracle.errors import UnrecordableError
from bench.differential.oracle.ties import VictimRank
from vsched.benchmark.client import ApiError, Object
from vsched.benchmark.plane import CREATED_FIRST, ControlPlane, creation_order

PARKED = "Failed"
_HOLD = {"name": "vsched.example/hold"}
_CONCURRENT_REQUESTS = 12


class StagedCluster:
    """A cluster that has been created on the API server, with its pending pods parked or held."""

    def __init__(self, plane: ControlPlane, objects: list[Object], scheduler_names: set[str]) -> None:
        self._plane = plane
        self._scheduler_names = scheduler_names
        self._given = {key_of(obj): obj for obj in objects if obj["kind"] == "Pod"}
        self._start_times = _distinct_start_times(list(self._given.values()))
        self._now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        self.stored: list[Object] = []  # as the server would hold the input, without what the oracle adds
        self.pods: dict[str, Object] = {}  # the pods among those, by namespace/name
        self.ranks: dict[str, VictimRank] = {}  # by UID
        self.rejected: dict[str, str] = {}  # admission's reason, by pod
        self.held: set[str] = set()  # the pods that have the oracle's scheduling gate

        objects = creation_order(objects)
        early = [obj for obj in objects if obj["kind"] in CREATED_FIRST]
        self.stored += [self._create(obj) for obj in early]
        time.sleep(0.1)  # admission reads these from a cache, and `create` waits only for PriorityClasses
        with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as pool:
            for _, alike in groupby(objects[len(early) :], itemgetter("kind")):
                self.stored += filter(None, pool.map(self._admit, alike))
        self.rejected = {key: self.rejected[key] for key in self._given if key in self.rejected}

    def of_kind(self, kind: str) -> list[Object]:
        """Return the stored objects of a kind."""
        return [obj for obj in self.stored if obj["kind"] == kind]

    def queue(self) -> list[str]:
        """Return the pending pods in queue order."""

        def position(key: str) -> tuple[int, bool, str]:
            created = self._given[key]["metadata"].get("creationTimestamp")
            return -self.pods[key]["spec"]["priority"], not created, created or ""

        return sorted(
            (key for key, pod in self._given.items() if key in self.pods and is_pending(pod)), key=position
        )

    def is_ours(self, pod: Object) -> bool:
        """Return whether one of the configuration's profiles schedules a pod."""
        return pod["spec"].get("schedulerName", "default-scheduler") in self._scheduler_names

    def create_pod(self, key: str, *, again: bool = False) -> Object:
        """Create a pod, parked or held if it has no node, and return it as it would be stored otherwise."""
        pod = self._given[key]
        spec = pod["spec"]
        given_status = pod.get("status", {})
        status = {**given_status, "startTime": self._start_times[key]}
        # kube-scheduler takes note of a gated pod's nomination only when it changes, so that comes later.
        nomination = status.pop("nominatedNodeName", None)
        if not spec.get("nodeName") and not spec.get("schedulingGates"):
            if again or (nomination and is_pending(pod) and self.is_ours(pod)):
                spec = {**spec, "schedulingGates": [_HOLD]}
                self.held.add(key)
            else:
                status["phase"] = PARKED
        stored = self._create({**pod, "spec": spec, "status": status})

        del stored["status"]["startTime"]
        stored["status"] |= {"phase": "Pending", **given_status}
        if key in self.held:
            del stored["spec"]["schedulingGates"]
            stored["status"]["conditions"] = given_status.get("conditions", [])
        # The server's own timestamps would put the pods in the order in which it happened to get them.
        stored["metadata"]["creationTimestamp"] = pod["metadata"].get("creationTimestamp") or self._now
        self.pods[key] = stored
        self.ranks[stored["metadata"]["uid"]] = VictimRank(key, stored["spec"]["priority"], _started(pod))
        return stored

    def _admit(self, obj: Object) -> Object | None:
        """Create an object and return it as stored, or note why admission rejects it and return None."""
        try:
            return self.create_pod(key_of(obj)) if obj["kind"] == "Pod" else self._create(obj)
        except ApiError as error:
            if error.status == 422:
                raise UnrecordableError(f"the API server finds an object invalid: {error}") from None
            if error.status != 403 or not is_pending(obj):
                raise
            self.rejected[key_of(obj)] = error.message
            return None

    def _create(self, obj: Object) -> Object:
        """Create an object, and return it as stored but without managedFields."""
        if obj["kind"] == "PersistentVolume" and not obj.get("status") and not obj["spec"].get("claimRef"):
            obj = {**obj, "status": {"phase": "Available"}}  # as the volume controller would
        stored = self._plane.create(obj)
        stored["metadata"].pop("managedFields", None)
        return stored


def _started(pod: Object) -> tuple[bool, str]:
    """Return a key that sorts pods by start time, with those that have none last."""
    start = pod.get("status", {}).get("startTime")
    return not start, start or ""


def _distinct_start_times(pods: list[Object]) -> dict[str, str]:
    """Give each pod its own start time, in the order of the given times and then of names.

    This settles by name which of two equal pods preemption spares.
    """
    ranked = sorted(pods, key=lambda pod: (_started(pod), namespace_of(pod), pod["metadata"]["name"]))
    first = datetime(2020, 1, 1, tzinfo=UTC)
    return {
        key_of(pod): f"{first + timedelta(seconds=rank):%Y-%m-%dT%H:%M:%SZ}"
        for rank, pod in enumerate(ranked)
    }
