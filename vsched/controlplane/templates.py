"""The pods and claims that controllers make from a workload's template. They have yet to be admitted."""

import hashlib
import itertools
from collections.abc import Iterator

import msgspec
from msgspec import Raw
from msgspec.structs import replace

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

_REVISION_HASH = "controller-revision-hash"
_DAEMON_TOLERATIONS = (
    Toleration("node.kubernetes.io/not-ready", "Exists", None, "NoExecute"),
    Toleration("node.kubernetes.io/unreachable", "Exists", None, "NoExecute"),
    Toleration("node.kubernetes.io/disk-pressure", "Exists", None, "NoSchedule"),
    Toleration("node.kubernetes.io/memory-pressure", "Exists", None, "NoSchedule"),
    Toleration("node.kubernetes.io/pid-pressure", "Exists", None, "NoSchedule"),
    Toleration("node.kubernetes.io/unschedulable", "Exists", None, "NoSchedule"),
)
_NO_NETWORK = Toleration("node.kubernetes.io/network-unavailable", "Exists", None, "NoSchedule")


def template_hash(template: Template) -> str:
    """Equal for templates that schedule alike. It is not the number that the controllers compute."""
    labels = {key: value for key, value in template.labels.items() if key != TEMPLATE_HASH}
    spec = msgspec.json.decode(msgspec.json.encode(template.spec), type=PodSpec)
    text = msgspec.json.encode((labels, msgspec.json.decode(msgspec.json.encode(spec))), order="sorted")
    return hashlib.sha256(text).hexdigest()[:10]


def replica_set(key: Key, deployment: Deployment, revision: str) -> tuple[Key, ReplicaSet]:
    template, selector = deployment.spec.template, deployment.selector or LabelSelector()
    labels, name = template.labels | {TEMPLATE_HASH: revision}, f"{key[1]}-{revision}"
    spec = ReplicaSetSpec(
        replace(selector, match_labels=(selector.match_labels or {}) | {TEMPLATE_HASH: revision}),
        Template(
            ObjectMeta(labels=labels, annotations=template.annotations),
            template.spec,
        ),
        deployment.spec.replicas,
    )
    meta = ObjectMeta(name, labels=labels, owner_references=_owned_by(key, deployment))
    return (key[0], name), ReplicaSet("ReplicaSet", "apps/v1", meta, spec)


def base_pod(key: Key, workload: Workload) -> Pod:
    """What all of a workload's pods have. For a Deployment, pass its ReplicaSet."""
    template = workload.spec.template
    labels, spec = template.labels, template.spec
    if isinstance(workload, StatefulSet):
        labels = labels | {_REVISION_HASH: f"{key[1]}-{template_hash(template)}"}
    elif isinstance(workload, DaemonSet):
        labels = labels | {_REVISION_HASH: template_hash(template), "pod-template-generation": "1"}
        added = (*_DAEMON_TOLERATIONS, *([_NO_NETWORK] if spec.host_network else []))
        tolerations = dict.fromkeys(read_rules(spec).tolerations + added)
        spec = replace(spec, tolerations=Raw(msgspec.json.encode(list(tolerations))))
    elif isinstance(workload, Job) and not workload.spec.manual_selector:
        own = {"job-name": key[1], "controller-uid": workload.metadata.uid or f"{key[0]}.{key[1]}"}
        labels = own | {f"batch.kubernetes.io/{name}": value for name, value in own.items()} | labels
    meta = ObjectMeta(
        labels=labels, owner_references=_owned_by(key, workload), annotations=template.annotations
    )
    return Pod("Pod", "v1", meta, spec)


def stateful_pod(key: Key, workload: StatefulSet, base: Pod, ordinal: int) -> Pod:
    name, spec = f"{key[1]}-{ordinal}", base.spec
    claims = {each.metadata.name: each for each in workload.spec.volume_claim_templates or ()}
    if claims:
        volumes = [Volume(name=own, persistent_volume_claim=ClaimSource(f"{own}-{name}")) for own in claims]
        spec = replace(
            spec, volumes=(*volumes, *(each for each in spec.volumes or () if each.name not in claims))
        )
    labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
    return replace(labelled(base, labels), spec=spec)


def pinned(base: Pod, nodes: list[str]) -> Iterator[Pod]:
    """A DaemonSet's pod for each node. The node's name takes the place of all required terms."""
    affinity = read_rules(base.spec).affinity
    preferred = affinity.node_affinity.preferred if affinity.node_affinity else None
    for node in nodes:
        own = Affinity(
            NodeAffinity(only_node(node), preferred), affinity.pod_affinity, affinity.pod_anti_affinity
        )
        yield replace(base, spec=replace(base.spec, affinity=Raw(msgspec.json.encode(own))))


def labelled(pod: Pod, labels: dict[str, str]) -> Pod:
    return replace(pod, metadata=replace(pod.metadata, labels=(pod.metadata.labels or {}) | labels))


def claims_for(key: Key, pod: Pod, workload: Workload) -> Iterator[tuple[Key, PersistentVolumeClaim]]:
    """Those of a StatefulSet's claim templates, and of the pod's ephemeral volumes."""
    stateful = workload.spec.volume_claim_templates or () if isinstance(workload, StatefulSet) else ()
    owner = (OwnerReference("v1", "Pod", key[1], None, True),)
    for name, template, owners in itertools.chain(
        ((f"{each.metadata.name}-{key[1]}", each, None) for each in stateful),
        (
            (f"{key[1]}-{each.name}", each.ephemeral.volume_claim_template, owner)
            for each in pod.spec.volumes or ()
            if each.ephemeral and each.ephemeral.volume_claim_template
        ),
    ):
        meta = AnnotatedMeta(name, owner_references=owners, annotations=template.metadata.annotations)
        yield (key[0], name), PersistentVolumeClaim("PersistentVolumeClaim", "v1", meta, template.spec)


def _owned_by(key: Key, workload: Workload) -> tuple[OwnerReference]:
    version = "batch/v1" if isinstance(workload, Job) else "apps/v1"
    version = "v1" if isinstance(workload, ReplicationController) else version
    return (OwnerReference(version, type(workload).__name__, key[1], workload.metadata.uid, True),)
