"""The built-in plugins of kube-scheduler, and the extension points that each implements.

A line in BUILTINS is all that this package needs to know of a plugin: it is then on by default, and a
configuration may name it. Only a plugin that takes args needs more: a field of `Profile`, a reader in
`args.py` and an entry in `export.py`. The lines are the newest release's, and `releases.py` takes out what
an older one lacks.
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
# Those of kube-scheduler's own cycle for a whole PodGroup. A configuration may set them, to no effect.
POD_GROUP_POINTS = ("placementGenerate", "placementFeasible", "placementScore", "podGroupPostFilter")


class Builtin(NamedTuple):
    """What a configuration needs to know of a built-in plugin."""

    points: tuple[str, ...]  # the extension points that it implements, out of those above
    weight: int = 1  # what its score is multiplied by in the default profile
    # The points at which kube-scheduler's plugin reads what its preFilter has stored. A profile that runs it
    # at one of them without its preFilter is refused, since kube-scheduler would fail every pod.
    needs_pre_filter: tuple[str, ...] = ()
    needs_pre_score: tuple[str, ...] = ()  # the same for its preScore
    switch: str | None = None  # the field of `Features` that says whether a release has the plugin
    score_switch: str | None = None  # the same for its score alone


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
    "NodeResourcesFit": Builtin((*_FILTER, *_SCORE, "placementScore"), needs_pre_filter=("filter",)),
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
        ("preEnqueue", *_FILTER, "postFilter", "score", *_RESERVE, "podGroupPostFilter"),
        weight=2,
        needs_pre_filter=("filter", "postFilter", *_RESERVE),
        switch="runs_dynamic_resources",
        score_switch="scores_dynamic_resources",
    ),
    "DefaultPreemption": Builtin(("preEnqueue", "postFilter", "podGroupPostFilter")),
    "NodeResourcesBalancedAllocation": Builtin(_SCORE),
    "ImageLocality": Builtin(("score",)),
    "DefaultBinder": Builtin(("bind",)),
    "NodeDeclaredFeatures": Builtin(
        _FILTER, needs_pre_filter=("filter",), switch="filters_declared_features"
    ),
}

DEFAULT_PREEMPTION = "DefaultPreemption"

COSCHEDULING = "Coscheduling"
# Gangs are always on, so these plugins of scheduler-plugins and of kube-scheduler change nothing. A
# configuration that was written for them may still enable them, at the points that they have there.
GANG_PLUGINS = {
    COSCHEDULING: ("preEnqueue", "queueSort", "preFilter", "postFilter", "reserve", "permit", "postBind"),
    "GangScheduling": ("preEnqueue", "permit", "placementFeasible"),
    "TopologyPlacementGenerator": ("placementGenerate",),
    "PodGroupPodsCount": ("placementScore",),
}
