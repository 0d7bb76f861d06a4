import json

import polars as pl
import pytest
import yaml

import vsched
from tests.engine.builders import load, node, pod, profiles
from tests.framework.helpers import enabling, schedule

TYPE = "node.kubernetes.io/instance-type"
PRICED = [
    node("a", "2", labels={TYPE: "small", "price": "0.1"}),
    node("b", "16", labels={TYPE: "large", "price": "0.4"}),
    node("c", "4", labels={TYPE: "medium", "price": "0.25"}),
    node("d"),
]
METRICS = {
    "kind": "NodeMetricsList",
    "items": [
        {"metadata": {"name": "a"}, "usage": {"cpu": "3000000000n", "memory": "5242880Ki"}},
        {"metadata": {"name": "b"}, "usage": {"cpu": "1", "memory": "1Gi"}},
    ],
}
TOP = (
    "a  3000m  75%  5120Mi  62%\nb  1000m  25%  1024Mi  12%\nc  <unknown>  <unknown>  <unknown>  <unknown>\n"
)
HISTORY = "node,cpu,memory,time\na,3,5Gi,0\nb,0,0,0\nb,1,1Gi,1\nb,3,7Gi,2\ngone,1,1,0\n"


def scores(nodes, name, **args):
    config = enabling(name, **args)
    config["profiles"][0]["plugins"]["score"] = {"disabled": [{"name": "*"}], "enabled": [{"name": name}]}
    return vsched.explain(load([*nodes, pod("p")]), "default/p", profiles(config)).nodes["total"].to_list()


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({"label": "price"}, [100, 0, 50, 0]),
        ({"prices": {"small": 1, "large": 4, "medium": 2}}, [100, 0, 67, 0]),
        ({"label": "price", "per": "cpu"}, [33, 100, 0, 0]),
        ({"prices": {"large": 4}}, [0, 100, 0, 0]),
    ],
)
def test_node_cost(args, expected):
    assert scores(PRICED, "NodeCost", **args) == expected


@pytest.mark.parametrize(
    ("label", "problem"),
    [(TYPE + "s", "no node has a price"), ("kubernetes.io/hostname", "'a' is not a price")],
)
def test_a_label_without_prices_fails_the_pod(label, problem):
    assert problem in schedule([*PRICED, pod("p")], config=enabling("NodeCost", label=label))["p"]["message"]


@pytest.mark.parametrize(
    "text",
    [
        TOP,
        "NAME CPU(cores) CPU(%) MEMORY(bytes) MEMORY(%)\n" + TOP,
        json.dumps(METRICS),
        yaml.safe_dump(METRICS),
        HISTORY,
        None,
    ],
)
def test_load_aware_reads_each_format(tmp_path, text):
    path = tmp_path / "usage"
    if text:
        path.write_text(text)
    else:
        pl.DataFrame({"node": ["a", "b"], "cpu": [3.0, 1.0], "memory": [5 << 30, 1 << 30]}).write_parquet(
            path
        )
    nodes = [node("a"), node("b"), node("c")]
    assert scores(nodes, "LoadAware", file=str(path), percentile=50, cpuWeight=4) == [5, 55, 0]


def test_load_aware_takes_a_percentile(tmp_path):
    (tmp_path / "usage").write_text(HISTORY)
    found = [
        scores([node("b"), node("c")], "LoadAware", file=str(tmp_path / "usage"), percentile=each)[0]
        for each in (0, 100)
    ]
    assert found == [81, 0]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "expected the output"),
        ("a,b\n1,2", "expected the output"),
        ("{}", "expected the output"),
        ("a 1x 1% 1 1%", "'1x' is not a quantity"),
    ],
)
def test_a_bad_usage_file_is_named(tmp_path, text, problem):
    (tmp_path / "usage").write_text(text)
    with pytest.raises(vsched.ConfigError, match=f"cannot make LoadAware: .*usage: {problem}"):
        profiles(enabling("LoadAware", file=str(tmp_path / "usage")))
