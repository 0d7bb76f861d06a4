"""Plugins and extenders in a configuration."""

import pickle
import subprocess
import sys

import pytest

from tests.config.test_loader import DEFAULT, names, with_args, with_plugins
from tests.framework.helpers import enabling
from vsched.config.loader import default_config, load_config
from vsched.errors import ConfigError, InputWarning
from vsched.framework import Plugin, compiled
from vsched.framework.shipped.nodecost import NodeCost

URL = "https://extender.invalid"


class Mine(Plugin):
    weight = 4

    def __init__(self, max_count=0):
        self.max_count = max_count

    def filter(self, pod, nodes): ...
    def score(self, pod, nodes): ...


class Sorter(Plugin):
    def queue_sort(self, pod): ...


class Binder(Plugin):
    def bind(self, pod, node): ...


def extenders(*entries):
    return {"extenders": [{"urlPrefix": URL, **entry} for entry in entries]}


@pytest.mark.parametrize(("given", "weight"), [(0, 4), (7, 7)])
def test_multi_point_enables_a_plugin_wherever_it_can_run(given, weight):
    (profile,) = load_config(enabling("Mine", given, maxCount=3), plugins=[Mine]).profiles
    assert [point for point, listed in profile.plugins.items() if listed[-1:] == ("Mine",)] == [
        "filter",
        "score",
    ]
    assert (profile.weights["Mine"], profile.external["Mine"].max_count) == (weight, 3)


def test_an_instance_is_enabled_at_one_point():
    mine = Mine()
    (profile,) = load_config(with_plugins(filter={"enabled": names("Mine")}), plugins=[mine]).profiles
    assert (profile.externals("filter"), profile.externals("score")) == ([mine], [])


def test_with_plugins_enables_them_in_every_profile():
    base = load_config({"profiles": [{"schedulerName": "a"}, {"schedulerName": "b"}]})
    config = base.with_plugins(Mine(), Sorter, Binder)
    assert not base.extended
    for profile in config.profiles:
        assert (profile.plugins["queueSort"], profile.plugins["bind"]) == (
            ("Sorter",),
            ("Binder", "DefaultBinder"),
        )
        assert profile.weights["Mine"] == 4
    with pytest.raises(ConfigError, match="profile a has it already"):
        config.with_plugins(Mine)


def test_an_entry_point_is_loaded_only_when_it_is_named(tmp_path, monkeypatch):
    (tmp_path / "acme_plugins.py").write_text(
        "from vsched.framework import Plugin\nclass Acme(Plugin):\n    def score(*_): ...\n"
    )
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[vsched.plugins]\nAcme = acme_plugins:Acme\nBroken = acme_absent:Broken\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert load_config(enabling("Acme", 2)).profiles[0].weights["Acme"] == 2
    with pytest.raises(ConfigError, match="cannot load acme_absent:Broken"):
        load_config(enabling("Broken"))
    with pytest.raises(ConfigError, match=r"the known ones are Acme, .*NodeCost"):
        load_config(enabling("Acne"))


def test_coscheduling_changes_nothing():
    config = enabling("Coscheduling", permitWaitingTimeSeconds=10)
    assert load_config(config).profiles == (DEFAULT,)
    config["profiles"][0]["plugins"]["queueSort"] = {"enabled": names("Coscheduling"), "disabled": names("*")}
    assert load_config(config).profiles == (DEFAULT,)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"reads": "labels"}, "reads must be None or a tuple of namespace, "),
        ({"reads": ("label",)}, "reads must be"),
        ({"weight": 2**31}, "weight must be a whole number from 1"),
        ({"weight": 0.5}, "weight must be"),
        ({"name": "NodeName"}, "another plugin has that name"),
        ({"score_kernel": print}, "score_kernel must be marked @compiled"),
        ({"score_kernel": compiled(print)}, "both score_kernel and score"),
    ],
)
def test_a_malformed_plugin_is_refused(fields, problem):
    with pytest.raises(ConfigError, match=problem):
        default_config().with_plugins(type("Odd", (Mine,), fields))


SORTED = {"queueSort": {"enabled": names("Sorter"), "disabled": names("*")}}


@pytest.mark.parametrize(
    ("config", "plugins", "message"),
    [
        ({}, [object], "is not a subclass of vsched.framework.Plugin"),
        ({}, [type("Idle", (Plugin,), {})], "implements no extension point"),
        (enabling("Mine", count=1), [Mine], "pluginConfig[0].args: cannot make Mine: "),
        (enabling("Mine", maxCount=1), [Mine()], "was given as an instance"),
        (enabling("Mine", 2**31), [Mine], "weight: expected int <= 2147483647"),
        (with_plugins(permit={"enabled": names("Mine")}), [Mine], "Mine is not a permit plugin"),
        (enabling("Sorter"), [Sorter], "only one plugin can sort the queue"),
        (
            {"profiles": [{"schedulerName": "a"}, {"schedulerName": "b", "plugins": SORTED}]},
            [Sorter],
            "share a queue",
        ),
        (with_args("Coscheduling", wait=1), [], "unknown field 'wait'"),
        (enabling("NodeCost"), [], "give prices by instance type"),
        (enabling("NodeLabel", presentLabels=["a"], absentLabels=["a"]), [], "a is in both"),
        (extenders({"prioritizeVerb": "p"}), [], "extenders[0].weight: must be positive"),
        (extenders({"bindVerb": "b"}, {"bindVerb": "b"}), [], "only one extender"),
        (extenders({"managedResources": names("cpu")}), [], "'cpu' is not an extended resource"),
        (extenders({"managedResources": names("a/b", "a/b")}), [], "'a/b' is listed twice"),
        (extenders({"httpTimeout": "5"}), [], "httpTimeout must be a duration"),
        (extenders({"urlPrefix": "extender.invalid"}), [], "urlPrefix must be an http:// or https:// URL"),
        (extenders({"tlsConfig": {"caData": "YQ=="}}), [], "extenders[0]: tlsConfig: "),
        (extenders({"tlsConfig": {"caData": "/w=="}}), [], "extenders[0]: tlsConfig: "),
        (
            extenders({"tlsConfig": {"caData": "YQ==", "insecure": True}}),
            [],
            "cannot be insecure and have a CA",
        ),
    ],
)
def test_a_bad_configuration_is_refused(config, plugins, message):
    with pytest.raises(ConfigError) as caught:
        load_config(config, plugins=plugins)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("config", "plugin", "message"),
    [({}, Mine, "no profile enables it"), (enabling("Binder"), Binder, "Binder is never called")],
)
def test_a_plugin_that_cannot_run_is_a_warning(config, plugin, message):
    with pytest.warns(InputWarning, match=message):
        load_config(config, plugins=[plugin])


def test_a_config_with_plugins_and_extenders_can_be_pickled():
    config = load_config(enabling("NodeCost", label="price") | extenders({"filterVerb": "f"}))
    copy = pickle.loads(pickle.dumps(config))
    assert isinstance(copy.profiles[0].external["NodeCost"], NodeCost)
    assert copy.extenders[0].config == config.extenders[0].config


def test_the_default_configuration_imports_nothing_for_extensions():
    script = "import sys, vsched; vsched.load_config({}); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "vsched.config.loader" in modules
    assert not {"numba", "ssl", "http.client", "importlib.metadata", "vsched.framework.shipped"} & set(
        modules
    )
