"""What the commands print for people, and the warnings that their documents carry."""

import contextlib
import json

import pytest
import yaml

from tests.engine.builders import node, pod
from tests.whatif.builders import deployment, owned, write, zoned
from vsched.cli.main import main
from vsched.report.columns import columns

NODES = [f"ip-10-120-200-{number}.ap-southeast-2.compute.internal" for number in (101, 102, 103)]
APP = "kube-prometheus-stack-kube-state-metrics"
CLUSTER = [
    *(zoned(name, f"zone-{at}") for at, name in enumerate(NODES)),
    *(owned(f"{APP}-5d8f7c9b64-low{at}", "3", on=name) for at, name in enumerate(NODES)),
    pod(f"{APP}-5d8f7c9b64-high", "2", priority=5),
    deployment(APP, 4),
    pod("astray", on="absent"),
]
COMMANDS = [
    "schedule",
    f"explain {APP}",
    f"explain {APP}-5d8f7c9b64-high",
    "capacity --pod web.json",
    f"drain --node {NODES[1]}",
    "drain --each node",
    f"size --like {NODES[0]}",
    "compare --seed 1 --seed 2 --seed 3",
]


@pytest.fixture
def vsched(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    write(tmp_path / "web.json", [deployment("web", 1, "0")])

    def run(words, objects=CLUSTER):
        with contextlib.chdir(tmp_path), pytest.raises(SystemExit) as ended:
            main([*words.split(), write(tmp_path / "cluster.json", objects).name])
        assert not ended.value.code
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("flag", ["", "--all"])
@pytest.mark.parametrize("command", COMMANDS)
def test_an_answer_fits_80_columns(vsched, command, flag):
    assert max(map(len, vsched(f"{command} {flag}").out.splitlines())) <= 80


@pytest.mark.parametrize("width", range(60, 260, 7))
def test_a_table_fits_and_keeps_every_word_whole(monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    header = ["POD", "FROM", "TO", "WHY", *(f"FIGURE{number}" for number in range(6))]
    row = [f"shop/{APP}", *NODES[:2], " ".join(f"word{at}" for at in range(30)), *map(str, range(6))]
    lines = columns([header, row], right=range(4, 10))
    assert max(map(len, lines)) <= width
    assert set(" ".join(row).split()) <= set(" ".join(lines).split())


def test_a_wide_column_moves_below_its_row(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert columns([["POD", "STATUS", "NODE"], [APP, "Scheduled", NODES[0]], ["p", "Gated", "-"]]) == [
        f"{'POD':40}  STATUS",
        f"{APP}  Scheduled",
        f"  NODE: {NODES[0]}",
        f"{'p':40}  Gated",
    ]


@pytest.mark.parametrize("output", ["json", "yaml"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_document_has_the_warnings_of_its_run(vsched, command, output):
    out, err = vsched(f"{command} -o {output}")
    warnings = yaml.safe_load(out)["warnings"]
    assert any("astray" in each for each in warnings)
    assert all(f"warning: {each}\n" in err for each in warnings)


@pytest.mark.parametrize("command", ["schedule", f"drain --node {NODES[1]}"])
def test_a_page_has_the_warnings_of_its_run(vsched, tmp_path, command):
    vsched(f"{command} --report page.html")
    assert "<li>cluster.json: Pod default/astray" in (tmp_path / "page.html").read_text("utf-8")


def test_workloads_come_before_pods(vsched):
    objects = [node("n"), deployment("api", 5, "2")]
    lines = vsched("schedule", objects).out.splitlines()
    assert lines[1] == "  Deployment default/api: 3 of 5 replicas unschedulable, 2 scheduled"
    assert json.loads(vsched("schedule -o json", objects).out)["workloads"] == [
        {"workload": "Deployment default/api", "replicas": 5, "pending": 5, "placed": 2, "unplaced": 3}
    ]


def test_each_pod_stands_under_its_own_message(vsched):
    objects = [*(node(f"n{size}", str(size), "1Gi") for size in range(1, 11))]
    objects += [pod(f"p{size}", f"{size}100m", "2Gi") for size in range(1, 11)]
    text = " ".join(vsched("schedule", objects).out.split())
    for size in range(1, 9):
        reasons = ", ".join(sorted([f"{size} Insufficient cpu", "10 Insufficient memory"]))
        assert f"1 Unschedulable: default/p{size} 0/10 nodes are available: {reasons}." in text
    assert "2 more pods, with 2 other messages." in text
    assert "2 pods: Insufficient memory" in text


@pytest.mark.parametrize("preemptors", [1, 30])
def test_victims_are_named_however_many(vsched, preemptors):
    objects = [node("n", "30", "99Gi"), *(pod(f"low-{at}", on="n") for at in range(30))]
    objects += [pod(f"high-{at}", str(30 // preemptors), priority=5) for at in range(preemptors)]
    text = " ".join(vsched("schedule", objects).out.split())
    assert (text.count("default/low-"), "and 25 more" in text) == (5, True)
    assert vsched("schedule --all", objects).out.count("default/low-") == 30
