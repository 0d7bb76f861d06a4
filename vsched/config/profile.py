"""A configuration after defaulting and merging: what the engine runs."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from vsched.config.external import Provided, Registry
from vsched.errors import ConfigError
from vsched.framework.extender import Extender
from vsched.framework.plugin import Plugin, points_of
from vsched.objects.affinity import NodeAffinity, TopologySpreadConstraint


@dataclass(frozen=True)
class FitArgs:
    strategy: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[tuple[str, int], ...] = (("cpu", 1), ("memory", 1))
    shape: tuple[tuple[int, int], ...] = ()  # (utilization, score from 0 to 10)
    ignored_resources: frozenset[str] = frozenset()
    ignored_resource_groups: frozenset[str] = frozenset()


@dataclass(frozen=True)
class SpreadArgs:
    default_constraints: tuple[TopologySpreadConstraint, ...] = (
        TopologySpreadConstraint(3, "kubernetes.io/hostname", "ScheduleAnyway"),
        TopologySpreadConstraint(5, "topology.kubernetes.io/zone", "ScheduleAnyway"),
    )
    system_defaulted: bool = True


@dataclass(frozen=True)
class InterPodAffinityArgs:
    hard_pod_affinity_weight: int = 1
    ignore_preferred_terms_of_existing_pods: bool = False


@dataclass(frozen=True)
class PreemptionArgs:
    """The defaults weigh every node."""

    min_candidate_nodes_percentage: int = 100
    min_candidate_nodes_absolute: int = 0


@dataclass(frozen=True)
class Profile:
    scheduler_name: str
    # Every extension point under its name in the configuration ("preFilter"), with its plugins in order.
    plugins: dict[str, tuple[str, ...]]
    weights: dict[str, int]  # of the score plugins
    percentage_of_nodes_to_score: int | None = None  # None scores every node; 0 is the adaptive formula
    fit: FitArgs = FitArgs()
    balanced_resources: tuple[str, ...] = ("cpu", "memory")
    added_affinity: NodeAffinity | None = None
    spread: SpreadArgs = SpreadArgs()
    inter_pod_affinity: InterPodAffinityArgs = InterPodAffinityArgs()
    preemption: PreemptionArgs = PreemptionArgs()
    external: dict[str, Plugin] = field(default_factory=dict)  # those that are not built in, by name
    external_args: dict[str, dict[str, Any]] = field(default_factory=dict)  # as the configuration gave them

    def externals(self, point: str) -> list[Plugin]:
        return [self.external[name] for name in self.plugins[point] if name in self.external]

    def with_plugin(self, plugin: Plugin) -> "Profile":
        name, plugins, weights = plugin.name, dict(self.plugins), dict(self.weights)
        if name in self.external:
            raise ConfigError(f"plugin {name}: profile {self.scheduler_name} has it already")
        for point in points_of(plugin):
            if point == "queueSort" and self.externals(point):
                raise ConfigError(f"plugin {name}: {plugins[point][0]} sorts the queue already")
            # DefaultBinder takes every pod that gets to it.
            last = ("DefaultBinder",) if "DefaultBinder" in plugins[point] else ()
            others = () if point == "queueSort" else (each for each in plugins[point] if each not in last)
            plugins[point] = (*others, name, *last)
        if name in plugins["score"]:
            weights[name] = plugin.weight
        return replace(self, plugins=plugins, weights=weights, external=self.external | {name: plugin})


@dataclass(frozen=True)
class Config:
    """The profiles of one KubeSchedulerConfiguration."""

    profiles: tuple[Profile, ...]
    extenders: tuple[Extender, ...] = ()

    def with_plugins(self, *plugins: Provided) -> "Config":
        """A copy with these enabled in every profile, at every extension point that they implement.

        Each comes last, but before DefaultBinder, and one that sorts the queue replaces PrioritySort.
        """
        registry, profiles = Registry(plugins), self.profiles
        for name in registry.given:
            plugin = registry.make(name, {}, "")
            profiles = tuple(profile.with_plugin(plugin) for profile in profiles)
        return replace(self, profiles=profiles)

    @property
    def extended(self) -> bool:
        """Whether anything outside the kernels has a say."""
        return bool(self.extenders) or any(profile.external for profile in self.profiles)
