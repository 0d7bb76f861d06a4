"""Configurations that tune the scores, and switch off no filter."""

from bench.differential.generator.dice import Dice
from vsched.benchmark.client import Object
from vsched.synthetic import parts
from vsched.synthetic.parts import GPU, HOSTNAME, RACK, ZONE

_SCORES = ("NodeResourcesFit", "PodTopologySpread", "InterPodAffinity", "NodeAffinity", "ImageLocality")
_SHAPE = [{"utilization": 0, "score": 0}, {"utilization": 80, "score": 10}, {"utilization": 100, "score": 3}]


def tuned_config(dice: Dice) -> tuple[Object, list[str]]:
    """Return a KubeSchedulerConfiguration, and a few words on each way in which it is not the default."""
    config = parts.configuration()
    traits: list[str] = []
    if dice.has("profiles"):
        others = [f"scheduler-{index}" for index in range(dice.choice((0, 0, 0, 1, 2, 9)))]
        config["profiles"] = [_profile(dice, name, traits) for name in ("default-scheduler", *others)]
        if others:
            traits = [f"{1 + len(others)} profiles"]
    if dice.has("sampling", 0.2):
        config["percentageOfNodesToScore"] = dice.choice((0, 0, 5, 30))
        traits.append("sampling")
    return config, traits


def _profile(dice: Dice, name: str, traits: list[str]) -> Object:
    """Return a profile, and add to `traits` what it changes."""
    args: Object = {}
    if dice.chance(0.8):
        strategy = _scoring_strategy(dice)
        args["NodeResourcesFit"] = {"scoringStrategy": strategy}
        traits.append(f"{strategy['type']} on {len(strategy['resources'])} resources")
    if dice.chance(0.25):
        defaults = [
            {"maxSkew": dice.randint(1, 5), "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway"}
            for key in dice.some((ZONE, RACK, HOSTNAME), 1, 3)
        ]
        args["PodTopologySpread"] = {"defaultingType": "List", "defaultConstraints": defaults}
        traits.append("default constraints")
    if dice.chance(0.15):
        args["DefaultPreemption"] = {"minCandidateNodesPercentage": 10, "minCandidateNodesAbsolute": 100}
        traits.append("few candidates")
    profile = parts.profile(name, **args)
    if dice.chance(0.4):
        weights = (2, 5, 10, 100, 1000)
        enabled = [{"name": plugin, "weight": dice.choice(weights)} for plugin in dice.some(_SCORES, 1, 2)]
        profile["plugins"] = {"score": {"enabled": enabled}}
        traits.append("weights")
    return profile


def _scoring_strategy(dice: Dice) -> Object:
    names = ["cpu", "memory", *dice.some((GPU, "ephemeral-storage"), 0, 2 if dice.has("resources") else 0)]
    strategy: Object = {
        "type": dice.weighted({"LeastAllocated": 2, "MostAllocated": 3, "RequestedToCapacityRatio": 1.0}),
        "resources": [{"name": name, "weight": dice.choice((1, 1, 2, 5))} for name in names],
    }
    if strategy["type"] == "RequestedToCapacityRatio":
        strategy["requestedToCapacityRatio"] = {"shape": _SHAPE}
    return strategy
