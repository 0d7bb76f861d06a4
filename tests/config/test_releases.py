"""A configuration is loaded once, and fits any release."""

from pathlib import Path

import pytest
import typer
import yaml
from typer.testing import CliRunner

import vsched
from bench.differential.generator import FEATURES, random_cluster
from tests.config.test_loader import DEFAULT, names, profile, with_args, with_plugins
from tests.engine.builders import load, node, pod
from vsched.cli.config import config as command
from vsched.config.releases import for_release
from vsched.errors import ConfigError
from vsched.features import RELEASES, features_of

# What `kube-scheduler --write-config-to` printed. 1.32 and 1.33 print the same as 1.31.
DEFAULTS = Path(__file__).parent / "defaults"


def printed_default(release):
    """Return a release's default configuration. Those after 1.34 are made from it, as their source says."""
    config = yaml.safe_load((DEFAULTS / ("1.31.yaml" if release < "1.34" else "1.34.yaml")).read_text())
    (only,) = config["profiles"]
    enabled = only["plugins"]["multiPoint"]["enabled"]
    args = {each["name"]: each["args"] for each in only["pluginConfig"]}
    if release >= "1.35":
        next(each for each in enabled if each["name"] == "DynamicResources")["weight"] = 2
    if release >= "1.36":
        enabled.append({"name": "NodeDeclaredFeatures", "weight": 0})
        only["plugins"] |= {"placementGenerate": {}, "placementScore": {}}
        args["DynamicResources"]["bindingTimeout"] = "10m0s"
    if release >= "1.37":
        only["plugins"]["podGroupPostFilter"] = {}
        args["VolumeBinding"]["shape"] = [{"utilization": 0, "score": 10}, {"utilization": 100, "score": 0}]
    return config


def printed(*arguments):
    app = typer.Typer()
    app.command()(command)
    (only,) = yaml.safe_load(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)["profiles"]
    return only


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_own_default_decides_as_no_configuration_does(release):
    config = vsched.load_config(printed_default(release))
    (ours,), (theirs,) = (
        for_release(each, features_of(release)).profiles for each in (vsched.load_config({}), config)
    )
    assert (ours.plugins, ours.weights, ours.volume_shape) == (
        theirs.plugins,
        theirs.weights,
        theirs.volume_shape,
    )
    # It samples nodes only above 100.
    objects, _ = random_cluster(1, nodes=12, pods=60, features=FEATURES)
    cluster = load(objects, kubernetes_version=release)
    assert vsched.schedule(cluster, config).placements.equals(vsched.schedule(cluster).placements)


@pytest.mark.parametrize("release", RELEASES)
def test_the_command_lists_the_plugins_that_kube_scheduler_does(release):
    (theirs,) = printed_default(release)["profiles"]
    ours = printed("--kubernetes-version", release)["plugins"]
    assert {each["name"] for point in ours.values() for each in point.get("enabled", [])} == {
        each["name"] for each in theirs["plugins"]["multiPoint"]["enabled"]
    }


def test_the_command_prints_the_default_shape_where_it_scores():
    def shapes(*flags):
        return [
            each["args"].get("shape")
            for each in printed(*flags)["pluginConfig"]
            if each["name"] == "VolumeBinding"
        ]

    shape = [{"utilization": 0, "score": 10}, {"utilization": 100, "score": 0}]
    assert shapes("--kubernetes-version", "1.37") == [shape]
    assert shapes("--kubernetes-version", "1.36") == shapes() == [None]


def test_the_plugins_for_pod_groups_change_nothing():
    everywhere = names("GangScheduling", "TopologyPlacementGenerator", "PodGroupPodsCount")
    config = with_plugins(
        multiPoint={"enabled": everywhere},
        permit={"enabled": names("GangScheduling")},
        placementGenerate={"enabled": names("TopologyPlacementGenerator")},
        placementScore={"enabled": names({"name": "NodeResourcesFit", "weight": 5})},
    )
    assert profile(config) == DEFAULT == profile(with_args("GangScheduling"))


def test_a_plugin_that_a_release_lacks_needs_no_pre_filter_there():
    newer = ("DynamicResources", "NodeDeclaredFeatures")
    listed = names(*(name for name in DEFAULT.plugins["preFilter"] if name not in newer))
    config = vsched.load_config(with_plugins(preFilter={"disabled": names("*"), "enabled": listed}))
    objects = [node("n"), pod("new")]
    assert vsched.schedule(load(objects, kubernetes_version="1.33"), config).placements["node"][0] == "n"
    with pytest.raises(ConfigError, match=r"in Kubernetes 1\.34: .*DynamicResources runs at filter"):
        vsched.schedule(load(objects, kubernetes_version="1.34"), config)


@pytest.mark.parametrize(("release", "scorers"), [("1.34", ()), ("1.35", ("DynamicResources",))])
def test_dynamic_resources_scores_from_1_35(release, scorers):
    others = names(*(name for name in DEFAULT.plugins["score"] if name != "DynamicResources"))
    config = vsched.load_config(with_plugins(score={"disabled": others}))
    assert for_release(config, features_of(release)).profiles[0].plugins["score"] == scorers
