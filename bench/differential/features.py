"""Which features each decision of a recording involves, to show what a run has covered."""

from collections.abc import Iterator

from bench.differential import device_features
from bench.differential.made import with_made_objects
from bench.differential.manifests import key_of, namespace_of
from bench.differential.pieces import as_json, found_in
from bench.differential.recording import RecordedDecision, Recording
from vsched.benchmark.client import Object

# Features that show as a piece of JSON in a field of the pod's spec.
_IN_SPEC = {
    "initContainers": {"init containers": '"name"', "sidecars": '"restartPolicy":"Always"'},
    "resources": {"pod-level resources": "{"},
    "runtimeClassName": {"overhead": '"'},
    "containers": {
        "extended resources": ".com/",
        "huge pages": "hugepages-",
        "ephemeral storage": "ephemeral-storage",
        "zero requests": '"cpu":"0"',
        "absent requests": '"resources":{}',
        "limits": '"limits"',
        "host ports": '"hostPort"',
    },
    "hostNetwork": {"host network": "true"},
    "tolerations": {"tolerations": 'NoSchedule"'},
    "nodeSelector": {"node selector": "{"},
    "nodeAffinity": {
        "node affinity: required": '"required',
        "node affinity: preferred": '"preferred',
        "node affinity: matchFields": '"matchFields"',
        **{
            f"node affinity: {name}": f'"{name}"'
            for name in ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
        },
    },
    "topologySpreadConstraints": {
        "spread: hard": "DoNotSchedule",
        "spread: soft": "ScheduleAnyway",
        "spread: empty selector": '"labelSelector":{}',
        **{
            f"spread: {name}": name
            for name in ("minDomains", "nodeAffinityPolicy", "nodeTaintsPolicy", "matchLabelKeys")
        },
    },
    **{
        field: {
            f"{title}: required": '"required',
            f"{title}: preferred": '"preferred',
            **{
                f"pod affinity: {name}": f'"{name}"'
                for name in ("namespaces", "namespaceSelector", "matchLabelKeys", "mismatchLabelKeys")
            },
        }
        for field, title in (("podAffinity", "pod affinity"), ("podAntiAffinity", "pod anti-affinity"))
    },
    "volumes": {"volumes: ephemeral": '"ephemeral"'},
}
# Features that show as a piece of JSON in the pod's profile.
_IN_PROFILE = {
    "config: MostAllocated": "MostAllocated",
    "config: RequestedToCapacityRatio": "RequestedToCapacityRatio",
    "config: enabled plugins": '"enabled"',
    "config: disabled plugins": '"disabled"',
    **{
        f"config: {name}": name
        for name in ("ignoredResource", "addedAffinity", "defaultConstraints", "hardPodAffinityWeight")
    },
}
# Features that show in the pod's message.
_IN_MESSAGE = {
    "reason: cordon": "were unschedulable",
    "reason: taint": "untolerated taint",
    "reason: node affinity": "Pod's node affinity",
    "reason: added affinity": "scheduler-enforced",
    "reason: narrowed by name": "didn't satisfy plugin(s)",
    "reason: ports": "free ports",
    "reason: resources": "Insufficient",
    "reason: pod count": "Too many pods",
    "reason: inline disk": "no available disk",
    "reason: ReadWriteOncePod": "ReadWriteOncePod",
    "reason: volume limit": "max volume count",
    "reason: volume affinity": "PersistentVolume's node affinity",
    "reason: no volume": "available persistent volumes",
    "reason: storage capacity": "enough free storage",
    "reason: volume zone": "volume zone",
    "reason: bad claim": 'persistentvolumeclaim "',
    "reason: immediate claim": "unbound immediate",
    "reason: spread": "topology spread constraints",
    "reason: spread label": "missing required label",
    "reason: pod affinity": "pod affinity rules",
    "reason: pod anti-affinity": "match pod anti-affinity",
    "reason: others' anti-affinity": "existing pods anti-affinity",
    "reason: preemptionPolicy": "preemptionPolicy=Never",
    "reason: victim still terminating": "terminating pod on the nominated node",
}
# Features that the methods below work out.
_FROM_OBJECTS = (
    *("objects as stored", "objects as written", "images", "resized pods"),
    *("config: several profiles", "config: sampling", "spread: no selector"),
    *(
        f"spread: default by {kind}"
        for kind in ("Service", "ReplicaSet", "ReplicationController", "StatefulSet")
    ),
    *("volumes: attachments", "volumes: bound", "volumes: in-tree", "volumes: selected node"),
    *("volumes: provisioned", "volumes: pre-bound", "volumes: matched"),
    *("nominated: placed there", "nominated: not placed there"),
    *(
        "preemption",
        "preemption: budgets",
        "preemption: terminating victim",
        "preemption: displaced in the batch",
    ),
)
ALL = frozenset(_FROM_OBJECTS).union(_IN_PROFILE, _IN_MESSAGE, *_IN_SPEC.values(), device_features.ALL)


class Features:
    """Finds the features of the decisions in one recording."""

    def __init__(self, recording: Recording) -> None:
        self._objects: dict[str, dict[str, Object]] = {}
        for obj in with_made_objects(recording.objects):
            self._objects.setdefault(obj["kind"], {})[key_of(obj)] = obj
        self._config = recording.config
        self._devices = device_features.DeviceFeatures(self._objects)
        self._of_cluster = set(self._cluster_features())

    def of(self, decision: RecordedDecision) -> set[str]:
        """Return the names of the features that a decision involves."""
        pod = self._all("Pod")[decision.pod]
        fields = pod["spec"] | pod["spec"].get("affinity", {})
        found = self._of_cluster | self._devices.of(decision) | found_in(_IN_MESSAGE, decision.message or "")
        for field, pieces in _IN_SPEC.items():
            found |= found_in(pieces, as_json(fields.get(field)))
        scheduler_name = fields.get("schedulerName", "default-scheduler")
        for profile in self._config.get("profiles", []):
            if profile.get("schedulerName", "default-scheduler") == scheduler_name:
                found |= found_in(_IN_PROFILE, as_json(profile))
        return found.union(self._spread(pod), self._volumes(pod, decision), self._preemption(pod, decision))

    def _all(self, kind: str) -> dict[str, Object]:
        return self._objects.get(kind, {})

    def _cluster_features(self) -> Iterator[str]:
        """Yield the features that every decision in the cluster shares."""
        nodes, pods = self._all("Node").values(), self._all("Pod").values()
        yield (
            "objects as stored"
            if any("resourceVersion" in pod["metadata"] for pod in pods)
            else "objects as written"
        )
        if any(node["status"].get("images") for node in nodes):
            yield "images"
        if any(pod.get("status", {}).get("containerStatuses") for pod in pods):
            yield "resized pods"
        if self._all("VolumeAttachment"):
            yield "volumes: attachments"
        if len(self._config.get("profiles", [])) > 1:
            yield "config: several profiles"
        if len(nodes) > 100 and "percentageOfNodesToScore" in as_json(self._config):
            yield "config: sampling"

    def _spread(self, pod: Object) -> Iterator[str]:
        """Yield the features of a pod's spreading that do not show in its spec."""
        constraints = pod["spec"].get("topologySpreadConstraints", [])
        if any("labelSelector" not in constraint for constraint in constraints):
            yield "spread: no selector"
        if constraints:
            return
        for owner in pod["metadata"].get("ownerReferences", []):
            if f"{namespace_of(pod)}/{owner['name']}" in self._all(owner["kind"]):
                yield f"spread: default by {owner['kind']}"
        labels = pod["metadata"].get("labels", {}).items()
        for service in self._all("Service").values():
            selector = service["spec"].get("selector")
            if selector and namespace_of(service) == namespace_of(pod) and selector.items() <= labels:
                yield "spread: default by Service"

    def _volumes(self, pod: Object, decision: RecordedDecision) -> Iterator[str]:
        """Yield the features of a pod's claims, and of the volumes that they were given."""
        for volume in pod["spec"].get("volumes", []):
            name = volume.get("persistentVolumeClaim", {}).get("claimName")
            if claim := self._all("PersistentVolumeClaim").get(f"{namespace_of(pod)}/{name}"):
                if bound := self._all("PersistentVolume").get(f"default/{claim['spec'].get('volumeName')}"):
                    yield "volumes: bound"
                    if bound["spec"].keys() & {"awsElasticBlockStore", "gcePersistentDisk"}:
                        yield "volumes: in-tree"
                if "volume.kubernetes.io/selected-node" in claim["metadata"].get("annotations", {}):
                    yield "volumes: selected node"
        for name in (decision.volumes or {}).values():
            if name is None:
                yield "volumes: provisioned"
            elif self._all("PersistentVolume")[f"default/{name}"]["spec"].get("claimRef"):
                yield "volumes: pre-bound"
            else:
                yield "volumes: matched"

    def _preemption(self, pod: Object, decision: RecordedDecision) -> Iterator[str]:
        """Yield the features of a pod's nomination and of its victims."""
        if nominated := pod.get("status", {}).get("nominatedNodeName"):
            yield "nominated: placed there" if decision.node == nominated else "nominated: not placed there"
        if decision.displaced:
            yield "preemption: displaced in the batch"
        if decision.victims:
            yield "preemption"
            if self._all("PodDisruptionBudget"):
                yield "preemption: budgets"
        if any(self._all("Pod")[victim]["metadata"].get("deletionTimestamp") for victim in decision.victims):
            yield "preemption: terminating victim"
