"""Write a Config as a kubescheduler.config.k8s.io/v1 document that leaves nothing to defaults."""

from typing import Any

import msgspec

from vsched.config.profile import Config, FitArgs, Profile, SpreadArgs
from vsched.config.releases import for_release
from vsched.config.schema import API_VERSION, KIND
from vsched.features import DEFAULT_FEATURES, Features
from vsched.framework.extender import Extender

Json = dict[str, Any]


def export(config: Config, features: Features = DEFAULT_FEATURES) -> Json:
    """Return a configuration for a release as dicts and lists, with only the extenders that use HTTP."""
    config = for_release(config, features)
    document = {"apiVersion": API_VERSION, "kind": KIND, "profiles": list(map(_profile, config.profiles))}
    if extenders := _extenders(config.extenders):
        document["extenders"] = extenders
    # The round trip turns structs and tuples into dicts and lists.
    return msgspec.json.decode(msgspec.json.encode(document), type=Json)


def _extenders(extenders: tuple[Extender, ...]) -> list[Json]:
    """Return the entries of `extenders`, without their private keys."""
    if not extenders:  # the HTTP client is slow to import
        return []
    from vsched.framework.http.extender import HTTPExtender

    entries = [msgspec.to_builtins(each.config) for each in extenders if isinstance(each, HTTPExtender)]
    for entry in entries:
        if "keyData" in entry.get("tlsConfig", ()):
            entry["tlsConfig"]["keyData"] = "DATA+OMITTED"
    return entries


def _profile(profile: Profile) -> Json:
    """Return an entry of `profiles` that disables the defaults and lists every plugin."""
    plugins: Json = {"multiPoint": {"disabled": [{"name": "*"}]}}
    for point, names in profile.plugins.items():
        if point == "score" and names:
            plugins[point] = {"enabled": [{"name": name, "weight": profile.weights[name]} for name in names]}
        elif names:
            plugins[point] = {"enabled": [{"name": name} for name in names]}
    percentage = profile.percentage_of_nodes_to_score
    return {
        "schedulerName": profile.scheduler_name,
        "percentageOfNodesToScore": 100 if percentage is None else percentage,
        "plugins": plugins,
        "pluginConfig": [{"name": name, "args": args} for name, args in _args(profile).items() if args],
    }


def _args(profile: Profile) -> dict[str, Json]:
    """Return each plugin's args, by its name."""
    affinity = profile.inter_pod_affinity
    return {
        "DefaultPreemption": {
            "minCandidateNodesPercentage": profile.preemption.min_candidate_nodes_percentage,
            "minCandidateNodesAbsolute": profile.preemption.min_candidate_nodes_absolute,
        },
        "InterPodAffinity": {
            "hardPodAffinityWeight": affinity.hard_pod_affinity_weight,
            "ignorePreferredTermsOfExistingPods": affinity.ignore_preferred_terms_of_existing_pods,
        },
        "NodeAffinity": {"addedAffinity": profile.added_affinity} if profile.added_affinity else {},
        "NodeResourcesBalancedAllocation": {
            "resources": [{"name": name, "weight": 1} for name in profile.balanced_resources]
        },
        "NodeResourcesFit": _fit_args(profile.fit),
        "PodTopologySpread": _spread_args(profile.spread),
        "VolumeBinding": {
            "bindTimeoutSeconds": profile.bind_timeout_seconds,
            **(_shape_args(profile.volume_shape) if profile.volume_shape else {}),
        },
        **profile.external_args,
    }


def _fit_args(fit: FitArgs) -> Json:
    """Return the args of NodeResourcesFit."""
    strategy: Json = {
        "type": fit.strategy,
        "resources": [{"name": name, "weight": weight} for name, weight in fit.resources],
    }
    if fit.shape:
        strategy["requestedToCapacityRatio"] = _shape_args(fit.shape)
    args: Json = {"scoringStrategy": strategy}
    if fit.ignored_resources:
        args["ignoredResources"] = sorted(fit.ignored_resources)
    if fit.ignored_resource_groups:
        args["ignoredResourceGroups"] = sorted(fit.ignored_resource_groups)
    return args


def _shape_args(shape: tuple[tuple[int, int], ...]) -> Json:
    return {"shape": [{"utilization": utilization, "score": score} for utilization, score in shape]}


def _spread_args(spread: SpreadArgs) -> Json:
    """Return the args of PodTopologySpread."""
    if spread.system_defaulted:
        return {"defaultingType": "System"}
    return {"defaultingType": "List", "defaultConstraints": spread.default_constraints}
