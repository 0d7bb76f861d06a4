"""Stand-ins for the kubelet and the controllers. Each acts at once, and returns when kube-scheduler knows."""

from bench.differential.manifests import key_of, namespace_of, selects
from bench.differential.oracle.errors import UnrecordableError
from bench.differential.oracle.log import SchedulerLog
from bench.differential.oracle.stage import StagedCluster
from vsched.benchmark.client import ApiError, LoopbackClient, Object

_SELECTED_NODE = "volume.kubernetes.io/selected-node"

# Changes to placed pods reach kube-scheduler's cache in order, so once it logs one to this pod, it has
# finished with all before. The node does not exist, so the pod affects no decision.
MARKER: Object = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"namespace": "kube-system", "name": "vsched-marker"},
    "spec": {"nodeName": "vsched-nowhere", "containers": [{"name": "main", "image": "pause"}]},
}


class Kubelet:
    """Ends the pods that preemption evicts."""

    def __init__(self, api: LoopbackClient, log: SchedulerLog) -> None:
        self._api = api
        self._log = log
        self._removals = 0

    def remove(self, pods: list[Object]) -> None:
        """Delete pods for good, and return once kube-scheduler's cache has dropped them."""
        for pod in pods:
            try:
                if pod["metadata"].get("finalizers"):
                    self._api.patch(pod, {"metadata": {"finalizers": None}})
                self._api.delete(pod)
            except ApiError as error:
                if error.status != 404:  # one without a grace period is gone already
                    raise
        self._removals += 1
        self._log.skip()
        self._api.patch(MARKER, {"metadata": {"annotations": {"removals": str(self._removals)}}})
        self._log.wait_for_placed_pod(key_of(MARKER))


class DisruptionController:
    """Keeps the status of disruption budgets up to date."""

    def __init__(self, api: LoopbackClient, stage: StagedCluster) -> None:
        self._api = api
        self._budgets = stage.of_kind("PodDisruptionBudget")
        self._allowed = {key_of(budget): budget["status"]["disruptionsAllowed"] for budget in self._budgets}

    def spend(self, victims: list[Object]) -> None:
        """Take victims off the disruptions that their budgets allow.

        Call this before removing the victims: budgets leave no line in the log, so they need the head start.
        """
        for budget in self._budgets:
            key = key_of(budget)
            left = max(0, self._allowed[key] - sum(_counts_against(budget, victim) for victim in victims))
            if left != self._allowed[key]:
                self._allowed[key] = left
                self._api.wait_until_cached(self._api.patch_status(budget, {"disruptionsAllowed": left}))


def _counts_against(budget: Object, pod: Object) -> bool:
    """Return whether kube-scheduler counts a pod's eviction against a budget."""
    selector = budget["spec"].get("selector") or {}
    return (
        namespace_of(budget) == namespace_of(pod)
        and bool(pod["metadata"].get("labels"))
        and any(selector.values())
        and selects(selector, pod)
        and pod["metadata"]["name"] not in budget["status"].get("disruptedPods", {})
    )


class VolumeController:
    """Binds a claim to the volume reserved for it. A claim to be provisioned only gets its selected node."""

    def __init__(self, api: LoopbackClient, log: SchedulerLog, stage: StagedCluster) -> None:
        self._api = api
        self._log = log
        self._nodes = {node["metadata"]["name"]: node for node in stage.of_kind("Node")}
        self._claims = {key_of(claim): claim for claim in stage.of_kind("PersistentVolumeClaim")}
        self._available = {
            volume["metadata"]["name"]: volume
            for volume in stage.of_kind("PersistentVolume")
            if volume["status"]["phase"] == "Available" and not volume["spec"].get("claimRef")
        }

    def bind(self, namespace: str, volumes: dict[str, str | None], node: str) -> None:
        """Complete the claims that kube-scheduler has reserved for a pod on a node."""
        chosen = [self._available.pop(name) for name in volumes.values() if name in self._available]
        for volume in chosen:
            self._check_unrivalled(volume, node)
        for name, volume_name in volumes.items():
            key = f"{namespace}/{name}"
            if volume_name:
                self._take(volume_name, self._claims[key])
                bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
                self._update(key, {"metadata": bound, "spec": {"volumeName": volume_name}})
            elif _SELECTED_NODE not in self._claims[key]["metadata"].get("annotations", {}):
                self._update(key, {"metadata": {"annotations": {_SELECTED_NODE: node}}})

    def hand_over(self, old: Object, new: Object) -> None:
        """Give a pod's ephemeral claims to the pod that was created again in its place."""
        for key, claim in self._claims.items():
            owners = claim["metadata"].get("ownerReferences", [])
            if [owner["uid"] for owner in owners] == [old["metadata"]["uid"]]:
                self._update(
                    key, {"metadata": {"ownerReferences": [{**owners[0], "uid": new["metadata"]["uid"]}]}}
                )

    def _take(self, name: str, claim: Object) -> None:
        """Point a volume at its claim.

        Until then, only the profile that reserved it knows that it is taken.
        """
        reference = {field: claim["metadata"][field] for field in ("namespace", "name", "uid")}
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
        self._log.skip()
        self._api.patch(
            volume, {"metadata": {"annotations": {"taken": "yes"}}, "spec": {"claimRef": reference}}
        )
        self._log.wait_until_cached("PersistentVolume", name)

    def _update(self, key: str, changes: Object) -> None:
        """Patch a claim, and wait until kube-scheduler has the change."""
        self._log.skip()
        self._claims[key] = self._api.patch(self._claims[key], changes)
        self._log.wait_until_cached("PersistentVolumeClaim", key)

    def _check_unrivalled(self, chosen: Object, node: str) -> None:
        """Raise UnrecordableError if an equal volume with an earlier name could have been chosen."""
        for name, rival in self._available.items():
            terms = rival["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", [{}])
            if (
                name < chosen["metadata"]["name"]
                and _matched_fields(rival) == _matched_fields(chosen)
                and any(selects(term, self._nodes[node]) for term in terms)
            ):
                raise UnrecordableError(f"volume {chosen['metadata']['name']} won by chance over {name}")


def _matched_fields(volume: Object) -> list[object]:
    """Return the fields in which two volumes must be equal for the choice between them to be chance."""
    fields = ("storageClassName", "capacity", "volumeMode", "volumeAttributesClassName")
    return [volume["spec"].get(field) for field in fields]
