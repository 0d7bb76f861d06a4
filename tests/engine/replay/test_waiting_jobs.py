"""Which pods a cluster has for a replay, whichever way it was loaded."""

import warnings

import pytest

import vsched
from tests.controlplane.jobs.builders import GATE, QUEUE, STORED, job, job_set, pod, queues
from tests.engine.builders import node
from tests.whatif.builders import quota
from vsched.engine.replay.backlog import with_waiting_jobs

LABELLED = {"labels": QUEUE}
JOBS = [
    job("new", 2, LABELLED),
    job("large", 3, LABELLED),
    job("stored", 2, LABELLED | STORED, suspend=True),
    job_set(LABELLED, size=1),
    pod("gated", LABELLED | STORED, schedulingGates=GATE),
]


def load(objects, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", vsched.InputWarning)
        return vsched.load([node("n1", "64"), *objects], **options)


@pytest.mark.parametrize("options", [{}, {"queued": True}, {"for_replay": True}])
def test_every_waiting_job_has_all_its_pods_without_gates_or_flavors(options):
    cluster = with_waiting_jobs(load([*queues(2, pool="spot"), *JOBS], **options))
    jobs = vsched.schedule(cluster).jobs
    assert jobs.select("name", "minimum", "placed").rows() == [
        ("new", 2, 2),
        ("large", 3, 3),
        ("stored", 2, 2),
        ("j", 2, 2),
        ("gated", 1, 1),
    ]
    assert all(each.awaits_quota for each in cluster.packer.store.jobs)


def test_the_given_cluster_stays_as_it_is():
    cluster = load([*queues(2), *JOBS])
    assert len(with_waiting_jobs(cluster).pending) == len(with_waiting_jobs(cluster).pending) == 10
    assert len(cluster.pending) == 3


def test_only_a_pod_that_lacks_room_in_a_resource_quota_is_pending_again():
    without_request = pod("vague") | {"spec": {"containers": [{"name": "c"}]}}
    cluster = with_waiting_jobs(load([quota({"cpu": 1}), pod("a"), pod("b"), without_request]))
    assert vsched.schedule(cluster).placements["status"].to_list() == ["Scheduled", "Scheduled", "Rejected"]
    assert [cluster.catalog.pod_names[each] for each in cluster.uncounted] == ["a", "b"]


def test_loading_for_a_replay_warns_of_no_decision():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        vsched.load([node("n1", "64"), *queues(2), quota({"cpu": 1}), *JOBS], for_replay=True)
