"""Apply a profile's `pluginConfig`: each plugin's args, defaulted and validated as upstream does."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from vsched.config import profile
from vsched.config.external import Registry
from vsched.config.profile import Profile
from vsched.config.registry import BUILTINS, COSCHEDULING, GANG_PLUGINS
from vsched.config.schema import API_VERSION, Count, Percentage, PluginConfig, decode, invalid
from vsched.framework.http.settings import seconds
from vsched.objects.affinity import NodeAffinity, TopologySpreadConstraint
from vsched.objects.base import Model
from vsched.objects.selectors import NodeSelectorTerm
from vsched.validation.names import LABEL_KEY, LABEL_VALUE


class _Resource(Model, frozen=True):
    """A resource that a plugin scores. A weight of 0 stands for 1."""

    name: str
    weight: Percentage = 0


class _ShapePoint(Model, frozen=True):
    """A point of the curve from utilization to score."""

    utilization: Percentage = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class _Ratio(Model, frozen=True):
    """The curve of the strategy RequestedToCapacityRatio."""

    shape: Annotated[tuple[_ShapePoint, ...], Meta(min_length=1)]


class _ScoringStrategy(Model, frozen=True):
    """How NodeResourcesFit scores."""

    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[_Resource, ...] = ()
    requested_to_capacity_ratio: _Ratio | None = None


class _FitArgs(Model, frozen=True):
    """The args of NodeResourcesFit, as they are written."""

    scoring_strategy: _ScoringStrategy | None = None
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()


class _BalancedAllocationArgs(Model, frozen=True):
    """The args of NodeResourcesBalancedAllocation."""

    resources: tuple[_Resource, ...] = ()


class _NodeAffinityArgs(Model, frozen=True):
    """The args of NodeAffinity."""

    added_affinity: NodeAffinity | None = None


class _SpreadArgs(Model, frozen=True):
    """The args of PodTopologySpread, as they are written."""

    default_constraints: tuple[TopologySpreadConstraint, ...] = ()
    defaulting_type: Literal["", "System", "List"] = ""


class _InterPodAffinityArgs(Model, frozen=True):
    """The args of InterPodAffinity, as they are written."""

    hard_pod_affinity_weight: Percentage = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class _PreemptionArgs(Model, frozen=True):
    """The args of DefaultPreemption, as they are written."""

    min_candidate_nodes_percentage: Percentage | None = None
    min_candidate_nodes_absolute: Count | None = None


class _VolumeBindingArgs(Model, frozen=True):
    """The args of VolumeBinding."""

    bind_timeout_seconds: Annotated[int, Meta(ge=0)] = Profile.bind_timeout_seconds
    shape: tuple[_ShapePoint, ...] = ()


class _DynamicResourcesArgs(Model, frozen=True):
    """The args of DynamicResources. `filterTimeout` is checked and not used."""

    filter_timeout: str = "10s"
    binding_timeout: str = "10m"


class _CoschedulingArgs(Model, frozen=True):
    """The args of Coscheduling, which are checked and not used: a gang is decided in one go."""

    permit_waiting_time_seconds: Count = 60
    pod_group_backoff_seconds: Count = 0
    pod_group_reject_percentage: Percentage = 10
    denied_expiration: Count = field(default=20, name="deniedPGExpirationTimeSeconds")
    kube_config_path: str = ""
    kube_master: str = ""


def apply_plugin_config(
    base: Profile, entries: Sequence[PluginConfig], registry: Registry, path: str, warn: Callable[[str], None]
) -> Profile:
    """Return a profile with its plugins' args applied, and with the plugins that are not built in made."""
    _check_distinct([entry.name for entry in entries], path)
    enabled = dict.fromkeys(name for names in base.plugins.values() for name in names if name not in BUILTINS)
    external = {}
    external_args = {}
    for index, entry in enumerate(entries):
        where = f"{path}[{index}]"
        name = entry.name
        args = dict(entry.args)
        if registry.points(name) is None:
            raise invalid(where, registry.unknown(name))
        if name in _READERS or name in enabled:
            for key, expected in (("apiVersion", API_VERSION), ("kind", f"{name}Args")):
                if args.pop(key, expected) != expected:
                    raise invalid(f"{where}.args.{key}", f"must be {expected}")
        if name in _READERS:
            base = _READERS[name](base, args, f"{where}.args")
        elif name in enabled:
            external[name] = registry.make(name, args, f"{where}.args")
            external_args[name] = args
        elif name not in BUILTINS and name not in GANG_PLUGINS:
            warn(f"{where} has no effect: {name} is not enabled")
        elif args:
            warn(f"{where} has no effect: {name} takes no args")
    # The enabled plugins that have no entry are made without args.
    external = {
        name: external[name] if name in external else registry.make(name, {}, path) for name in enabled
    }
    weights = {name: weight or external[name].weight for name, weight in base.weights.items()}
    return dataclasses.replace(base, weights=weights, external=external, external_args=external_args)


def _coscheduling(base: Profile, raw: object, path: str) -> Profile:
    """Check the args of Coscheduling."""
    decode(raw, _CoschedulingArgs, path)
    return base


def _fit(base: Profile, raw: object, path: str) -> Profile:
    """Apply the args of NodeResourcesFit."""
    args = decode(raw, _FitArgs, path)
    for index, name in enumerate(args.ignored_resources):
        check_name(name, f"{path}.ignoredResources[{index}]")
    for index, group in enumerate(args.ignored_resource_groups):
        if "/" in group:
            raise invalid(f"{path}.ignoredResourceGroups[{index}]", "a group cannot contain '/'")
        check_name(group, f"{path}.ignoredResourceGroups[{index}]")

    strategy = args.scoring_strategy or _ScoringStrategy("LeastAllocated")
    ratio = strategy.requested_to_capacity_ratio
    ratio_path = f"{path}.scoringStrategy.requestedToCapacityRatio"
    shape = _shape(ratio.shape if ratio else (), f"{ratio_path}.shape")
    if strategy.type != "RequestedToCapacityRatio":
        shape = ()
    elif not shape:
        raise invalid(ratio_path, "this strategy needs a shape")

    resources = tuple((entry.name, entry.weight or 1) for entry in strategy.resources)
    fit = profile.FitArgs(
        strategy=strategy.type,
        resources=resources or base.fit.resources,
        shape=shape,
        ignored_resources=frozenset(args.ignored_resources),
        ignored_resource_groups=frozenset(args.ignored_resource_groups),
    )
    return dataclasses.replace(base, fit=fit)


def _shape(points: Sequence[_ShapePoint], path: str) -> tuple[tuple[int, int], ...]:
    """Return a curve's points as pairs of utilization and score, which must be in order."""
    for index in range(1, len(points)):
        if points[index].utilization <= points[index - 1].utilization:
            raise invalid(f"{path}[{index}].utilization", "must be greater than the one before")
    return tuple((point.utilization, point.score) for point in points)


def _balanced_allocation(base: Profile, raw: object, path: str) -> Profile:
    """Apply the args of NodeResourcesBalancedAllocation."""
    resources = decode(raw, _BalancedAllocationArgs, path).resources
    for index, resource in enumerate(resources):
        if resource.weight > 1:
            raise invalid(f"{path}.resources[{index}].weight", "must be 1")
    names = tuple(resource.name for resource in resources)
    _check_distinct(names, f"{path}.resources")
    return dataclasses.replace(base, balanced_resources=names or base.balanced_resources)


def _node_affinity(base: Profile, raw: object, path: str) -> Profile:
    """Apply the args of NodeAffinity."""
    affinity = decode(raw, _NodeAffinityArgs, path).added_affinity
    if affinity is None:
        return base
    required = f"{path}.addedAffinity.requiredDuringSchedulingIgnoredDuringExecution"
    preferred = f"{path}.addedAffinity.preferredDuringSchedulingIgnoredDuringExecution"
    if affinity.required:
        for index, term in enumerate(affinity.required.node_selector_terms or ()):
            _check_term(term, f"{required}.nodeSelectorTerms[{index}]")
    for index, weighted in enumerate(affinity.preferred or ()):
        if weighted.preference:
            _check_term(weighted.preference, f"{preferred}[{index}].preference")
    return dataclasses.replace(base, added_affinity=affinity)


def _check_term(term: NodeSelectorTerm, path: str) -> None:
    """Raise ConfigError if a node selector term has an invalid key or value."""
    for index, requirement in enumerate(term.match_expressions or ()):
        where = f"{path}.matchExpressions[{index}]"
        check_name(requirement.key, f"{where}.key")
        for value in requirement.values or ():
            if not LABEL_VALUE.allows([value]):
                raise invalid(f"{where}.values", f"{value!r} is not a valid label value")
            if requirement.operator in ("Gt", "Lt") and not (value.isdigit() and int(value) < 2**63):
                raise invalid(f"{where}.values", f"operator {requirement.operator} needs an integer")
    for index, requirement in enumerate(term.match_fields or ()):
        if len(requirement.values or ()) != 1:
            raise invalid(f"{path}.matchFields[{index}].values", "needs exactly one value")


def _topology_spread(base: Profile, raw: object, path: str) -> Profile:
    """Apply the args of PodTopologySpread."""
    args = decode(raw, _SpreadArgs, path)
    constraints = args.default_constraints
    if args.defaulting_type != "List":
        if constraints:
            raise invalid(f"{path}.defaultingType", "must be List when there are defaultConstraints")
        return base
    for index, constraint in enumerate(constraints):
        where = f"{path}.defaultConstraints[{index}]"
        check_name(constraint.topology_key, f"{where}.topologyKey")
        if constraint.label_selector is not None:
            raise invalid(f"{where}.labelSelector", "must be absent: it is deduced for each pod")
    _check_distinct(
        [(c.topology_key, c.when_unsatisfiable) for c in constraints], f"{path}.defaultConstraints"
    )
    return dataclasses.replace(base, spread=profile.SpreadArgs(constraints, system_defaulted=False))


def _inter_pod_affinity(base: Profile, raw: object, path: str) -> Profile:
    """Apply the args of InterPodAffinity."""
    args = decode(raw, _InterPodAffinityArgs, path)
    affinity = profile.InterPodAffinityArgs(
        args.hard_pod_affinity_weight, args.ignore_preferred_terms_of_existing_pods
    )
    return dataclasses.replace(base, inter_pod_affinity=affinity)


def _preemption(base: Profile, raw: object, path: str) -> Profile:
    """Apply the args of DefaultPreemption."""
    args = decode(raw, _PreemptionArgs, path)
    percentage, absolute = args.min_candidate_nodes_percentage, args.min_candidate_nodes_absolute
    if percentage is None and absolute is None:
        return base
    if percentage == absolute == 0:
        raise invalid(path, "minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")
    # Once either is set, the other has kube-scheduler's default.
    counts = profile.PreemptionArgs(
        10 if percentage is None else percentage, 100 if absolute is None else absolute
    )
    return dataclasses.replace(base, preemption=counts)


def _volume_binding(base: Profile, raw: object, path: str) -> Profile:
    """Apply the args of VolumeBinding."""
    args = decode(raw, _VolumeBindingArgs, path)
    shape = _shape(args.shape, f"{path}.shape")
    return dataclasses.replace(base, bind_timeout_seconds=args.bind_timeout_seconds, volume_shape=shape)


def _dynamic_resources(base: Profile, raw: object, path: str) -> Profile:
    """Apply the args of DynamicResources."""
    args = decode(raw, _DynamicResourcesArgs, path)
    binding_seconds = seconds(args.binding_timeout) or 0
    if binding_seconds < 1:
        raise invalid(f"{path}.bindingTimeout", "must be a duration of at least 1s, such as 10m")
    if seconds(args.filter_timeout) is None:
        raise invalid(f"{path}.filterTimeout", "must be a duration that is not negative, such as 10s")
    return dataclasses.replace(base, device_binding_seconds=binding_seconds)


def check_name(name: str, path: str) -> None:
    """Raise ConfigError unless `name` has the syntax of a label's key, as a resource's name must too."""
    if not LABEL_KEY.allows([name]):
        raise invalid(path, f"{name!r} is not a valid name")


def _check_distinct(values: Sequence[Hashable], path: str) -> None:
    for index, value in enumerate(values):
        if value in values[:index]:
            raise invalid(f"{path}[{index}]", f"{value!r} is listed twice")


# For each built-in plugin that takes args: a function of a profile, the args and their path in the file,
# which returns the profile with the args applied. A plugin without args needs no entry.
_READERS: dict[str, Callable[[Profile, dict[str, Any], str], Profile]] = {
    "NodeResourcesFit": _fit,
    "NodeResourcesBalancedAllocation": _balanced_allocation,
    "NodeAffinity": _node_affinity,
    "PodTopologySpread": _topology_spread,
    "InterPodAffinity": _inter_pod_affinity,
    "DefaultPreemption": _preemption,
    "VolumeBinding": _volume_binding,
    "DynamicResources": _dynamic_resources,
    COSCHEDULING: _coscheduling,
}
