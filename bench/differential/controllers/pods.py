"""Reads plain pods."""

from vsched.benchmark.client import Object


def workload_of(name: str) -> str:
    """Return the workload of a pod, by its name. A scenario's workloads have no hyphen."""
    return name.split("-")[0]


def node_of(pod: Object) -> str | None:
    """Return the node that a pod is bound to."""
    return pod["spec"].get("nodeName")


def owner_kind(pod: Object) -> str | None:
    """Return the kind of a pod's controller."""
    return next((owner["kind"] for owner in pod["metadata"].get("ownerReferences", [])), None)


def is_finished(pod: Object) -> bool:
    """Return whether a pod has succeeded or failed."""
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_terminating(pod: Object) -> bool:
    """Return whether a pod is being deleted."""
    return "deletionTimestamp" in pod["metadata"]


def is_active(pod: Object) -> bool:
    """Return whether a pod runs or is yet to."""
    return not is_finished(pod) and not is_terminating(pod)


def condition(obj: Object, name: str) -> Object:
    """Return a pod's or a node's condition of a type, which is empty if it has none."""
    return next((each for each in obj["status"].get("conditions", []) if each["type"] == name), {})
