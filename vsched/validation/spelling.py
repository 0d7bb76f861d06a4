"""Tells a misspelt or misplaced scheduling field from the many fields that scheduling does not read."""

import functools
import re
import unicodedata
from collections.abc import Iterable

from vsched.objects import affinity, gangs, node, pod, policies, selectors, storage
from vsched.objects.base import Model
from vsched.objects.meta import Annotations, OwnerReference
from vsched.objects.owners import JobStatus

# Machines write these, or only their presence matters.
UNCHECKED = frozenset(
    {
        Annotations,
        gangs.PodGroupSpec,
        OwnerReference,
        JobStatus,
        node.Image,
        node.NodeCondition,
        node.NodeInfo,
        pod.PodStatus,
        pod.Condition,
        pod.ContainerStatus,
        pod.StatusResources,
        pod.Present,
        policies.BudgetStatus,
        storage.ClaimReference,
        storage.CSISource,
        storage.Disk,
        storage.Phase,
    }
)

# These have all of Kubernetes' fields, but for those in _REAL.
_COMPLETE_MODULES = (affinity.__name__, selectors.__name__)
_COMPLETE = (pod.Toleration, pod.Resources, node.Taint, storage.ClaimResources, policies.Scheduling)

# Fields of Kubernetes that would otherwise be taken for a mistake.
_REAL = {
    "AnnotatedMeta": {"generation"},
    "ClaimResources": {"limits"},
    "ObjectMeta": {"generation"},
    "Resources": {"claims"},
    "Taint": {"timeAdded"},
    "Container": {"restartPolicyRules"},
    "ServiceSpec": {"ports"},
    "VolumeAttachment": {"status"},
}

# Fields that one wrong indent moves to where nothing reads them, and where they belong.
_HOMES = {
    **dict.fromkeys(
        (
            "affinity",
            "containers",
            "hostNetwork",
            "initContainers",
            "nodeName",
            "nodeSelector",
            "priorityClassName",
            "runtimeClassName",
            "schedulerName",
            "schedulingGates",
            "tolerations",
            "topologySpreadConstraints",
        ),
        "a pod's spec",
    ),
    **dict.fromkeys(("nodeAffinity", "podAffinity", "podAntiAffinity"), "a pod's affinity"),
    **dict.fromkeys(("requests", "limits"), "resources"),
    **dict.fromkeys(("matchLabels", "matchExpressions"), "a selector"),
    **dict.fromkeys(("allocatable", "capacity"), "a node's status"),
    **dict.fromkeys(("taints", "unschedulable"), "a node's spec"),
    **dict.fromkeys(("labels", "namespace"), "metadata"),
    "hostPort": "a container's ports",
    "replicas": "a workload's spec",
    "resources": "a container",
}


@functools.lru_cache(maxsize=4096)
def suspect(model: type[Model], name: str) -> str | None:
    """What is wrong with a field that a model lacks. None if it bears on no decision."""
    if name in _REAL.get(model.__name__, ()):
        return None
    fields = model.__struct_encode_fields__
    if name in _HOMES:
        return f"not read here; it belongs in {_HOMES[name]}"
    if meant := likely(name, fields):
        return f"unknown field; did you mean {meant}?"
    if model in _COMPLETE or model.__module__ in _COMPLETE_MODULES:
        return f"unknown field; the fields here are {', '.join(fields)}"
    return None


def likely(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that `name` is a slip for."""
    import difflib

    folded = {each.lower(): each for each in names}
    typed = re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name[:100]).lower())
    # Two swapped letters cost a short name much of its likeness.
    close = difflib.get_close_matches(typed, folded, 1, 0.82) or [
        each for each in folded if sorted(each) == sorted(typed) and each[0] == typed[0]
    ]
    return folded[close[0]] if close else None
