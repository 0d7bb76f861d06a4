"""Likely mistakes in a call from Python."""

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import write
from vsched.framework import Plugin

CALLS = {
    "schedule": {},
    "drain": {"nodes": "a"},
    "drain_each": {},
    "rollout": {"release": pod("new")},
    "capacity": {"pod": pod("copy")},
    "size": {"like": "a"},
    "compare": {"seeds": [1, 2]},
}


@pytest.mark.parametrize("name", CALLS)
def test_a_path_is_no_cluster_and_no_configuration(name):
    with pytest.raises(TypeError, match=r"vsched\.load$"):
        getattr(vsched, name)("dump.json", **CALLS[name])
    with pytest.raises(TypeError, match=r"vsched\.load_config$"):
        getattr(vsched, name)(load([node("a")]), "packing.yaml", **CALLS[name])


def test_variants_need_names():
    cluster = load([node("a")])
    with pytest.raises(TypeError, match="as a dict"):
        vsched.compare([cluster, cluster])


def test_a_list_of_paths_is_loaded(tmp_path):
    write(tmp_path / "nodes.json", [node("a")])
    write(tmp_path / "pods.json", [pod("p")])
    cluster = vsched.load([tmp_path / "nodes.json", str(tmp_path / "pods.json")])
    assert vsched.schedule(cluster).summary.scheduled == 1


def test_a_plugin_may_have_an_attribute_named_points():
    class Favour(Plugin):
        def __init__(self):
            self.points = [0, 100]

        def score(self, pod, nodes):
            return self.points

    result = vsched.schedule(load([node("a"), node("b"), pod("p")]), plugins=[Favour()])
    assert result.placements["node"].to_list() == ["b"]
