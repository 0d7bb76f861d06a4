"""Older configurations, for which kube-scheduler is asked what profile it would run."""

from bench.legacy.cases import V1BETA1
from vsched.benchmark.client import Object

_V1BETA2 = V1BETA1 | {"apiVersion": "kubescheduler.config.k8s.io/v1beta2"}
_POLICY = {"apiVersion": "v1", "kind": "Policy"}
# In the order of the alphabet, which is not the one that they run in.
_PREDICATES = """CheckNodeUnschedulable CheckVolumeBinding EvenPodsSpread HostName MatchInterPodAffinity
    MatchNodeSelector MaxAzureDiskVolumeCount MaxCSIVolumeCountPred MaxCinderVolumeCount MaxEBSVolumeCount
    MaxGCEPDVolumeCount NoDiskConflict NoVolumeZoneConflict PodFitsHostPorts PodFitsResources
    PodToleratesNodeTaints"""
_PRIORITIES = """TaintTolerationPriority SelectorSpreadPriority NodePreferAvoidPodsPriority
    NodeAffinityPriority LeastRequestedPriority MostRequestedPriority InterPodAffinityPriority
    ImageLocalityPriority EvenPodsSpreadPriority EqualPriority BalancedResourceAllocation"""


def _names(text: str) -> list[Object]:
    return [{"name": name} for name in text.split()]


def _policy(predicates: str, priorities: str, *custom: Object) -> Object:
    """Return a Policy with the named predicates and priorities, each priority with another weight."""
    weighted = [each | {"weight": weight} for weight, each in enumerate(_names(priorities), 2)]
    return _POLICY | {"predicates": [*custom, *_names(predicates)], "priorities": weighted}


def _with_plugins(head: Object, **points: Object) -> Object:
    return head | {"profiles": [{"plugins": points}]}


CONFIGS = {
    "v1beta1": V1BETA1,
    "v1beta1 without a scorer": _with_plugins(V1BETA1, score={"disabled": _names("NodePreferAvoidPods")}),
    "v1beta1 with one scorer": _with_plugins(
        V1BETA1, score={"disabled": _names("*"), "enabled": _names("ImageLocality")}
    ),
    "v1beta2": _V1BETA2,
    "v1beta2 with defaults enabled again": _with_plugins(
        _V1BETA2,
        filter={"disabled": _names("NodeName"), "enabled": _names("NodeName NodeResourcesFit")},
        score={"enabled": _names("PodTopologySpread")},
    ),
    "a Policy without lists": _POLICY,
    "a Policy with empty lists": _policy("", ""),
    "a Policy with every name": _policy(
        _PREDICATES,
        _PRIORITIES,
        {"name": "Region", "argument": {"serviceAffinity": {"labels": ["region"]}}},
        {"name": "Rack", "argument": {"labelsPresence": {"labels": ["rack"], "presence": True}}},
    ),
    "a Policy that spreads on request": _policy("GeneralPredicates EvenPodsSpread", "EvenPodsSpreadPriority"),
    "a Policy that spreads Services": _policy("GeneralPredicates PodFitsPorts", "ServiceSpreadingPriority"),
}
