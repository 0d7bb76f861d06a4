"""Recognises the kinds that vsched does not read, and that bear on which pods exist."""

import re

_ADMISSION = "admission webhooks and policies, which may refuse a new pod or change it"
_QUOTAS = "quotas and queues other than ResourceQuota, which may hold back a new pod"
_CUSTOM = "the controllers of custom workloads, and makes no pods for them"
# What is not modelled, by kind.
_BY_KIND = {
    "CronJob": "the Jobs that a CronJob will start",
    "VerticalPodAutoscaler": "the requests that a VerticalPodAutoscaler gives a new pod",
    **dict.fromkeys(("ScaledObject", "ScaledJob"), "the replicas and Jobs that KEDA adds"),
    "DeviceTaintRule": "the taints that a DeviceTaintRule puts on devices, so it may hand those out",
    "PodSecurityPolicy": _ADMISSION,
    # Well-known workloads that need not list containers.
    **dict.fromkeys(("Rollout", "TrainJob", "SparkApplication", "Workflow", "CronWorkflow"), _CUSTOM),
}
# Likewise by API group, with a pattern for the kinds that are meant.
_BY_GROUP = {
    "kyverno.io": ("(Cluster)?Policy", _ADMISSION),
    "policies.kyverno.io": (".*Policy", _ADMISSION),
    "constraints.gatekeeper.sh": (".*", _ADMISSION),
    "mutations.gatekeeper.sh": (".*", _ADMISSION),
    "scheduling.k8s.io": ("CompositePodGroup", "groups of PodGroups, whose pods are Unsupported"),
    "scheduling.volcano.sh": ("Queue", _QUOTAS),
    "scheduling.run.ai": ("Queue", _QUOTAS),
}
_WEBHOOK_OR_POLICY = re.compile("(Mutating|Validating)(WebhookConfiguration|AdmissionPolicy)")
# A rule's list of resources, if it takes in pods or the workloads that make them.
_POD_RULE = re.compile(
    rb'"resources"\s*:\s*\[[^\]]*"(\*|\*/\*|pods(/\*|/eviction|/binding)?'
    rb'|deployments|replicasets|statefulsets|daemonsets|jobs)"'
)
CONTAINERS = re.compile(rb'"containers"\s*:\s*\[')
# These list containers, and make no pods.
_NO_WORKLOADS = ("ControllerRevision", "CustomResourceDefinition", "PodMetrics", "PodTemplate", "Event")


def what_is_not_modelled(kind: str, group: str, text: bytes) -> str | None:
    """Return what leaving out an object leaves out of an answer, or None if that seems to be nothing."""
    if kind in _BY_KIND:
        return _BY_KIND[kind]
    if group in _BY_GROUP and re.fullmatch(_BY_GROUP[group][0], kind):
        return _BY_GROUP[group][1]
    if _WEBHOOK_OR_POLICY.fullmatch(kind):
        return _ADMISSION if _POD_RULE.search(text) else None
    if "." not in group or kind in _NO_WORKLOADS:  # the groups of custom resources have a dot
        return None
    if kind.endswith("Quota"):
        return _QUOTAS
    return _CUSTOM if CONTAINERS.search(text) else None
