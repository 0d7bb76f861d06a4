"""What `explain` says of a job, and of a member of a gang that is tried by domain."""

import io

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.engine.job_builders import REQUIRED, gang, job, quota, racks, volcano_job, waiting
from vsched.features import DEFAULT_FEATURES
from vsched.report import explanation
from vsched.synthetic.parts import together

IN_A_RACK = {"annotations": {REQUIRED: "rack"}}


def explain(objects, name, **options):
    return vsched.explain(load(objects, **options), name)


def changes(found):
    return {each.description: each.placed for each in found.job.changes}


def test_a_job_that_no_rack_holds():
    found = explain([*racks(2, 3, 1), job("train", 5, 4, **IN_A_RACK)], "job/train")
    assert (found.job.status, found.job.placed, found.job.fitting) == ("Unschedulable", 0, 3)
    assert found.job.domains.rows() == [("rack", "r1", 3), ("rack", "r0", 2), ("rack", "r2", 1)]
    assert changes(found) == {
        "require one block, in place of one rack": 5,
        "only prefer one rack": 5,
        "add 2 nodes like r1-0, in its rack r1": 5,
        "run it with 3 pods": 3,
    }
    assert "whatever their topology domain" in found.hints[0]
    text = io.BytesIO()
    explanation.write_table(found, text, False, DEFAULT_FEATURES)
    assert b"3 of 5 pods would fit together." in text.getvalue()
    assert explanation.as_document(found)["job"]["domains"][0] == {"key": "rack", "value": "r1", "fitting": 3}


@pytest.mark.parametrize("name", ["podgroup/g", "default/PodGroup/g", "PodGroup default/g", "g", "g-2"])
def test_a_gang_that_keeps_together_by_affinity(name):
    found = explain([*racks(1, 2), *gang("g", 3, [None] * 3, 4, affinity=together("g", "rack"))], name)
    assert found.job.domains.rows() == [("rack", "r1", 2), ("rack", "r0", 1)]
    assert changes(found) == {
        "add 1 node like r1-0, in its rack r1": 3,
        "make its minimum 2": 2,
        "run it with 2 pods, with a minimum to match": 2,
    }


def test_what_fits_is_counted_by_pod_set():
    found = explain([node("n1"), volcano_job("v", 3, big=(1, 1, 9), small=(3, 2, 1))], "vcjob/v")
    assert found.job.pod_sets.rows() == [("big", 1, 1, 0, 0), ("small", 3, 2, 0, 3)]
    assert changes(found) == {"make its minimum 3, and that of big to 0": 3}


def test_new_nodes_lose_room_to_their_daemon_pods():
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "u", "controller": True}
    daemon = pod("logs-1", "2", on="n1", metadata={"ownerReferences": [owner]})
    assert changes(explain([node("n1"), daemon, job("j", 6)], "job/j")) == {
        "add 2 nodes like n1": 6,
        "run it with 2 pods": 2,
    }


def test_a_queued_job_is_tried_by_itself_and_points_to_the_flag():
    found = explain([node("n1"), waiting("j", 6)], "job/j")
    assert (found.pod, found.status, found.job.fitting) == ("", "Queued", 4)
    assert "--queued" in found.job.hints[0]
    assert changes(found) == {"add 1 node like n1": 6, "run it with 4 pods": 4}


def test_the_quota_that_a_job_lacks_includes_that_of_the_jobs_ahead_of_it():
    backlog = [node("n1", "64"), waiting("first", 3), waiting("ahead", 2), waiting("j", 4)]
    found = explain([*backlog, *quota(4)], "job/j", queued=True)
    assert (found.status, found.job.fitting) == ("OverQuota", 4)
    raised = "raise the nominalQuota of ClusterQueue team by 5 cpu in flavor f"
    assert changes(found) == {f"{raised}, which first admits 1 job ahead of it": None}
    for cpus, status in ((8, "OverQuota"), (9, "Scheduled")):
        assert vsched.schedule(load([*backlog, *quota(cpus)], queued=True)).jobs["status"][-1] == status


def test_a_running_job_has_nothing_to_explain():
    with pytest.raises(vsched.InputError, match="PodGroup default/g has no pending pod"):
        explain([node("n1"), *gang("g", 2, ["n1"] * 2)], "podgroup/g")


@pytest.mark.parametrize("member", [0, 1])
@pytest.mark.parametrize("by_affinity", [False, True])
def test_a_placed_member_is_shown_in_the_domain_that_its_gang_took(member, by_affinity):
    # The first node by name and by score is in a rack that is too small.
    nodes = [node("a", "7", labels={"rack": "small"}), *racks(2, 3)]
    members = [job("g", 2, 4, **IN_A_RACK)]
    if by_affinity:
        members = gang("g", 2, [None] * 2, 4, affinity=together("g", "rack"))
    cluster = load([*nodes, *members])
    row = vsched.schedule(cluster).placements.row(member, named=True)
    found = vsched.explain(cluster, row["name"])
    assert found.node == found.best[0] == row["node"] == f"r0-{member}"
    assert found.nodes.filter("feasible")["node"].to_list() == ["r0-0", "r0-1"][member:]
    assert "its gang is held to another rack" in found.nodes["failures"][0].struct["detail"]


def test_a_gang_with_too_few_pods_is_helped_only_by_a_lower_minimum():
    found = explain([node("n1"), *gang("g", 3, [None] * 2)], "podgroup/g")
    assert (found.job.fitting, changes(found)) == (2, {"make its minimum 2": 2})
