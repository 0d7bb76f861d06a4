"""A scheduler Policy, as v1.22 read it: predicates, priorities and extenders."""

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

Object = dict[str, Any]

# In the order in which they ran, whatever the Policy's.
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
_MANDATORY = ("CheckNodeUnschedulable", "PodToleratesNodeTaints")
_NOT_BY_DEFAULT = ("CheckNodeLabelPresence", "CheckServiceAffinity", "MaxCinderVolumeCount")

_RATIO = "RequestedToCapacityRatio"
_STRATEGIES = {
    "LeastRequestedPriority": "LeastAllocated",
    "MostRequestedPriority": "MostAllocated",
    "RequestedToCapacityRatioPriority": _RATIO,
}
# Since v1.20 these turn on the default spread constraints.
_SPREADS_BY_DEFAULT = ("SelectorSpreadPriority", "ServiceSpreadingPriority")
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
    labels: tuple[str, ...] = ()
    presence: bool = False


class _Label(Model, frozen=True):
    label: str
    presence: bool = False


class _Ratio(Model, frozen=True):
    shape: tuple[Object, ...] = ()
    resources: tuple[Object, ...] = ()


class _PredicateArgument(Model, frozen=True):
    service_affinity: _Labels | None = None
    labels_presence: _Labels | None = None


class _PriorityArgument(Model, frozen=True):
    service_anti_affinity: _Label | None = None
    label_preference: _Label | None = None
    requested_to_capacity_ratio_arguments: _Ratio | None = None


class _Predicate(Model, frozen=True):
    name: str
    argument: _PredicateArgument = _PredicateArgument()
    order: int = 0  # in upstream's examples, but it was never read


class _Priority(Model, frozen=True):
    name: str
    weight: Count = 0
    argument: _PriorityArgument = _PriorityArgument()


class _Policy(Model, frozen=True):
    kind: str = ""
    api_version: str = ""
    predicates: tuple[_Predicate, ...] | None = None
    priorities: tuple[_Priority, ...] | None = None
    extenders: tuple[Object, ...] = ()
    hard_pod_affinity_symmetric_weight: Percentage = 0
    always_check_all_predicates: bool = False


def from_policy(document: Object, warn: Callable[[str], None]) -> Object:
    policy = decode(document, _Policy, "")
    if policy.always_check_all_predicates:
        warn("alwaysCheckAllPredicates has no effect: a message counts each node's first failing filter")
    args: dict[str, Object] = defaultdict(dict)
    args["PodTopologySpread"] = {"defaultingType": "List"}
    args["InterPodAffinity"] = {"hardPodAffinityWeight": policy.hard_pod_affinity_symmetric_weight or 1}
    filters, weights = _filters(policy, args), _weights(policy, args)

    def at(point: str, names: Iterable[str]) -> Object:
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


def _enabled(names: Iterable[str]) -> Object:
    return {"enabled": [{"name": name} for name in names]}


def _filters(policy: _Policy, args: dict[str, Object]) -> list[str]:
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


def _weights(policy: _Policy, args: dict[str, Object]) -> dict[str, int]:
    defaults = tuple(_Priority(*each) for each in _DEFAULT_WEIGHTS.items())
    weights: Counter[str] = Counter()
    strategies: dict[str, int] = {}
    named: dict[str, int] = {}
    ratio_args: Object = {}
    for index, priority in enumerate(defaults if policy.priorities is None else policy.priorities):
        path, name, argument = f"priorities[{index}]", priority.name, priority.argument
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
    # One gets NodeResourcesFit, and the others run as the plugins that they once were.
    for position, name in enumerate(sorted(strategies, key=lambda each: each != _RATIO)):
        weights[f"NodeResources{name}" if position else "NodeResourcesFit"] = strategies[name]
        if not position:
            args["NodeResourcesFit"] = {
                "scoringStrategy": {"type": name} | (ratio_args if name == _RATIO else {})
            }
    return weights


def _unknown(what: str, name: str, known: Iterable[str]) -> str:
    return f"unknown {what} {name!r}; the known ones are {', '.join(sorted(known))}"


def _extender(entry: Object) -> Object:
    entry = _respelt(entry, ExtenderConfig)
    entry.pop("apiVersion", None)
    if isinstance(entry.get("tlsConfig"), dict):
        entry["tlsConfig"] = _respelt(entry["tlsConfig"], TLSConfig)
    if isinstance(entry.get("httpTimeout"), int):
        entry["httpTimeout"] = f"{entry['httpTimeout']}ns"
    return entry


def _respelt(entry: Object, kind: type[Model]) -> Object:
    """A Policy's extenders were read without regard to case, and have `enableHttps` and `BindVerb`."""
    names = {field.encode_name.lower(): field.encode_name for field in msgspec.structs.fields(kind)}
    return {names.get(key.lower(), key): value for key, value in entry.items()}
