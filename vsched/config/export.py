"""A Config as a kubescheduler.config.k8s.io/v1 document that leaves nothing to defaults."""

from typing import Any

import msgspec

from vsched.config.profile import Config, Profile
from vsched.config.schema import API_VERSION, KIND
from vsched.framework.http.extender import HTTPExtender

Object = dict[str, Any]


def export(config: Config) -> Object:
    document = {"apiVersion": API_VERSION, "kind": KIND, "profiles": list(map(_profile, config.profiles))}
    if extenders := [_extender(each) for each in config.extenders if isinstance(each, HTTPExtender)]:
        document["extenders"] = extenders
    return msgspec.json.decode(msgspec.json.encode(document), type=Object)


def _extender(extender: HTTPExtender) -> Object:
    entry: Object = msgspec.to_builtins(extender.config)
    if "keyData" in entry.get("tlsConfig", ()):
        entry["tlsConfig"]["keyData"] = "DATA+OMITTED"
    return entry


def _profile(profile: Profile) -> Object:
    plugins: Object = {"multiPoint": {"disabled": [{"name": "*"}]}}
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


def _args(profile: Profile) -> dict[str, Object]:
    fit, spread, affinity = profile.fit, profile.spread, profile.inter_pod_affinity
    strategy: Object = {
        "type": fit.strategy,
        "resources": [{"name": name, "weight": weight} for name, weight in fit.resources],
    }
    if fit.shape:
        shape = [{"utilization": utilization, "score": score} for utilization, score in fit.shape]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    ignored = {
        "ignoredResources": fit.ignored_resources,
        "ignoredResourceGroups": fit.ignored_resource_groups,
    }
    listed = {"defaultingType": "List", "defaultConstraints": spread.default_constraints}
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
        "NodeResourcesFit": {"scoringStrategy": strategy}
        | {field: sorted(names) for field, names in ignored.items() if names},
        "PodTopologySpread": {"defaultingType": "System"} if spread.system_defaulted else listed,
        **profile.external_args,
    }
