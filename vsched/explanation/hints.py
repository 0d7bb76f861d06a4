"""Says what to do about causes that lie outside the nodes: admission, another scheduler, a gang and claims.

Unlike a change, a hint is not tried on the engine.
"""

import re
from collections.abc import Iterator

from vsched.cluster.cluster import Cluster
from vsched.cluster.volumes import binding
from vsched.columns.table import span_rows
from vsched.controlplane.admission import Admission
from vsched.engine.messages import describe_gang
from vsched.explanation.causes import Cause
from vsched.objects.node import BETA_ZONE, ZONE
from vsched.objects.quantity import format_amount
from vsched.objects.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim, StorageClass
from vsched.objects.store import Store
from vsched.plugins.helper.cycle_view import CycleView
from vsched.plugins.helper.requirements import describe_requirement
from vsched_kernels.columns.tables import NONE

_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_ABSENT = "not in the input. Create it, or add it to the input if the cluster has it."
_MOST_CLASSES = 5  # that a hint names
# By a pattern of the API server's message: what to do about it. {0} is the pattern's group.
_REJECTIONS = {
    r"exceeded quota: ([^,]+)": "Raise ResourceQuota {namespace}/{0}, or free some of what it counts.",
    r"failed quota: ([^:]+): must specify": "Give each container the requests and limits that the message "
    "names, or give the namespace a LimitRange with defaults: ResourceQuota {namespace}/{0} needs them.",
    r"usage per (?:Container|Pod|PersistentVolumeClaim)|limit to request ratio": "Give it requests and "
    "limits that are within the LimitRange of the namespace {namespace}, or widen that.",
    r"must be (?:less than or )?equal to \S+ limit": "Lower the container's request to that limit, or give "
    "it a limit equal to its request. Without one, it gets the default limit of the LimitRange of the "
    "namespace {namespace}. If its request is above that LimitRange's max, raise the max too.",
    r"no PriorityClass with name (\S+)": "Create PriorityClass {0}, or name another. If the cluster has it, "
    "add it to the input.",
    r'RuntimeClass "([^"]+)" not found': "Create RuntimeClass {0}, or name another. If the cluster has it, "
    "add it to the input.",
    r"must not be provided in pod spec": "Drop priority and preemptionPolicy from its spec, and name a "
    "PriorityClass that has those values.",
    r"conflict: runtimeClass|conflicts with its namespace": "Drop the conflicting label from its "
    "nodeSelector.",
}
# The same for the messages about claims for devices.
_RESOURCE_CLAIMS = {
    r'could not find (ResourceClaim\w*) "([^"]+)"': f"{{0}} {{1}} is {_ABSENT}",
    r'resourceclaim "([^"]+)" is being deleted': "ResourceClaim {0} is being deleted. Create it again once "
    "it is gone.",
    r"ResourceClaim (\S+) was not created for pod": "The pod's status names ResourceClaim {0}, which is "
    "another pod's. Replace the pod, so that it gets a claim of its own.",
    r"ResourceClaim .* is forbidden: exceeded quota: ([^,]+)": "Raise the ResourceQuota {0}, or free some of "
    "the claims that it counts.",
    r"ResourceClaim .* is forbidden: admin access": "Give the namespace that label, or drop adminAccess.",
    r"device class (\S+) does not exist": f"DeviceClass {{0}} is {_ABSENT}",
    r"ResourceClaim (\S+) can be reserved for only": "Give further pods another claim than {0}.",
    r'running "\w+" filter plugin: ': "An error on one node that the other filters accept ends the whole "
    "attempt, even if the pod fits other nodes.",
    r"CEL runtime error: no such key: (\S+?)(?:\.? |$)": "Some device lacks {0}. Guard that selector with "
    "has(), or put one before it that leaves such devices out.",
}


def rejection_hints(namespace: str, message: str) -> list[str]:
    """Return what would get a pod past admission, given the API server's message."""
    hints = _matching(_REJECTIONS, message, namespace=namespace)
    return ["The API server would not create it, so no change to the nodes helps.", *hints]


def resource_claim_hints(message: str) -> list[str]:
    """Return what to do about the claim, the class or the error that a pod's message names, if it does."""
    return _matching(_RESOURCE_CLAIMS, message)


def _matching(advice_by_pattern: dict[str, str], message: str, **fields: str) -> list[str]:
    return [
        advice.format(*match.groups(), **fields)
        for pattern, advice in advice_by_pattern.items()
        if (match := re.search(pattern, message))
    ]


def scheduler_hint(cluster: Cluster, pod: int) -> str:
    """Return how to have a pod of another scheduler decided."""
    rules = cluster.catalog.shape_rules[int(cluster.catalog.pods.array["shape"][pod])]
    return f"To decide it as kube-scheduler would, add --scheduler-name {rules.scheduler_name}."


def unplaced_hints(
    cluster: Cluster, cycle: CycleView, causes: dict[int, list[Cause]], message: str
) -> list[str]:
    """Return what there is to say about the gang and the claims of a pod that was tried, or is gated."""
    catalog = cluster.catalog
    hints = []
    if (gang := cycle.row["gang"]) != NONE:
        shown = "The nodes are shown for this pod alone"
        if catalog.pod_sets.array["required"][cycle.row["pod_set"]] and not cycle.domain:
            shown += ", whatever their topology domain"
        hints.append(f"{describe_gang(catalog, gang)} is placed as a whole. {shown}.")
    for name in re.findall(r'persistentvolumeclaim "([^"]+)" not found', message):
        hints.append(f"Claim {catalog.pod_namespaces[cycle.pod]}/{name} is {_ABSENT}")
    refused = {claim for own in causes.values() for cause in own for claim in cause.detail.claims}
    return [*hints, *_claim_hints(cluster, cycle.pod, refused), *resource_claim_hints(message)]


def _claim_hints(cluster: Cluster, pod: int, refused: set[int]) -> Iterator[str]:
    """Yield what is amiss with each claim of a pod.

    For a sound claim that some node has `refused`, that is where its volume is or could be.
    """
    catalog, store = cluster.catalog, cluster.packer.store
    volumes = catalog.pods.array["volumes"][pod]
    if volumes == NONE:
        return
    admission = Admission(store)
    for row in catalog.mounts.array["claim"][
        span_rows(catalog.pod_volumes.array["mounts"][volumes])
    ].tolist():
        if row == NONE:
            continue
        key = catalog.claim_names[row]
        claim = store[PersistentVolumeClaim][key]
        class_name = admission.storage_class_name(claim)
        hint = _claim_fault(store, claim, class_name)
        if hint is None and row in refused:
            hint = _claim_reach(store, claim, class_name)
        if hint:
            yield f"Claim {'/'.join(key)} {hint}"


def _claim_fault(store: Store, claim: PersistentVolumeClaim, class_name: str) -> str | None:
    """Return why a claim keeps its pod off every node, or None if it does not."""
    if claim.metadata.deletion_timestamp:
        return "is being deleted. Create it again once it is gone."
    if volume := claim.spec.volume_name:
        if store.get(PersistentVolume, volume) is None:
            return f"names PersistentVolume {volume}, which is {_ABSENT}"
        if not binding.is_bound(claim):
            return f"names PersistentVolume {volume}, but the volume controller has not bound them yet."
        return None
    storage_class = store.get(StorageClass, class_name)
    if binding.waits_for_consumer(storage_class):
        return None
    if storage_class:
        maker = f"{storage_class.provisioner} to make a volume"
        if storage_class.provisioner == _NO_PROVISIONER:
            maker = f"a PersistentVolume of that class with {_size(claim)}, which you must create"
        return f"is not bound yet. StorageClass {class_name} binds at once, so the pod waits for {maker}."
    known = sorted(name for _, name in store[StorageClass])
    others = f"one of the input's classes ({', '.join(known[:_MOST_CLASSES])})" if known else "a class"
    recreate = f"create the claim again with {others}"
    if not class_name:
        return f"is not bound, and has no StorageClass. Create a PersistentVolume for it, or {recreate}."
    return f"is not bound: its StorageClass {class_name} is not in the input. Create that, or {recreate}."


def _claim_reach(store: Store, claim: PersistentVolumeClaim, class_name: str) -> str | None:
    """Return what limits the nodes that can have a claim's volume, or None if nothing does."""
    if volume := store.get(PersistentVolume, claim.spec.volume_name):
        nodes = _reaching(volume)
        return (
            nodes
            and f"is bound to PersistentVolume {claim.spec.volume_name}, which needs a node with {nodes}."
        )
    storage_class = store.get(StorageClass, class_name)
    if storage_class is None:
        return None
    if node := claim.metadata.annotation(SELECTED_NODE):
        return f"is being provisioned for the node {node}, so no other will do."
    if storage_class.provisioner in (None, "", _NO_PROVISIONER):
        return (
            f"needs a free PersistentVolume of class {class_name} with {_size(claim)}, on a node that the "
            "pod fits. That class provisions none, so create one."
        )
    return (
        f"needs {_size(claim)} from StorageClass {class_name}, whose allowedTopologies and reported capacity "
        "decide which nodes can have it."
    )


def _reaching(volume: PersistentVolume) -> str | None:
    """Word a volume's node affinity, or else its zone."""
    affinity = volume.spec.node_affinity
    if affinity and affinity.required:
        return ", or ".join(
            " and ".join(
                map(describe_requirement, (term.match_expressions or ()) + (term.match_fields or ()))
            )
            for term in affinity.required.node_selector_terms or ()
        )
    labels = volume.metadata.labels or {}
    return next((f"{key}={labels[key]}" for key in (ZONE, BETA_ZONE) if key in labels), None)


def _size(claim: PersistentVolumeClaim) -> str:
    return format_amount("storage", binding.claim_size(claim))
