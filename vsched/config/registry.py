"""The built-in plugins of kube-scheduler v1.34 and the extension points that each implements."""

from typing import NamedTuple

EXTENSION_POINTS = (
    "preEnqueue",
    "queueSort",
    "preFilter",
    "filter",
    "postFilter",
    "preScore",
    "score",
    "reserve",
    "permit",
    "preBind",
    "bind",
    "postBind",
)


class Builtin(NamedTuple):
    points: tuple[str, ...]
    weight: int = 1
    # The points at which it fails with an internal error unless its preFilter, or its preScore, has run.
    needs_pre_filter: tuple[str, ...] = ()
    needs_pre_score: tuple[str, ...] = ()


_FILTER = ("preFilter", "filter")
_SCORE = ("preScore", "score")
_RESERVE = ("reserve", "preBind")

# All are enabled by default, in this order.
BUILTINS = {
    "SchedulingGates": Builtin(("preEnqueue",)),
    "PrioritySort": Builtin(("queueSort",)),
    "NodeUnschedulable": Builtin(("filter",)),
    "NodeName": Builtin(("filter",)),
    "TaintToleration": Builtin(("filter", *_SCORE), 3, needs_pre_score=("score",)),
    "NodeAffinity": Builtin((*_FILTER, *_SCORE), 2),
    "NodePorts": Builtin(_FILTER, needs_pre_filter=("filter",)),
    "NodeResourcesFit": Builtin((*_FILTER, *_SCORE), needs_pre_filter=("filter",)),
    "VolumeRestrictions": Builtin(_FILTER, needs_pre_filter=("filter",)),
    "NodeVolumeLimits": Builtin(_FILTER),
    "VolumeBinding": Builtin((*_FILTER, *_SCORE, *_RESERVE), needs_pre_filter=("filter", *_RESERVE)),
    "VolumeZone": Builtin(_FILTER),
    "PodTopologySpread": Builtin((*_FILTER, *_SCORE), 2, ("filter",), ("score",)),
    "InterPodAffinity": Builtin((*_FILTER, *_SCORE), 2, ("filter",), ("score",)),
    "DynamicResources": Builtin(
        ("preEnqueue", *_FILTER, "postFilter", *_RESERVE),
        needs_pre_filter=("filter", "postFilter", *_RESERVE),
    ),
    "DefaultPreemption": Builtin(("preEnqueue", "postFilter")),
    "NodeResourcesBalancedAllocation": Builtin(_SCORE),
    "ImageLocality": Builtin(("score",)),
    "DefaultBinder": Builtin(("bind",)),
}

DEFAULT_PREEMPTION = "DefaultPreemption"

# Gangs are always on. A configuration for scheduler-plugins may still enable this where that has it.
COSCHEDULING = "Coscheduling"
COSCHEDULING_POINTS = ("preEnqueue", "queueSort", "preFilter", "postFilter", "reserve", "permit", "postBind")
