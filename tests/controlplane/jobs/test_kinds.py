"""What each kind of job comes to: its pod sets, its minimum, and the pods that its operator would make."""

import pytest

import vsched
from tests.controlplane.jobs.builders import (
    QUEUE,
    STORED,
    VOLCANO_JOB,
    answer,
    job,
    job_set,
    manifest,
    pod,
    racks,
    template,
    workload,
)

ONE, TWO = {"template": template()}, {"replicas": 2, "template": template()}
RAY = {"headGroupSpec": ONE, "workerGroupSpecs": [{"groupName": "g", "replicas": 2, **ONE}]}
GROUPS = {"size": 2, "workerTemplate": template()}
NATIVE = "scheduling.k8s.io/v1beta1"
IN_RACK = {"schedulingConstraints": {"topology": [{"key": "rack"}]}}


def ray(**group):
    return manifest("RayCluster", headGroupSpec=ONE, workerGroupSpecs=[{"groupName": "g", **ONE, **group}])


def volcano(*tasks, meta=None, **spec):
    return manifest("Job", meta=meta, version=VOLCANO_JOB, tasks=list(tasks), **spec)


@pytest.mark.parametrize(
    ("obj", "sets", "minimum", "names"),
    [
        (job(size=5, completions=2), {"main": 2}, 0, "j-0 j-1"),
        (job(scheduling={"schedulingPolicy": {"gang": {}}}), {"main": 2}, 2, "j-0 j-1"),
        (job(scheduling={"schedulingPolicy": {"basic": {}}}), {"main": 2}, 0, "j-0 j-1"),
        (job_set(), {"w": 4}, 0, "j-w-0-0 j-w-0-1 j-w-1-0 j-w-1-1"),
        (
            manifest("LeaderWorkerSet", replicas=2, leaderWorkerTemplate=GROUPS),
            {"main": 4},
            0,
            "j-0 j-0-1 j-1 j-1-1",
        ),
        (
            manifest("LeaderWorkerSet", leaderWorkerTemplate=GROUPS | {"leaderTemplate": template()}),
            {"leader": 1, "worker": 1},
            0,
            "j-0 j-0-1",
        ),
        (
            manifest("PyTorchJob", pytorchReplicaSpecs={"Worker": TWO, "Master": ONE}),
            {"master": 1, "worker": 2},
            0,
            "j-master-0 j-worker-0 j-worker-1",
        ),
        (
            manifest(
                "TFJob", tfReplicaSpecs={"PS": TWO}, runPolicy={"schedulingPolicy": {"minAvailable": 1}}
            ),
            {"ps": 2},
            1,
            "j-ps-0 j-ps-1",
        ),
        (
            manifest("MPIJob", mpiReplicaSpecs={"Launcher": ONE, "Worker": ONE}),
            {"launcher": 1, "worker": 0},
            0,
            "j-launcher",
        ),
        (manifest("XGBoostJob", xgbReplicaSpecs={"Master": ONE}), {"master": 1}, 0, "j-master-0"),
        (manifest("PaddleJob", paddleReplicaSpecs={"Worker": ONE}), {"worker": 1}, 0, "j-worker-0"),
        (manifest("JAXJob", jaxReplicaSpecs={"Worker": ONE}), {"worker": 1}, 0, "j-worker-0"),
        (ray(minReplicas=1, numOfHosts=2), {"head": 1, "g": 2}, 0, "j-head j-g-worker-0 j-g-worker-1"),
        (ray(replicas=5, maxReplicas=1), {"head": 1, "g": 1}, 0, "j-head j-g-worker-0"),
        (ray(replicas=5, suspend=True), {"head": 1, "g": 0}, 0, "j-head"),
        (
            manifest("RayJob", meta={"labels": {"ray.io/scheduler-name": "volcano"}}, rayClusterSpec=RAY),
            {"head": 1, "g": 2, "submitter": 1},
            3,
            "j-head j-g-worker-0 j-g-worker-1 j-submitter",
        ),
        (manifest("RayJob", clusterSelector={"ray.io/cluster": "c"}), {"submitter": 1}, 0, "j-submitter"),
        (manifest("RayService", rayClusterConfig={"headGroupSpec": ONE}), {"head": 1}, 0, "j-head"),
        (
            volcano(TWO, {"name": "b", "minAvailable": 0, **TWO}),
            {"default0": 2, "b": 2},
            2,
            "j-default0-0 j-default0-1 j-b-0 j-b-1",
        ),
        (workload("j", sets={"a": 1, "b": 1}), {"a": 1, "b": 1}, 2, "j-a-0 j-b-0"),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) and "kind" in value else "",
)
def test_a_job_has_the_pods_that_its_operator_makes(obj, sets, minimum, names):
    found = answer(*racks(16), obj, queued=True, strict=True)
    assert found.summary == [(obj["kind"], "j", sets, minimum, "ADMITTED")]
    assert (
        list(found.rows) == names.split() == [name for each in found.jobs[0].pod_sets for name in each.pods]
    )
    assert set(found.column("status")) == {"Scheduled"}


def test_an_autoscaling_ray_head_needs_room_for_its_autoscaler():
    cluster = manifest("RayCluster", headGroupSpec=ONE, enableInTreeAutoscaling=True)
    assert [answer(*racks(cpu), cluster).column("node") for cpu in (1.4, 1.5)] == [[None], ["n0"]]


def test_the_pods_of_a_job_have_its_operators_labels():
    term = {"topologyKey": "rack", "labelSelector": {"matchLabels": {"training.kubeflow.org/job-name": "j"}}}
    apart = template(affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
    training = manifest("JAXJob", jaxReplicaSpecs={"Worker": {"replicas": 3, "template": apart}})
    assert answer(*racks(8, 8), training).column("node") == ["n0", "n1", None]


@pytest.mark.parametrize(
    "obj",
    [
        job_set({"annotations": {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}}),
        manifest(
            "LeaderWorkerSet",
            meta={"annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}},
            replicas=2,
            leaderWorkerTemplate=GROUPS,
        ),
    ],
)
def test_an_exclusive_topology_gives_each_group_a_domain(obj):
    assert answer(*racks(64, 4), obj).column("node") == ["n0", "n0", "n1", "n1"]


def test_under_a_queue_each_group_of_a_leader_worker_set_is_a_gang():
    found = answer(
        *racks(3),
        manifest("LeaderWorkerSet", meta={"labels": QUEUE}, replicas=2, leaderWorkerTemplate=GROUPS),
    )
    assert [(each.name, each.minimum) for each in found.jobs] == [("j-0", 2), ("j-1", 2)]
    assert found.column("node") == ["n0", "n0", None, None]


@pytest.mark.parametrize(("least", "placed"), [(2, 0), (1, 2)])
def test_a_task_has_its_own_minimum_if_the_jobs_is_no_less_than_their_sum(least, placed):
    large = {"name": "large", "replicas": 1, "template": template(9)}
    found = answer(*racks(2), volcano({"minAvailable": 1, **TWO}, large, minAvailable=least))
    assert found.column("status").count("Scheduled") == placed


def test_a_pod_group_holds_to_its_min_task_member():
    def member(name, cpu):
        return pod(
            name,
            {"annotations": {"scheduling.k8s.io/group-name": "j", "volcano.sh/task-spec": name[0]}},
            cpu=cpu,
        )

    group = manifest("PodGroup", minMember=2, minTaskMember={"m": 1, "w": 1})
    members = [member("w0", 1), member("w1", 1), member("m0", 3)]
    assert answer(*racks(2), group, *members).column("node") == [None] * 3
    assert answer(*racks(5), group, *members).column("node") == ["n0"] * 3


@pytest.mark.parametrize(
    ("version", "meta", "host"),
    [
        (None, {"annotations": {"scheduling.k8s.io/group-name": "j"}}, "n0"),
        ("scheduling.x-k8s.io/v1alpha1", {"labels": {"scheduling.x-k8s.io/pod-group": "j"}}, None),
    ],
)
def test_succeeded_members_count_for_volcano_alone(version, meta, host):
    done = pod("done", meta, "Succeeded", nodeName="n0")
    found = answer(*racks(2), manifest("PodGroup", version=version, minMember=2), done, pod("last", meta))
    assert found.column("node") == [host]


@pytest.mark.parametrize(("scheduler", "placed"), [("volcano", 0), (None, 2)])
def test_volcano_makes_a_gang_of_a_workload_with_its_annotation(scheduler, placed):
    meta = {"annotations": {"scheduling.volcano.sh/group-min-member": "3"}}
    pods = template(labels={"a": "b"}, schedulerName=scheduler)
    found = answer(*racks(2), manifest("Deployment", meta=meta, replicas=3, template=pods))
    assert found.column("status").count("Scheduled") == placed


@pytest.mark.parametrize(
    ("spec", "hosts"),
    [
        ({"schedulingPolicy": {"gang": {"minCount": 3}}}, [None, None]),
        ({"schedulingPolicy": {"basic": {}}}, ["n1", "n0"]),
        ({"schedulingPolicy": {"gang": {"minCount": 2}}, **IN_RACK}, ["n1", "n1"]),
    ],
)
def test_kubernetes_own_pod_group(spec, hosts):
    members = [pod(name, schedulingGroup={"podGroupName": "j"}) for name in "ab"]
    found = answer(*racks(1.9, 2), manifest("PodGroup", version=NATIVE, **spec), *members)
    assert found.column("node") == hosts


@pytest.mark.parametrize(("how", "hosts"), [("required", [None, None]), ("preferred", ["n0", "n1"])])
def test_kueues_topology_annotations(how, hosts):
    pods = template(annotations={f"kueue.x-k8s.io/podset-{how}-topology": "rack"})
    assert answer(*racks(1, 1), job(meta={"labels": QUEUE}, template=pods)).column("node") == hosts
    assert answer(*racks(1, 2), job(meta={"labels": QUEUE}, template=pods)).column("node") == ["n1", "n1"]


def test_a_workloads_topology_request():
    obj = workload()
    obj["spec"]["podSets"][0]["topologyRequest"] = {"required": "rack"}
    assert answer(*racks(1, 1), obj, queued=True).column("node") == [None, None]


def test_jobs_of_one_name_are_different_gangs():
    own = job(scheduling={"schedulingPolicy": {"gang": {}}})
    found = answer(*racks(4), own, volcano({"name": "t", "replicas": 3, **ONE}))
    assert found.column("node") == ["n0", "n0", None, None, None]


def test_the_pods_of_a_job_go_through_admission():
    quota = manifest("ResourceQuota", version="v1", hard={"pods": "3"})
    assert answer(*racks(8), quota, job_set()).column("status") == ["Scheduled"] * 3 + ["Rejected"]


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (manifest("JobSet"), "JobSet default/j: spec.replicatedJobs: missing"),
        (
            job_set(pods={}) | {"spec": {"replicatedJobs": [{"name": "w"}]}},
            "replicatedJobs[0].template.spec.template.spec.containers",
        ),
        (job_set(size=1_000_000), "JobSet default/j: spec: needs 2,000,000 pods"),
        (
            manifest("LeaderWorkerSet", meta={"labels": QUEUE}, replicas=10**8, leaderWorkerTemplate=GROUPS),
            "needs 200,000,000 pods",
        ),
        (
            manifest("TFJob", tfReplicaSpecs={"PS": {"template": template("lots")}}),
            "tfReplicaSpecs.PS.template.spec.containers[0].resources.requests.cpu",
        ),
        (manifest("TFJob", tfReplicaSpecs={"Wroker": ONE}), "spec.tfReplicaSpecs.Wroker: not one of"),
        (manifest("TFJob", pytorchReplicaSpecs={"Worker": ONE}), "spec.tfReplicaSpecs: missing"),
        (ray(replicas="2"), "spec.workerGroupSpecs[0].replicas: expected int, got str"),
        (volcano(TWO, minAvailable=3), ": Job default/j: spec.minAvailable: more than"),
        (volcano({"name": "a", **TWO}, {"name": "a", **TWO}), "have one name"),
        (
            pod("p", {"labels": {"kueue.x-k8s.io/pod-group-name": "g"}}),
            "Pod default/p: metadata.annotations.kueue.x-k8s.io/pod-group-total-count: missing",
        ),
        (job(meta={"labels": QUEUE}, suspend=True, template={}), "Job default/j: its pod: spec.containers"),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else "",
)
def test_a_malformed_job_is_named_with_its_field(obj, words):
    with pytest.raises(vsched.InputError) as error:
        answer(*racks(1), obj)
    assert words in str(error.value)


def test_a_stored_job_that_cannot_be_read_stops_no_other():
    found = answer(*racks(2), manifest("JobSet", "bad", STORED), job())
    assert [each.admission.name for each in found.jobs] == ["UNSUPPORTED", "ADMITTED"]
    assert "spec.replicatedJobs: missing" in found.jobs[0].message
