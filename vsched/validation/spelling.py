"""Tell a misspelt or misplaced scheduling field from the many fields that scheduling does not read."""

import functools
import re
import unicodedata
from collections.abc import Iterable

from vsched.objects import (
    affinity,
    devices,
    gangs,
    kueue,
    node,
    operators,
    pod,
    policies,
    queues,
    resource_claims,
    selectors,
    storage,
)
from vsched.objects.base import Model
from vsched.objects.meta import Annotations, OwnerReference
from vsched.objects.owners import JobStatus, StatefulSetStatus, UncountedPods

# The models in which unknown fields are not looked at: machines write them, or only their presence matters.
UNCHECKED = frozenset(
    {
        Annotations,
        gangs.GroupProgress,
        gangs.PodGroupSpec,
        kueue.WorkloadStatus,
        operators.OperatorStatus,
        OwnerReference,
        JobStatus,
        StatefulSetStatus,
        UncountedPods,
        node.Image,
        node.NodeCondition,
        node.NodeInfo,
        pod.PodStatus,
        pod.Condition,
        pod.ContainerStatus,
        pod.StatusResources,
        pod.Present,
        pod.VolumeMount,
        policies.BudgetStatus,
        policies.QuotaStatus,
        queues.SharingStatus,
        resource_claims.ResourceClaimStatus,
        resource_claims.Allocation,
        resource_claims.AllocatedDevices,
        resource_claims.DeviceResult,
        resource_claims.Consumer,
        storage.ClaimReference,
        storage.CSISource,
        storage.Disk,
        storage.Phase,
    }
)

# The models that declare all of Kubernetes' fields, except those in _REAL. Any other field is a mistake.
_COMPLETE_MODULES = (affinity.__name__, devices.__name__, resource_claims.__name__, selectors.__name__)
_COMPLETE = (pod.Toleration, pod.Resources, node.Taint, storage.ClaimResources, policies.Scheduling)

# Fields that Kubernetes has and vsched does not read, which would otherwise be taken for mistakes. By model.
_REAL = {
    "ClaimResources": {"limits"},
    "ClaimMeta": {"deletionGracePeriodSeconds", "managedFields", "selfLink"},
    "DeviceTaint": {"timeAdded"},
    "ResourceClaimTemplateSpec": {"metadata"},
    "ComputeDomainSpec": {"numNodes"},
    "Channel": {"allocationMode"},
    "AutoscalerOptions": {"image"},
    "HeadGroup": {"labels", "resources", "replicas"},
    "WorkerGroup": {"labels", "resources"},
    "Resources": {"claims"},
    "Taint": {"timeAdded"},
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
            "resourceClaims",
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
# In the objects of devices, these have other homes.
_ALSO_OF_DEVICES = ("capacity", "nodeName", "nodeSelector", "requests", "taints", "tolerations")


@functools.lru_cache(maxsize=4096)
def suspect(model: type[Model], name: str) -> str | None:
    """Return what is wrong with a field that a model lacks, or None if the field seems harmless."""
    if name in _REAL.get(model.__name__, ()):
        return None
    fields = model.__struct_encode_fields__
    is_of_devices = model.__module__ in (devices.__name__, resource_claims.__name__)
    if name in _HOMES and not (is_of_devices and name in _ALSO_OF_DEVICES):
        return f"not read here; it belongs in {_HOMES[name]}"
    if meant := likely(name, fields):
        return f"unknown field; did you mean {meant}?"
    if model in _COMPLETE or model.__module__ in _COMPLETE_MODULES:
        return f"unknown field; the fields here are {', '.join(fields)}"
    return None


def likely(name: str, names: Iterable[str]) -> str | None:
    """Return the one of `names` that `name` is probably a misspelling of, if any."""
    import difflib

    by_lower_case = {each.lower(): each for each in names}
    written = re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name[:100]).lower())
    if close := difflib.get_close_matches(written, by_lower_case, n=1, cutoff=0.82):
        return by_lower_case[close[0]]
    # Two swapped letters cost a short name too much of its likeness for difflib.
    for lower_case, meant in by_lower_case.items():
        if sorted(lower_case) == sorted(written) and lower_case[0] == written[0]:
            return meant
    return None
