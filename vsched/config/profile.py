"""A configuration after defaulting and merging: what the engine runs."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from vsched.config.external import Provided, Registry
from vsched.errors import ConfigError
from vsched.framework.extender import Extender
from vsched.framework.plugin import CompiledPlugin, Plugin, points_of
from vsched.objects.affinity import NodeAffinity, TopologySpreadConstraint


@dataclass(frozen=True)
class FitArgs:
    """The args of NodeResourcesFit."""

    strategy: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[tuple[str, int], ...] = (("cpu", 1), ("memory", 1))  # those scored, with their weights
    # The curve of RequestedToCapacityRatio, as points of (utilization in percent, score from 0 to 10).
    shape: tuple[tuple[int, int], ...] = ()
    ignored_resources: frozenset[str] = frozenset()  # extended resources that the filter does not check
    ignored_resource_groups: frozenset[str] = frozenset()  # the same, by the part of the name before "/"


@dataclass(frozen=True)
class SpreadArgs:
    """The args of PodTopologySpread."""

    # For a pod that has no constraints of its own, and belongs to a Service or a controller.
    default_constraints: tuple[TopologySpreadConstraint, ...] = (
        TopologySpreadConstraint(3, "kubernetes.io/hostname", "ScheduleAnyway"),
        TopologySpreadConstraint(5, "topology.kubernetes.io/zone", "ScheduleAnyway"),
    )
    system_defaulted: bool = True  # the defaults are Kubernetes' own, so a node may lack one of their labels


@dataclass(frozen=True)
class InterPodAffinityArgs:
    """The args of InterPodAffinity."""

    hard_pod_affinity_weight: int = 1  # the score for meeting a running pod's required affinity
    ignore_preferred_terms_of_existing_pods: bool = False


@dataclass(frozen=True)
class PreemptionArgs:
    """The args of DefaultPreemption: how many candidate nodes it finds before it chooses one.

    The larger of the two counts applies. Unlike kube-scheduler's, the defaults try every node.
    """

    min_candidate_nodes_percentage: int = 100
    min_candidate_nodes_absolute: int = 0


@dataclass(frozen=True)
class Profile:
    """The plugins and args for the pods that have one schedulerName."""

    scheduler_name: str
    # Every extension point under its name in the configuration ("preFilter"), with its plugins in order.
    plugins: dict[str, tuple[str, ...]]
    weights: dict[str, int]  # of each score plugin, by name
    percentage_of_nodes_to_score: int | None = None  # None scores every node; 0 is the adaptive formula
    fit: FitArgs = FitArgs()
    balanced_resources: tuple[str, ...] = ("cpu", "memory")  # what NodeResourcesBalancedAllocation compares
    added_affinity: NodeAffinity | None = None  # what NodeAffinity applies to every pod, beside its own
    spread: SpreadArgs = SpreadArgs()
    inter_pod_affinity: InterPodAffinityArgs = InterPodAffinityArgs()
    preemption: PreemptionArgs = PreemptionArgs()
    external: dict[str, Plugin] = field(default_factory=dict)  # the plugins that are not built in, by name
    external_args: dict[str, dict[str, Any]] = field(default_factory=dict)  # their args, as configured
    bind_timeout_seconds: int = 600  # how long VolumeBinding waits for a pod's claims to be bound
    # VolumeBinding's curve. Upstream takes one only with its gate on, so having one scores.
    volume_shape: tuple[tuple[int, int], ...] = ()
    device_binding_seconds: float = 600  # how long DynamicResources waits for binding conditions

    def externals(self, point: str) -> list[Plugin]:
        """Return the plugins at an extension point that are not built in, in order."""
        return [self.external[name] for name in self.plugins[point] if name in self.external]

    @property
    def managed_resources(self) -> frozenset[str]:
        """The resources that compiled filters account for in NodeResourcesFit's place."""
        plugins = [each for each in self.externals("filter") if isinstance(each, CompiledPlugin)]
        return frozenset(resource for plugin in plugins for resource in plugin.managed_resources)

    def with_plugin(self, plugin: Plugin) -> "Profile":
        """Return a copy with a plugin enabled at every extension point that it implements."""
        name = plugin.name
        plugins = dict(self.plugins)
        weights = dict(self.weights)
        if name in self.external:
            raise ConfigError(f"plugin {name}: profile {self.scheduler_name} has it already")
        for point in points_of(plugin):
            if point == "queueSort":
                if self.externals(point):
                    raise ConfigError(f"plugin {name}: {plugins[point][0]} sorts the queue already")
                plugins[point] = (name,)
            elif "DefaultBinder" in plugins[point]:
                # DefaultBinder stays last, since it takes every pod that gets to it.
                others = [each for each in plugins[point] if each != "DefaultBinder"]
                plugins[point] = (*others, name, "DefaultBinder")
            else:
                plugins[point] = (*plugins[point], name)
        if name in plugins["score"]:
            weights[name] = plugin.weight
        return replace(self, plugins=plugins, weights=weights, external=self.external | {name: plugin})


@dataclass(frozen=True)
class Config:
    """The profiles and extenders of one KubeSchedulerConfiguration."""

    profiles: tuple[Profile, ...]
    extenders: tuple[Extender, ...] = ()

    def with_plugins(self, *plugins: Provided) -> "Config":
        """Return a copy with these enabled in every profile, at every extension point that they implement.

        Each comes last, but before DefaultBinder, and one that sorts the queue replaces PrioritySort.
        """
        registry = Registry(plugins)
        profiles = self.profiles
        for name in registry.given:
            plugin = registry.make(name, {}, "")
            profiles = tuple(profile.with_plugin(plugin) for profile in profiles)
        return replace(self, profiles=profiles)

    @property
    def extended(self) -> bool:
        """Return whether there is an extender, or a plugin that is not built in."""
        return bool(self.extenders) or any(profile.external for profile in self.profiles)

    @property
    def compiled_plugins(self) -> list[CompiledPlugin]:
        """Return each instance of a `CompiledPlugin` once, though several profiles may share it."""
        plugins = {id(each): each for profile in self.profiles for each in profile.external.values()}
        return [each for each in plugins.values() if isinstance(each, CompiledPlugin)]

    @property
    def plugin_columns(self) -> list[str]:
        """Return the extra columns of tables that the plugins read."""
        return [column for plugin in self.compiled_plugins for column in plugin.columns]

    @property
    def managed_resources(self) -> list[str]:
        """Return the resources that a compiled filter of any profile accounts for, sorted."""
        return sorted({resource for profile in self.profiles for resource in profile.managed_resources})
