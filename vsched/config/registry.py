"""The built-in plugins of kube-scheduler v1.34, and the extension points that each implements.

A line in BUILTINS is all that this package needs to know of a plugin: it is then on by default, and a
configuration may name it. Only a plugin that takes args needs more: a field of `Profile`, a reader in
`args.py` and an entry in `export.py`.
"""

from typing import NamedTuple

# As a configuration spells them, in the order in which a pod meets them.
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
    """What a configuration needs to know of a built-in plugin."""

    points: tuple[str, ...]  # the extension points that it implements, out of EXTENSION_POINTS
    weight: int = 1  # what its score is multiplied by in the default profile
    # The points at which kube-scheduler's plugin reads what its preFilter has stored. A profile that runs it
    # at one of them without its preFilter is refused, since kube-scheduler would fail every pod.
    needs_pre_filter: tuple[str, ...] = ()
    needs_pre_score: tuple[str, ...] = ()  # the same for its preScore


_FILTER = ("preFilter", "filter")
_SCORE = ("preScore", "score")
_RESERVE = ("reserve", "preBind")

# By the name that a configuration uses. All are enabled by default, and run in this order at each point.
BUILTINS = {
    "SchedulingGates": Builtin(("preEnqueue",)),
    "PrioritySort": Builtin(("queueSort",)),
    "NodeUnschedulable": Builtin(("filter",)),
    "NodeName": Builtin(("filter",)),
    "TaintToleration": Builtin(("filter", *_SCORE), weight=3, needs_pre_score=("score",)),
    "NodeAffinity": Builtin((*_FILTER, *_SCORE), weight=2),
    "NodePorts": Builtin(_FILTER, needs_pre_filter=("filter",)),
    "NodeResourcesFit": Builtin((*_FILTER, *_SCORE), needs_pre_filter=("filter",)),
    "VolumeRestrictions": Builtin(_FILTER, needs_pre_filter=("filter",)),
    "NodeVolumeLimits": Builtin(_FILTER),
    "VolumeBinding": Builtin((*_FILTER, *_SCORE, *_RESERVE), needs_pre_filter=("filter", *_RESERVE)),
    "VolumeZone": Builtin(_FILTER),
    "PodTopologySpread": Builtin(
        (*_FILTER, *_SCORE), weight=2, needs_pre_filter=("filter",), needs_pre_score=("score",)
    ),
    "InterPodAffinity": Builtin(
        (*_FILTER, *_SCORE), weight=2, needs_pre_filter=("filter",), needs_pre_score=("score",)
    ),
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

# Gangs are always on, so this plugin of scheduler-plugins changes nothing. A configuration that was written
# for it may still enable it, at the points that it has there.
COSCHEDULING = "Coscheduling"
COSCHEDULING_POINTS = ("preEnqueue", "queueSort", "preFilter", "postFilter", "reserve", "permit", "postBind")
