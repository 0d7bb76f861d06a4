"""`vsched bench` measures, reports, and refuses bad arguments."""

import json
import statistics
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from vsched import api, synthetic
from vsched.cli.bench import bench
from vsched.errors import InputError

SMALL = "--nodes", 10, "--pods", 40


@pytest.fixture
def run(monkeypatch):
    # It only steadies the times, and with all the tests' objects alive it takes longer than all else here.
    monkeypatch.setattr("gc.collect", lambda: None)

    def invoke(*args, binaries=None):
        app = typer.Typer()
        app.command()(bench)
        environment = {"VSCHED_KUBERNETES_BIN": binaries and str(binaries)}
        return CliRunner().invoke(app, list(map(str, args)), env=environment, catch_exceptions=False)

    return invoke


def test_the_table_has_the_standard_workloads(run):
    lines = run(*SMALL, "--repeats", 1).stdout.splitlines()
    names = ["basic", "unique", "spread", "antiaffinity", "mixed", "preemption", "busy"]
    assert [line.split()[0] for line in lines[2:9]] == names
    assert lines[2].split()[1:5] == ["10", "40", "40", "0"]
    assert not any("kube-scheduler" in line for line in lines)


def test_json_keeps_loading_and_deciding_apart(run):
    report = json.loads(run("preemption", *SMALL, "--seed", 5, "--threads", 2, "-o", "json").stdout)
    assert (report["seed"], report["repeats"], report["threads"]) == (5, 3, 2)
    assert {"vsched", "python", "numba"} <= report["machine"]["versions"].keys()
    (result,) = report["results"]
    own = result["vsched"]
    assert (own["pending"], own["scheduled"], own["preempted"]) == (10, 10, 30)
    for stage in (own["load"], own["decide"]):
        assert len(stage["samples"]) == 3
        assert stage["seconds"] == statistics.median(stage["samples"])
    assert own["decisionRate"] == 10 / own["decide"]["seconds"]
    assert (result["kubeScheduler"], result["ratio"]) == (None, None)


def test_every_workload_runs(run, tmp_path):
    assert run("all", *SMALL, "--repeats", 1, "--out", tmp_path / "report.json").stdout == ""
    results = json.loads((tmp_path / "report.json").read_text())["results"]
    assert [result["workload"] for result in results] == list(synthetic.WORKLOADS)


def test_tenfold_adds_the_multiple_the_peak_and_the_growth(run):
    flags = "--tenfold", "--repeats", 1, "--kubernetes-version", "v1.33.2", "-o", "json"
    report = json.loads(run("sampled", *SMALL, *flags).stdout)
    assert report["kubernetesVersion"] == "1.33"
    (result,) = report["results"]
    relative = result["relative"]
    assert relative["multiple"] == result["vsched"]["decide"]["seconds"] / relative["baselineSeconds"]
    assert relative["growth"] > 0
    assert 2**24 < relative["peakBytes"] < 2**30


def test_a_workload_is_scheduled_with_its_seed_its_configuration_and_the_release(run, monkeypatch):
    calls = []

    def schedule(cluster, config, seed):
        result = api.schedule(cluster, config, seed=seed)
        calls.append((seed, config and len(config.profiles), result.summary.kubernetes_version))
        return result

    monkeypatch.setattr("vsched.schedule", schedule)
    run("equal", "profiles", *SMALL, "--repeats", 1, "--seed", 4, "--kubernetes-version", "1.33")
    assert calls == [(4, None, "1.33"), (None, 20, "1.33")]


def test_every_workload_is_listed(run):
    rows = [line for line in run("--list").stdout.splitlines()[1:] if line and not line.startswith(" ")]
    assert [row.split()[0] for row in rows] == list(synthetic.WORKLOADS)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["nope"], "unknown workload or group 'nope'"),
        (["--nodes", "0"], "--nodes takes whole numbers from 1 up"),
        (["--pods", "10,many"], "--pods takes whole numbers from 1 up"),
        (["--repeats", "0"], "--repeats must be more than 0"),
        (["--threads", "-1"], "--threads must be more than 0"),
        (["--peer-pods", "0"], "--peer-pods must be more than 0"),
        (["--peer-seconds", "nan"], "--peer-seconds must be more than 0"),
        (["--kubernetes-version", "new"], "'new' is not a Kubernetes version"),
        (["--peer-bind"], "need --kubernetes-bin"),
        (["--kubernetes-bin", "missing"], "missing has no kube-scheduler"),
        (["--out", "missing/report.json"], "missing/report.json: cannot write"),
    ],
)
def test_bad_arguments(run, tmp_path, monkeypatch, args, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        run(*SMALL, *args)


def test_a_bad_argument_is_one_line_and_status_2():
    done = subprocess.run([sys.executable, "-m", "vsched", "bench", "nope"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)


def test_no_peer_overrides_the_environment(run, tmp_path):
    with pytest.raises(InputError, match="has no kube-scheduler"):
        run("basic", *SMALL, binaries=tmp_path)
    assert run("basic", *SMALL, "--no-peer", binaries=tmp_path).exit_code == 0


def test_beside_the_real_kube_scheduler(run, kubernetes_bin):
    size = "--nodes", 50, "--pods", 600, "--peer-pods", 300
    flags = "--peer-all-nodes", "--peer-bind", "-o", "json"
    report = json.loads(run("basic", "preemption", *size, *flags, binaries=kubernetes_bin).stdout)
    assert report["machine"]["versions"]["kube-scheduler"].startswith("v1.")
    basic, preemption = report["results"]
    peer = basic["kubeScheduler"]
    assert (basic["pods"], peer["pods"]) == (600, 300)
    assert peer["allNodesDecisionRate"] > 0
    assert basic["ratio"] == basic["vsched"]["decisionRate"] / peer["decisionRate"]
    # Preempting takes API writes, so there is no rate to compare with.
    assert (preemption["kubeScheduler"]["decisionRate"], preemption["ratio"]) == (None, None)
