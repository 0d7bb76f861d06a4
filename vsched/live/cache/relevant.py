"""What must differ between two versions of an object for the change to matter."""

from msgspec.structs import replace

from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.pod import Pod, PodStatus

_NO_STATUS = PodStatus()


def of_object(obj: Object | None) -> Object | None:
    """Objects hold only what scheduling reads, so a node's heartbeat leaves this the same."""
    if obj is None:
        return None
    return replace(obj, kind=None, api_version=None, metadata=replace(obj.metadata, resource_version=None))


def of_node(node: Object | None) -> object:
    """All that decides which pods it admits, which its images do not."""
    if not isinstance(node, Node):
        return None
    return node.metadata.labels, node.spec, node.status and node.status.allocatable


def of_pod(pod: Pod) -> object:
    """All that is packed of a pod, but for its node."""
    meta, status = pod.metadata, pod.status or _NO_STATUS
    return (
        (meta.labels, meta.annotations, meta.owner_references, meta.deletion_timestamp is None),
        replace(pod.spec, node_name=None),
        (status.start_time, status.container_statuses, status.init_container_statuses),
        (status.condition("PodResizePending"), status.condition("DisruptionTarget")),
    )
