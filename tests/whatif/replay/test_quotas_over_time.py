"""Kueue's quotas and ResourceQuotas in a replay: who waits, for how long, and what the answer says."""

import pickle
import warnings

import polars as pl
import pytest

import vsched
from tests.controlplane.jobs import builders as jobs
from tests.controlplane.queues.parts import flavor, group, kueue, queue, topology
from tests.engine import device_builders as devices
from tests.engine.builders import node, pod
from tests.whatif.builders import priority_class, quota
from vsched.whatif.pickling import pickle_cluster

LABEL = "kueue.x-k8s.io/queue-name"
NODE = node("n", "64", "64Gi")


def times(arrival, duration):
    return {"vsched/arrival": str(arrival), "vsched/duration": str(duration)}


def job(name, cpu, arrival=0, duration=10, size=1, to="q", meta=None, notes=None, **spec):
    template = jobs.template(cpu, times(arrival, duration) | (notes or {}), **spec)
    return jobs.job(name, size, {"labels": {LABEL: to}, **(meta or {})}, template=template)


def lone(name, cpu, arrival=0, duration=10, meta=None, **spec):
    return pod(name, cpu, metadata={"annotations": times(arrival, duration), **(meta or {})}, **spec)


def quotas(cpu=4, **spec):
    return [flavor("f"), *queue("q", group(f=cpu), **spec)]


def pools(**cpus):
    """Return a queue with a flavor for each of some pools of nodes."""
    return [*(flavor(name, nodeLabels={"pool": name}) for name in cpus), *queue("q", group(**cpus))]


def replay(*objects, table=None, for_replay=True, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", vsched.InputWarning)
        pods = None if table is None else pl.DataFrame(table)
        return vsched.replay(vsched.load(list(objects), pods=pods, for_replay=for_replay), **options)


def column(found, name="start"):
    return dict(found.jobs.select("name", name).rows())


@pytest.mark.parametrize("for_replay", [False, True])
@pytest.mark.parametrize(("strategy", "small"), [("BestEffortFIFO", 2), ("StrictFIFO", 10)])
def test_a_job_waits_until_another_gives_back_its_quota(strategy, small, for_replay):
    waiting = job("first", 3), job("gang", 1, 1, size=2), job("small", 1, 2)
    found = replay(NODE, *quotas(queueingStrategy=strategy), *waiting, for_replay=for_replay)
    assert column(found) == {"first": 0, "gang": 10, "small": small}
    assert found.caveats == ()


def test_priority_goes_before_arrival():
    urgent = job("urgent", 4, 2, meta={"labels": {LABEL: "q", "kueue.x-k8s.io/priority-class": "high"}})
    high = kueue("WorkloadPriorityClass", "high", value=9)
    found = replay(NODE, *quotas(), high, job("a", 4), job("b", 4, 1), urgent)
    assert column(found) == {"a": 0, "urgent": 10, "b": 20}


@pytest.mark.parametrize("order", ["greedy", "fifo", "backfill"])
def test_a_job_that_waits_for_quota_is_not_in_the_schedulers_queue(order):
    found = replay(NODE, *quotas(), job("a", 4), job("b", 4, 1), lone("free", 1, 2), order=order)
    assert column(found) == {"a": 0, "b": 10, "free": 2}


def test_a_job_that_can_never_run_holds_up_nothing():
    stuck = job("huge", 5), job("nowhere", 4, nodeSelector={"no": "such"}), job("lost", 1, to="missing")
    found = replay(NODE, *quotas(queueingStrategy="StrictFIFO"), *stuck, job("a", 4, 1), job("b", 4, 1))
    assert column(found) == {"huge": None, "nowhere": None, "lost": None, "a": 1, "b": 11}
    statuses, messages = column(found, "status"), column(found, "message")
    assert [statuses[name] for name in ("huge", "nowhere", "lost")] == ["OverQuota", *["Unschedulable"] * 2]
    assert messages["huge"].startswith("ClusterQueue q can never admit it: couldn't assign flavors")
    assert messages["nowhere"].startswith("it could not start even on the empty cluster")
    assert messages["lost"] == "LocalQueue missing doesn't exist in namespace default"
    blocks, keeps_quota = found.caveats
    assert blocks.endswith("until it is deleted, which could change the answer for Job default/a and 1 more")
    assert keeps_quota.endswith("would until it is deleted: default/nowhere-0")


def test_the_jobs_that_are_left_waiting_say_for_what():
    rest = job("head", 2, 1), job("like-it", 2, 2)
    found = replay(NODE, *quotas(queueingStrategy="StrictFIFO"), job("for-ever", 3, 0, "never"), *rest)
    messages = column(found, "message")
    assert messages["head"].endswith("insufficient unused quota for cpu in flavor f, 1 more needed")
    assert messages["like-it"].endswith("which is StrictFIFO, behind Job default/head")


def test_a_job_that_kueue_would_not_try_says_why():
    gated = job("held", 1, meta={"annotations": {"kueue.x-k8s.io/admission-gated-by": "x"}})
    assert column(replay(NODE, *quotas(), gated), "message") == {"held": "its admission is gated by x"}


def test_a_job_runs_on_the_nodes_of_the_flavor_that_it_gets():
    nodes = [node(name, "64", labels={"pool": name}) for name in ("own", "spot")]
    found = replay(*nodes, *pools(own=2, spot=2), job("a", 2), job("b", 2, 0, 5), job("c", 2))
    assert found.jobs.select("start", "node").rows() == [(0, "own"), (0, "spot"), (5, "spot")]


def test_a_job_whose_flavor_has_no_nodes_gives_its_quota_back():
    found = replay(node("spot", labels={"pool": "spot"}), *pools(own=2, spot=2), job("a", 2), job("b", 2, 1))
    assert column(found) == {"a": None, "b": None}
    assert column(found, "message")["b"].startswith("on the flavors that it got, it could not start even")


def test_a_preferred_topology_falls_back_on_the_levels_of_the_flavor():
    blocks = {"a": "x", "b": "y", "c": "y"}
    nodes = [
        node(name, cpu, labels={"rack": name, "block": blocks[name]})
        for name, cpu in zip("abc", "322", strict=True)
    ]
    objects = topology("t", "block", "rack"), flavor("f", topologyName="t"), *queue("q", group(f=9))
    gang = job("j", 2, size=2, notes={"kueue.x-k8s.io/podset-preferred-topology": "rack"})
    assert sorted(replay(*nodes, *objects, gang).pods["node"]) == ["b", "c"]


def test_a_job_with_too_many_choices_of_flavors_is_unsupported():
    found = replay(NODE, *pools(**{f"f{at}": 1 for at in range(65)}), job("j", 1))
    assert found.jobs.select("status", "message").rows() == [
        ("Unsupported", "it could get its flavors in more than 64 ways, which is the limit of a replay")
    ]


def test_too_many_choices_in_all_are_refused(monkeypatch):
    monkeypatch.setattr("vsched.engine.replay.admission.flavors.MOST_VARIANTS", 5)
    with pytest.raises(vsched.InputError, match="have 6 choices of flavors in all; a replay takes at most 5"):
        replay(NODE, *pools(own=9, spot=9), job("j", 1, size=3))


def test_flavors_that_change_nothing_are_one_choice():
    names = [f"f{at}" for at in range(65)]
    objects = *map(flavor, names), *queue("q", group(**dict.fromkeys(names, 1)))
    assert column(replay(NODE, *objects, job("a", 1), job("b", 1))) == {"a": 0, "b": 0}


def test_a_running_job_has_its_quota_until_its_last_pod_ends():
    owned = [lone(f"old-{end}", 2, 0, end, jobs.owned_by("Job", "old"), on="n") for end in (3, 7)]
    old = jobs.job("old", 2, {"labels": {LABEL: "q"}}, template=jobs.template(2))
    assert column(replay(NODE, *quotas(), old, *owned, job("new", 1)))["new"] == 7


def test_a_victim_keeps_its_quota():
    waiting = job("victim", 4), job("next", 4, 1), lone("urgent", 4, 5, priorityClassName="high")
    found = replay(node("n"), *quotas(), priority_class("high", 9), *waiting)
    assert column(found) == {"urgent": 5, "victim": 15, "next": 25}


TABLE = {
    "name": ["runs", "gang", "lone", "free", "huge"],
    "cpu": [2, 2, 3, 9, 5],
    "members": [1, 2, 1, 1, 1],
    "queue": ["q", "q", "q", None, "q"],
    "node": ["n", None, None, None, None],
    "created": [0, 1, 2, 3, 4],
    "duration": [5] * 5,
}


@pytest.mark.parametrize("for_replay", [False, True])
def test_the_queue_of_a_table_is_a_local_queue(for_replay):
    found = replay(NODE, *quotas(), table=TABLE, for_replay=for_replay)
    assert column(found) == {"runs": 0, "gang": 5, "lone": 10, "free": 3, "huge": None}
    assert column(found, "status")["huge"] == "OverQuota"


def test_the_rows_of_a_table_cost_no_object_each_and_survive_pickling():
    cluster = vsched.load([NODE, *quotas()], pods=pl.DataFrame(TABLE), for_replay=True)
    assert [each.name for each in cluster.packer.store.jobs] == ["gang"]
    again = pickle.loads(pickle_cluster(cluster, with_manifests=False))
    assert column(vsched.replay(again))["lone"] == 10


@pytest.mark.parametrize("for_replay", [False, True])
def test_a_pod_waits_for_a_resource_quota(for_replay):
    pods = lone("runs", 2, 0, 5, on="n"), lone("a", 2, 1), lone("small", 1, 2), lone("huge", 4, 3)
    found = replay(NODE, quota({"cpu": 3}), *pods, for_replay=for_replay)
    assert column(found) == {"runs": 0, "a": 5, "small": 2, "huge": None}
    assert column(found, "message")["huge"] == (
        "a ResourceQuota can never admit it: exceeded quota: team, "
        "requested: cpu=4, used: cpu=0, limited: cpu=3"
    )


def test_a_resource_quota_counts_a_gang_whole_and_what_the_input_lacks_for_good():
    limit = quota({"pods": 4}) | {"status": {"used": {"pods": 1}}}
    table = {"name": ["a", "gang", "b", "c"], "members": [1, 3, 3, 1], "created": [0, 1, 2, 16]}
    found = replay(NODE, limit, table=table | {"duration": ["5", "5", "never", "5"]})
    assert column(found) == {"a": 0, "gang": 5, "b": 10, "c": None}
    assert column(found, "message")["c"] == (
        "waits for a ResourceQuota: exceeded quota: team, requested: pods=1, used: pods=4, limited: pods=4"
    )


def test_a_resource_quota_holds_only_the_pods_in_its_scope():
    limit = quota({"pods": 1}, scopes=["Terminating"])
    pods = [lone(name, 1, activeDeadlineSeconds=99) for name in "ab"]
    assert column(replay(NODE, limit, *pods, lone("c", 1))) == {"a": 0, "b": 10, "c": 0}


@pytest.mark.parametrize("for_replay", [False, True])
def test_the_claims_that_are_made_for_a_pod_come_and_go_with_it(for_replay):
    supply = (
        devices.device_class(),
        devices.local_slice("n", devices.gpus(4)),
        devices.template("one", devices.exactly()),
    )
    users = [devices.user(name, "one", metadata={"annotations": times(0, 10)}) for name in "ab"]
    limit = quota({"gpu.deviceclass.resource.k8s.io/devices": 1})
    assert column(replay(NODE, *supply, limit, *users, for_replay=for_replay)) == {"a": 0, "b": 10}


@pytest.mark.parametrize(("other_ends", "starts"), [(5, [0, 5]), (20, [0, None])])
def test_the_rest_of_a_gang_that_runs_waits_for_a_resource_quota(other_ends, starts):
    gang = jobs.manifest("PodGroup", "g", version="scheduling.x-k8s.io/v1alpha1", minMember=1)
    member = {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}
    pods = (
        lone("g-0", 1, meta=member, on="n"),
        lone("g-1", 2, meta=member),
        lone("other", 2, 0, other_ends, on="n"),
    )
    found = replay(NODE, quota({"cpu": 3}), gang, *pods, lone("last", 3, 30))
    assert found.pods.filter(job="g")["start"].to_list() == starts
    assert column(found)["last"] == 30


def test_a_job_keeps_kueues_quota_while_it_waits_for_a_resource_quota():
    found = replay(NODE, *quotas(), quota({"cpu": 4}), lone("x", 2), job("a", 3, 1), job("b", 2, 2))
    assert column(found) == {"x": 0, "a": 10, "b": 20}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"preemption": {"reclaimWithinCohort": "Any"}}, "preemption"),
        ({"fairSharing": {"weight": 2}}, "fair sharing"),
    ],
)
def test_what_is_not_modelled_is_said_only_if_a_job_waits(spec, cause):
    objects = NODE, *quotas(2, cohortName="c", **spec), *queue("r", group(f=2), cohortName="c")
    cluster = vsched.load([*objects, job("borrows", 4, to="r"), job("owner", 2, 1)], for_replay=True)
    with pytest.warns(vsched.InputWarning, match=f"model Kueue's {cause}, .* for Job default/owner$"):
        vsched.replay(cluster)
    assert replay(*objects, job("borrows", 4, to="r"), job("owner", 2, 10)).caveats == ()


@pytest.mark.parametrize(("priority", "start"), [({"priorityClassName": "high"}, 2), ({}, 20)])
def test_it_is_said_if_a_job_borrows_what_the_head_of_a_strict_queue_waits_for(priority, start):
    cohort = *quotas(cohortName="c", queueingStrategy="StrictFIFO"), *queue("r", group(f=0), cohortName="c")
    waiting = job("a", 2), job("head", 4, 1), job("borrows", 1, 2, 5, to="r", **priority)
    found = replay(NODE, *cohort, priority_class("high", 9), *waiting)
    assert column(found)["borrows"] == start
    assert any("keeps even jobs of higher priority" in each for each in found.caveats) == bool(priority)


def test_other_things_that_are_not_modelled_are_said():
    def caveats(*objects):
        return "\n".join(replay(NODE, *objects).caveats)

    assert "admission checks" in caveats(*quotas(admissionChecks=["budget"]), job("j", 1))
    shrinks = job("j", 1, size=9, meta={"annotations": {"kueue.x-k8s.io/job-min-parallelism": "2"}})
    assert "partial admission" in caveats(*quotas(), shrinks)
    assert "Kueue would refuse it" in caveats(*quotas((4, 1)), job("j", 1))
    elsewhere = jobs.job("other", 1, {"labels": {LABEL: "q"}}, managedBy="example.com/other")
    assert "uses no quota here (Job default/other)" in caveats(*quotas(), elsewhere, job("j", 1))
    untraced = jobs.workload(meta=jobs.STORED, admitted=True), lone("runs", 1, on="n")
    assert "never ends here (Workload default/wl)" in caveats(
        *jobs.queues(2), *untraced, job("j", 1, to="team")
    )
    assert "no quota applies" in caveats(job("j", 1))
    cohort = *quotas(2, cohortName="c"), *queue("r", group(f=2), cohortName="c")
    assert "in turn" in caveats(*cohort, job("a", 4), job("b", 4), job("c", 4, to="r"))
