"""The frames of a replay, its command, and comparisons of replays."""

import io
import json
from pathlib import Path

import polars as pl
import pytest
import yaml
from distributed import LocalCluster

import vsched
from bench import sample_trace
from tests.controlplane.jobs.builders import job, template
from tests.engine.builders import node
from tests.whatif.builders import write
from tests.whatif.replay.test_times import STORED, at, lasting, pod, running
from vsched.report.times import span

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

SAMPLE = Path(__file__).parents[3] / "data" / "trace"
# `urgent` takes the place of `long` from 10 to 30, and `gang` waits for both.
JOBS = """name,queue,cpu,members,priority,created,duration
long,=a,4,,0,0,100
urgent,b,3,,9,10,20
gang,b,1,2,0,20,5
huge,b,9,,0,20,5
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "nodes.csv").write_text("name,cpu,memory\nn,4,1Gi\n")
    (tmp_path / "jobs.csv").write_text(JOBS)
    return tmp_path / "nodes.csv", tmp_path / "jobs.csv"


def test_jobs_and_their_summary(files):
    cluster = vsched.load(*files)
    before = vsched.schedule(cluster).placements
    found = vsched.replay(cluster)
    assert found.jobs["name", "arrival", "start", "end", "status", "preemptions", "pods"].rows() == [
        ("long", 0, 30, 130, "Finished", 1, 1),
        ("urgent", 10, 10, 30, "Finished", 0, 1),
        ("gang", 20, 130, 135, "Finished", 0, 2),
        ("huge", 20, None, None, "Unschedulable", 0, 1),
    ]
    summary = found.summary
    assert (summary.jobs, summary.finished, summary.unstarted, summary.makespan) == (4, 3, 1, 135)
    assert summary.mean_wait == pytest.approx((30 + 0 + 110) / 3)
    assert summary.mean_bounded_slowdown == pytest.approx((1.3 + 1 + 11.5) / 3)
    assert found.pods.filter(job="gang")["name", "node"].rows() == [("gang-0", "n"), ("gang-1", "n")]
    assert repr(found) == "<Replay: 3 of 4 jobs finished>"
    assert vsched.schedule(cluster).placements.equals(before)


def test_waits_and_frames_over_time(files):
    found = vsched.replay(vsched.load(*files))
    assert found.waits_by_queue["queue", "jobs", "started", "p50", "max"].rows() == [
        ("=a", 1, 1, 30, 30),
        ("b", 3, 2, 55, 110),
    ]
    assert found.waits_by_size["resource", "size", "mean"].rows() == [
        ("cpu", 2, 110),
        ("cpu", 4, 15),
        ("cpu", 16, None),
    ]
    seconds = pl.col("time").is_in([0.0, 10.0, 20.0, 30.0, 130.0, 135.0])
    assert found.utilisation.filter(seconds)["requested", "lost"].rows() == [
        (4000, 4000),
        *[(3000, 0)] * 2,
        (4000, 0),
        (2000, 0),
        (0, 0),
    ]
    assert found.queue_length.filter(seconds)["waiting"].to_list() == [0, 1, 3, 2, 1, 1]


def test_use_over_time_sums_to_the_work_of_the_jobs():
    found = vsched.replay(vsched.load(SAMPLE))
    use = found.utilisation.filter(resource="nvidia.com/gpu")
    work = pl.read_csv(SAMPLE / "jobs.csv").select(
        (pl.col("gpu") * pl.col("members") * pl.col("duration")).sum()
    )
    assert len(use) <= 1000
    assert use["requested"].sum() * use["time"].diff()[1] == pytest.approx(work.item())


def test_a_job_that_is_no_gang_runs_from_its_first_start_to_its_last_end():
    cluster = vsched.load([node("n", "2"), job(size=3, template=template(**lasting("10")))])
    assert vsched.replay(cluster).jobs["kind", "start", "end", "pods"].rows() == [("Job", 0, 20, 3)]


def test_nothing_to_replay(run, tmp_path):
    status, out, _ = run(
        "replay", write(tmp_path / "a.json", [node("n", "1")]), "--report", tmp_path / "a.html"
    )
    assert (status, out.split(",")[0]) == (0, "0 of 0 jobs finish on 1 node")


def test_every_format_has_the_same_jobs(run, files, tmp_path):
    document = json.loads(run("replay", *files, "-o", "json")[1])
    assert {"jobs", "finished", "makespan", "meanWait", "meanBoundedSlowdown"} < document["summary"].keys()
    assert document["summary"]["seconds"].keys() == {"load", "replay"}
    assert list(document["jobs"][0])[:7] == [
        "namespace",
        "name",
        "arrival",
        "start",
        "end",
        "status",
        "preemptions",
    ]
    assert "no quota applies" in document["warnings"][0]
    assert yaml.safe_load(run("replay", *files, "-o", "yaml")[1])["jobs"] == document["jobs"]
    run("replay", *files, "--out", tmp_path / "out.parquet", "--report", tmp_path / "out.html")
    assert pl.read_parquet(tmp_path / "out.parquet").to_dicts() == document["jobs"]
    assert "cpu, lost to preemption" in (tmp_path / "out.html").read_text()
    flat = pl.read_csv(io.StringIO(run("replay", *files, "-o", "csv")[1]))
    assert flat["queue", "start"].row(0) == ("'=a", 30)


def test_the_table_of_a_dump_says_when_a_job_starts(run, tmp_path):
    objects = [
        node("n", "1"),
        running("busy", -55, lasting("3h")),
        pod("mine", STORED | {"creationTimestamp": at(0)}),
    ]
    status, out, errors = run("replay", write(tmp_path / "dump.json", objects))
    assert not status
    assert "default/mine 1 in 2h05m 2026-01-01T14:05:00Z never" in " ".join(out.split())
    assert "never ends" in errors


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (0.25, "0.25s"), (59.99, "1m00s"), (7500, "2h05m"), (90000, "1d01h"), (None, "-")],
)
def test_spans(seconds, text):
    assert span(seconds) == text


def test_compare_replays_each_variant_here_and_on_dask(files):
    clusters = {"small": vsched.load(*files), "sample": vsched.load(SAMPLE)}
    options = {"orders": ["greedy", "backfill"], "seeds": [1]}
    here = vsched.compare_replays(clusters, **options)
    assert list(here.replays) == ["small, greedy", "small, backfill", "sample, greedy", "sample, backfill"]
    alone = vsched.replay(clusters["sample"], order="backfill", seed=1)
    assert here.variants["mean_wait"][-1] == alone.summary.mean_wait
    # A pickled cluster has one object for the pods that differ only in their labels.
    limits = [{"labels": {"kueue.x-k8s.io/max-exec-time-seconds": each}} for each in ("10", "20")]
    labelled = vsched.load([node("n", "2"), *map(pod, "ab", limits)])
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as dask:
        there = vsched.compare_replays(clusters, dask=dask.scheduler_address, **options)
        limited = vsched.compare_replays(labelled, dask=dask.scheduler_address, **options)
    assert limited.replays["greedy"].jobs["end"].to_list() == [10, 20]
    assert there.variants.equals(here.variants)
    assert there.replays["sample, backfill"].pods.equals(alone.pods)


def test_the_command_compare(run, tmp_path):
    words = "compare", SAMPLE, "--order", "greedy", "--order", "fifo"
    assert run(*words, "--report", tmp_path / "a.html")[1].startswith("The shortest mean wait: greedy.")
    assert [each["order"] for each in json.loads(run(*words, "-o", "json")[1])["variants"]] == [
        "greedy",
        "fifo",
    ]


def test_the_sample_is_what_its_generator_writes():
    assert {path.name: path.read_text() for path in SAMPLE.iterdir()} == sample_trace.tables()


def test_mean_use_ends_with_the_makespan(run, files):
    files[1].write_text("name,cpu,created,duration\na,2,0,never\nb,1,5,5\nlate,1,100000,never\n")
    assert vsched.replay(vsched.load(*files)).summary.mean_use == {"cpu": 0.625}
    assert "Mean use: cpu 62.5%." in " ".join(run("replay", *files)[1].split())


def test_mean_use_counts_lost_runs(files):
    work = 4 * 10 + 3 * 20 + 4 * 100 + 2 * 5
    assert vsched.replay(vsched.load(*files)).summary.mean_use == {"cpu": pytest.approx(work / 135 / 4)}


def test_the_gpus_that_are_free_when_the_clock_stops(run, files):
    files[0].write_text("name,cpu,memory,gpu\nn,4,1Gi,8\n")
    files[1].write_text("name,gpu,duration\nstays,3,never\nends,4,10\n")
    assert "When the clock stops: 5 of 8 nvidia.com/gpu free." in run("replay", *files)[1]
    sizes = json.loads(run("replay", *files, "-o", "json")[1])["fragmentation"]["sizes"]
    assert sizes == [{"resource": "nvidia.com/gpu", "size": 5, "count": 1, "fits": 1}]
