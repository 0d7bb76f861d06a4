"""The what-if commands: their output, their exit status and their errors."""

import json
import threading

import pytest
import yaml

from tests.engine.builders import node, plugin_args, pod
from tests.whatif.builders import ZONE, budget, deployment, owned, write, zoned
from vsched.whatif.drain import ranking

CLUSTER = [
    zoned("n1", "a"),
    zoned("n2", "b"),
    owned("web-0", on="n1"),
    owned("db-0", "3", on="n1"),
    pod("bare", "2", on="n2"),
    budget("web", {"matchLabels": {"app": "web"}}, 0),
]
PACKING = plugin_args("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"})


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "cluster.json", CLUSTER)
    write(tmp_path / "roomy.json", [node("r1", "32", "64Gi")])
    write(tmp_path / "release.json", [deployment("api", 6)])
    (tmp_path / "packing.json").write_text(
        json.dumps(
            {"kind": "KubeSchedulerConfiguration", "apiVersion": "kubescheduler.config.k8s.io/v1", **PACKING}
        )
    )


def test_capacity(run):
    status, out, _ = run("capacity", "cluster.json", "--pod", "release.json", "-o", "json")
    found = json.loads(out)
    assert (status, found["copies"], found["limitReached"]) == (0, 2, False)
    assert found["message"] == "0/2 nodes are available: 2 Insufficient cpu."
    assert found["hosts"] == [{"template": "Deployment default/api", "node": "n2", "pods": 2, "devices": []}]
    assert yaml.safe_load(run("capacity", "cluster.json", "--pod", "release.json", "-o", "yaml")[1]) == found
    table = run("capacity", "cluster.json", "--pod", "release.json", "--limit", 1)[1]
    assert table.startswith("1 more copy of Deployment default/api fits: 1 pod on 1 node. The count stopped")


def test_drain_writes_what_schedule_writes(run):
    status, out, _ = run("drain", "cluster.json", "--node", "n1", "-o", "json")
    found, plan = json.loads(out), json.loads(run("schedule", "roomy.json", "release.json", "-o", "json")[1])
    assert (status, found["formatVersion"]) == (0, 1)
    assert plan["summary"].keys() <= found["summary"].keys()
    assert plan["pods"][0].keys() <= found["pods"][0].keys()
    assert [(each["name"], each["node"]) for each in found["pods"]] == [("web-0", "n2"), ("db-0", None)]
    assert [each["budget"] for each in found["budgets"]] == ["default/web"]


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["--node", "n1"], 1, ["1 moved, 1 stranded", "Insufficient cpu", "it allows no disruption"]),
        (["-l", f"{ZONE}=b", "--lose"], 1, [f"Losing 1 node with {ZONE}=b", "default/bare   n2", "300"]),
        (["--node", "n1", "--taint", "x:NoSchedule"], 0, ["displaces 0 pods", "only NoExecute evicts"]),
        (["--each", "node"], 1, ["1 of 2 strand pods, 1 lose pods", "default/db-0"]),
        (["--each", ZONE, "--taint", "x:NoSchedule"], 0, ["0 of 2 strand pods"]),
    ],
)
def test_drain_tables_and_checks(run, args, status, words):
    ended, out, _ = run("drain", "cluster.json", *args, "--check")
    assert ended == status
    assert [each for each in words if each not in out] == []


def test_a_long_sweep_shows_progress(run, monkeypatch):
    told, sweep = threading.Event(), ranking.sweep

    def until_told(*args):
        answers = sweep(*args)
        assert told.wait(60)
        return answers

    monkeypatch.setattr("vsched.cli.terminal._QUIET_SECONDS", 0.01)
    monkeypatch.setattr("vsched.cli.terminal.say", lambda line: line == "tried 2 of 2 nodes" and told.set())
    monkeypatch.setattr(ranking, "sweep", until_told)
    _, out, _ = run("drain", "cluster.json", "--each", "node", "-o", "json")
    assert [each["strandedPods"] for each in json.loads(out)["ranking"]] == [["default/db-0"], []]


def test_a_terminal_gets_a_bar(run, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert "Trying nodes" in run("drain", "cluster.json", "--each", "node")[2]


def test_size(run, tmp_path):
    args = "size", "cluster.json", "release.json", "--like", "n1", "--node-type", "roomy.json"
    assert run(*args, "--price", "n1=0.5", "--price", "r1=2", "--out", "size.json")[:2] == (0, "")
    types = json.loads((tmp_path / "size.json").read_text())["types"]
    assert [(each["type"], each["nodes"], each["cost"]) for each in types] == [("n1", 1, 0.5), ("r1", 1, 2)]
    assert run(*args)[1].startswith("With 1 new node of type r1: 6 of 6 pending pods placed.")


def test_compare(run):
    args = "compare", "release.json", "--cluster", "cluster.json", "--cluster", "roomy.json"
    assert run(*args)[1].startswith("Best: roomy. 4 pods differ.")
    found = json.loads(run(*args, "--config", "default", "--config", "packing.json", "-o", "json")[1])
    assert [(each["variant"], each["placed"]) for each in found["variants"]] == [
        ("cluster, default", 2),
        ("cluster, packing", 2),
        ("roomy, default", 6),
        ("roomy, packing", 6),
    ]
    assert "DEFAULT    PACKING" in run("compare", "cluster.json", "--config", "packing.json")[1]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("drain", "choose nodes with"),
        ("drain -l pool=gpu", "matches none"),
        ("drain --each zone", f"did you mean {ZONE}?"),
        ("drain --node n1 --dask x", "needs --each"),
        ("drain --node n1 --out a.csv", "writes table|json|yaml, not csv"),
        ("drain --node n1 --out a.json --report a.json", "the same file"),
        ("drain --node n1 --report absent/a.html", "cannot write"),
        ("capacity", "See vsched capacity --help."),
        ("capacity --pod absent.yaml", "absent.yaml"),
        ("size", "--node-type or --like"),
        ("size --like n1 --price 3", "expected TYPE=NUMBER"),
        ("compare", "nothing to compare"),
        ("compare - --cluster a --cluster b", "cannot come from a pipe"),
    ],
)
def test_bad_usage_gets_one_line(run, args, message):
    status, out, err = run(*args.split(), "cluster.json")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(
    "words",
    [
        "schedule cluster.json --out ./cluster.json",
        "schedule cluster.json --config packing.json --out packing.json",
        "capacity cluster.json --pod release.json --report release.json",
        "size cluster.json --node-type roomy.json --out roomy.json",
        "compare --cluster cluster.json --cluster roomy.json --out roomy.json",
        "config packing.json --out packing.json",
    ],
)
def test_no_input_is_written_over(run, tmp_path, words):
    target = tmp_path / words.split()[-1]
    before = target.read_bytes()
    status, _, errors = run(*words.split())
    assert (status, "is also an input" in errors, target.read_bytes()) == (2, True, before)


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("schedule cluster.json --out page.html", "--report"),
        ("compare --seed 1 --seed 2", "--cluster"),
        ("schedule cluster.json --threads 0", "1. See vsched schedule --help."),
    ],
)
def test_a_mistake_names_its_fix(run, words, hint):
    status, _, errors = run(*words.split())
    assert (status, hint in errors) == (2, True)


def test_clusters_are_compared_without_a_backlog(run):
    status, out, _ = run("compare", "--cluster", "cluster.json", "--cluster", "roomy.json", "-o", "json")
    assert (status, [each["nodes"] for each in json.loads(out)["variants"]]) == (0, [2, 1])


@pytest.mark.parametrize("words", [["config"], ["drain", "cluster.json", "--node", "n1"]])
def test_the_word_default_is_a_configuration(run, words):
    assert run(*words, "--config", "default")[:2] == run(*words)[:2]
    assert run(*words, "-h")[1].startswith("Usage: ")
