"""The row of each job, the totals by queue, and the gangs that preemption breaks."""

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.engine.job_builders import gang, job, quota, volcano_job, waiting

GATES = [{"name": "example.com/hold"}]


def result_of(*objects, **options):
    return vsched.schedule(load([node("n1"), *objects], **options))


# By case: the objects beside a node of 4 CPUs, and the job's pods, minimum, placed, status and message.
CASES = {
    "all placed": ([job("j", 2)], (2, 0, 2, "Scheduled", None)),
    "no gang, and partly placed": (
        [job("j", 6)],
        (6, 0, 4, "Unschedulable", "4 of its 6 pods are placed, and the rest wait for nodes: 0/1 nodes"),
    ),
    "partly placed beyond its minimum": (
        gang("g", 3, [None] * 5),
        (
            5,
            3,
            4,
            "Scheduled",
            "4 of its 5 pods are placed, which meets its minimum. For the rest: 0/1 nodes",
        ),
    ),
    "short of its minimum": (
        gang("g", 5, [None] * 5),
        (5, 5, 0, "Unschedulable", "it waits for nodes: PodGroup default/g needs 5 members, and 4 would fit"),
    ),
    "short in one pod set": (
        [volcano_job("v", 2, big=(1, 1, 9), small=(3, 1, 1))],
        (4, 2, 0, "Unschedulable", "it waits for nodes: Job default/v needs 1 of its big members"),
    ),
    "running already": (gang("g", 2, ["n1"] * 2), (2, 2, 2, "Scheduled", "its pods are on nodes already")),
    "completed by this batch": (gang("g", 2, ["n1", None]), (2, 2, 2, "Scheduled", None)),
    "no pods left to place": (
        gang("g", 3, ["n1"] * 2),
        (2, 3, 2, "Scheduled", "it has 2 of 3 pods on nodes, and no others to place"),
    ),
    "its PodGroup is missing": (
        gang("g", 1, [None])[1:],
        (1, None, 0, "Unschedulable", "it waits for nodes: PodGroup default/g not found"),
    ),
    "all pods gated": ([job("j", 2, schedulingGates=GATES)], (2, 0, 0, "Queued", "its pods are gated: ")),
    "under another scheduler": (
        [job("j", 2, schedulerName="volcano")],
        (
            2,
            0,
            0,
            "Queued",
            'its pods wait for another scheduler: no profile has the schedulerName "volcano"',
        ),
    ),
    "rejected pods": (
        [job("j", 2, priorityClassName="absent")],
        (2, 0, 0, "Unschedulable", "its pods are refused: "),
    ),
    "waits for admission": (
        [waiting("j", 9)],
        (9, 9, 0, "Queued", "it waits for admission to the queue team"),
    ),
    "not modelled": (
        [job("j", 1, annotations={"gpu-fraction": "0.5"})],
        (1, 0, 0, "Unsupported", "it has the annotation gpu-fraction"),
    ),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
def test_a_jobs_row(objects, expected):
    jobs = result_of(*objects).jobs
    assert " ".join(jobs.columns) == "kind namespace name queue pods minimum placed status message"
    (row,) = jobs.rows()
    assert row[4:8] == expected[:4]
    assert (row[8] and row[8][: len(expected[4])]) == expected[4]


def test_a_row_says_whether_the_job_waits_for_quota_or_for_nodes():
    backlog = (
        waiting("fits", 2),
        waiting("wide", 1, 5),
        waiting("late", 2),
        waiting("lost", 1, queue="absent"),
    )
    rows = result_of(*quota(8), *backlog, queued=True).jobs["status", "message"].rows()
    assert [status for status, _ in rows] == ["Scheduled", "Unschedulable", "OverQuota", "Unschedulable"]
    assert rows[1][1].startswith("it is within quota but fits nowhere, so it waits for nodes: 0/1 nodes")
    assert rows[2][1].startswith("waits for quota in ClusterQueue team")
    assert "absent" in rows[3][1]


@pytest.mark.parametrize("cpus", [1, 5], ids=["placed", "unplaced"])
def test_what_could_change_an_admission_is_in_the_row(cpus):
    queues = quota(8, admissionChecksStrategy={"admissionChecks": [{"name": "provision"}]})
    check = {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "AdmissionCheck",
        "metadata": {"name": "provision"},
    }
    (message,) = result_of(*queues, check, waiting("j", 1, cpus), queued=True).jobs["message"]
    assert "Kueue's admission check provision" in message
    assert ("fits nowhere" in message) == (cpus == 5)


def test_totals_by_queue_count_the_pods_that_exist_and_those_that_do_not():
    objects = waiting("a", 3, 2), waiting("b", 1), waiting("c", 5, queue="other"), *gang("g", 2, ["n1", None])
    rows = result_of(*objects).queues.rows()
    amounts = [{each["resource"]: each["amount"] for each in row[-1]} for row in rows]
    assert [row[:-1] for row in rows] == [
        ("default", "other", "Queued", 1, 5, 0),
        ("default", "team", "Queued", 2, 4, 0),
        (None, None, "Scheduled", 1, 2, 2),
    ]
    assert amounts == [{"cpu": 5000}, {"cpu": 7000}, {"cpu": 2000, "memory": 2 << 30}]


def test_a_sum_of_requests_does_not_wrap_round():
    huge = [waiting(name, 2**31 - 1, 10**9) for name in "ab"]
    assert result_of(*huge).queues["requests"].to_list() == [[{"resource": "cpu", "amount": 2**62}]]


def test_a_cluster_without_jobs_has_empty_frames():
    result = result_of(pod("web"))
    assert (result.jobs.shape, result.queues.shape) == ((0, 9), (0, 7))


@pytest.mark.parametrize(
    ("minimum", "broken", "status"), [(4, ["PodGroup default/g"], "Unschedulable"), (3, [], "Scheduled")]
)
def test_a_preemptor_names_the_gang_that_it_takes_below_its_minimum(minimum, broken, status):
    result = result_of(*gang("g", minimum, ["n1"] * 4), pod("urgent", priority=9))
    assert result.placements["broken_gangs"].to_list() == [broken]
    assert result.jobs["placed", "status"].rows() == [(3, status)]
    assert result.jobs["message"][0].startswith("preemption takes 1 of its 4 pods")


def test_a_gang_is_broken_if_it_loses_a_pod_set_that_it_needs():
    group, *members = gang("g", 2, ["n1"] * 4)
    group |= {"apiVersion": "scheduling.volcano.sh/v1beta1"}
    group["spec"]["minTaskMember"] = {"chief": 1, "worker": 1}
    for at, member in enumerate(members):
        task = "worker" if at else "chief"
        annotations = {"volcano.sh/task-spec": task, "scheduling.k8s.io/group-name": "g"}
        member["metadata"] = {"name": f"g-{at}", "annotations": annotations}
        member["spec"]["priority"] = 5 if at else 0
    result = result_of(group, *members, pod("urgent", priority=9))
    assert result.placements["victims", "broken_gangs"].rows() == [(["default/g-0"], ["PodGroup default/g"])]


def test_pods_that_a_missing_claim_gates_get_a_warning():
    claims = [{"name": "gpu", "resourceClaimName": "absent"}]
    with pytest.warns(
        vsched.InputWarning, match="--check does not count, gates default/a and 1 more: .*absent"
    ):
        result_of(pod("a", resourceClaims=claims), pod("b", resourceClaims=claims))
