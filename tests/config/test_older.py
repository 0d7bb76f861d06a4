"""Policies, v1beta versions and old names, and printing them as v1."""

import json

import pytest
import typer
import yaml
from typer.testing import CliRunner

from tests.config.test_loader import (
    DEFAULT,
    ZONE,
    names,
    profile,
    with_added,
    with_args,
    with_constraints,
    with_plugins,
    with_ratio,
)
from vsched.cli.config import config as command
from vsched.config.export import export
from vsched.config.loader import load_config
from vsched.config.profile import FitArgs
from vsched.config.releases import for_release
from vsched.errors import ConfigError
from vsched.features import DEFAULT_FEATURES

LEAST, MOST = "NodeResourcesLeastAllocated", "NodeResourcesMostAllocated"
SHAPE = [{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]
POLICY = {
    "kind": "Policy",
    "apiVersion": "v1",
    "predicates": [
        {"name": "MatchInterPodAffinity"},
        {"name": "PodFitsResources"},
        {"name": "Racks", "argument": {"labelsPresence": {"labels": ["rack"], "presence": True}}},
    ],
    "priorities": [
        {"name": "MostRequestedPriority", "weight": 3},
        {"name": "EqualPriority", "weight": 1},
        {"name": "ServiceSpreadingPriority", "weight": 2},
        {"name": "Fast", "weight": 4, "argument": {"labelPreference": {"label": "ssd", "presence": True}}},
        {"name": "Steady", "weight": 1, "argument": {"labelPreference": {"label": "spot"}}},
    ],
    "extenders": [
        {
            "urlPrefix": "http://extender.invalid",
            "BindVerb": "bind",
            "enableHttps": False,
            "httpTimeout": 10**9,
        }
    ],
    "hardPodAffinitySymmetricWeight": 10,
}


def beta(number, config=None, **fields):
    return {"apiVersion": f"kubescheduler.config.k8s.io/v1beta{number}", **(config or {}), **fields}


def policy(*priorities):
    return {"kind": "Policy", "priorities": [{"name": name, "weight": 1} for name in priorities]}


def test_a_policy_is_one_profile():
    config = load_config(POLICY)
    (only,), (extender,) = config.profiles, config.extenders
    assert (
        " ".join(only.plugins["filter"])
        == "NodeUnschedulable NodeResourcesFit TaintToleration NodeLabel InterPodAffinity"
    )
    assert only.weights == {"NodeResourcesFit": 3, "PodTopologySpread": 2, "NodeLabel": 5}
    assert (only.fit.strategy, only.inter_pod_affinity.hard_pod_affinity_weight) == ("MostAllocated", 10)
    assert only.external_args["NodeLabel"] == {
        "presentLabels": ["rack"],
        "presentLabelsPreference": ["ssd"],
        "absentLabelsPreference": ["spot"],
    }
    assert (extender.verbs, extender.config.http_timeout) == ({"bind"}, "1000000000ns")


def test_a_policy_without_a_list_has_the_defaults_and_one_with_an_empty_list_has_none():
    absent, empty = (
        profile({"kind": "Policy"}),
        profile({"kind": "Policy", "predicates": [], "priorities": []}),
    )
    assert (absent.weights["NodePreferAvoidPods"], absent.weights["PodTopologySpread"]) == (10_000, 2)
    assert {"EBSLimits", "NodePorts", "VolumeBinding"} < set(absent.plugins["filter"])
    assert (empty.plugins["filter"], empty.weights) == (("NodeUnschedulable", "TaintToleration"), {})


def test_a_policys_ratio_is_a_strategy():
    argument = {
        "requestedToCapacityRatioArguments": {"shape": SHAPE, "resources": [{"name": "cpu", "weight": 2}]}
    }
    found = profile({"kind": "Policy", "priorities": [{"name": "Pack", "weight": 2, "argument": argument}]})
    assert found.fit == FitArgs("RequestedToCapacityRatio", (("cpu", 2),), ((0, 0), (100, 10)))


def test_each_version_has_its_own_default_weights():
    assert profile(beta(3)) == DEFAULT
    earlier = DEFAULT.weights | {"TaintToleration": 1, "NodeAffinity": 1, "InterPodAffinity": 1}
    assert profile(beta(2)).weights == earlier
    assert profile(beta(1, healthzBindAddress="")).weights == earlier | {"NodePreferAvoidPods": 10_000}


@pytest.mark.parametrize(
    ("name", "args", "fit"),
    [
        (LEAST, {"resources": [{"name": "cpu", "weight": 3}]}, FitArgs(resources=(("cpu", 3),))),
        (
            MOST,
            {"apiVersion": "kubescheduler.config.k8s.io/v1beta1", "kind": f"{MOST}Args"},
            FitArgs("MostAllocated"),
        ),
        (
            "RequestedToCapacityRatio",
            {"shape": SHAPE},
            FitArgs("RequestedToCapacityRatio", shape=((0, 0), (100, 10))),
        ),
    ],
)
def test_an_old_scorer_is_a_strategy(name, args, fit):
    score = {"disabled": names(LEAST), "enabled": [{"name": name, "weight": 5}]}
    found = profile(
        beta(1, profiles=[{"plugins": {"score": score}, "pluginConfig": [{"name": name, "args": args}]}])
    )
    assert (found.fit, found.weights["NodeResourcesFit"]) == (fit, 5)


def test_a_second_strategy_is_a_plugin_of_its_own():
    packing = profile(beta(1, with_plugins(score={"enabled": [{"name": MOST, "weight": 5}]})))
    assert (packing.fit.strategy, packing.weights["NodeResourcesFit"], packing.weights[MOST]) == (
        "LeastAllocated",
        1,
        5,
    )
    both = profile(policy("MostRequestedPriority", "LeastRequestedPriority"))
    assert (both.fit.strategy, both.weights) == ("MostAllocated", {"NodeResourcesFit": 1, LEAST: 1})


def test_old_names_work_in_v1():
    assert profile(with_plugins(multiPoint={"enabled": names(MOST)})).fit.strategy == "MostAllocated"
    assert "NodeResourcesFit" not in profile(with_plugins(score={"disabled": names(LEAST)})).weights
    assert (
        "SelectorSpread"
        in profile(with_plugins(score={"enabled": names("DefaultPodTopologySpread")})).external
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (policy("GPUPriority"), "priorities[0]: unknown priority 'GPUPriority'; the known ones are Balanced"),
        ({"kind": "Policy", "predicates": names("Odd")}, "predicates[0]: unknown predicate 'Odd'"),
        ({"kind": "Policy", "priorities": names("EqualPriority")}, "priorities[0].weight: must be positive"),
        (
            with_plugins(score={"enabled": names("NodeResourcesFit", "RequestedToCapacityRatio")}),
            "cannot both score",
        ),
        (beta(2, with_plugins(multiPoint={"enabled": names("NodeName")})), "multiPoint: needs"),
    ],
)
def test_what_cannot_be_mapped_is_an_error(config, message):
    with pytest.raises(ConfigError) as caught:
        load_config(config)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "config",
    [
        {},
        POLICY,
        policy("MostRequestedPriority", "LeastRequestedPriority"),
        beta(2),
        with_ratio((0, 1), (90, 10)),
        with_constraints(ZONE),
        with_added(key="a", operator="Exists"),
        with_args("VolumeBinding", shape=SHAPE, bindTimeoutSeconds=5),
    ],
)
def test_what_is_printed_loads_as_the_same_profile(config):
    (first,) = for_release(load_config(config), DEFAULT_FEATURES).profiles
    second = profile(export(load_config(config)))
    aside = {"percentage_of_nodes_to_score": 100, "external": list(first.external)}
    assert vars(second) | {"external": list(second.external)} == vars(first) | aside


def test_kube_scheduler_accepts_what_is_printed(control_plane):
    printed = export(load_config(beta(2, with_ratio((0, 1), (90, 10)))))
    (theirs,) = yaml.safe_load(control_plane.complete_scheduler_config(printed))["profiles"]
    assert theirs["plugins"]["score"]["enabled"] == printed["profiles"][0]["plugins"]["score"]["enabled"]


@pytest.mark.parametrize("flags", [[], ["-o", "json", "--config"]])
def test_the_command_prints_v1_without_a_private_key(tmp_path, flags):
    extender = POLICY["extenders"][0] | {"tlsConfig": {"keyData": "c2VjcmV0"}}
    (tmp_path / "policy.json").write_text(json.dumps(POLICY | {"extenders": [extender]}))
    app = typer.Typer()
    app.command()(command)
    printed = yaml.safe_load(CliRunner().invoke(app, [*flags, str(tmp_path / "policy.json")]).stdout)
    assert printed["apiVersion"] == "kubescheduler.config.k8s.io/v1"
    assert printed["profiles"] == export(load_config(POLICY))["profiles"]
    assert printed["extenders"][0]["tlsConfig"] == {"keyData": "DATA+OMITTED"}
