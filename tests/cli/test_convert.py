import json
import pickle
from pathlib import Path

import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from tests.objects import manifests
from tests.objects.manifests import decisions, load, node, owned, pending, pod, workload
from vsched import InputError, synthetic
from vsched.cli.convert import convert
from vsched.io.snapshot.format import METADATA_KEY

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

CASES = sorted((Path(__file__).parent.parent / "differential" / "cases").glob("*/cluster.*"))


@pytest.fixture
def snapshot_of(tmp_path):
    def snapshot_of(source, *flags):
        if not isinstance(source, Path):
            (tmp_path / "dump.json").write_text(json.dumps(source))
            source = tmp_path / "dump.json"
        app = typer.Typer()
        app.command()(convert)
        CliRunner().invoke(
            app, [str(source), "--out", str(tmp_path / "out.parquet"), *flags], catch_exceptions=False
        )
        return tmp_path / "out.parquet"

    return snapshot_of


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.parent.name)
def test_a_snapshot_of_a_recorded_case_decides_alike(snapshot_of, case):
    file = case.with_name("version")
    version = file.read_text().strip() if file.exists() else "1.34"
    snapshot = snapshot_of(case, "--kubernetes-version", version)
    assert decisions(snapshot, kubernetes_version=version).equals(decisions(case, kubernetes_version=version))


def test_a_snapshot_of_a_dump_holds_each_template_once(snapshot_of):
    objects = list(synthetic.generate("realistic", 20, 400))
    path = snapshot_of(objects)
    assert pl.read_parquet(path).filter(kind="Pod")["object"].count() < 100
    assert decisions(path).equals(decisions(objects))
    assert decisions(snapshot_of(path)).equals(decisions(objects))


def test_workloads_still_make_their_pods(snapshot_of):
    running = pod("web-0", owned("ReplicaSet", "web", app="web"), nodeName="a")
    objects = [
        node("a"),
        pod("p"),
        workload("ReplicaSet", "web", replicas=2),
        workload("DaemonSet", "logs"),
        running,
        pod("q"),
    ]
    assert pending(snapshot_of(objects), node("b")) == ["p", "web-1", "logs-a", "logs-b", "q"]


def test_whole_objects_follow_what_replaces_them(snapshot_of):
    path = snapshot_of([node("a"), node("b"), pod("p"), pod("q"), pod("r")])
    tables = {
        "nodes": pl.DataFrame({"name": ["b"], "cpu": [1], "memory_gib": [1]}),
        "pods": pl.DataFrame({"name": ["q"]}),
    }
    cluster = load(path, pod("r", cpu="3"), **tables)[0]
    manifests = pickle.loads(pickle.dumps(cluster.catalog.manifests))
    assert manifests.all("Node") == {("", "a"): node("a")}
    assert manifests.all("Pod") == {("default", "p"): pod("p"), ("default", "r"): pod("r", cpu="3")}


def test_a_table_converts(snapshot_of, tmp_path):
    (tmp_path / "pods.csv").write_text("name,cpu\np,1\nq,9\nr,1\n")
    assert decisions(node("a"), snapshot_of(tmp_path / "pods.csv"))["node"].to_list() == ["a", None, "a"]


def test_invalid_input_writes_nothing(snapshot_of, tmp_path):
    with pytest.raises(InputError, match="negative"):
        snapshot_of([pod("p", cpu="-1")])
    assert not (tmp_path / "out.parquet").exists()


@pytest.mark.parametrize(
    ("version", "change", "problem"),
    [
        (2, pl.col("name"), "has format version 2, and this vsched reads up to 1"),
        (
            1,
            pl.col("template") + pl.int_range(pl.len()) * pl.col("object").is_null(),
            "the snapshot is damaged",
        ),
        (1, pl.col("object").str.head(9), "the snapshot is damaged"),
        (1, pl.lit([7], pl.List(pl.UInt32)).alias("images"), "the snapshot is damaged"),
        (1, pl.lit("p").alias("name"), "the snapshot is damaged"),
    ],
)
def test_a_newer_or_damaged_snapshot_is_refused(snapshot_of, version, change, problem):
    path = snapshot_of([node("a"), pod("p"), pod("q")])
    frame = pl.read_parquet(path.read_bytes()).with_columns(change)
    frame.write_parquet(path, metadata={METADATA_KEY: json.dumps({"formatVersion": version})})
    with pytest.raises(InputError, match=problem):
        load(path)


def test_a_cut_off_snapshot_is_refused(snapshot_of):
    path = snapshot_of([node("a")])
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot read the table"):
        load(path)


def test_a_snapshot_with_older_models_gains_their_new_fields(tmp_path):
    remote = manifests.workload("Job", "remote", managedBy="example.com/other")
    path = manifests.converted(tmp_path, [manifests.node("a"), remote])
    without = pl.col("object").str.replace(',"managedBy":"example.com/other"', "", literal=True)
    frame = pl.read_parquet(path).with_columns(without)
    assert "managedBy" not in "".join(frame["object"])
    frame.write_parquet(path, metadata={"vsched.snapshot": '{"formatVersion": 1}'})
    assert manifests.pending(path) == []
