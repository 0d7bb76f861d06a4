import contextlib
import csv
import gzip
import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import yaml

from tests.engine.builders import node, pod
from tests.engine.job_builders import gang, job, quota, waiting
from vsched import synthetic
from vsched.cli.main import main

SAMPLE = Path(__file__).parents[2] / "data" / "sample.json.gz"
CLUSTER = [
    node("n1"),
    pod("batch", "3", on="n1", metadata={"uid": "u-batch"}),
    pod("web", "2", priority=5, metadata={"uid": "u-web"}),
    pod("big", "9"),
]


@pytest.fixture
def vsched(tmp_path, capsysbinary):
    def run(*args, objects=CLUSTER):
        path = tmp_path / "cluster.json"
        path.write_text(json.dumps({"kind": "List", "items": objects}))
        with pytest.raises(SystemExit) as ended:
            main([*map(str, args), str(path)])
        out, err = capsysbinary.readouterr()
        return ended.value.code or 0, out, err.decode()

    return run


def test_json(vsched):
    status, out, _ = vsched("schedule", "-o", "json")
    plan = json.loads(out)
    assert (status, plan["formatVersion"]) == (0, 1)
    assert set(plan["summary"].pop("seconds")) == {"load", "schedule"}
    counts = {"nodes": 1, "pending": 2, "scheduled": 1, "unschedulable": 1, "preempted": 1}
    assert counts.items() <= plan["summary"].items()
    placed = {
        "namespace": "default",
        "name": "web",
        "uid": "u-web",
        "status": "Scheduled",
        "node": "n1",
        "step": 0,
    }
    assert plan["pods"][0] == placed | {
        "victims": ["default/batch"],
        "victimUIDs": ["u-batch"],
        "message": None,
        "volumes": [],
        "workload": None,
        "exists": True,
        "devices": [],
        "brokenGangs": [],
    }
    assert plan["pods"][1]["message"].startswith("0/1 nodes are available: 1 Insufficient cpu. preemption: ")


def test_every_format_has_the_same_rows(vsched):
    rows = json.loads(vsched("schedule", "-o", "json")[1])["pods"]
    assert yaml.safe_load(vsched("schedule", "-o", "yaml")[1])["pods"] == rows
    assert pl.read_parquet(vsched("schedule", "-o", "parquet")[1]).to_dicts() == rows
    flat = list(csv.DictReader(io.StringIO(vsched("schedule", "-o", "csv")[1].decode())))
    assert [(row["name"], row["node"], row["victims"]) for row in flat] == [
        ("web", "n1", "default/batch"),
        ("big", "", ""),
    ]


@pytest.mark.parametrize("command", ["schedule", "explain web", "drain --node n1"])
def test_the_name_of_the_file_gives_the_format(vsched, tmp_path, command):
    for name, flags in (("a.JSON", []), ("b.yml", []), ("c.json.gz", []), ("d.csv", ["-o", "json"])):
        assert vsched(*command.split(), "--out", tmp_path / name, *flags)[:2] == (0, b"")
    first, second, third, fourth = (path.read_bytes() for path in sorted(tmp_path.glob("?.*")))
    assert second.startswith(b"formatVersion: 1\n")
    keys = yaml.safe_load(second).keys()
    assert [json.loads(each).keys() for each in (first, gzip.decompress(third), fourth)] == [keys] * 3


@pytest.mark.parametrize("output", ["table", "json", "yaml", "csv", "parquet"])
def test_nothing_pending_is_no_error(vsched, output):
    status, out, _ = vsched("schedule", "-o", output, objects=[node("n1")])
    assert status == 0
    assert out


@pytest.mark.parametrize(
    ("spec", "status"),
    [
        ({}, 0),
        ({"schedulingGates": [{"name": "wait"}]}, 0),
        ({"schedulerName": "other"}, 0),
        ({"nodeSelector": {"no": "such"}}, 1),
        ({"schedulingGroup": {"podGroupName": "gang"}}, 1),
        ({"priorityClassName": "unknown"}, 1),
    ],
)
def test_check(vsched, spec, status):
    assert vsched("schedule", "--check", objects=[node("n1"), pod("p", **spec)])[0] == status


def test_bad_input_gives_one_line_and_leaves_the_earlier_output_whole(vsched, tmp_path):
    out = tmp_path / "plan.json"
    out.write_text("earlier")
    status, _, err = vsched("schedule", "--out", out, objects=[pod("p", cpu="lots")])
    assert (status, out.read_text(), err.count("\n")) == (2, "earlier", 1)
    assert (
        "cluster.json: Pod default/p: spec.containers[0].resources.requests.cpu: 'lots' is not a quantity"
        in err
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cluster.json", "plan.json"]


def test_the_table_lists_a_few_pods(vsched):
    lines = vsched("schedule")[1].decode().splitlines()
    assert lines[1].split() == ["default/web", "Scheduled", "n1", "default/batch"]
    assert ["cpu", "4", "75.0%", "50.0%"] in [line.split() for line in lines]


def test_the_table_stays_short_for_many_pods(vsched):
    out = vsched("schedule", objects=list(synthetic.generate("unplaceable", 50, 5000)))[1].decode()
    assert out.startswith("5,000 pending pods on 50 nodes: ")
    assert len(out.splitlines()) < 80


def test_explain(vsched):
    found = json.loads(vsched("explain", "-o", "json", "big")[1])
    failure = {
        "plugin": "NodeResourcesFit",
        "reason": "Insufficient cpu",
        "detail": "wants 9 cpu, 2 free of 4",
    }
    assert found["nodes"] == [
        {"node": "n1", "feasible": False, "failures": [failure], "total": None, "scores": None}
    ]
    assert found["changes"] == [
        {"description": "request at most 2 cpu", "node": "n1", "victims": [], "edit": "Edit Pod default/big"}
    ]
    assert b"It preempts default/batch." in vsched("explain", "default/web")[1]
    assert b"Tied for best: a, b." in vsched("explain", "p", objects=[node("a"), node("b"), pod("p")])[1]


def test_a_terminal_shows_progress_on_standard_error_alone(tmp_path):
    terminal, other_end = pty.openpty()
    command = [sys.executable, "-m", "vsched", "schedule", SAMPLE, "-o", "json"]
    environment = {**os.environ, "TERM": "xterm"}
    with (
        open(tmp_path / "plan.json", "wb") as plan,
        subprocess.Popen(command, stdout=plan, stderr=other_end, env=environment),
    ):
        os.close(other_end)
        shown = b""
        # To the end, or a full terminal would block the command. Linux tells the end by an error.
        with contextlib.suppress(OSError):
            while part := os.read(terminal, 4096):
                shown += part
    os.close(terminal)
    assert b"Reading" in shown
    assert json.loads((tmp_path / "plan.json").read_text())["summary"]["scheduled"] > 0


def test_a_program_that_asks_for_no_frame_does_without_polars():
    code = (
        "import sys, vsched; summary = vsched.schedule(vsched.load(sys.argv[1])).summary;"
        "print(summary.scheduled > 0, 'polars' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, SAMPLE], text=True) == "True False\n"


SPARK = {"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "metadata": {"name": "pi"}}
BROKEN = [*gang("g", 4, ["n1"] * 4), pod("urgent", priority=9)]


@pytest.mark.parametrize(
    ("objects", "flags", "expected", "last_line"),
    [
        ([waiting("j", 9)], [], 0, "--check did not count: 1 job waiting for admission"),
        ([waiting("j", 2), *quota(1)], ["--queued"], 1, "--check fails for 1 job OverQuota"),
        ([waiting("j", 1, queue="absent"), *quota(1)], ["--queued"], 1, "--check fails for 1 job refused"),
        ([SPARK], [], 1, "--check fails for 1 job Unsupported"),
        (
            [job("j", 2, schedulerName="x")],
            [],
            0,
            "--check did not count: 1 job Queued for another reason; 2",
        ),
        (BROKEN, [], 0, "--check did not count: 1 gang broken by preemption"),
    ],
)
def test_check_ends_with_what_it_made_of_jobs(vsched, objects, flags, expected, last_line):
    status, _, err = vsched("schedule", "--check", *flags, objects=[node("n1"), *objects])
    assert status == expected
    assert err.splitlines()[-1].startswith(last_line)


def test_the_table_sums_up_a_large_backlog_on_one_screen(vsched):
    backlog = [waiting(f"j{at}", 4, 2, queue=f"q{at % 40}") for at in range(200)]
    text = vsched("schedule", objects=[node("n1"), *backlog])[1].decode()
    assert "200 jobs: 200 queued. Queued: 800 pods, requesting cpu 1,600." in text
    assert "and 25 more; --all lists them" in text
    assert "--all lists every job" in text
    assert len(text.splitlines()) < 60


def test_a_broken_gang_is_named_in_every_format(vsched):
    def run(output):
        return vsched("schedule", "-o", output, objects=[node("n1"), *BROKEN])[1]

    assert "PodGroup default/g   default/urgent" in run("table").decode()
    assert next(csv.DictReader(io.StringIO(run("csv").decode())))["brokenGangs"] == "PodGroup/default/g"
    document = json.loads(run("json"))
    assert document["pods"][0]["brokenGangs"] == ["PodGroup default/g"]
    assert document["jobs"][0]["message"] == "preemption takes 1 of its 4 pods, which breaks the gang"
    assert yaml.safe_load(run("yaml"))["jobs"] == document["jobs"]
    assert (
        json.loads(pl.read_parquet_metadata(io.BytesIO(run("parquet")))["vsched"])["jobs"] == document["jobs"]
    )
