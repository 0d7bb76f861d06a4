"""A cluster whose controllers run, and the wait for them to have nothing more to do."""

import itertools
import re
import time
from collections import defaultdict

from bench.differential.controllers.pods import (
    condition,
    is_active,
    is_finished,
    is_terminating,
    node_of,
    owner_kind,
    workload_of,
)
from bench.differential.controllers.real.api import DUMPED, Api
from bench.differential.controllers.real.kubelets import Kubelets
from bench.differential.controllers.real.plane import FullControlPlane
from bench.differential.oracle import UnrecordableError
from vsched.benchmark.client import Object

_POLL_SECONDS = 0.07
_QUIET_SECONDS = 0.2  # without a write, before the controllers are asked whether they are idle
_JOB_SECONDS = 1.3  # the Job controller acts a second after a change
_TIMEOUT_SECONDS = 60
_PREFIX = re.compile(r'^pods "[^"]*" is forbidden: ')


class Cluster:
    """The control plane and the stand-in kubelets. The kubelets act only while a method here waits."""

    def __init__(self, plane: FullControlPlane) -> None:
        self.plane = plane
        self.api = Api(plane.api)
        self.kubelets = Kubelets(self.api)
        self.pods: list[Object] = []  # as of the last wait
        self.refusals: dict[str, set[str]] = defaultdict(set)  # admission's messages, by workload
        self.victims: set[str] = set()  # the UIDs of the pods that were preempted
        self._revision = 0
        self._last_write = 0.0
        self._jobs_due = 0.0
        self._nudges = itertools.count()

    def dump(self) -> list[Object]:
        """Return all objects that vsched could have a use for."""
        return [obj for kind in DUMPED for obj in self.api.list(kind)]

    def forget(self) -> None:
        """Forget the refusals and victims so far."""
        self.plane.refused_creations()
        self.refusals.clear()
        self.victims.clear()

    def wait(self, seconds: float) -> None:
        """Let the cluster run for a time."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(_QUIET_SECONDS)
            self._step()

    def settle(self) -> None:
        """Return once no controller will do more, even when it tries again what admission has refused."""
        self._wait_until_idle()
        while refused := self._read_refusals():
            before = self._pod_uids()
            self.nudge(refused)
            self._wait_until_idle()
            if self._pod_uids() == before:
                return

    def _wait_until_idle(self) -> None:
        """Return once nothing has been written for a moment, and nothing is under way."""
        self._last_write = time.monotonic()
        deadline = self._last_write + _TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            self._step()
            if time.monotonic() < max(self._last_write + _QUIET_SECONDS, self._jobs_due):
                continue
            if not any(map(self._is_in_transit, self.pods)) and not self._autoscaler_is_due():
                if self.plane.is_idle() and self.plane.revision() == self._revision:
                    return
                time.sleep(_QUIET_SECONDS)
        raise UnrecordableError(f"the cluster did not come to rest in {_TIMEOUT_SECONDS} s")

    def _step(self) -> None:
        """Wait a moment, and have the kubelets act if anything has been written."""
        time.sleep(_POLL_SECONDS)
        self._revision += self.kubelets.beat()  # heartbeats are no sign of work
        revision = self.plane.revision()
        if revision == self._revision:
            return
        self._revision = revision
        job_pods = self._job_pods()
        self.pods = self.api.list("Pod")
        for pod in self.pods:
            if condition(pod, "DisruptionTarget").get("reason") == "PreemptionByScheduler":
                self.victims.add(pod["metadata"]["uid"])
        self.kubelets.sync(self.pods)
        if any(node_of(pod) is None and "volumes" in pod["spec"] for pod in self.pods):
            self.kubelets.provision()
        self._last_write = time.monotonic()
        if job_pods - self._job_pods():
            self._jobs_due = self._last_write + _JOB_SECONDS

    def _is_in_transit(self, pod: Object) -> bool:
        """Return whether a pod is about to go, or to get a node, or has yet to be tried."""
        if is_terminating(pod):
            # Past its grace period only a finalizer holds it, which a Job may keep until it can retry.
            has_grace = pod["metadata"]["deletionGracePeriodSeconds"] > 0
            return has_grace and node_of(pod) not in self.kubelets.lost
        if node_of(pod) or not is_active(pod):
            return False
        return not condition(pod, "PodScheduled") or self._awaits_volume(pod)

    def _awaits_volume(self, pod: Object) -> bool:
        """Return whether kube-scheduler may be binding a pod's volumes, which it looks at once a second."""
        has_claims = any("persistentVolumeClaim" in volume for volume in pod["spec"].get("volumes", []))
        return has_claims and time.monotonic() < self._last_write + 1.2

    def _autoscaler_is_due(self) -> bool:
        """Return whether a HorizontalPodAutoscaler has yet to look at its target."""
        return any("conditions" not in each["status"] for each in self.api.list("HorizontalPodAutoscaler"))

    def _read_refusals(self) -> set[str]:
        """Add the latest refusals to `refusals`, and return their workloads."""
        workloads = set()
        for obj, message in self.plane.refused_creations():
            workload = obj["metadata"]["labels"]["app"]
            self.refusals[workload].add(_PREFIX.sub("", message))
            workloads.add(workload)
        return workloads

    def nudge(self, workloads: set[str]) -> None:
        """Annotate these workloads, so that their controllers try again without waiting out a back-off."""
        change = {"metadata": {"annotations": {"example.com/nudge": str(next(self._nudges))}}}
        for kind in ("ReplicaSet", "StatefulSet", "DaemonSet", "Job"):
            for obj in self.api.list(kind):
                if workload_of(obj["metadata"]["name"]) in workloads:
                    self.api.patch(obj, change)
                    if kind == "Job":
                        self._jobs_due = time.monotonic() + _JOB_SECONDS

    def _pod_uids(self) -> set[str]:
        return {pod["metadata"]["uid"] for pod in self.pods}

    def _job_pods(self) -> set[tuple[str, bool, bool]]:
        """Return the UID of each Job's pod, and whether it is terminating and whether it has finished."""
        pods = (pod for pod in self.pods if owner_kind(pod) == "Job")
        return {(pod["metadata"]["uid"], is_terminating(pod), is_finished(pod)) for pod in pods}
