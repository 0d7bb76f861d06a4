"""Offers pods to kube-scheduler one at a time, round after round."""

from collections.abc import Iterator

from bench.differential.manifests import key_of, namespace_of
from bench.differential.oracle.claims import ClaimController
from bench.differential.oracle.controllers import DisruptionController, Kubelet, VolumeController
from bench.differential.oracle.errors import UnrecordableError
from bench.differential.oracle.log import SchedulerLog
from bench.differential.oracle.stage import PARKED, StagedCluster
from bench.differential.oracle.ties import TieBreaker
from bench.differential.recording import RecordedDecision
from vsched.benchmark.client import LoopbackClient, Object

# The only errors that are an answer: those of a selector, a pool or a claim.
_DEVICE_ERROR = 'running "DynamicResources" filter plugin: '
_TIMEOUT = "timed out trying to allocate devices"


class BatchRecorder:
    """Takes kube-scheduler through one batch, and notes what becomes of each pending pod."""

    def __init__(
        self,
        api: LoopbackClient,
        stage: StagedCluster,
        log: SchedulerLog,
        ties: TieBreaker,
        events: Iterator[tuple[str, Object]],
    ) -> None:
        self._api = api
        self._stage = stage
        self._log = log
        self._ties = ties
        self._events = events
        self._kubelet = Kubelet(api, log)
        self._disruptions = DisruptionController(api, stage)
        self._volumes = VolumeController(api, log, stage)
        self._claims = ClaimController(api, log, stage)
        self._decisions = {
            key: RecordedDecision(key, None, None, [], None, volumes={}) for key in stage.queue()
        }
        self._backing_off: set[str] = set()  # pods that failed, and may still hold a nomination's room
        self._steps = 0  # placements so far

    def run(self) -> list[RecordedDecision]:
        """Offer the queue until a round places no pod and frees no claim, and return its decisions."""
        for key in sorted(self._stage.held):
            pod = self._stage.pods[key]
            self._api.patch_status(pod, {"nominatedNodeName": pod["status"]["nominatedNodeName"]})
        queue = [decision for decision in self._decisions.values() if self._is_attempted(decision)]
        progress = -1
        while self._steps + self._claims.deallocations > progress:
            progress = self._steps + self._claims.deallocations
            for decision in [decision for decision in queue if not decision.node]:
                self._decide(decision)
        rejected = [
            RecordedDecision(key, None, None, [], why, "Rejected")
            for key, why in self._stage.rejected.items()
        ]
        return [*self._decisions.values(), *rejected]

    def _is_attempted(self, decision: RecordedDecision) -> bool:
        """Return whether kube-scheduler will try a pod. If it will not, note why in the decision."""
        pod = self._stage.pods[decision.pod]
        if not self._stage.is_ours(pod):
            decision.status = "OtherScheduler"
        elif pod["spec"].get("schedulingGates"):
            decision.message = _scheduled_condition(pod)["message"]
        elif self._claims.lacks_claim(pod):
            self._log.skip()
            self._api.patch_status(pod, {"phase": "Pending"})
            decision.gated = self._log.wait_until_held_back()
            self._api.patch_status(pod, {"phase": PARKED})
        else:
            return True
        return False

    def _decide(self, decision: RecordedDecision) -> None:
        """Offer a pod and note the outcome. If it preempts, remove its victims and offer it again at once."""
        pod = self._offer(decision.pod)
        if self._ties.victims:
            node = pod["status"]["nominatedNodeName"]
            self._claims.note_attempt(pod)
            self._evict(decision, self._ties.victims[node])
            pod = self._offer(decision.pod)
            if pod["spec"].get("nodeName") != node:
                why = _scheduled_condition(pod).get("message") or "it went elsewhere"
                raise UnrecordableError(
                    f"{decision.pod} does not fit {node} once its victims are gone: {why}"
                )
        decision.node = pod["spec"].get("nodeName")
        if decision.node:
            decision.step = self._steps
            decision.message = None
            self._steps += 1
            volumes = self._log.reserved_volumes()
            self._volumes.bind(namespace_of(pod), volumes, decision.node)
            decision.volumes = (decision.volumes or {}) | volumes
        else:
            decision.message = _scheduled_condition(pod)["message"]
        self._claims.note_attempt(pod)
        decision.devices = self._claims.devices(pod) if decision.node else []

    def _offer(self, key: str) -> Object:
        """Have kube-scheduler make one attempt, and return the pod as that left it."""
        pod = self._stage.pods[key]
        self._ties.victims.clear()
        self._log.skip()
        if key in self._backing_off:  # only a pod that arrives anew is tried at once
            self._backing_off.remove(key)
            self._api.patch_status(pod, {"phase": PARKED})
        if key in self._stage.held:
            self._stage.held.remove(key)
            offered = self._api.patch(pod, {"spec": {"schedulingGates": None}})
        else:
            offered = self._api.patch_status(pod, {"phase": "Pending", "conditions": None})
        pod = self._outcome(key, int(offered["metadata"]["resourceVersion"]))
        if not pod["spec"].get("nodeName"):
            self._backing_off.add(key)
        return pod

    def _outcome(self, key: str, offered_version: int) -> Object:
        """Watch until a pod is bound or marked unschedulable after its offer, and return it."""
        for _, pod in self._events:
            if key_of(pod) == key and int(pod["metadata"]["resourceVersion"]) > offered_version:
                condition = _scheduled_condition(pod)
                reason, message = condition.get("reason"), condition.get("message", "")
                if _TIMEOUT in message or (
                    reason == "SchedulerError" and not message.startswith(_DEVICE_ERROR)
                ):
                    raise UnrecordableError(f"kube-scheduler failed on {key}: {message}")
                if pod["spec"].get("nodeName") or reason in ("Unschedulable", "SchedulerError"):
                    return pod
        raise ConnectionError("the API server ended the watch of pods")

    def _evict(self, preemptor: RecordedDecision, keys: list[str]) -> None:
        """Remove a preemptor's victims. Those that this batch placed are created again, as pending pods."""
        victims = [key for key in keys if key not in self._decisions]
        preemptor.victims = sorted(preemptor.victims + victims)
        self._disruptions.spend([self._stage.pods[key] for key in victims])
        self._kubelet.remove([self._stage.pods[key] for key in keys])
        self._claims.release([self._stage.pods[key] for key in keys])
        for decision in (self._decisions[key] for key in keys if key not in victims):
            decision.node = decision.step = None
            decision.displaced += 1
            old = self._stage.pods[decision.pod]
            new = self._stage.create_pod(decision.pod, again=True)
            self._volumes.hand_over(old, new)
            self._claims.hand_over(new)


def _scheduled_condition(pod: Object) -> Object:
    """Return a pod's PodScheduled condition, or an empty one."""
    conditions = pod["status"].get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == "PodScheduled"), {})
