"""Reads plain manifests. The oracle shares no code with vsched's objects, so that it shares no bug."""

from vsched.benchmark.client import Object

CLAIM_FINALIZER = "resource.kubernetes.io/delete-protection"  # of a claim that kube-scheduler allocated


def namespace_of(obj: Object) -> str:
    """Return an object's namespace, which is "default" if it names none."""
    return str(obj["metadata"].get("namespace", "default"))


def key_of(obj: Object) -> str:
    """Return "namespace/name", even for a kind that has no namespace."""
    return f"{namespace_of(obj)}/{obj['metadata']['name']}"


def controlled_by(owner: Object) -> list[Object]:
    """Return the `ownerReferences` of an object that another controls."""
    names = {field: owner["metadata"][field] for field in ("name", "uid")}
    return [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], **names, "controller": True}]


def is_pending(obj: Object) -> bool:
    """Return whether an object is a pod that waits for a node."""
    return (
        obj["kind"] == "Pod"
        and not obj["spec"].get("nodeName")
        and not obj["metadata"].get("deletionTimestamp")
        and obj.get("status", {}).get("phase") not in ("Succeeded", "Failed")
    )


def selects(selector: Object, obj: Object) -> bool:
    """Return whether a label selector, or a node selector term without Gt and Lt, matches an object."""
    labels = obj["metadata"].get("labels", {})
    return all(labels.get(key) == value for key, value in selector.get("matchLabels", {}).items()) and all(
        _satisfies(labels.get(requirement["key"]), requirement)
        for requirement in selector.get("matchExpressions", [])
    )


def _satisfies(value: str | None, requirement: Object) -> bool:
    """Return whether a label's value, or None for an absent label, meets a requirement."""
    values = requirement.get("values", [])
    return {
        "In": value in values,
        "NotIn": value not in values,
        "Exists": value is not None,
        "DoesNotExist": value is None,
    }[requirement["operator"]]
