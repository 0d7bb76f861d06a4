"""A job with something that vsched does not model is Unsupported by name, and so are its pods."""

import pytest

from tests.controlplane.jobs.builders import (
    QUEUE,
    STORED,
    VOLCANO_JOB,
    answer,
    job,
    job_set,
    manifest,
    owned_by,
    pod,
    racks,
    template,
)

SLICES = "kueue.x-k8s.io/podset-slice-required-topology"
TASKS = [{"replicas": 1, "template": template()}]


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (manifest("TrainJob"), "TrainJob"),
        (manifest("CloneSet", version="apps.kruise.io/v1", template=template()), "CloneSet"),
        (manifest("CronJob", version="batch/v1", jobTemplate=job(meta={"labels": QUEUE})), "CronJob"),
        (
            manifest("Job", version=VOLCANO_JOB, tasks=TASKS, networkTopology={"mode": "hard"}),
            "networkTopology",
        ),
        (job_set(pods=template(annotations={SLICES: "rack"})), SLICES),
        (job_set(pods=template(schedulerName="kai-scheduler")), "kai-scheduler"),
        (job(template=template(annotations={"gpu-fraction": "0.5"})), "gpu-fraction"),
        (job(scheduling={"resourceClaims": [{"name": "c"}]}), "resourceClaims"),
        (job(meta={"labels": QUEUE}, managedBy="kueue.x-k8s.io/multikueue"), "managedBy"),
        (manifest("PodGroup", meta=owned_by("TrainJob", "t"), status={"phase": "Pending"}), "TrainJob t"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_job(obj, words):
    found = answer(*racks(8), obj)
    (only,) = found.jobs
    assert (only.kind, only.admission.name) == (obj["kind"], "UNSUPPORTED")
    assert words in only.message
    assert set(found.column("status")) <= {"Unsupported"}


@pytest.mark.parametrize(
    "meta",
    [
        {"annotations": {"pod-group-name": "g"}},
        {"annotations": {"gpu-memory": "2000"}},
        {"annotations": {"yunikorn.apache.org/task-group-name": "g"}},
        {"annotations": {"gang.scheduling.koordinator.sh/name": "g"}},
        {"labels": {"pod-group.scheduling.sigs.k8s.io/name": "g"}},
    ],
)
def test_a_pod(meta):
    row = answer(*racks(8), pod("p", meta)).rows["p"]
    assert row["status"] == "Unsupported"
    assert next(iter(*meta.values())) in row["message"]


def test_a_pod_that_requests_a_part_of_a_gpu():
    shared = pod("p", containers=[{"name": "c", "resources": {"limits": {"nvidia.com/gpumem": "1024"}}}])
    assert answer(*racks(8), shared, pod("plain")).column("status") == ["Unsupported", "Scheduled"]


def test_running_pods_that_share_gpus_unseen_get_a_warning():
    running = pod("p", {"annotations": {"gpu-fraction": "0.5"}}, nodeName="n0")
    assert "p (nodeName n0) uses a part of a GPU" in answer(*racks(8), running).notes


@pytest.mark.parametrize(
    "objects",
    [
        [manifest("TrainJob", meta=STORED), pod("p", owned_by("TrainJob"))],
        [manifest("TrainJob", meta=STORED), job_set(owned_by("TrainJob"))],
        [
            manifest("ClusterTrainingRuntime", version="trainer.kubeflow.org/v1alpha1", template=template()),
            pod("p"),
        ],
        [manifest("CronJob", version="batch/v1", jobTemplate=job()), pod("p")],
        [pod("p", {"annotations": {SLICES: "rack", "kueue.x-k8s.io/workload": "wl"}})],
    ],
)
def test_nothing_is_unsupported_where_all_that_is_to_run_is_known(objects):
    found = answer(*racks(8), *objects)
    assert {each.admission.name for each in found.jobs} <= {"ADMITTED"}
    assert set(found.column("status")) == {"Scheduled"}
