"""Which jobs get quota, on which flavors, and what the others are told."""

import json

import pytest

from tests.controlplane.queues.parts import (
    admitted,
    decide,
    flavor,
    group,
    job,
    kueue,
    pod_set,
    queue,
    running,
    store_of,
    topology,
)
from tests.objects import manifests
from vsched import InputError
from vsched.controlplane import queues
from vsched.objects.jobs import WHOLE_JOB, Admission, PodSet, TopologyRequest
from vsched.objects.meta import Annotations, ObjectMeta
from vsched.objects.owners import Template
from vsched.synthetic import parts

SPOT = {"key": "spot", "value": "yes", "effect": "NoSchedule"}


def test_a_job_that_waits_is_told_from_one_that_can_never_fit():
    jobs = job("first", "q", 3), job("waits", "q", 2.5), job("huge", "q", pod_set(1, 5)), job("small", "q", 1)
    assert decide(queue("q", group(f=4)), *jobs) == []
    assert [each.admission.name for each in jobs] == ["ADMITTED", "OVER_QUOTA", "OVER_QUOTA", "ADMITTED"]
    assert [each.message for each in jobs] == [
        None,
        "waits for quota in ClusterQueue q: couldn't assign flavors to pod set main: "
        "insufficient unused quota for cpu in flavor f, 2500m more needed",
        "ClusterQueue q can never admit it: couldn't assign flavors to pod set main: insufficient quota for "
        "cpu in flavor f, previously considered podsets requests (0) + current podset request (5) > "
        "maximum capacity (4)",
        None,
    ]


@pytest.mark.parametrize(("cpu", "ending"), [(2, ""), (9, ", which it can never admit")])
def test_under_strict_fifo_a_job_waits_behind_one_that_does_not_fit(cpu, ending):
    jobs = job("first", "q", 3), job("head", "q", cpu), job("small", "q", 1)
    assert admitted(queue("q", group(f=4), queueingStrategy="StrictFIFO"), *jobs) == {"first": "f"}
    behind = "waits for quota in ClusterQueue q, which is StrictFIFO, behind Job default/head"
    assert jobs[2].message == behind + ending


def test_a_resource_that_no_group_covers_keeps_a_job_out_unless_none_is_requested():
    jobs = [job(f"gpus-{count}", "q", pod_set(1, requests={"example.com/gpu": count})) for count in "01"]
    assert admitted(queue("q", group(f=4)), *jobs) == {"gpus-0": "f"}
    assert "q can never admit it: resource example.com/gpu unavailable in ClusterQueue" in jobs[1].message


def test_pods_count_where_a_queue_covers_them():
    objects = [flavor("any"), *queue("q", group(f=99), group("pods", any=3))]
    jobs = job("two", "q", pod_set(1, 2)), job("more", "q", pod_set(1, 2))
    assert admitted(objects, *jobs) == {"two": "f"}
    assert jobs[0].pod_sets[0].flavors == {"cpu": "f", "pods": "any"}
    assert jobs[1].message.endswith("insufficient unused quota for pods in flavor any, 1 more needed")


def test_a_limit_range_counts_only_in_its_namespace():
    limits = {"limits": [{"type": "Container", "defaultRequest": {"memory": "1Gi"}}]}
    local = kueue("LocalQueue", "q", meta={"namespace": "other"}, spec={"clusterQueue": "q"})
    objects = [*queue("q", group(f=4)), local, manifests.manifest("LimitRange", "memory", spec=limits)]
    jobs = job("here", "q", 1), job("there", "q", 1)
    jobs[1].namespace = "other"
    assert admitted(objects, *jobs) == {"there": "f"}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, "large"),
        ({"tolerations": [SPOT]}, "spot"),
        ({"nodeSelector": {"size": "small"}}, "f"),
        ({"nodeSelector": {"zone": "a"}}, "large"),
        ({"affinity": parts.node_affinity("size", "NotIn", "large")}, "f"),
        ({"affinity": parts.node_affinity("size", "Exists")}, "large"),
    ],
)
def test_a_job_gets_the_first_flavor_that_suits_its_pods(spec, expected):
    flavors = flavor("spot", nodeTaints=[SPOT]), flavor("large", nodeLabels={"size": "large"})
    objects = [*flavors, *queue("q", group(spot=1, large=1, f=1))]
    assert admitted(objects, job("j", "q", pod_set(1, spec=spec))) == {"j": expected}


def test_a_job_that_no_flavor_suits_is_told_why_of_each():
    flavors = flavor("spot", nodeTaints=[SPOT]), flavor("large", nodeLabels={"size": "large"})
    picky = job("j", "q", pod_set(1, spec={"nodeSelector": {"size": "small"}}))
    decide([*flavors, *queue("q", group(spot=1, large=1))], picky)
    assert picky.message == (
        "ClusterQueue q can never admit it: couldn't assign flavors to pod set main: "
        "flavor large doesn't match node affinity, untolerated taint spot=yes:NoSchedule in flavor spot"
    )


def test_like_jobs_share_a_template_with_the_labels_and_tolerations_of_their_flavor():
    own = {"key": "own", "operator": "Exists"}
    shared = pod_set(1, spec={"nodeSelector": {"zone": "a"}, "tolerations": [own]}).template
    jobs = [job(name, "q", PodSet("main", 1, shared)) for name in "abc"]
    spot = flavor("spot", nodeLabels={"price": "spot"}, nodeTaints=[SPOT], tolerations=[SPOT, own])
    assert admitted([spot, *queue("q", group(spot=2, f=1))], *jobs) == {"a": "spot", "b": "spot", "c": "f"}
    first, second, third = (each.pod_sets[0].template for each in jobs)
    assert first is second
    assert json.loads(bytes(first.spec.node_selector)) == {"zone": "a", "price": "spot"}
    assert json.loads(bytes(first.spec.tolerations)) == [own, SPOT]
    assert third == shared


def test_a_pod_set_moves_on_to_its_next_flavor_if_a_later_one_does_not_fit():
    pair = job("j", "q", pod_set(1, name="leader"), pod_set(2, name="worker"))
    decide([flavor("g"), *queue("q", group(f=2, g=1))], pair)
    assert [each.flavors for each in pair.pod_sets] == [{"cpu": "g"}, {"cpu": "f"}]


def test_each_pod_set_gets_a_flavor_of_its_own_unless_they_share_a_topology():
    racked = [flavor(name, topologyName="t", nodeLabels={"pool": name}) for name in "ab"]
    objects = [topology("t", "block", "rack", "host"), *racked, *queue("q", group(a=1, b=2))]
    for shared, expected in ((None, ["a", "b"]), ("both", ["b", "b"])):
        request = TopologyRequest(("rack",), False, shared)
        pair = job("j", "q", *(pod_set(1, name=name, topology=request) for name in ("leader", "worker")))
        decide(objects, pair)
        assert [each.flavors["cpu"] for each in pair.pod_sets] == expected
        assert pair.pod_sets[0].topology == TopologyRequest(("rack", "block"), False, shared)


@pytest.mark.parametrize(
    ("request_", "quotas", "reason"),
    [
        (TopologyRequest(("rack",), True), {"f": 1}, 'Flavor "f" does not support TopologyAwareScheduling'),
        (
            TopologyRequest(("row",), True),
            {"racked": 1},
            'Flavor "racked" does not contain the requested level',
        ),
        (None, {"racked": 1, "f": 0}, 'Flavor "racked" supports only TopologyAwareScheduling'),
    ],
)
def test_a_flavor_and_a_job_must_agree_on_the_topology(request_, quotas, reason):
    objects = [topology("t", "rack"), flavor("racked", topologyName="t"), *queue("q", group(**quotas))]
    waiting = job("j", "q", pod_set(1, topology=request_))
    assert admitted(objects, waiting) == {}
    assert reason in waiting.message


def test_an_unconstrained_topology_asks_for_a_flavor_with_one_and_kubernetes_own_does_not():
    objects = [topology("t", "rack"), flavor("racked", topologyName="t"), *queue("q", group(f=2, racked=2))]
    loose = job("loose", "q", 1)
    metadata = ObjectMeta(annotations=Annotations(any_topology="true"))
    loose.pod_sets[0].template = Template(metadata, loose.pod_sets[0].template.spec)
    native = job("native", "q", pod_set(1, topology=TopologyRequest(("rack",), True, WHOLE_JOB)))
    assert admitted(objects, loose, native) == {"loose": "racked", "native": "f"}


def most_cpus(objects):
    """Return how many CPUs the queue `q` can use."""
    return len(admitted(objects, *(job(f"j{number}", "q", 1) for number in range(30))))


@pytest.mark.parametrize(
    ("own", "other", "expected"), [(2, 8, 10), ((2, 3), 8, 5), ((2, 0), 8, 2), (2, (8, None, 1), 3)]
)
def test_a_queue_borrows_within_both_limits(own, other, expected):
    objects = queue("q", group(f=own), cohortName="c") + queue("other", group(f=other), cohort="c")
    assert most_cpus(objects) == expected


@pytest.mark.parametrize(("quota", "expected"), [(4, 1 + 4 + 8 + 16), ((4, 2), 1 + 4 + 2)])
def test_a_queue_borrows_from_the_cohorts_above_it(quota, expected):
    objects = [
        kueue("Cohort", "team", spec={"parentName": "all", "resourceGroups": [group(f=quota)]}),
        kueue("Cohort", "all", spec={"resourceGroups": [group(f=8)]}),
        *queue("q", group(f=1), cohortName="team"),
        *queue("far", group(f=16), cohortName="all"),
    ]
    assert most_cpus(objects) == expected


def test_quotas_that_stand_for_no_limit_do_not_overflow():
    objects = [each for name in "qrstu" for each in queue(name, group(f="8E"), cohortName="c")]
    assert most_cpus(objects) == 30
    assert admitted(queue("q", group(f=4)), job("j", "q", pod_set("8E", 2**31 - 1))) == {}


@pytest.mark.parametrize(
    ("policy", "expected"), [("MayStopSearch", "f"), ("Borrow", "f"), ("TryNextFlavor", "g")]
)
def test_flavor_fungibility_chooses_between_borrowing_and_the_next_flavor(policy, expected):
    own = queue("q", group(f=0, g=1), cohortName="c", flavorFungibility={"whenCanBorrow": policy})
    objects = [flavor("g"), *own, *queue("other", group(f=1), cohortName="c")]
    assert admitted(objects, job("j", "q", 1)) == {"j": expected}


def test_the_head_of_a_strict_queue_keeps_others_from_borrowing_its_quota():
    objects = queue("own", group(f=4), cohortName="c", queueingStrategy="StrictFIFO")
    objects += queue("q", group(f=0), cohortName="c")
    jobs = running("borrows", "q", 2), job("head", "own", 3), job("small", "q", 1)
    assert admitted(objects, *jobs) == {"borrows": "f"}
    assert jobs[2].message.endswith("reserved for the head of a StrictFIFO queue in its cohort")


def test_running_jobs_use_quota_on_their_own_flavors_or_else_on_those_that_they_would_get():
    objects = [flavor("g"), *queue("q", group(f=2, g=2))]
    jobs = running("known", "q", 2, "g"), running("unknown", "q", 1, None), job("a", "q", 1), job("b", "q", 1)
    assert admitted(objects, *jobs) == {"known": "g", "unknown": "f", "a": "f"}
    assert admitted(objects, running("over", "q", 3, None), job("a", "q", 1)) == {"over": "f", "a": "g"}


def test_a_running_job_is_charged_where_its_workload_says_and_not_for_another_schedulers_queue():
    objects = queue("q", group(f=1)) + queue("other", group(f=1))
    jobs = running("moved", "q", 1, cluster_queue="other"), running("volcano", "q", 1, has_local_queue=False)
    assert set(admitted(objects, *jobs, job("a", "q", 1), job("b", "other", 1))) == {"moved", "volcano", "a"}


@pytest.mark.parametrize(("policy", "expected"), [("Hold", 1), ("HoldAndDrain", 4)])
def test_a_stopped_queue_lends_its_quota_and_only_a_drain_frees_it(policy, expected):
    objects = queue("q", group(f=0), cohortName="c") + queue(
        "s", group(f=4), cohortName="c", stopPolicy=policy
    )
    jobs = [job(f"j{number}", "q", 1) for number in range(5)]
    assert len(admitted(objects, running("old", "s", 3), *jobs)) == 1 + expected


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([], "LocalQueue q doesn't exist in namespace default"),
        (queue("q")[1:], "ClusterQueue q doesn't exist, and LocalQueue q names it"),
        ([kueue("LocalQueue", "q", spec={"stopPolicy": "Hold"})], "LocalQueue q is inactive: is stopped"),
        (queue("q", group(f=1), stopPolicy="Hold"), "ClusterQueue q is inactive: is stopped"),
        (
            queue("q", group(f=1, gone=1)),
            "ClusterQueue q is inactive: references missing ResourceFlavor(s): gone",
        ),
        (
            [flavor("g", topologyName="t"), *queue("q", group(g=1))],
            'there is no Topology "t" for TAS flavor "g"',
        ),
        (
            [kueue("Cohort", "c", spec={"parentName": "c"}), *queue("q", group(f=1), cohortName="c")],
            "the parents of its cohort c form a cycle",
        ),
        (
            queue("q", group(f=1), namespaceSelector=None),
            "one without a namespaceSelector takes no namespace",
        ),
        (
            queue("q", group(f=1), namespaceSelector={"matchLabels": {"team": "a"}}),
            "doesn't match ClusterQueue selector, and the input has no Namespace default with its labels",
        ),
    ],
)
def test_a_job_whose_queue_cannot_take_it_is_refused_and_the_others_go_on(objects, message):
    jobs = job("refused", "q", 1), job("other", "other", 1)
    assert admitted(objects + queue("other", group(f=1)), *jobs) == {"other": "f"}
    assert jobs[0].admission is Admission.REFUSED
    assert message in jobs[0].message


def test_a_priority_class_gives_its_value_and_a_missing_one_holds_up_no_other_job():
    objects = [
        kueue("WorkloadPriorityClass", "high", value=9),
        *queue("q", group(f=1), queueingStrategy="StrictFIFO"),
    ]
    labels = [{"kueue.x-k8s.io/priority-class": name} for name in ("high", "gone")]
    assert [queues.priority_of(store_of(objects), each) for each in (*labels, {}, None)] == [
        9,
        None,
        None,
        None,
    ]
    jobs = job("a", "q", 1, priority_class="gone"), job("b", "q", 1, priority_class="high")
    assert admitted(objects, *jobs) == {"b": "f"}
    assert jobs[0].message == "WorkloadPriorityClass gone doesn't exist"


def test_without_any_queue_no_quota_applies():
    waiting = job("j", "q", 1000)
    (warning,) = decide([], waiting)
    assert (waiting.admission, "no quota applies" in warning) == (Admission.ADMITTED, True)


def test_a_queue_that_kueue_would_refuse_is_used_with_a_warning():
    waiting = job("j", "q", 1)
    (warning,) = decide(queue("q", group(f=(1, 1))), waiting)
    assert "ClusterQueue q: Kueue would refuse it, since it is in no cohort" in warning
    assert waiting.admission is Admission.ADMITTED


def test_a_bad_quantity_is_an_error_that_names_its_place():
    with pytest.raises(
        InputError, match=r"ClusterQueue q: spec.resourceGroups\[0\].*'lots' is not a quantity"
    ):
        store_of(queue("q", group(f="lots")))
    with pytest.raises(InputError, match=r"Job default/j: pod set main: .*'lots' is not a quantity"):
        decide(queue("q", group(f=1)), job("j", "q", "lots"))


def test_every_waiting_job_gets_its_reasons_however_many_kinds_there_are():
    names = [f"f{number}" for number in range(50)]
    objects = [*map(flavor, names), *queue("q", group(**dict.fromkeys(names, 0)))]
    jobs = [job(f"j{cpu}", "q", cpu) for cpu in range(1, 200)]
    decide(objects, *jobs)
    assert [each.message.count(f"request ({cpu})") for cpu, each in enumerate(jobs, 1)] == [50] * len(jobs)
