"""Where a replay takes arrivals and run times from."""

from datetime import UTC, datetime, timedelta

import pytest

import vsched
from tests.controlplane.jobs.builders import STORED, job, job_set, manifest, owned_by, pod, template
from tests.engine.builders import node
from vsched import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
KWOK = "pod-complete.stage.kwok.x-k8s.io/delay"


def lasting(text):
    return {"annotations": {"vsched/duration": text}}


def at(minutes):
    return (NOON + timedelta(minutes=minutes)).isoformat()


def running(name, minutes, meta=None, **spec):
    own = pod(name, STORED | {"creationTimestamp": at(minutes - 1)} | (meta or {}), nodeName="n", **spec)
    return own | {"status": {"phase": "Running", "startTime": at(minutes)}}


def replay(objects, cpu="1", **options):
    return vsched.replay(vsched.load([node("n", cpu), *objects]), **options)


def table(tmp_path, text):
    (tmp_path / "jobs.csv").write_text(text)
    return vsched.load(node("n", "1"), tmp_path / "jobs.csv")


@pytest.mark.parametrize(
    ("given", "end", "source"),
    [
        (pod("p", {"annotations": {"vsched/duration": "90", KWOK: "1s"}}), 90, "annotation"),
        (pod("p", {"annotations": {KWOK: "1m30s"}}, activeDeadlineSeconds=500), 90, "annotation"),
        (pod("p", lasting("never")), None, "annotation"),
        (pod("p", activeDeadlineSeconds=500), 500, "deadline"),
        (pod("p"), 7, "default"),
        (job(activeDeadlineSeconds=60, completions=9), 60, "deadline"),
        (
            job(activeDeadlineSeconds=60, completions=4, template=template(activeDeadlineSeconds=5)),
            10,
            "deadline",
        ),
        (job(meta={"labels": {"kueue.x-k8s.io/max-exec-time-seconds": "30"}}), 30, "deadline"),
        (job(completions=5, template=template(annotations={KWOK: "10s"})), 30, "annotation"),
        (job(completions=5, status={"succeeded": 2}), 14, "default"),
        (job(completions=5, meta=lasting("10")), 10, "annotation"),
        (job_set(lasting("1h")), 3600, "annotation"),
        (manifest("Deployment", version="apps/v1", template=template(labels={"a": "b"})), None, "service"),
    ],
)
def test_the_run_time_of_a_manifest(given, end, source):
    assert replay([given], "8", default_duration=7).jobs["end", "duration_source"].rows() == [(end, source)]


def test_a_job_without_a_run_time_never_ends_and_those_behind_it_say_so():
    with pytest.warns(InputWarning, match="never ends.*: default/a$"):
        found = replay([pod("a"), pod("b", lasting("1")), pod("huge", lasting("1"), cpu=9)])
    assert found.jobs["status", "start", "end"].rows() == [
        ("Running", 0, None),
        *[("Unschedulable", None, None)] * 2,
    ]
    own, behind, huge = found.jobs["message"]
    assert own == "it has no run time, so it never ends"
    assert behind.endswith("default/a, which has no run time, and never ends")
    assert "run time" not in huge


def test_a_deadline_is_said_to_be_an_upper_bound():
    with pytest.warns(InputWarning, match="upper bound"):
        assert "upper bound" in replay([pod("a", activeDeadlineSeconds=5)]).jobs["message"].item()


def test_a_dump_begins_at_its_latest_timestamp():
    objects = [
        running("daemon", -999, owned_by("DaemonSet", version="apps/v1") | lasting("1")),
        running("leaving", -50, {"deletionTimestamp": at(1)}),
        running("overdue", -70),
        running("busy", -20),
        pod("mine", STORED | {"creationTimestamp": at(0)}, cpu=3),
    ]
    found = replay(objects, "4", default_duration="1h")
    noon = NOON.timestamp()
    assert (found.summary.begin, found.summary.is_dump, found.summary.mean_wait) == (noon, True, 2400)
    assert found.jobs["name", "end"].rows() == [
        ("leaving", noon),
        ("overdue", noon),
        ("busy", noon + 2400),
        ("mine", noon + 6000),
    ]
    assert replay(objects, "4", default_duration="1h", begin=at(50)).jobs["start"][-1] == noon + 3000


def test_a_pod_of_a_service_is_a_job_once_it_is_preempted():
    replicas = [running(name, -5, owned_by("ReplicaSet", version="apps/v1"), priority=0) for name in "ab"]
    urgent = pod("urgent", STORED | {"creationTimestamp": at(0)} | lasting("60"), priority=9)
    assert replay([*replicas, urgent], "2").jobs["name", "start", "preemptions"].rows() == [
        ("b", NOON.timestamp() + 60, 1),
        ("urgent", NOON.timestamp(), 0),
    ]


def test_a_heartbeat_dates_a_dump_but_not_a_trace():
    beating = node("n", "1")
    beating["status"]["conditions"] = [{"type": "Ready", "status": "True", "lastHeartbeatTime": at(30)}]
    for given, begin in ((running("a", 0), 1800), (pod("a", {"creationTimestamp": at(0)}), 0)):
        assert vsched.replay(vsched.load([beating, given])).summary.begin == NOON.timestamp() + begin


def test_typed_jobs_arrive_when_they_are_created():
    jobs = [
        job(name, 1, {"creationTimestamp": at(minutes)} | lasting("1m"))
        for name, minutes in (("b", 9), ("a", 0))
    ]
    assert (replay(jobs).jobs["start"] - NOON.timestamp()).to_list() == [540, 0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,0,-5", "row 3: duration: '-5' is negative"),
        ("b,0,soon", "row 3: duration: 'soon' is not a run time"),
        ("b,0,", "row 3: duration: missing; write never"),
        ("b,,1", "row 3: created: missing"),
        ("b,1700000000000,1", "row 3: created: '1700000000000' is more than 10,000,000,000 seconds"),
    ],
)
def test_a_bad_time_names_its_row_and_stops_only_a_replay(tmp_path, row, message):
    cluster = table(tmp_path, f"name,created,duration\na,0,1\n{row}\n")
    assert vsched.schedule(cluster).summary.scheduled == 2
    with pytest.raises(InputError, match=message):
        vsched.replay(cluster)


def test_the_default_fills_an_empty_cell(tmp_path):
    cluster = table(tmp_path, "name,cpu,duration\na,1,0.1\nb,1,\n")
    assert vsched.replay(cluster, default_duration=timedelta(seconds=0.2)).jobs["end"].to_list() == [0.1, 0.3]


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (pod("p", lasting("-1")), {}, "Pod default/p: annotation vsched/duration: '-1' is negative"),
        (job(meta=lasting("x")), {}, "Job default/j: annotation vsched/duration: 'x' is not a run time"),
        (job(completions=10**9), {"default_duration": "1d"}, "Job default/j: the run time of all"),
        (pod("p"), {"default_duration": -1}, "the default duration '-1' is negative"),
        (pod("p"), {"begin": "2025-13-01"}, "cannot begin at 2025-13-01"),
        (pod("p"), {"order": "lifo"}, "is not one of greedy, fifo, backfill"),
    ],
)
def test_bad_times_and_arguments(given, options, message):
    with pytest.raises(InputError, match=message):
        replay([given], **options)


def test_a_saved_cluster_replays_as_its_tables_do(tmp_path):
    cluster = table(tmp_path, "name,cpu,members,queue,created,duration\na,2,2,q,0.5,1.25\nb,2,,,3,never\n")
    (tmp_path / "saved.json").write_bytes(vsched.schedule(cluster).resulting.dump())
    saved = vsched.load(node("big", "4"), tmp_path / "saved.json")
    assert vsched.replay(saved).jobs["name", "queue", "pods", "start", "end"].rows() == [
        ("a", "q", 2, 0.5, 1.75),
        ("b", None, 1, 3, None),
    ]


def test_the_jobs_of_a_job_set_have_their_own_waves_and_deadlines():
    def entry(name, meta=None, **spec):
        return {
            "name": name,
            "replicas": 2,
            "template": {"metadata": meta or {}, "spec": job(**spec)["spec"]},
        }

    entries = [
        entry("waves", completions=5),
        entry("once"),
        entry("limited", activeDeadlineSeconds=60),
        entry("given", lasting("9")),
    ]
    pods = replay([manifest("JobSet", replicatedJobs=entries)], "16", default_duration=7).pods
    ends = {
        each["name"]: sorted(pods.filter(pods["name"].str.contains(each["name"]))["end"]) for each in entries
    }
    assert ends == {"waves": [14, 14, 21, 21], "once": [7] * 4, "limited": [60] * 4, "given": [9] * 4}


def test_the_deadlines_of_kubeflow_and_ray():
    roles = {"Worker": {"replicas": 2, "template": template()}}
    torch = manifest("PyTorchJob", "t", pytorchReplicaSpecs=roles, runPolicy={"activeDeadlineSeconds": 50})
    ray = manifest(
        "RayJob", "r", rayClusterSpec={"headGroupSpec": {"template": template()}}, activeDeadlineSeconds=40
    )
    assert replay([torch, ray], "8").jobs["end", "duration_source"].rows() == [
        (50, "deadline"),
        (40, "deadline"),
    ]


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ("a,1,,45658.5,60\nb,1,,45659,60", "a spreadsheet's dates"),
        ("a,1,n,50,60\nb,1,,10,60", "holds its room from the beginning, .*: default/a$"),
    ],
)
def test_arrivals_that_may_be_meant_otherwise_get_a_warning(tmp_path, rows, warning):
    with pytest.warns(InputWarning, match=warning):
        vsched.replay(table(tmp_path, f"name,cpu,node,created,duration\n{rows}\n"))


def test_a_victim_in_the_middle_of_a_resize_is_named():
    victims = [running(name, 0, lasting("1h"), priority=0) for name in ("resized", "plain")]
    for each, cpu in zip(victims, "21", strict=True):
        name = each["spec"]["containers"][0]["name"]
        each["status"]["containerStatuses"] = [{"name": name, "resources": {"requests": {"cpu": cpu}}}]
    (caveat,) = replay([*victims, pod("urgent", lasting("1"), cpu=3, priority=1)], "3").caveats
    assert caveat.endswith("not with those of its spec: default/resized")


def test_the_deadline_of_a_job_counts_from_its_own_start():
    owner = job(size=1, meta=STORED, status={"startTime": at(0)}, activeDeadlineSeconds=3600)
    found = replay([owner, running("retry", 45, owned_by("Job")), pod("mine", lasting("1"))])
    assert found.jobs.filter(name="mine")["wait"].item() == 15 * 60
