"""Choosing the nodes of a question with a label selector."""

import json

import pytest

import vsched
from tests.engine.builders import load, node
from vsched.cli.main import main

CPUS = {"small": "4", "medium": "8", "large": "16", "odd": "many"}
NODES = [
    {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"cpus": CPUS[name]} if name in CPUS else {}},
        "status": {"allocatable": {"cpu": "1", "memory": "1Gi", "pods": "10"}},
    }
    for name in (*CPUS, "unlabelled")
]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [("cpus>4", ["large", "medium"]), ("cpus<8", ["small"]), ("cpus>4,cpus!=16", ["medium"])],
)
def test_labels_are_compared_as_integers(selector, expected):
    assert vsched.drain(vsched.load(NODES), selector=selector).nodes == expected


def test_a_comparison_with_no_integer_matches_nothing():
    with pytest.raises(vsched.InputError, match="matches none"):
        vsched.drain(vsched.load(NODES), selector="cpus>many")


def test_the_drain_command_takes_a_comparison(tmp_path, capsys):
    path = tmp_path / "nodes.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": NODES}))
    with pytest.raises(SystemExit) as ended:
        main(["drain", str(path), "-l", "cpus>4", "-o", "json"])
    assert not ended.value.code
    assert json.loads(capsys.readouterr().out)["nodes"] == ["large", "medium"]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("pool=gpu", ["n1"]),
        ("pool==gpu", ["n1"]),
        ("pool!=gpu", ["n2", "n3"]),
        ("pool", ["n1", "n2"]),
        ("!pool", ["n3"]),
        ("pool in (gpu, cpu), pool notin (gpu)", ["n2"]),
    ],
)
def test_selectors(selector, expected):
    objects = [node("n1", labels={"pool": "gpu"}), node("n2", labels={"pool": "cpu"}), node("n3")]
    assert vsched.drain(load(objects), selector=selector).nodes == expected
