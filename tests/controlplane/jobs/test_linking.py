"""A job counts once, however many objects of a dump show it."""

import pytest

import vsched
from tests.controlplane.jobs.builders import (
    GATE,
    QUEUE,
    STORED,
    VOLCANO_JOB,
    answer,
    job,
    job_set,
    manifest,
    owned_by,
    pod,
    queues,
    racks,
    template,
    workload,
)

ONE = {"template": template()}
OF_SET = {"jobset.sigs.k8s.io/jobset-name": "j", "jobset.sigs.k8s.io/replicatedjob-name": "w"}
IN_GROUP = {"scheduling.k8s.io/group-name": "g"}


def child(index, **fields):
    return job(f"j-w-{index}", meta=STORED | owned_by("JobSet") | {"labels": OF_SET}, **fields)


def running(name, owner, **meta):
    return pod(name, STORED | owner | meta, "Running", nodeName="n0")


def test_a_suspended_job_set_with_its_jobs_and_its_workload():
    objects = [
        *racks(8),
        job_set(STORED | {"labels": QUEUE}, suspend=True),
        child(0, suspend=True),
        child(1, suspend=True),
        workload(meta=STORED | owned_by("JobSet"), sets={"w": 4}, priority=7),
    ]
    waiting, decided = answer(*objects), answer(*objects, queued=True)
    assert (waiting.summary, waiting.rows) == ([("JobSet", "j", {"w": 4}, 4, "QUEUED")], {})
    assert (decided.column("status"), decided.jobs[0].priority) == (["Scheduled"] * 4, 7)


def test_the_jobs_of_a_running_job_set_make_its_pods():
    done = {"succeeded": 2, "conditions": [{"type": "Complete", "status": "True"}]}
    found = answer(
        *racks(8), job_set(STORED), child(0, status=done), child(1), running("p", owned_by("Job", "j-w-1"))
    )
    assert found.summary == [("JobSet", "j", {"w": 2}, 0, "ADMITTED")]
    assert found.jobs[0].pod_sets[0].pods == ["p", "j-w-1-0"]


def test_a_job_set_that_waits_again_makes_the_pods_of_its_unfinished_jobs():
    done = {"succeeded": 2, "conditions": [{"type": "Complete", "status": "True"}]}
    waiting = job_set(STORED | {"labels": QUEUE}, suspend=True)
    found = answer(*racks(8), waiting, child(0, status=done), child(1, suspend=True), queued=True)
    assert list(found.rows) == ["j-w-1-0", "j-w-1-1"]


def test_a_workload_makes_the_pods_of_a_suspended_job_within_its_own():
    inner = job_set(STORED | owned_by("TrainJob"), suspend=True)
    found = answer(*racks(8), inner, workload(meta=owned_by("TrainJob"), sets={"w": 4}), queued=True)
    assert (len(found.jobs), found.column("status")) == (1, ["Scheduled"] * 4)


def test_pods_name_their_job_set_where_the_input_lacks_its_jobs():
    pods = [running(f"p{at}", owned_by("Job", "j-w-0"), labels=OF_SET) for at in range(4)]
    found = answer(*racks(8), job_set(STORED), *pods)
    assert (len(found.jobs), found.rows) == (1, {})


def test_an_operator_makes_only_the_pods_that_its_job_lacks():
    labels = {"labels": {"training.kubeflow.org/replica-type": "worker"}} | owned_by("PyTorchJob")
    training = manifest("PyTorchJob", pytorchReplicaSpecs={"Master": ONE, "Worker": {"replicas": 3, **ONE}})
    found = answer(*racks(8), training, running("j-worker-1", labels), pod("j-worker-2", labels, "Succeeded"))
    assert list(found.rows) == ["j-master-0", "j-worker-0"]


def test_a_ray_job_has_as_many_workers_as_its_cluster():
    def spec(replicas):
        return {"headGroupSpec": ONE, "workerGroupSpecs": [{"groupName": "g", "replicas": replicas, **ONE}]}

    ray_job = manifest("RayJob", meta=STORED, rayClusterSpec=spec(1), submissionMode="HTTPMode")
    cluster = manifest("RayCluster", "c", STORED | owned_by("RayJob"), **spec(2))
    roles = {"h": {"ray.io/node-type": "head"}, "a": {"ray.io/group": "g"}, "b": {"ray.io/group": "g"}}
    pods = [running(name, owned_by("RayCluster", "c"), labels=labels) for name, labels in roles.items()]
    found = answer(*racks(8), ray_job, cluster, *pods)
    assert (found.summary, found.rows) == ([("RayJob", "j", {"head": 1, "g": 2}, 0, "ADMITTED")], {})


def test_a_volcano_job_with_its_pod_group_and_pods():
    owner = owned_by("Job", version=VOLCANO_JOB)
    objects = [
        manifest("Job", meta=STORED, version=VOLCANO_JOB, tasks=[{"name": "t", "replicas": 2, **ONE}]),
        manifest("PodGroup", "g", STORED | owner, minMember=2),
    ]
    pods = [pod(f"j-t-{at}", STORED | owner | {"annotations": IN_GROUP}) for at in range(2)]
    for own in (pods, pods[:1], []):
        found = answer(*racks(1), *objects, *own)
        assert found.summary == [("Job", "j", {"t": 2}, 2, "ADMITTED")]
        assert found.column("node") == [None, None]


def test_jobs_that_share_a_pod_group_are_one_gang():
    pods = template(annotations=IN_GROUP)
    found = answer(
        *racks(3), manifest("PodGroup", "g", minMember=4), job("a", template=pods), job("b", template=pods)
    )
    assert found.summary == [("PodGroup", "g", {"main": 4}, 4, "ADMITTED")]
    assert found.column("node") == [None] * 4


def test_a_workload_stands_for_a_kind_that_is_not_expanded():
    found = answer(
        *racks(8), manifest("TrainJob", meta=STORED), workload(meta=owned_by("TrainJob")), queued=True
    )
    assert found.summary == [("TrainJob", "j", {"main": 2}, 2, "ADMITTED")]
    assert found.column("status") == ["Scheduled"] * 2


def test_a_pod_group_with_its_workload():
    meta = {"labels": QUEUE | {"kueue.x-k8s.io/pod-group-name": "g"}} | STORED
    objects = [pod(name, meta, schedulingGates=GATE) for name in "ab"]
    found = answer(*racks(8), *objects, workload("g", owned_by("Pod", "a")), queued=True)
    assert found.summary == [("PodGroup", "g", {"main": 2}, 2, "ADMITTED")]
    assert (list(found.rows), found.column("node")) == (["a", "b"], ["n0", "n0"])


def test_a_pod_with_its_workload():
    gated = pod("a", {"labels": QUEUE} | STORED, schedulingGates=GATE)
    found = answer(*racks(8), gated, workload(meta=owned_by("Pod", "a"), sets={"main": 1}))
    assert found.summary == [("Pod", "a", {"main": 1}, 1, "QUEUED")]


def test_a_running_job_uses_its_quota_once():
    objects = [
        job("old", meta=STORED | {"labels": QUEUE}),
        workload(meta=STORED | owned_by("Job", "old"), admitted=True),
        *(running(name, owned_by("Job", "old")) for name in "ab"),
        *(job(name, 1, {"labels": QUEUE}, suspend=True) for name in ("first", "second")),
    ]
    found = answer(*racks(8), *queues(3), *objects, queued=True)
    assert [each.admission.name for each in found.jobs] == ["ADMITTED", "ADMITTED", "OVER_QUOTA"]


@pytest.mark.parametrize(
    "obj",
    [
        job(status={"succeeded": 2}),
        job_set() | {"status": {"conditions": [{"type": "Completed", "status": "True"}]}},
        manifest("RayJob", status={"jobDeploymentStatus": "Complete"}),
        manifest("Job", version=VOLCANO_JOB, status={"state": {"phase": "Aborted"}}),
        workload() | {"status": {"conditions": [{"type": "Finished", "status": "True"}]}},
        manifest("Workflow", version="argoproj.io/v1alpha1", status={"phase": "Succeeded"}),
    ],
    ids=lambda obj: obj["kind"],
)
def test_a_job_that_has_ended_is_left_out(obj):
    found = answer(*racks(8), obj, queued=True)
    assert (found.jobs, found.rows) == ([], {})


def test_the_pods_of_a_gang_are_replaced_in_a_drain_and_ask_for_nodes():
    meta = STORED | owned_by("Job", version=VOLCANO_JOB)
    gang = manifest("Job", meta=STORED, version=VOLCANO_JOB, tasks=[{"name": "t", "replicas": 2, **ONE}])
    cluster = answer(*racks(2, 2), gang, running("j-t-0", meta), running("j-t-1", meta)).cluster
    assert vsched.drain(cluster, nodes="n0").placements["node"].to_list() == ["n1", "n1"]
    backlog = answer(*racks(1), job_set({"labels": QUEUE}, suspend=True), queued=True).cluster
    assert len(vsched.size(backlog, like="n0").added) == 3
