"""The v1beta versions, and the old names of plugins in any version."""

import copy
from typing import Any

import msgspec

from vsched.config.registry import BUILTINS
from vsched.config.schema import API_VERSION, KubeSchedulerProfile, PluginSet, decode, invalid

Object = dict[str, Any]

V1BETA1, V1BETA2, V1BETA3 = (f"{API_VERSION}beta{number}" for number in (1, 2, 3))
VERSIONS = (API_VERSION, V1BETA3, V1BETA2, V1BETA1)

_FIT = "NodeResourcesFit"
_LEAST = "NodeResourcesLeastAllocated"
_RATIO = "RequestedToCapacityRatio"
# Each was a plugin that only scored.
_STRATEGIES = {
    _LEAST: "LeastAllocated",
    "NodeResourcesMostAllocated": "MostAllocated",
    _RATIO: _RATIO,
}
_RENAMED = {"DefaultPodTopologySpread": "SelectorSpread"}
# Where the defaults differ from v1's.
_V1BETA2_WEIGHTS = {"TaintToleration": 1, "NodeAffinity": 1, "InterPodAffinity": 1}
_V1BETA1_WEIGHTS = _V1BETA2_WEIGHTS | {"NodePreferAvoidPods": 10_000}
_REMOVED_FIELDS = ("healthzBindAddress", "metricsBindAddress")


def upgrade(document: Object) -> Object:
    """Entries keep their positions where they can, so that an error points into the file as it is."""
    version = document.get("apiVersion")
    if version not in VERSIONS:
        raise invalid("apiVersion", f"{version!r} is not supported; use one of {', '.join(VERSIONS)}")
    dropped = _REMOVED_FIELDS if version in (V1BETA1, V1BETA2) else ()
    document = {field: value for field, value in document.items() if field not in dropped}
    entries = decode(document.get("profiles") or [{}], tuple[KubeSchedulerProfile, ...], "profiles")
    profiles = [_profile(entry, version, f"profiles[{index}]") for index, entry in enumerate(entries)]
    return document | {"apiVersion": API_VERSION, "profiles": profiles}


def _profile(entry: KubeSchedulerProfile, version: str, path: str) -> Object:
    plugins: dict[str, dict[str, list[Object]]] = {}
    for point, raw in {"multiPoint": {}, "score": {}, **entry.plugins}.items():
        given = decode(raw, PluginSet, f"{path}.plugins.{point}")
        plugins[point] = {
            field: [{"name": _RENAMED.get(each.name, each.name), "weight": each.weight} for each in listed]
            for field, listed in (("enabled", given.enabled), ("disabled", given.disabled))
        }
    configs = [{"name": each.name, "args": copy.deepcopy(each.args)} for each in entry.plugin_config]
    for each in entry.plugin_config:
        if each.args.get("apiVersion") == version:
            del _args(configs, each.name)["apiVersion"]
    _fold_strategies(plugins, configs, version, path)
    if version in (V1BETA1, V1BETA2):
        if any(plugins["multiPoint"].values()):
            raise invalid(f"{path}.plugins.multiPoint", f"needs {V1BETA3} or later")
        _keep_default_places(plugins)
        weights = _V1BETA1_WEIGHTS if version == V1BETA1 else _V1BETA2_WEIGHTS
        plugins["multiPoint"]["enabled"] = [{"name": name, "weight": weights[name]} for name in weights]
    rest = msgspec.structs.replace(entry, plugins={}, plugin_config=())
    return {**msgspec.to_builtins(rest), "plugins": plugins, "pluginConfig": configs}


def _keep_default_places(plugins: dict[str, dict[str, list[Object]]]) -> None:
    """Enabling a default plugin again did not move it to the front, as it does since v1beta3."""
    for point, listed in plugins.items():
        disabled = {each["name"] for each in listed["disabled"]}
        defaults = [
            name for name, each in BUILTINS.items() if point in each.points and not {"*", name} & disabled
        ]
        if point != "score":  # where the order is of no account, and an entry gives a weight
            listed["enabled"] = [each for each in listed["enabled"] if each["name"] not in defaults]


def _fold_strategies(
    plugins: dict[str, dict[str, list[Object]]], configs: list[Object], version: str, path: str
) -> None:
    score, multi_point = plugins["score"], plugins["multiPoint"]
    for field, listed in multi_point.items():
        score[field] += [each for each in listed if each["name"] in _STRATEGIES]
        listed[:] = [each for each in listed if each["name"] not in _STRATEGIES]
    disabled = {each["name"] for each in score["disabled"]}
    score["disabled"] = [
        {"name": _FIT} if each["name"] == _LEAST else each
        for each in score["disabled"]
        if each["name"] == _LEAST or each["name"] not in _STRATEGIES
    ]
    scorers = [each["name"] for each in score["enabled"] if each["name"] in (_FIT, *_STRATEGIES)]
    if version == V1BETA1 and scorers and not {"*", _LEAST} & {*disabled, *scorers}:
        scorers.insert(0, _LEAST)
        score["enabled"].append({"name": _LEAST})
    # One gets NodeResourcesFit. Any other stays a plugin of its own, and the ratio has none.
    name = next((each for each in (_FIT, _RATIO, *scorers) if each in scorers), _LEAST)
    if name == _FIT and _RATIO in scorers:
        raise invalid(f"{path}.plugins.score", f"{_FIT} and {_RATIO} cannot both score; disable one")
    for each in score["enabled"]:
        each["name"] = _FIT if each["name"] == name else each["name"]
    old = next((each for each in configs if each["name"] == name), None)
    if name == _FIT or not (scorers or old):
        return
    args = {key: value for key, value in (old["args"] if old else {}).items() if key != "kind"}
    if "shape" in args:
        args["requestedToCapacityRatio"] = {"shape": args.pop("shape")}
    if old:
        configs.remove(old)
    fit = _args(configs, _FIT)
    if "scoringStrategy" in fit and (old or name != _LEAST):
        raise invalid(f"{path}.pluginConfig", f"both {name} and the args of {_FIT} set the scoring strategy")
    fit.setdefault("scoringStrategy", {**args, "type": _STRATEGIES[name]})


def _args(configs: list[Object], name: str) -> Object:
    if all(each["name"] != name for each in configs):
        configs.append({"name": name, "args": {}})
    args: Object = next(each["args"] for each in configs if each["name"] == name)
    return args
