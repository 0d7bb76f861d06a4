"""A pod that its controller no longer wants is not replaced."""

import pytest

import vsched
from tests.engine.builders import load, node
from tests.whatif.builders import deployment, dumped, workload

NODES = [node("n1", "8"), node("n2", "8")]
DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
INDEX = "batch.kubernetes.io/job-completion-index"
SURPLUS = "A controller that has more pods than it wants"


def controller(kind, status=None, **spec):
    made = workload(kind, "app", spec=spec) | {"status": status or {}}
    if kind == "ReplicationController":
        made["apiVersion"], made["spec"]["selector"] = "v1", {"app": "app"}
    return made


def pods(kind, numbers=(0, 1), on="n1", **options):
    return [dumped(f"app-{number}", kind=kind, on=on, **options) for number in numbers]


def drain(*objects, **options):
    """Drain n1, and check that a sweep gives the same answer."""
    cluster = load([*NODES, *objects])
    found = vsched.drain(cluster, nodes="n1", **options)
    row = vsched.drain_each(cluster, **options).ranking.filter(domain="n1")
    counts = found.summary.scheduled, len(found.lost), len(found.waiting), found.passes
    assert row["moved", "lost", "waiting", "passes"].row(0) == counts
    return found


def lost(found):
    return dict(found.lost["name", "reason"].rows())


def condition(kind):
    return {"conditions": [{"type": kind, "status": "True"}]}


@pytest.mark.parametrize("options", [{}, {"lose": True}, {"lose": True, "delete_nodes": True}], ids=str)
@pytest.mark.parametrize(
    ("kind", "spec", "status", "reason"),
    [
        ("ReplicaSet", {"replicas": 0}, {}, "its ReplicaSet is scaled to 0"),
        ("ReplicationController", {"replicas": 0}, {}, "its ReplicationController is scaled to 0"),
        ("StatefulSet", {"replicas": 0}, {}, "its StatefulSet is scaled to 0"),
        ("Job", {"parallelism": 0}, {}, "its Job is scaled to 0"),
        ("Job", {"parallelism": 2, "suspend": True, "backoffLimit": 0}, {}, "its Job is suspended"),
        ("Job", {"suspend": True, "podReplacementPolicy": "Failed"}, {}, "its Job is suspended"),
        ("Job", {"parallelism": 2}, condition("Complete"), "its Job has ended"),
        ("Job", {"parallelism": 2}, condition("Failed"), "its Job has ended"),
        ("Job", {"parallelism": 2}, condition("SuccessCriteriaMet"), "its Job has ended"),
        ("Job", {"parallelism": 2}, condition("FailureTarget"), "its Job has ended"),
        ("Job", {"parallelism": 2}, {"failed": 7}, "its Job has ended"),
        ("Job", {"parallelism": 2, "completions": 3}, {"succeeded": 3}, "its Job has ended"),
    ],
)
def test_a_controller_that_wants_no_pod(kind, spec, status, reason, options):
    found = drain(controller(kind, status, **spec), *pods(kind), **options)
    assert lost(found) == {"app-0": reason, "app-1": reason}
    assert found.waiting.is_empty()
    assert not found.passes


@pytest.mark.parametrize(("spec", "words"), [({}, "one has succeeded"), ({"completions": 1}, "has ended")])
def test_a_success_counts_before_the_status_has_it(spec, words):
    done = pods("Job", [2], "n2", phase="Succeeded")
    found = drain(controller("Job", parallelism=3, **spec), *pods("Job"), *done)
    assert [words in reason for reason in found.lost["reason"]] == [True, True]


@pytest.mark.parametrize(("start", "gone"), [(0, ["app-2", "app-3"]), (1, ["app-0", "app-3"])])
def test_like_pods_of_a_stateful_set_differ_by_their_ordinals(start, gone):
    owner = controller("StatefulSet", replicas=2, ordinals={"start": start})
    reason = f"its StatefulSet has only the ordinals {start} to {start + 1}"
    found = drain(owner, *pods("StatefulSet", range(4)))
    assert (lost(found), found.summary.scheduled) == (dict.fromkeys(gone, reason), 2)
    found = drain(owner, *pods("StatefulSet", range(4)), lose=True)
    assert (list(lost(found)), len(found.waiting)) == (gone, 2)


def test_a_pod_that_a_scale_down_is_deleting_neither_moves_nor_is_lost():
    leaving = pods("StatefulSet", [1], metadata=DELETED)
    found = drain(controller("StatefulSet", replicas=1), *pods("StatefulSet", [0]), *leaving)
    assert (found.placements["name"].to_list(), found.passes) == (["app-0"], True)


def test_like_pods_of_an_indexed_job_differ_by_their_indexes():
    status = {"succeeded": 3, "completedIndexes": "0,2-3"}
    job = controller("Job", status, completionMode="Indexed", completions=5, parallelism=5)
    indexed = [
        dumped(f"app-{index}", kind="Job", on="n1", metadata={"labels": {INDEX: index}}) for index in "1345"
    ]
    assert lost(drain(job, *indexed)) == {
        "app-3": "its index has ended already",
        "app-5": "its Job has only the indexes 0 to 4",
    }


@pytest.mark.parametrize(
    ("replicas", "of_set", "cpu", "reason", "has_surplus"),
    [
        (0, 2, "1", "its Deployment is scaled to 0", False),
        (1, 2, "1", None, True),
        (2, 0, "1", None, False),
        (3, 2, "1", None, False),
        (2, 0, "2", "its ReplicaSet is scaled to 0", False),
    ],
)
def test_a_deployment_scales_the_replica_set_with_its_template(replicas, of_set, cpu, reason, has_surplus):
    replica_set = controller("ReplicaSet", replicas=of_set)
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app", "controller": True}
    replica_set["metadata"]["ownerReferences"] = [owner]
    found = drain(deployment("app", replicas, cpu), replica_set, *pods("ReplicaSet"))
    assert found.lost["reason"].to_list() == ([reason] * 2 if reason else [])
    assert any(each.startswith(SURPLUS) for each in found.assumptions) == has_surplus


@pytest.mark.parametrize(("last", "has_surplus"), [({}, True), (DELETED, False)])
@pytest.mark.parametrize(
    ("kind", "spec", "status"),
    [
        ("ReplicaSet", {"replicas": 2}, {}),
        ("ReplicationController", {"replicas": 2}, {}),
        ("Job", {"parallelism": 2}, {}),
        ("Job", {"parallelism": 3, "completions": 4}, {"succeeded": 2}),
    ],
)
def test_a_surplus_is_said(kind, spec, status, last, has_surplus):
    found = drain(controller(kind, status, **spec), *pods(kind), *pods(kind, [2], "n2", metadata=last))
    assert (found.summary.scheduled, found.passes) == (2, True)
    said = [each for each in found.assumptions if each.startswith(SURPLUS)]
    assert [each.endswith(f"{kind} default/app.") for each in said] == [True] * has_surplus
