"""Random KubeSchedulerConfigurations."""

from bench.differential.generator.dice import Dice
from bench.differential.generator.names import DONGLE, GPU, HUGEPAGES
from bench.differential.generator.node_rules import random_node_affinity
from bench.differential.generator.pod_rules import random_spread
from vsched.benchmark.client import Object

# The plugins that both filter and score.
_BOTH = ("TaintToleration", "NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity")
_SCORES = (*_BOTH, "NodeResourcesBalancedAllocation", "ImageLocality")
_FILTERS = (*_BOTH, "NodeUnschedulable", "NodePorts", "VolumeRestrictions", "NodeVolumeLimits", "VolumeZone")
_RESOURCES = ("cpu", "memory", "ephemeral-storage", GPU, DONGLE, HUGEPAGES)


def random_config(dice: Dice, node_names: list[str]) -> Object:
    """Return a configuration, which is empty where the default one is meant."""
    config: Object = {}
    if dice.has("profiles"):
        names = ("default-scheduler", "packer", "spreader")[: dice.randint(1, 3)]
        config["profiles"] = [_profile(dice, name, node_names) for name in names]
    if len(node_names) > 100 and dice.has("sampling"):
        config |= {"percentageOfNodesToScore": dice.choice((0, 0, 10, 60, 80)), "parallelism": 1}
        for profile in config.get("profiles", []):
            if dice.chance(0.4):
                profile["percentageOfNodesToScore"] = dice.choice((0, 30, 70, 100))
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return header | config if config else {}


def _profile(dice: Dice, name: str, node_names: list[str]) -> Object:
    """Return a profile, which may change the plugins and their args."""
    profile: Object = {"schedulerName": name}
    if plugins := _plugins(dice):
        profile["plugins"] = plugins
    if args := _plugin_args(dice, node_names):
        profile["pluginConfig"] = [{"name": plugin, "args": values} for plugin, values in args.items()]
    return profile


def _plugins(dice: Dice) -> Object:
    """Return a profile's `plugins`, with some disabled, reordered or given other weights."""
    plugins: Object = {}
    # Disabled everywhere, so that no point may enable them: a score without its preScore is an error.
    gone = dice.some((*_FILTERS, *_SCORES[-2:], "DefaultPreemption"), 1, 2) if dice.chance(0.3) else []
    scores, filters = ([name for name in names if name not in gone] for names in (_SCORES, _FILTERS))
    if gone:
        plugins["multiPoint"] = {"disabled": _named(gone)}
    if dice.chance(0.3):
        plugins.setdefault("multiPoint", {})["enabled"] = _weighted(dice, dice.some(scores, 1, 3))
    if dice.chance(0.4):
        plugins["score"] = {"enabled": _weighted(dice, dice.some(scores, 1, 3))}
        if dice.chance(0.5):
            plugins["score"]["disabled"] = _named([dice.choice(("*", *scores))])
    if dice.chance(0.2):
        plugins["filter"] = {"enabled": _named(dice.some(filters, 1, 3))}
    elif dice.chance(0.12):
        plugins["filter"] = {"disabled": _named(dice.some(filters, 1, 2))}
    if dice.chance(0.05):
        plugins["postFilter"] = {"disabled": _named(["*"])}
    return plugins


def _named(names: list[str]) -> list[Object]:
    return [{"name": name} for name in names]


def _weighted(dice: Dice, names: list[str]) -> list[Object]:
    """Return entries for the named plugins, most of them with a weight."""
    weights = ({}, {"weight": 0}, *({"weight": weight} for weight in (1, 2, 3, 5, 10, 40, 10_000)))
    return [{"name": name, **dice.choice(weights)} for name in names]


def _plugin_args(dice: Dice, node_names: list[str]) -> Object:
    """Return args for some plugins, by plugin name."""
    args: Object = {}
    if dice.chance(0.7):
        args["NodeResourcesFit"] = _fit_args(dice)
    if dice.chance(0.3):
        resources = [{"name": name, "weight": 1} for name in dice.some(_RESOURCES, 2, 5)]
        args["NodeResourcesBalancedAllocation"] = {"resources": resources}
    if dice.chance(0.2):
        args["NodeAffinity"] = {"addedAffinity": random_node_affinity(dice, node_names)}
    if dice.chance(0.35):
        constraints = random_spread(dice, None) if dice.chance(0.85) else []
        args["PodTopologySpread"] = {"defaultingType": "List", "defaultConstraints": constraints}
    if dice.chance(0.35):
        args["InterPodAffinity"] = {
            "hardPodAffinityWeight": dice.choice((0, 1, 10, 100)),
            "ignorePreferredTermsOfExistingPods": dice.chance(0.4),
        }
    if dice.chance(0.1):  # any fewer would be drawn at random
        args["DefaultPreemption"] = {"minCandidateNodesPercentage": 100, "minCandidateNodesAbsolute": 1}
    return args


def add_storage_scoring(dice: Dice, config: Object) -> None:
    """Give VolumeBinding a shape in each profile. The gate that one needs would turn the score on in all."""
    for profile in config["profiles"]:
        profile.setdefault("pluginConfig", []).append({"name": "VolumeBinding", "args": _shape_args(dice)})


def _shape_args(dice: Dice) -> Object:
    points = sorted(dice.some((0, 15, 40, 65, 90, 100), 1, 4))
    return {"shape": [{"utilization": point, "score": dice.randint(0, 10)} for point in points]}


def _fit_args(dice: Dice) -> Object:
    """Return the args of NodeResourcesFit."""
    strategy: Object = {"type": dice.choice(("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"))}
    if dice.chance(0.7):
        names = dice.some(_RESOURCES[:2], 1, 2) + dice.some(_RESOURCES[2:], 0, 3)
        strategy["resources"] = [
            {"name": name, "weight": dice.choice((1, 1, 2, 3, 7, 100))} for name in names
        ]
    if strategy["type"] == "RequestedToCapacityRatio":
        strategy["requestedToCapacityRatio"] = _shape_args(dice)
    args: Object = {"scoringStrategy": strategy}
    if dice.chance(0.15):
        args["ignoredResources"] = dice.some((GPU, HUGEPAGES, "cpu"), 1, 2)
    if dice.chance(0.15):
        args["ignoredResourceGroups"] = ["example.com"]
    return args
