"""Which jobs wait for admission, and what `queued` does with them."""

import json

import pytest

from tests.controlplane.jobs.builders import (
    GATE,
    QUEUE,
    STORED,
    answer,
    job,
    job_set,
    manifest,
    pod,
    queues,
    racks,
    template,
    workload,
)
from vsched.loading import snapshot

LABELLED = {"labels": QUEUE}
APP = template(labels={"app": "a"})


def grouped(name, total=2, phase=None, **spec):
    labels = QUEUE | {"kueue.x-k8s.io/pod-group-name": "g"}
    return pod(
        name,
        {"labels": labels, "annotations": {"kueue.x-k8s.io/pod-group-total-count": str(total)}},
        phase,
        **spec,
    )


@pytest.mark.parametrize(
    "objects",
    [
        [job(meta=LABELLED, suspend=True)],
        [job_set(LABELLED, size=1, suspend=True)],
        [workload()],
        [grouped(name, schedulingGates=GATE) for name in "ab"],
    ],
    ids=lambda objects: objects[0]["kind"],
)
def test_a_waiting_job_is_decided_only_on_request_and_then_as_a_gang(objects):
    waiting = answer(*racks(2), *objects)
    assert [each.admission.name for each in waiting.jobs] == ["QUEUED"]
    assert set(waiting.column("status")) <= {"Gated"}
    assert "1 job waits for admission, with 2 pods; --queued" in waiting.notes
    assert answer(*racks(2), *objects, queued=True).column("node") == ["n0", "n0"]
    assert answer(*racks(1), *objects, queued=True).column("node") == [None, None]


@pytest.mark.parametrize(
    ("objects", "hosts"),
    [
        ([job(meta=LABELLED)], []),
        ([job_set(LABELLED, size=1)], []),
        ([grouped("a"), grouped("b")], [None, None]),
        ([manifest("StatefulSet", meta=LABELLED, replicas=2, template=APP)], [None, None]),
        ([manifest("Deployment", meta=LABELLED, replicas=2, template=APP)], ["n1", None]),
    ],
    ids=lambda value: value[0]["kind"] if value and isinstance(value[0], dict) else "",
)
def test_a_manifest_for_a_queue_is_always_held_against_its_quota(objects, hosts):
    assert answer(*racks(8, 2), *queues(2, rack="r1"), *objects).column("node") == ["n1", "n1"]
    short = answer(*racks(8, 2), *queues(1, rack="r1"), *objects)
    assert (short.column("node"), short.jobs[-1].admission.name) == (hosts, "OVER_QUOTA")
    assert set(short.column("status")) <= {"Gated", "Scheduled"}


def test_a_job_that_kueue_has_started_is_no_gang():
    assert answer(*racks(1), *queues(0), job(meta=LABELLED | STORED)).column("node") == ["n0", None]


def test_a_new_job_goes_to_the_queue_named_default():
    default = manifest("LocalQueue", "default", clusterQueue="all")
    (found,) = answer(*racks(8), *queues(1), default, job()).jobs
    assert (found.queue, found.admission.name) == ("default", "OVER_QUOTA")


def test_a_suspended_job_in_no_queue_is_left_alone_with_a_warning():
    found = answer(*racks(8), job(suspend=True), queued=True)
    assert (found.jobs, found.rows) == ([], {})
    assert "suspended and in no queue: Job default/j" in found.notes


def test_jobs_go_by_priority_then_age_then_input_after_the_pods_that_are_pending():
    def at(second):
        return {"creationTimestamp": f"2026-01-01T00:00:0{second}Z"}

    urgent = {"labels": QUEUE | {"kueue.x-k8s.io/priority-class": "high"}}
    objects = [
        job("undated", 1, LABELLED, suspend=True),
        pod("young", LABELLED | at(2), schedulingGates=GATE),
        job("old", 1, LABELLED | at(1), suspend=True),
        job("urgent", 1, urgent | at(3), suspend=True),
        manifest("WorkloadPriorityClass", "high") | {"value": 5},
        pod("plain"),
    ]
    found = answer(*racks(8), *objects, queued=True)
    assert [each.name for each in found.jobs] == ["urgent", "old", "young", "undated"]
    assert list(found.rows) == ["plain", "urgent-0", "old-0", "young", "undated-0"]


def test_the_pods_of_a_deployment_have_its_place_in_the_input():
    deployment = manifest("Deployment", meta=LABELLED, template=APP)
    found = answer(*racks(8), pod("p", LABELLED), deployment, job(meta=LABELLED), pod("q", LABELLED))
    assert [each.name[:2] for each in found.jobs] == ["p", "j-", "j", "q"]


def test_another_controllers_gate_stays():
    gated = pod("a", LABELLED, schedulingGates=[*GATE, {"name": "example.com/hold"}])
    assert answer(*racks(8), gated, queued=True).column("status") == ["Gated"]


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (grouped("a", 3), "has 1 of its 3 pods"),
        (workload(active=False), "deactivated"),
        (job(meta=LABELLED, template=template(labels={"scheduling.x-k8s.io/pod-group": "g"})), "PodGroup"),
    ],
)
def test_a_job_that_kueue_would_not_try_is_refused(obj, words):
    (found,) = answer(*racks(8), obj, queued=True).jobs
    assert found.admission.name == "REFUSED"
    assert words in found.message


def test_a_pod_group_counts_its_succeeded_pods():
    done = grouped("a", phase="Succeeded", nodeName="n0")
    assert answer(*racks(8), done, grouped("b")).column("node") == ["n0"]


def test_a_snapshot_gives_room_to_no_pod_that_does_not_exist_unless_asked(tmp_path):
    items = [*racks(8), job_set(STORED), job("waits", meta=LABELLED | STORED, suspend=True)]
    path = tmp_path / "snapshot.json"
    path.write_text(json.dumps({"kind": "List", "vsched": {"live": True}, "items": items}))
    found = answer(path)
    assert found.rows == {}
    assert "adds no pods, though some workloads lack them: JobSet default/j (4)" in found.notes
    decided = answer(path, queued=True)
    assert list(decided.rows) == ["waits-0", "waits-1"]
    assert "no plan for bind" in decided.notes


@pytest.mark.filterwarnings("ignore::vsched.InputWarning")
@pytest.mark.parametrize("queued", [False, True])
def test_a_parquet_snapshot_gives_the_same_jobs(queued, tmp_path):
    gated = [pod(name, LABELLED | STORED, schedulingGates=GATE) for name in "abc"]
    objects = [*racks(8, 8), *queues(2, rack="r1"), *gated, workload(), job_set(), manifest("TrainJob", "t")]
    path = tmp_path / "cluster.parquet"
    path.write_bytes(snapshot([objects], "default", False)[0])
    direct, converted = answer(*objects, queued=queued), answer(path, queued=queued)
    assert (converted.summary, converted.rows) == (direct.summary, direct.rows)
    assert len(direct.jobs) == 6
