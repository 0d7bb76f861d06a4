"""The rules of a replay, each on a few jobs."""

import numpy as np
import pytest

import vsched
from bench.differential.generator import random_cluster
from tests.controlplane.jobs.builders import manifest, template
from tests.engine.builders import load, node, pod, profiles
from tests.engine.job_builders import gang
from tests.engine.replay.test_all_plugins import case
from tests.engine.replay.traces import runs_of
from vsched.engine import memory as engine_memory
from vsched.engine.replay import memory
from vsched.engine.replay.times import Trace
from vsched.framework import Plugin, Unschedulable
from vsched.objects.times import NEVER
from vsched.synthetic.parts import HOSTNAME, timestamp

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ORDERS = ["greedy", "fifo", "backfill"]
pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")


def timed(objects, arrival, duration):
    for each in objects if isinstance(objects, list) else [objects]:
        each["metadata"] = each["metadata"] | {"creationTimestamp": timestamp(arrival)}
        if each["kind"] == "Pod":
            each["metadata"]["annotations"] = {"vsched/duration": str(duration)}
    return objects


def job(name, cpu, arrival, duration, **fields):
    return timed(pod(name, str(cpu), **fields), arrival, duration)


def replay(*objects, **options):
    """Return the jobs by name, with times counted from the beginning."""
    found = vsched.replay(load(list(objects)), **options)
    rows = {row["name"]: row for row in found.jobs.to_dicts()}
    for row in rows.values():
        row["start"] = row["start"] and row["start"] - found.summary.begin
    return rows


def starts(*objects, **options):
    return {name: row["start"] for name, row in replay(*objects, **options).items()}


def near(app, kind="podAffinity"):
    return {kind: {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOSTNAME}]}}


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("greedy", {"a": 0, "big": 32, "long": 2, "short": 10}),
        ("fifo", {"a": 0, "big": 10, "long": 15, "short": 15}),
        ("backfill", {"a": 0, "big": 10, "long": 15, "short": 3}),
    ],
)
def test_the_three_orders(order, expected):
    jobs = job("a", 3, 0, 10), job("big", 4, 1, 5), job("long", 1, 2, 30), job("short", 1, 3, 7)
    assert starts(node("n"), *jobs, order=order) == expected


def test_backfill_looks_only_as_deep_as_it_is_told():
    jobs = job("a", 3, 0, 10), job("big", 4, 1, 5), job("large", 4, 2, 5), job("short", 1, 3, 7)
    assert starts(node("n"), *jobs, order="backfill", depth=3)["short"] == 3
    assert starts(node("n"), *jobs, order="backfill", depth=2)["short"] == 20


def test_a_long_job_is_backfilled_on_a_node_that_the_head_does_not_need():
    running = (
        job("a", 1, 0, 10, nodeSelector={HOSTNAME: "m"}),
        job("b", 3, 0, 99, nodeSelector={HOSTNAME: "n"}),
    )
    rows = replay(
        node("m"), node("n"), *running, job("big", 4, 1, 5), job("long", 1, 2, 50), order="backfill"
    )
    assert (rows["big"]["start"], rows["long"]["start"], rows["long"]["node"]) == (10, 2, "n")


def test_a_job_that_would_repel_the_head_is_not_backfilled():
    jobs = (
        job("a", 2, 0, 10),
        job("big", 3, 1, 5),
        job("foe", 1, 2, 50, affinity=near("big", "podAntiAffinity")),
    )
    assert starts(node("n"), *jobs, job("other", 1, 3, 50), order="backfill") == {
        "a": 0,
        "big": 10,
        "foe": 15,
        "other": 3,
    }


@pytest.mark.parametrize("order", ORDERS)
def test_a_job_that_cannot_start_holds_up_nothing(order):
    huge = timed(gang("many", 5, [None] * 5), 0, 1)
    rows = replay(node("n"), job("huge", 5, 0, 1), *huge, job("next", 1, 1, 1), order=order)
    assert (rows["huge"]["start"], rows["many"]["start"], rows["next"]["start"]) == (None, None, 1)
    assert rows["huge"]["message"].startswith(
        "it could not start even on the empty cluster: 0/1 nodes are available: 1 Insufficient cpu."
    )
    assert "empty cluster" in rows["many"]["message"]


@pytest.mark.parametrize("order", ORDERS)
def test_a_job_that_needs_another_starts_once_that_has(order):
    jobs = job("follower", 1, 0, 1, affinity=near("leader")), job("leader", 1, 5, 1)
    assert starts(node("n"), *jobs, order=order) == {"follower": 5, "leader": 5}


def test_no_other_job_can_help_one_that_is_too_large():
    (row,) = replay(node("n"), job("huge", 5, 0, 1, affinity=near("leader"))).values()
    assert row["message"].startswith("it could not start even on the empty cluster")


def test_jobs_behind_one_that_waits_for_ever_say_so():
    jobs = job("endless", 3, 0, "never"), job("big", 2, 1, 1), job("small", 1, 2, 1)
    rows = replay(node("n"), *jobs, order="fifo")
    assert "it still waits when all jobs that end have ended: 0/1 nodes" in rows["big"]["message"]
    assert "it waits behind default/big, which never starts" in rows["small"]["message"]
    assert starts(node("n"), *jobs, order="backfill")["small"] == 2


@pytest.mark.parametrize("order", ORDERS)
def test_a_gang_that_loses_one_member_loses_all_its_work_and_keeps_its_place(order):
    victim, later = timed(gang("low", 2, [None] * 2, 4), 0, 10), timed(gang("later", 2, [None] * 2, 4), 1, 10)
    rows = replay(node("m"), node("n"), *victim, *later, job("high", 1, 4, 3, priority=9), order=order)
    found = {name: (row["start"], row["preemptions"]) for name, row in rows.items()}
    assert found == {"low": (7, 1), "later": (17, 0), "high": (4, 0)}


def test_preemption_takes_the_job_that_started_last():
    rows = replay(
        node("m"), node("n"), job("z", 4, 0, 9), job("a", 4, 1, 9), job("high", 4, 2, 1, priority=9)
    )
    assert (rows["z"]["preemptions"], rows["a"]["preemptions"]) == (0, 1)


def test_a_gang_with_spare_members_gains_them_later_and_ends_as_one():
    found = vsched.replay(load([node("n"), job("a", 2, 0, 5), *timed(gang("g", 1, [None] * 3, 2), 1, 10)]))
    pods = found.pods.filter(job="g")
    begin = found.summary.begin
    assert (pods["start"] - begin).to_list() == [1, 5, None]
    assert (pods["end"] - begin).to_list() == [11, 11, None]


def test_gangs_that_could_evict_each_other_for_ever_do_not():
    def mixed(name):
        group, high, low = timed(gang(name, 2, [None] * 2, 2), 0, "never")
        high["spec"]["priority"] = 9
        return group, high, low

    rows = replay(node("n", "6"), *mixed("a"), *mixed("b"), *mixed("c"))
    assert sorted(row["status"] for row in rows.values()) == ["Running", "Unschedulable", "Unschedulable"]


def test_a_stateful_set_whose_pods_start_out_of_order_is_named():
    template = {"metadata": {"labels": {"app": "db"}}, "spec": pod("db")["spec"]}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "db"}}, "template": template}
    database = {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec}
    foe = near("db", "podAntiAffinity")
    term = foe["podAntiAffinity"][REQUIRED][0]
    term["labelSelector"] = {"matchLabels": {"statefulset.kubernetes.io/pod-name": "db-0"}}
    with pytest.warns(vsched.InputWarning, match="would not have been made yet: StatefulSet default/db"):
        replay(node("n"), job("foe", 1, 0, 5, on="n", affinity=foe), database)


def test_a_nominated_pod_holds_its_room():
    nominee = job("nominee", 4, 0, 5, status={"nominatedNodeName": "n"})
    assert starts(node("n"), job("first", 4, 0, 5), nominee) == {"first": 5, "nominee": 0}


class Licence(Plugin):
    holder = None

    def reserve(self, pod, node):
        if self.holder is not None:
            raise Unschedulable("no licence is free")
        self.holder = pod

    def unreserve(self, pod, node):
        self.holder = None if self.holder == pod else self.holder


@pytest.mark.parametrize("order", ORDERS)
def test_a_plugin_in_python_keeps_what_it_reserved_until_the_job_ends(order):
    jobs = job("a", 1, 0, 5), job("b", 1, 1, 5), job("c", 1, 2, 1)
    assert starts(node("n"), *jobs, plugins=[Licence()], order=order) == {"a": 0, "b": 5, "c": 10}


def test_a_plugin_in_python_can_sort_the_queue_and_filter():
    class LastNameFirst(Plugin):
        reads = ("name",)

        def queue_sort(self, pod):
            return -ord(pod.name)

        def filter(self, pod, nodes):
            return (nodes.names == "n") & (pod.name != "c")

    jobs = [job(name, 4, 0, 5) for name in "abcd"]
    found = starts(node("m"), node("n"), *jobs, plugins=[LastNameFirst()])
    assert found == {"a": 10, "b": 5, "c": None, "d": 0}


def test_a_plugin_that_permits_is_refused():
    class Waits(Plugin):
        def permit(self, pod, node):
            return None

    with pytest.raises(vsched.ConfigError, match="does not run the extension point permit, which Waits has"):
        replay(node("n"), job("a", 1, 0, 1), plugins=[Waits()])


@pytest.mark.parametrize("seed", range(8))
def test_jobs_that_arrive_together_and_never_end_go_where_a_batch_puts_them(seed):
    objects, config = random_cluster(seed)
    objects = [each for each in objects if each["kind"] != "Pod" or "nodeName" not in each["spec"]]
    cluster, config = load(objects), profiles(config)
    rows = cluster.catalog.pods.array
    ages = np.unique(rows["created"], return_inverse=True)[1]
    runs, preemptions = runs_of(cluster, config, Trace(len(rows), ages, np.full(len(rows), NEVER), ages))
    placed = vsched.schedule(cluster, config).placements.drop_nulls("node")
    expected = {
        f"{namespace}/{name}": host for namespace, name, host in placed["namespace", "name", "node"].rows()
    }
    assert {name: run[2] for name, run in runs.items()} == expected
    assert not preemptions


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("kind", "seed"), [("gangs", 1), ("devices", 8), ("racks", 13)])
def test_the_answer_is_the_same_however_often_the_buffers_run_out(kind, seed, order, monkeypatch):
    cluster, config, trace = case(kind, seed)
    expected = runs_of(cluster, config, trace, order=order)
    returns = []

    def grow_by_little(s, c, spare):
        engine_memory.grow_buffers(s, spare * s.entries_per_pod)
        returns.append(spare)
        needed = s.entries_per_pod * (4 * (s.nodes.most_pods + 2) + spare)
        s.undo_log.changes = np.zeros(needed, s.undo_log.changes.dtype) if c.round else s.undo_log.changes
        c.lost_runs = np.resize(c.lost_runs, c.lost_count + spare)

    monkeypatch.setattr(memory, "grow_buffers", grow_by_little)
    monkeypatch.setattr(memory, "size_queue", with_short_undo_log(memory.size_queue))
    assert runs_of(cluster, config, trace, order=order) == expected
    assert returns


def with_short_undo_log(size_queue):
    def shortened(s, c):
        size_queue(s, c)
        if c.described:
            s.undo_log.changes = s.undo_log.changes[:1].copy()

    return shortened


@pytest.mark.parametrize("order", ORDERS)
def test_a_gang_has_the_place_of_its_first_member(order):
    members = timed(gang("g", 2, [None] * 2, 2), 1, 10)
    timed(members[-1], 5, 10)
    found = starts(node("n"), job("a", 4, 0, 10), *members, job("b", 4, 3, 10), order=order)
    assert found == {"a": 0, "g": 10, "b": 20}


def test_a_gang_whose_spare_member_comes_late_is_named():
    members = timed(gang("g", 2, [None] * 3), 0, 10)
    timed(members[-1], 500, 10)
    with pytest.warns(vsched.InputWarning, match="although it has its minimum earlier: default/g"):
        replay(node("n"), *members)


@pytest.mark.parametrize("order", ORDERS)
def test_the_empty_cluster_has_the_pods_of_a_daemon_set_that_is_yet_to_be_applied(order):
    daemons = manifest("DaemonSet", version="apps/v1", template=template(labels={"a": "b"}))
    found = replay(node("n"), daemons, job("whole", 4, 0, 10), job("rest", 3, 1, 10), order=order)
    assert {name: row["start"] for name, row in found.items()} == {"whole": None, "rest": 1}
    assert found["whole"]["message"].startswith("it could not start even on the empty cluster")
