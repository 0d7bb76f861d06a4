"""Picks the fields of an object that matter to scheduling, so that two versions can be compared by them."""

from msgspec.structs import replace

from vsched.objects.gangs import PodGroup
from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.pod import Pod, PodStatus
from vsched.objects.resource_claims import ResourceClaim

_NO_STATUS = PodStatus()


def object_fields(obj: Object | None) -> Object | None:
    """Return an object without its resourceVersion, and without the kind that only a watch names.

    vsched's types hold only what scheduling reads, so a node's heartbeat leaves the result the same.
    """
    if obj is None:
        return None
    if isinstance(obj, PodGroup):
        # Only the spec counts. A write to the status of one of Volcano's raises the generation too.
        return PodGroup(spec=obj.spec)
    if isinstance(obj, ResourceClaim):
        # Its finalizer bears only on its release, which is left to the controller.
        return replace(obj, metadata=replace(obj.metadata, resource_version=None, finalizers=None))
    return replace(obj, kind=None, api_version=None, metadata=replace(obj.metadata, resource_version=None))


def node_filter_fields(node: Object | None) -> object:
    """Return the fields that decide which pods fit on a node. Its images affect only scores."""
    if not isinstance(node, Node):
        return None
    return (
        node.metadata.labels,
        node.spec,
        node.status and (node.status.allocatable, node.status.declared_features),
    )


def pod_fields(pod: Pod) -> object:
    """Return the fields of a pod that are packed for the engine, except its node."""
    meta = pod.metadata
    status = pod.status or _NO_STATUS
    return (
        (meta.labels, meta.annotations, meta.owner_references, meta.deletion_timestamp is None),
        replace(pod.spec, node_name=None),
        (status.start_time, status.container_statuses, status.init_container_statuses),
        (status.resources, status.allocated_resources, status.resource_claim_statuses),
        (status.condition("PodResizePending"), status.condition("DisruptionTarget")),
    )
