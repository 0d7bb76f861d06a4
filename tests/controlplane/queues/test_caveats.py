"""What Kueue does and vsched does not model is said of the jobs that it bears on, and of no others."""

from datetime import UTC, datetime

import pytest

from tests.controlplane.queues.parts import (
    decide,
    flavor,
    group,
    job,
    kueue,
    pod_set,
    queue,
    running,
    topology,
)
from tests.objects import manifests
from vsched.objects.jobs import Admission


def noted(words, objects, *jobs):
    """Decide jobs, and return the names of those whose message has some words. Check that one warns of it."""
    warnings = decide(objects, *jobs)
    names = [each.name for each in jobs if words in (each.message or "")]
    assert not names or any(f"for Job default/{names[0]}" in each for each in warnings)
    return names


@pytest.mark.parametrize(
    ("policy", "priority", "expected"),
    [
        ("LowerPriority", 1, ["low", "urgent", "later"]),
        ("LowerPriority", 0, []),
        ("LowerOrNewerEqualPriority", 0, ["low", "urgent", "later"]),
        ("Never", 1, []),
    ],
)
def test_preemption_within_a_queue(policy, priority, expected):
    objects = queue("q", group(f=5), preemption={"withinClusterQueue": policy}) + queue("far", group(f=1))
    jobs = (
        running("high", "q", 2, priority=9),
        running("low", "q", 2, created=datetime(2030, 1, 1, tzinfo=UTC)),
        job("urgent", "q", 3, priority=priority, created=datetime(2020, 1, 1, tzinfo=UTC)),
        job("later", "q", 1),
        job("huge", "q", 9),
        job("elsewhere", "far", 1),
    )
    assert noted("preemption", objects, *jobs) == expected


@pytest.mark.parametrize(
    ("policy", "cpu", "expected"),
    [("Any", 2, ["borrows", "owner"]), ("LowerPriority", 2, []), ("Any", 3, [])],
)
def test_reclaiming_quota_from_a_queue_that_borrows(policy, cpu, expected):
    objects = queue("q", group(f=2), cohortName="c", preemption={"reclaimWithinCohort": policy})
    objects += queue("other", group(f=2), cohortName="c")
    assert noted("preemption", objects, running("borrows", "other", 3), job("owner", "q", cpu)) == expected


@pytest.mark.parametrize(("policy", "expected"), [("MayStopSearch", ["low", "high"]), ("TryNextFlavor", [])])
def test_preempting_in_place_of_taking_a_later_flavor(policy, expected):
    spec = {
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "flavorFungibility": {"whenCanPreempt": policy},
    }
    objects = [flavor("g"), *queue("q", group(f=1, g=1), **spec)]
    assert noted("preemption", objects, running("low", "q", 1), job("high", "q", 1, priority=1)) == expected


@pytest.mark.parametrize(("cpu", "expected"), [(2, ["borrows", "last"]), (1, [])])
def test_fair_sharing_matters_once_quota_runs_short(cpu, expected):
    objects = [each for name in "abc" for each in queue(name, group(f=2), cohortName="c", fairSharing={})]
    jobs = job("within", "a", 2), job("borrows", "b", 3), job("last", "c", cpu)
    assert noted("fair sharing", objects, *jobs) == expected


def test_fair_sharing_between_local_queues():
    objects = queue("q", group(f=1), admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
    objects.append(objects[1] | {"metadata": {"name": "second"}})
    assert noted("fair sharing", objects, job("a", "q", 1), job("b", "q", 1)) == []
    assert noted("fair sharing", objects, job("a", "q", 1), job("b", "second", 1)) == ["a", "b"]


def test_an_admission_check_bears_on_its_flavors():
    checks = {"admissionChecks": [{"name": "capacity", "onFlavors": ["g"]}]}
    objects = [flavor("g"), *queue("q", group(f=1, g=1), admissionChecksStrategy=checks)]
    jobs = job("on-f", "q", 1), job("on-g", "q", 1), job("waits", "q", 1)
    assert noted("admission check", objects, *jobs) == ["on-g", "waits"]


def test_a_job_with_reserved_quota_keeps_it_against_an_earlier_one():
    jobs = job("earlier", "q", 1), job("reserved", "q", pod_set(1, flavors={"cpu": "f"}))
    assert noted("it has quota already", queue("q", group(f=1)), *jobs) == ["reserved"]
    assert [each.admission for each in jobs] == [Admission.OVER_QUOTA, Admission.ADMITTED]


def test_partial_admission_bears_on_a_job_that_does_not_fit_and_those_after_it():
    jobs = [job(name, "q", pod_set(1, 3, min_count=1)) for name in ("fits", "shrinks")] + [
        job("after", "q", 1)
    ]
    assert noted("partial admission", queue("q", group(f=5)), *jobs) == ["shrinks", "after"]


def test_quota_for_device_claims():
    claims = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}
    jobs = job("plain", "q", 1), job("claims", "q", pod_set(1, spec=claims))
    assert noted("device claims", queue("q", group(f=5)), *jobs) == ["claims"]


def test_kueues_own_check_of_a_topology():
    objects = [
        topology("t", "rack"),
        flavor("g", topologyName="t"),
        *queue("q", group(g=1)),
        *queue("r", group(f=1)),
    ]
    jobs = job("racked", "q", 1), job("waits", "q", 1), job("plain", "r", 1)
    assert noted("topology has room", objects, *jobs) == ["racked", "waits"]


def test_jobs_go_in_their_order_and_say_where_a_backlog_would_go_otherwise():
    objects = queue("a", group(f=1), cohortName="c") + queue("b", group(f=1), cohortName="c")
    jobs = job("own", "a", 1), job("borrows", "a", 1), job("lends", "b", 1), job("last", "b", 1)
    assert noted("waiting at once", objects, *jobs) == ["borrows", "lends"]
    assert [each.admission is Admission.ADMITTED for each in jobs] == [True, True, False, False]
    assert jobs[1].message.startswith("Kueue would not admit it if")
    assert "; Kueue would admit it if" in jobs[2].message


def test_a_job_that_cannot_be_counted_bears_on_those_after_it():
    objects = queue("q", group(f=2)) + queue("far", group(f=1))
    unknown = job("unknown", "q", admission=Admission.UNSUPPORTED)
    jobs = (
        job("before", "q", 1),
        unknown,
        job("after", "q", 1),
        job("waits", "q", 1),
        job("elsewhere", "far", 1),
    )
    assert noted("Job default/unknown is ahead of it", objects, *jobs) == ["after"]
    runs = job("runs", "q", admission=Admission.ADMITTED)
    assert noted("Job default/runs is ahead of it", objects, job("first", "q", 1), runs) == ["first"]


def test_a_job_and_a_workload_ask_for_partial_admission_each_in_its_way():
    meta = {
        "labels": {"kueue.x-k8s.io/queue-name": "q"},
        "annotations": {"kueue.x-k8s.io/job-min-parallelism": "1"},
    }
    plain = manifests.workload("Job", "j", {"cpu": "1"}, meta, parallelism=3, suspend=True)
    pod_sets = [{"count": 3, "minCount": 1, "template": plain["spec"]["template"]}]
    for each in (plain, kueue("Workload", "w", spec={"queueName": "q", "podSets": pod_sets})):
        for quota, expected in ((3, (Admission.ADMITTED, False)), (2, (Admission.OVER_QUOTA, True))):
            cluster, _ = manifests.load([flavor("f"), *queue("q", group(f=quota)), each], queued=True)
            (found,) = cluster.packer.store.jobs
            assert (found.admission, "partial admission" in (found.message or "")) == expected
