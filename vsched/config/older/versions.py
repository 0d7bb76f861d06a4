"""Rewrite the v1beta versions, and the old names of plugins in any version, as v1."""

import copy
from typing import Any

import msgspec

from vsched.config.registry import BUILTINS
from vsched.config.schema import API_VERSION, KubeSchedulerProfile, PluginSet, decode, invalid

Json = dict[str, Any]
PluginLists = dict[str, dict[str, list[Json]]]  # by extension point, the entries "enabled" and "disabled"

V1BETA1 = f"{API_VERSION}beta1"
V1BETA2 = f"{API_VERSION}beta2"
V1BETA3 = f"{API_VERSION}beta3"
VERSIONS = (API_VERSION, V1BETA3, V1BETA2, V1BETA1)

_FIT = "NodeResourcesFit"
_LEAST = "NodeResourcesLeastAllocated"
_RATIO = "RequestedToCapacityRatio"
# The score plugins of old that are now scoring strategies of NodeResourcesFit.
_STRATEGIES = {
    _LEAST: "LeastAllocated",
    "NodeResourcesMostAllocated": "MostAllocated",
    _RATIO: _RATIO,
}
_RENAMED = {"DefaultPodTopologySpread": "SelectorSpread"}
# The default weights that differ from v1's.
_V1BETA2_WEIGHTS = {"TaintToleration": 1, "NodeAffinity": 1, "InterPodAffinity": 1}
_V1BETA1_WEIGHTS = _V1BETA2_WEIGHTS | {"NodePreferAvoidPods": 10_000}
_REMOVED_FIELDS = ("healthzBindAddress", "metricsBindAddress")


def upgrade(document: Json) -> Json:
    """Return a configuration of any version as v1.

    Entries keep their positions where they can, so that an error points into the file as it is.
    """
    version = document.get("apiVersion")
    if version not in VERSIONS:
        raise invalid("apiVersion", f"{version!r} is not supported; use one of {', '.join(VERSIONS)}")
    dropped = _REMOVED_FIELDS if version in (V1BETA1, V1BETA2) else ()
    document = {field: value for field, value in document.items() if field not in dropped}
    entries = decode(document.get("profiles") or [{}], tuple[KubeSchedulerProfile, ...], "profiles")
    profiles = [_profile(entry, version, f"profiles[{index}]") for index, entry in enumerate(entries)]
    return document | {"apiVersion": API_VERSION, "profiles": profiles}


def _profile(entry: KubeSchedulerProfile, version: str, path: str) -> Json:
    """Return a profile as v1, with the defaults of its own version written out."""
    plugins: PluginLists = {}
    for point, raw in {"multiPoint": {}, "score": {}, **entry.plugins}.items():
        given = decode(raw, PluginSet, f"{path}.plugins.{point}")
        plugins[point] = {
            field: [{"name": _RENAMED.get(each.name, each.name), "weight": each.weight} for each in listed]
            for field, listed in (("enabled", given.enabled), ("disabled", given.disabled))
        }
    configs = [{"name": each.name, "args": copy.deepcopy(each.args)} for each in entry.plugin_config]
    for each in entry.plugin_config:
        if each.args.get("apiVersion") == version:
            del _args_of(configs, each.name)["apiVersion"]
    _fold_strategies(plugins, configs, version, path)
    if version in (V1BETA1, V1BETA2):
        if any(plugins["multiPoint"].values()):
            raise invalid(f"{path}.plugins.multiPoint", f"needs {V1BETA3} or later")
        _keep_default_places(plugins)
        weights = _V1BETA1_WEIGHTS if version == V1BETA1 else _V1BETA2_WEIGHTS
        plugins["multiPoint"]["enabled"] = [{"name": name, "weight": weights[name]} for name in weights]
    rest = msgspec.structs.replace(entry, plugins={}, plugin_config=())
    return {**msgspec.to_builtins(rest), "plugins": plugins, "pluginConfig": configs}


def _keep_default_places(plugins: PluginLists) -> None:
    """Drop the entries that enable a default plugin again, which before v1beta3 did not move it."""
    for point, listed in plugins.items():
        if point == "score":  # there the order does not matter, and an entry gives a weight
            continue
        disabled = {each["name"] for each in listed["disabled"]}
        defaults = [
            name for name, each in BUILTINS.items() if point in each.points and not {"*", name} & disabled
        ]
        listed["enabled"] = [each for each in listed["enabled"] if each["name"] not in defaults]


def _fold_strategies(plugins: PluginLists, configs: list[Json], version: str, path: str) -> None:
    """Rewrite the old plugins for scoring strategies as NodeResourcesFit and its args, in place."""
    scorers = _resource_scorers(plugins, version)
    # NodeResourcesFit takes one of them: the ratio if it is there, which has no plugin of its own. The
    # others run as the plugins that they once were.
    name = next((each for each in (_FIT, _RATIO, *scorers) if each in scorers), _LEAST)
    if name == _FIT:
        if _RATIO in scorers:
            raise invalid(f"{path}.plugins.score", f"{_FIT} and {_RATIO} cannot both score; disable one")
        return
    for each in plugins["score"]["enabled"]:
        if each["name"] == name:
            each["name"] = _FIT

    old_config = next((each for each in configs if each["name"] == name), None)
    if not scorers and not old_config:
        return
    args = {}
    if old_config:
        configs.remove(old_config)
        args = {key: value for key, value in old_config["args"].items() if key != "kind"}
    if "shape" in args:
        args["requestedToCapacityRatio"] = {"shape": args.pop("shape")}
    fit = _args_of(configs, _FIT)
    if "scoringStrategy" in fit and (old_config or name != _LEAST):
        raise invalid(f"{path}.pluginConfig", f"both {name} and the args of {_FIT} set the scoring strategy")
    fit.setdefault("scoringStrategy", {**args, "type": _STRATEGIES[name]})


def _resource_scorers(plugins: PluginLists, version: str) -> list[str]:
    """Gather the old strategy plugins under `score`, and return the enabled ones, with NodeResourcesFit."""
    score = plugins["score"]
    for field, listed in plugins["multiPoint"].items():
        score[field] += [each for each in listed if each["name"] in _STRATEGIES]
        listed[:] = [each for each in listed if each["name"] not in _STRATEGIES]

    # Only LeastAllocated was on by default, so disabling it disables NodeResourcesFit's score.
    disabled = {each["name"] for each in score["disabled"]}
    score["disabled"] = [
        {"name": _FIT} if each["name"] == _LEAST else each
        for each in score["disabled"]
        if each["name"] == _LEAST or each["name"] not in _STRATEGIES
    ]
    scorers = [each["name"] for each in score["enabled"] if each["name"] in (_FIT, *_STRATEGIES)]
    # In v1beta1, it went on scoring beside any other unless it was disabled.
    if version == V1BETA1 and scorers and not {"*", _LEAST} & {*disabled, *scorers}:
        scorers.insert(0, _LEAST)
        score["enabled"].append({"name": _LEAST})
    return scorers


def _args_of(configs: list[Json], name: str) -> Json:
    """Return a plugin's args in `pluginConfig`, for the caller to change. Add an entry if it has none."""
    if all(each["name"] != name for each in configs):
        configs.append({"name": name, "args": {}})
    args: Json = next(each["args"] for each in configs if each["name"] == name)
    return args
