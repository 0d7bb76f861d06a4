"""The legacy plugins against kube-scheduler v1.22.4. bench/legacy recorded the cases."""

import gzip
import json
from pathlib import Path

import pytest

import vsched
from tests.engine.builders import load, profiles
from vsched.config.export import export
from vsched.config.releases import for_release
from vsched.features import DEFAULT_FEATURES

CASES = [
    "selector-spread",
    "service-affinity",
    "prefer-avoid-pods",
    "node-label",
    "two-strategies",
    "disk-limits",
]


def recorded(name):
    return json.loads(gzip.decompress((Path(__file__).parent / "cases" / f"{name}.json.gz").read_bytes()))


@pytest.mark.parametrize("name", recorded("profiles"))
def test_an_older_configuration_has_the_recorded_filters_and_weights(name):
    case = recorded("profiles")[name]
    config = vsched.load_config(case["config"])
    (profile,) = for_release(config, DEFAULT_FEATURES).profiles
    filters = case["filters"]
    if case["config"]["kind"] != "Policy":
        filters = [each for each in filters if each not in ("EBSLimits", "GCEPDLimits", "AzureDiskLimits")]
    # v1.22 lacks DynamicResources, and VolumeBinding scores nothing.
    assert [each for each in profile.plugins["filter"] if each != "DynamicResources"] == filters
    weights = {
        name: weight
        for name, weight in profile.weights.items()
        if name not in ("VolumeBinding", "DynamicResources")
    }
    if "NodeResourcesFit" in weights.keys() - case["weights"].keys():
        weights[f"NodeResources{profile.fit.strategy}"] = weights.pop("NodeResourcesFit")
    assert weights == case["weights"]
    if case["defaultingType"]:
        args = {each["name"]: each["args"] for each in export(config)["profiles"][0]["pluginConfig"]}
        assert args["PodTopologySpread"]["defaultingType"] == case["defaultingType"]


@pytest.mark.parametrize("name", CASES)
def test_each_pod_has_the_recorded_feasible_nodes_and_scores(name):
    case = recorded(name)
    pending = {
        each["metadata"]["name"]: each
        for each in case["objects"]
        if each["kind"] == "Pod" and "nodeName" not in each["spec"]
    }
    config = profiles(case["config"])
    objects = [each for each in case["objects"] if each not in pending.values()]
    assert len(case["steps"]) == len(pending) > 20
    for step in case["steps"]:
        pod = pending[step["pod"]]
        found = vsched.explain(load([*objects, pod]), f"default/{step['pod']}", config)
        totals = dict(found.nodes.filter("feasible")["node", "total"].rows())
        if step["scores"]:
            assert totals == step["scores"], step["pod"]
        elif step["node"]:
            assert list(totals) == [step["node"]], step["pod"]
        else:
            assert found.message.startswith(step["message"]), step["pod"]
        if step["node"]:
            objects.append(pod | {"spec": pod["spec"] | {"nodeName": step["node"]}})
