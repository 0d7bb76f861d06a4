"""Builds the pods and claims that controllers make from a workload's template, before admission."""

import hashlib
from collections.abc import Iterator

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from vsched.columns.pod_objects import REVISION_HASH
from vsched.controlplane.template_defaults import without_defaults
from vsched.objects.affinity import Affinity, NodeAffinity
from vsched.objects.meta import AnnotatedMeta, ObjectMeta, OwnerReference
from vsched.objects.owners import (
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    ReplicaSetSpec,
    ReplicationController,
    StatefulSet,
    Template,
    Workload,
)
from vsched.objects.pod import ClaimSource, Pod, PodSpec, Toleration, Volume
from vsched.objects.rules import read_rules
from vsched.objects.selectors import LabelSelector, only_node
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key

TEMPLATE_HASH = "pod-template-hash"
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"

# The DaemonSet controller adds these to each of its pods, and the last one to a pod on the host network.
_DAEMON_TOLERATIONS = (
    Toleration("node.kubernetes.io/not-ready", "Exists", None, "NoExecute"),
    Toleration("node.kubernetes.io/unreachable", "Exists", None, "NoExecute"),
    Toleration("node.kubernetes.io/disk-pressure", "Exists", None, "NoSchedule"),
    Toleration("node.kubernetes.io/memory-pressure", "Exists", None, "NoSchedule"),
    Toleration("node.kubernetes.io/pid-pressure", "Exists", None, "NoSchedule"),
    Toleration("node.kubernetes.io/unschedulable", "Exists", None, "NoSchedule"),
)
_HOST_NETWORK_TOLERATION = Toleration("node.kubernetes.io/network-unavailable", "Exists", None, "NoSchedule")


def template_hash(template: Template) -> str:
    """Return a hash that is equal for templates that schedule alike, whether typed or stored."""
    labels, spec = _read_parts(template)
    return _hash(labels, without_defaults({"spec": spec}))


def revision_of(template: Template) -> str:
    """Return what stands in names and labels for the controllers' own hash of a template."""
    return _hash(*_read_parts(template))


def _read_parts(template: Template) -> tuple[dict[str, str], dict[str, object]]:
    """Return a template's own labels, and the fields of its spec that vsched reads."""
    labels = {key: value for key, value in template.labels.items() if key != TEMPLATE_HASH}
    # The first round trip drops fields that scheduling does not read. The second opens raw JSON for sorting.
    spec = msgspec.json.decode(msgspec.json.encode(template.spec), type=PodSpec)
    fields = msgspec.json.decode(msgspec.json.encode(spec))
    for container in (*fields.get("initContainers", ()), *fields.get("containers", ())):
        # Only a mount with options says anything, and an older snapshot has no mounts at all.
        if mounts := list(filter(None, container.pop("volumeMounts", ()))):
            container["volumeMounts"] = mounts
    return labels, fields


def _hash(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:10]


def replica_set(key: Key, deployment: Deployment, revision: str) -> tuple[Key, ReplicaSet]:
    """Build the ReplicaSet that a Deployment makes for its template, with `revision` as the hash."""
    name = f"{key[1]}-{revision}"
    template = deployment.spec.template
    selector = deployment.selector or LabelSelector()
    labels = template.labels | {TEMPLATE_HASH: revision}
    spec = ReplicaSetSpec(
        replace(selector, match_labels=(selector.match_labels or {}) | {TEMPLATE_HASH: revision}),
        Template(ObjectMeta(labels=labels, annotations=template.annotations), template.spec),
        deployment.spec.replicas,
    )
    meta = ObjectMeta(name, labels=labels, owner_references=_owner_references(key, deployment))
    return (key[0], name), ReplicaSet("ReplicaSet", "apps/v1", meta, spec)


def base_pod(key: Key, workload: Workload) -> Pod:
    """Build a nameless pod with what a workload's pods share. For a Deployment, pass its ReplicaSet."""
    template = workload.spec.template
    labels, spec = template.labels, template.spec
    if isinstance(workload, StatefulSet):
        labels = labels | {REVISION_HASH: f"{key[1]}-{revision_of(template)}"}
    elif isinstance(workload, DaemonSet):
        labels = labels | {REVISION_HASH: revision_of(template), "pod-template-generation": "1"}
        tolerations = read_rules(spec).tolerations + _DAEMON_TOLERATIONS
        if spec.host_network:
            tolerations += (_HOST_NETWORK_TOLERATION,)
        spec = replace(spec, tolerations=Raw(msgspec.json.encode(list(dict.fromkeys(tolerations)))))
    elif isinstance(workload, Job) and not workload.spec.manual_selector:
        legacy = {"job-name": key[1], "controller-uid": workload.metadata.uid or f"{key[0]}.{key[1]}"}
        prefixed = {f"batch.kubernetes.io/{name}": value for name, value in legacy.items()}
        labels = legacy | prefixed | labels
    owners = _owner_references(key, workload)
    meta = ObjectMeta(labels=labels, owner_references=owners, annotations=template.annotations)
    return Pod("Pod", "v1", meta, spec)


def stateful_pod(key: Key, workload: StatefulSet, base: Pod, ordinal: int) -> Pod:
    """Build a StatefulSet's pod for one ordinal, with its identity labels and a volume for each claim."""
    name = f"{key[1]}-{ordinal}"
    spec = base.spec
    claims = dict.fromkeys(each.metadata.name for each in workload.spec.volume_claim_templates or ())
    if claims:
        claimed = [
            Volume(name=each, persistent_volume_claim=ClaimSource(f"{each}-{name}")) for each in claims
        ]
        others = [each for each in spec.volumes or () if each.name not in claims]
        spec = replace(spec, volumes=(*claimed, *others))
    labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
    return replace(with_labels(base, labels), spec=spec)


def daemon_pods(base: Pod, nodes: list[str]) -> Iterator[Pod]:
    """Yield a DaemonSet's pod for each node. The node's name replaces all required node affinity terms."""
    affinity = read_rules(base.spec).affinity
    preferred = affinity.node_affinity.preferred if affinity.node_affinity else None
    for node in nodes:
        node_affinity = NodeAffinity(only_node(node), preferred)
        for_node = Affinity(node_affinity, affinity.pod_affinity, affinity.pod_anti_affinity)
        yield replace(base, spec=replace(base.spec, affinity=Raw(msgspec.json.encode(for_node))))


def with_labels(pod: Pod, labels: dict[str, str]) -> Pod:
    """Return the pod with these labels added to its own."""
    return replace(pod, metadata=replace(pod.metadata, labels=(pod.metadata.labels or {}) | labels))


def claims_for(
    key: Key, pod: Pod, workload: Workload | None = None
) -> Iterator[tuple[Key, PersistentVolumeClaim]]:
    """Yield the claims made for a pod: from its StatefulSet's claim templates, and for ephemeral volumes."""
    namespace, pod_name = key
    if isinstance(workload, StatefulSet):
        for template in workload.spec.volume_claim_templates or ():
            name = f"{template.metadata.name}-{pod_name}"
            yield (namespace, name), _claim(name, template, owners=None)
    for volume in pod.spec.volumes or ():
        if volume.ephemeral and volume.ephemeral.volume_claim_template:
            name = f"{pod_name}-{volume.name}"
            owner = OwnerReference("v1", "Pod", pod_name, None, True)
            yield (namespace, name), _claim(name, volume.ephemeral.volume_claim_template, (owner,))


def _claim(
    name: str, template: PersistentVolumeClaim, owners: tuple[OwnerReference] | None
) -> PersistentVolumeClaim:
    meta = AnnotatedMeta(name, owner_references=owners, annotations=template.metadata.annotations)
    return PersistentVolumeClaim("PersistentVolumeClaim", "v1", meta, template.spec)


def _owner_references(key: Key, workload: Workload) -> tuple[OwnerReference]:
    """Return the ownerReferences of an object that the workload controls."""
    if isinstance(workload, Job):
        version = "batch/v1"
    elif isinstance(workload, ReplicationController):
        version = "v1"
    else:
        version = "apps/v1"
    return (OwnerReference(version, type(workload).__name__, key[1], workload.metadata.uid, True),)
