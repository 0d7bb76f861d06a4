"""Rewrite a scheduler Policy, as v1.22 read it, as a KubeSchedulerConfiguration."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from vsched.config.registry import BUILTINS
from vsched.config.schema import (
    API_VERSION,
    KIND,
    Count,
    Percentage,
    decode,
    invalid,
)
from vsched.framework.http.settings import ExtenderConfig, TLSConfig
from vsched.objects.base import Model

Json = dict[str, Any]

# The filter plugins for each predicate. Predicates ran in this order, whatever order a Policy gave.
_PREDICATES = {
    "CheckNodeUnschedulable": ("NodeUnschedulable",),
    "GeneralPredicates": ("NodeResourcesFit", "NodeName", "NodePorts", "NodeAffinity"),
    "HostName": ("NodeName",),
    "PodFitsHostPorts": ("NodePorts",),
    "PodFitsPorts": ("NodePorts",),
    "MatchNodeSelector": ("NodeAffinity",),
    "PodFitsResources": ("NodeResourcesFit",),
    "NoDiskConflict": ("VolumeRestrictions",),
    "PodToleratesNodeTaints": ("TaintToleration",),
    "CheckNodeLabelPresence": ("NodeLabel",),
    "CheckServiceAffinity": ("ServiceAffinity",),
    "MaxEBSVolumeCount": ("EBSLimits",),
    "MaxGCEPDVolumeCount": ("GCEPDLimits",),
    "MaxCSIVolumeCountPred": ("NodeVolumeLimits",),
    "MaxAzureDiskVolumeCount": ("AzureDiskLimits",),
    "MaxCinderVolumeCount": ("CinderLimits",),
    "CheckVolumeBinding": ("VolumeBinding",),
    "NoVolumeZoneConflict": ("VolumeZone",),
    "EvenPodsSpread": ("PodTopologySpread",),
    "MatchInterPodAffinity": ("InterPodAffinity",),
}
_MANDATORY = ("CheckNodeUnschedulable", "PodToleratesNodeTaints")  # these run even if they are not listed
_NOT_BY_DEFAULT = ("CheckNodeLabelPresence", "CheckServiceAffinity", "MaxCinderVolumeCount")

_RATIO = "RequestedToCapacityRatio"
# The priorities that are now scoring strategies of NodeResourcesFit.
_STRATEGIES = {
    "LeastRequestedPriority": "LeastAllocated",
    "MostRequestedPriority": "MostAllocated",
    "RequestedToCapacityRatioPriority": _RATIO,
}
# Since v1.20 these turn on the default spread constraints.
_SPREADS_BY_DEFAULT = ("SelectorSpreadPriority", "ServiceSpreadingPriority")
# The score plugin for each priority.
_PRIORITIES = {
    **dict.fromkeys(_STRATEGIES, "NodeResourcesFit"),
    "BalancedResourceAllocation": "NodeResourcesBalancedAllocation",
    "EqualPriority": None,  # the same for every node
    "EvenPodsSpreadPriority": "PodTopologySpread",
    "ImageLocalityPriority": "ImageLocality",
    "InterPodAffinityPriority": "InterPodAffinity",
    "NodeAffinityPriority": "NodeAffinity",
    "NodePreferAvoidPodsPriority": "NodePreferAvoidPods",
    **dict.fromkeys(_SPREADS_BY_DEFAULT, "PodTopologySpread"),
    "TaintTolerationPriority": "TaintToleration",
}
# The priorities of a Policy that lists none.
_DEFAULT_WEIGHTS = {
    "BalancedResourceAllocation": 1,
    "EvenPodsSpreadPriority": 2,
    "ImageLocalityPriority": 1,
    "InterPodAffinityPriority": 1,
    "LeastRequestedPriority": 1,
    "NodeAffinityPriority": 1,
    "NodePreferAvoidPodsPriority": 10_000,
    "SelectorSpreadPriority": 1,
    "TaintTolerationPriority": 1,
}


class _Labels(Model, frozen=True):
    """The node labels that a predicate looks at. `presence` says whether they must be there or absent."""

    labels: tuple[str, ...] = ()
    presence: bool = False


class _Label(Model, frozen=True):
    """The node label that a priority looks at. `presence` says whether having it is preferred."""

    label: str
    presence: bool = False


class _RatioArguments(Model, frozen=True):
    """The curve and the resources of RequestedToCapacityRatioPriority."""

    shape: tuple[Json, ...] = ()
    resources: tuple[Json, ...] = ()


class _PredicateArgument(Model, frozen=True):
    """The argument that defines a custom predicate, whatever its name."""

    service_affinity: _Labels | None = None
    labels_presence: _Labels | None = None


class _PriorityArgument(Model, frozen=True):
    """The argument that defines a custom priority, whatever its name."""

    service_anti_affinity: _Label | None = None
    label_preference: _Label | None = None
    requested_to_capacity_ratio_arguments: _RatioArguments | None = None


class _Predicate(Model, frozen=True):
    """An entry of `predicates`, which were the filters."""

    name: str
    argument: _PredicateArgument = _PredicateArgument()
    order: int = 0  # in upstream's examples, but it was never read


class _Priority(Model, frozen=True):
    """An entry of `priorities`, which were the scores."""

    name: str
    weight: Count = 0
    argument: _PriorityArgument = _PriorityArgument()


class _Policy(Model, frozen=True):
    """A whole Policy. A list that is None has its defaults, and an empty one does not."""

    kind: str = ""
    api_version: str = ""
    predicates: tuple[_Predicate, ...] | None = None
    priorities: tuple[_Priority, ...] | None = None
    extenders: tuple[Json, ...] = ()
    hard_pod_affinity_symmetric_weight: Percentage = 0
    always_check_all_predicates: bool = False


def from_policy(document: Json, warn: Callable[[str], None]) -> Json:
    """Return the v1 configuration, with one profile, that does what a Policy did."""
    policy = decode(document, _Policy, "")
    if policy.always_check_all_predicates:
        warn("alwaysCheckAllPredicates has no effect: a message counts each node's first failing filter")
    args: dict[str, Json] = defaultdict(dict)
    args["PodTopologySpread"] = {"defaultingType": "List"}
    args["InterPodAffinity"] = {"hardPodAffinityWeight": policy.hard_pod_affinity_symmetric_weight or 1}
    filters = _filters(policy, args)
    weights = _weights(policy, args)

    def at(point: str, names: Iterable[str]) -> Json:
        """Enable those of `names` that are built in and implement an extension point."""
        having = (name for name in names if name in BUILTINS and point in BUILTINS[name].points)
        return _enabled(having)

    always = _enabled(("SchedulingGates", "PrioritySort", "DefaultPreemption", "DefaultBinder"))
    plugins = {
        "multiPoint": always | {"disabled": [{"name": "*"}]},
        "filter": _enabled(filters),
        **{point: at(point, filters) for point in ("preFilter", "reserve", "preBind")},
        "preScore": at("preScore", weights),
        "score": {"enabled": [{"name": name, "weight": weight} for name, weight in weights.items()]},
    }
    profile = {"plugins": plugins, "pluginConfig": [{"name": name, "args": args[name]} for name in args]}
    extenders = list(map(_extender, policy.extenders))
    return {"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile], "extenders": extenders}


def _enabled(names: Iterable[str]) -> Json:
    return {"enabled": [{"name": name} for name in names]}


def _filters(policy: _Policy, args: dict[str, Json]) -> list[str]:
    """Return the filter plugins for a Policy's predicates, in order, and add their args to `args`."""
    chosen = set(_MANDATORY) if policy.predicates is not None else _PREDICATES.keys() - _NOT_BY_DEFAULT
    for index, predicate in enumerate(policy.predicates or ()):
        if given := predicate.argument.service_affinity:
            chosen.add("CheckServiceAffinity")
            args["ServiceAffinity"].setdefault("affinityLabels", []).extend(given.labels)
        elif given := predicate.argument.labels_presence:
            chosen.add("CheckNodeLabelPresence")
            field = "presentLabels" if given.presence else "absentLabels"
            args["NodeLabel"].setdefault(field, []).extend(given.labels)
        elif predicate.name in _PREDICATES:
            chosen.add(predicate.name)
        else:
            raise invalid(f"predicates[{index}]", _unknown("predicate", predicate.name, _PREDICATES))
    return list(dict.fromkeys(name for each in _PREDICATES if each in chosen for name in _PREDICATES[each]))


def _weights(policy: _Policy, args: dict[str, Json]) -> dict[str, int]:
    """Return the weight of each score plugin for a Policy's priorities, and add their args to `args`."""
    priorities = policy.priorities
    if priorities is None:
        priorities = tuple(_Priority(name, weight) for name, weight in _DEFAULT_WEIGHTS.items())
    weights: Counter[str] = Counter()  # by plugin
    strategies: dict[str, int] = {}  # weights by scoring strategy
    named: dict[str, int] = {}  # weights of the other priorities that have no argument
    ratio_args: Json = {}
    for index, priority in enumerate(priorities):
        path = f"priorities[{index}]"
        name = priority.name
        argument = priority.argument
        if not priority.weight:
            raise invalid(f"{path}.weight", "must be positive")
        if given := argument.service_anti_affinity:
            weights["ServiceAffinity"] += priority.weight
            args["ServiceAffinity"].setdefault("antiAffinityLabelsPreference", []).append(given.label)
        elif given := argument.label_preference:
            weights["NodeLabel"] += priority.weight
            field = "presentLabelsPreference" if given.presence else "absentLabelsPreference"
            args["NodeLabel"].setdefault(field, []).append(given.label)
        elif ratio := argument.requested_to_capacity_ratio_arguments:
            strategies[_RATIO] = priority.weight
            ratio_args = {"resources": ratio.resources, "requestedToCapacityRatio": {"shape": ratio.shape}}
        elif name in _STRATEGIES:
            strategies[_STRATEGIES[name]] = priority.weight
        elif name not in _PRIORITIES:
            raise invalid(path, _unknown("priority", name, _PRIORITIES))
        else:
            named[name] = priority.weight
    # Of two names for one plugin, the first in the alphabet gives the weight.
    for name in sorted(named):
        if plugin := _PRIORITIES[name]:
            weights.setdefault(plugin, named[name])
        if name in _SPREADS_BY_DEFAULT:
            args["PodTopologySpread"] = {"defaultingType": "System"}
    # NodeResourcesFit takes one strategy: the ratio if it is there, which has no plugin of its own. The
    # others run as the plugins that they once were.
    if strategies:
        main = _RATIO if _RATIO in strategies else next(iter(strategies))
        weights["NodeResourcesFit"] = strategies.pop(main)
        args["NodeResourcesFit"] = {"scoringStrategy": {"type": main, **ratio_args}}
    for name, weight in strategies.items():
        weights[f"NodeResources{name}"] = weight
    return weights


def _unknown(what: str, name: str, known: Iterable[str]) -> str:
    return f"unknown {what} {name!r}; the known ones are {', '.join(sorted(known))}"


def _extender(entry: Json) -> Json:
    """Rewrite a Policy's extender as an entry of v1's `extenders`."""
    entry = _respelt(entry, ExtenderConfig)
    entry.pop("apiVersion", None)
    if isinstance(entry.get("tlsConfig"), dict):
        entry["tlsConfig"] = _respelt(entry["tlsConfig"], TLSConfig)
    if isinstance(entry.get("httpTimeout"), int):
        entry["httpTimeout"] = f"{entry['httpTimeout']}ns"
    return entry


def _respelt(entry: Json, kind: type[Model]) -> Json:
    """Give keys the case that v1 wants. A Policy ignored case, and often has `enableHttps` or `BindVerb`."""
    names = {field.encode_name.lower(): field.encode_name for field in msgspec.structs.fields(kind)}
    return {names.get(key.lower(), key): value for key, value in entry.items()}
