"""The disruption budgets that stand in the way of a drain."""

import functools

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import (
    budget,
    deployment,
    owned,
    workload,
    write,
)
from vsched.loading import snapshot
from vsched.synthetic.parts import HOSTNAME

WEB = {"matchLabels": {"app": "web"}}


@pytest.mark.parametrize(
    ("budgets", "spare", "expected"),
    [
        ([budget("b", WEB, 2)], "4", []),
        ([budget("b", WEB, 0)], "4", [("default/b", 0, 2, True)]),
        ([budget("b", {}, 0)], "4", [("default/b", 0, 2, True)]),
        ([budget("b", None, 0), budget("c", {"matchLabels": {"app": "db"}}, 0)], "4", []),
        ([budget("b", WEB, 1)], "4", [("default/b", 1, 2, False)]),
        # The first is replaced and gives its disruption back. The second is evicted, and then stranded.
        ([budget("b", WEB, 1)], "1", [("default/b", 1, 2, False)]),
        ([budget("b", WEB, 1)], "0", [("default/b", 1, 2, True)]),
        ([budget("b", WEB, minAvailable=2)], "4", [("default/b", 0, 2, True)]),
        (
            [budget("b", WEB, 5), budget("c", {}, 5)],
            "4",
            [("default/b", 5, 2, True), ("default/c", 5, 2, True)],
        ),
    ],
)
def test_budgets(budgets, spare, expected):
    cluster = load(
        [node("n1"), node("n2", spare), owned("web-0", on="n1"), owned("web-1", on="n1"), *budgets]
    )
    assert vsched.drain(cluster, nodes="n1").budgets.drop("reason").rows() == expected
    blocking = vsched.drain_each(cluster, nodes="n1").ranking["blocking_budgets"].to_list()
    assert blocking == [[row[0] for row in expected if row[3]]]
    assert vsched.drain(cluster, nodes="n1", lose=True).budgets.is_empty()


def test_the_backlog_is_placed_first_and_counts_for_its_budget():
    objects = [
        node("n1"),
        node("n2"),
        deployment("web", 2),
        pod("big", "9"),
        budget("b", WEB, minAvailable=1),
    ]
    found = vsched.drain(load(objects), nodes="n1")
    assert found.placements["from", "node"].rows() == [("n1", "n2")]
    assert found.budgets.is_empty()


READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
NOT_READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
STORED = {"resourceVersion": "1"}


def web(number, on=None, status=READY, cpu="100m", metadata=STORED, **spec):
    """Return a pod of the ReplicaSet web: pending for a place on n2, or else running."""
    if on is None:
        return owned(f"web-{number}", cpu, nodeSelector={HOSTNAME: "n2"}, **spec)
    return owned(f"web-{number}", cpu, on=on, status=status, metadata=metadata, **spec)


def replica_set(replicas, cpu="100m"):
    return workload("ReplicaSet", "web", cpu, spec={"replicas": replicas}, nodeSelector={HOSTNAME: "n2"})


def stored(spec, healthy, expected, allowed, **more):
    """Return the budget of web as a dump has it."""
    status = {"currentHealthy": healthy, "expectedPods": expected, "disruptionsAllowed": allowed, **more}
    return budget("web", WEB, **spec) | {"status": status}


def allowed_after_backlog(*objects):
    """Return what the budget web allows when a drain of n1 starts.

    A second budget covers the same pods, so that the drain lists web whatever it allows.
    """
    cluster = load([node("n1", "64", "256Gi"), node("n2", "4", "256Gi"), budget("zzz", WEB, 99), *objects])
    return vsched.drain(cluster, nodes="n1").budgets.filter(budget="default/web")["allowed"].item()


@pytest.mark.parametrize("last", [web(3, "n2"), web(3)], ids=["running", "pending"])
@pytest.mark.parametrize("nodes", [["--node", "n1"], ["--each", "node", "--node", "n1"]])
def test_a_pod_that_is_not_ready_blocks_the_drain_whatever_the_backlog_places(run, tmp_path, last, nodes):
    pods = [web(0, "n1"), web(1, "n2", NOT_READY), web(2, "n2"), last]
    path = write(
        tmp_path / "cluster.json", [node("n1"), node("n2"), budget("web", WEB, minAvailable=3), *pods]
    )
    status, out, _ = run("drain", path, *nodes, "--check")
    assert status == 1
    assert "default/web" in out


# Six replicas: four are ready, one is not, and the backlog places one. So five are healthy at the drain.
@pytest.mark.parametrize(
    ("spec", "before", "after"),
    [
        ({"minAvailable": 3}, 1, 2),
        ({"minAvailable": 4}, 0, 1),
        ({"minAvailable": 5}, 0, 0),
        ({"minAvailable": 6}, 0, 0),
        ({"minAvailable": "51%"}, 0, 1),
        ({"minAvailable": "100%"}, 0, 0),
        ({"maxUnavailable": 1}, 0, 0),
        ({"maxUnavailable": 3}, 1, 2),
        ({"maxUnavailable": "17%"}, 0, 1),
        ({"maxUnavailable": "100%"}, 4, 5),
    ],
)
@pytest.mark.parametrize("status", ["none", "whole", "only disruptionsAllowed"])
@pytest.mark.parametrize(
    "last", [[web(5)], [web(5), replica_set(6)], [replica_set(6)]], ids=["pod", "both", "made"]
)
def test_a_placed_pod_adds_one_to_the_healthy(spec, before, after, status, last):
    budgets = {
        "none": budget("web", WEB, **spec),
        "whole": stored(spec, healthy=4, expected=6, allowed=before),
        "only disruptionsAllowed": budget("web", WEB, before, **spec),
    }
    pods = [*(web(number, "n1") for number in range(4)), web(4, "n1", NOT_READY)]
    assert allowed_after_backlog(budgets[status], *pods, *last) == after


@pytest.mark.parametrize(
    "spec", [{"minAvailable": 1}, {"minAvailable": "25%"}, {"maxUnavailable": 3}, {"maxUnavailable": "75%"}]
)
@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    ("victim", "healthy", "more"),
    [
        ({}, 4, {}),
        ({"status": NOT_READY}, 3, {}),
        ({"status": {"phase": "Pending"}}, 3, {}),
        ({"metadata": {**STORED, "deletionTimestamp": "2026-01-01T00:00:00Z"}}, 3, {}),
        ({}, 3, {"disruptedPods": {"web-3": "2026-01-01T00:00:00Z"}}),
    ],
    ids=["ready", "not ready", "starting", "being deleted", "being evicted"],
)
def test_a_victim_of_the_backlog_costs_a_disruption_only_if_it_was_healthy(
    spec, is_stored, victim, healthy, more
):
    own = budget("web", WEB, **spec) | {"status": more}
    if is_stored:
        own = stored(spec, healthy, expected=4, allowed=healthy - 1, **more)
    pods = [
        *(web(number, "n1") for number in range(3)),
        web(3, "n2", cpu="4", nodeSelector={HOSTNAME: "n2"}, **victim),
    ]
    urgent = pod("urgent", "4", priority=9, nodeSelector={HOSTNAME: "n2"})
    assert allowed_after_backlog(own, *pods, urgent) == 2


def test_a_victim_of_the_backlog_that_is_replaced_is_healthy_again():
    pods = [*(web(number, "n1") for number in range(3)), web(3, "n2", cpu="4")]
    urgent = pod("urgent", "4", priority=9, nodeSelector={HOSTNAME: "n2"})
    assert allowed_after_backlog(budget("web", WEB, minAvailable=1), *pods, urgent) == 3


def test_a_pod_that_cannot_be_placed_is_still_expected():
    pods = [web(0, "n1"), web(1, "n1"), web(2)]
    assert allowed_after_backlog(budget("web", WEB, maxUnavailable=2), *pods, replica_set(4, cpu="9")) == 1


def test_a_stored_status_knows_the_replicas_of_a_controller_that_the_input_lacks():
    own = stored({"maxUnavailable": 3}, healthy=2, expected=5, allowed=0)
    assert allowed_after_backlog(own, web(0, "n1"), web(1, "n1"), web(2)) == 1


def test_pods_of_a_surge_are_not_expected():
    own = stored({"maxUnavailable": 1}, healthy=3, expected=3, allowed=1)
    assert allowed_after_backlog(own, *(web(number, "n1") for number in range(3)), web(3)) == 2


@pytest.mark.parametrize(
    ("cpu", "allowed"), [("100m", 1), ("2", 0), ("9", 0)], ids=["all fit", "two", "none"]
)
@pytest.mark.parametrize(
    "own",
    [stored({"maxUnavailable": 1}, 3, 3, 1), budget("web", WEB, 1, maxUnavailable=1)],
    ids=["whole", "part"],
)
def test_scaling_up_raises_what_a_stored_budget_expects(own, cpu, allowed):
    pods = [web(number, "n1") for number in range(3)]
    assert allowed_after_backlog(own, *pods, replica_set(6, cpu)) == allowed


@pytest.mark.parametrize("spec", [{"maxUnavailable": 1}, {"minAvailable": 2}])
def test_a_pod_that_the_input_lacks_is_not_healthy_twice(spec):
    assert allowed_after_backlog(stored(spec, 3, 3, 1), web(0, "n1"), replica_set(3)) == 1


def test_an_eviction_that_the_status_does_not_count_yet():
    own = stored({"minAvailable": 2}, healthy=3, expected=4, allowed=0)
    assert allowed_after_backlog(own, *(web(number, "n1") for number in range(3)), web(3)) == 1


@pytest.mark.parametrize(("spec", "allowed"), [({"maxUnavailable": 1}, 0), ({"minAvailable": 1}, 1)])
@pytest.mark.parametrize("kind", ["Job", None])
def test_pods_whose_owner_has_no_scale_count_only_for_a_whole_min_available(spec, allowed, kind):
    make = functools.partial(owned, kind=kind) if kind else pod
    assert allowed_after_backlog(budget("web", WEB, **spec), make("web-0", on="n1"), make("web-1")) == allowed


def test_a_snapshot_keeps_the_counts_and_who_is_ready(tmp_path):
    objects = [node("n1"), node("n2"), stored({"maxUnavailable": 4}, healthy=2, expected=5, allowed=1)]
    objects += [web(0, "n1"), web(1, "n1"), web(2, "n2", NOT_READY, cpu="4")]
    objects += [pod("urgent", "3", priority=9, nodeSelector={HOSTNAME: "n2"})]
    path = tmp_path / "cluster.parquet"
    path.write_bytes(snapshot([objects], "default", False)[0])
    found = vsched.drain(load(path), nodes="n1")
    assert found.budgets["allowed", "evicted", "blocks"].rows() == [(1, 2, False)]


def test_a_pod_without_a_controller_is_healthy_but_not_expected():
    pods = [web(0, "n1"), web(1, "n1"), pod("web-bare")]
    assert allowed_after_backlog(budget("web", WEB, maxUnavailable=1), *pods) == 2


STARTING = {"phase": "Pending"}
ALWAYS = {"unhealthyPodEvictionPolicy": "AlwaysAllow"}


@pytest.mark.parametrize(
    ("spec", "on_n1", "on_n2", "refused"),
    [
        ({"minAvailable": 1}, [NOT_READY], [], ["web-0"]),
        ({"minAvailable": 1, **ALWAYS}, [NOT_READY], [], []),
        ({"minAvailable": 1}, [NOT_READY], [READY], []),
        ({"minAvailable": 1}, [NOT_READY, READY], [], ["web-1"]),
        ({"minAvailable": 1, **ALWAYS}, [NOT_READY, READY], [], ["web-1"]),
        ({"minAvailable": 0}, [NOT_READY], [], ["web-0"]),
        ({"minAvailable": 5}, [STARTING], [], []),
        ({"minAvailable": 1}, [STARTING, READY], [], []),
        ({"minAvailable": 2}, [STARTING, READY], [], ["web-1"]),
    ],
)
def test_pods_that_are_not_ready(spec, on_n1, on_n2, refused):
    hosts = ["n1"] * len(on_n1) + ["n2"] * len(on_n2)
    pods = [web(number, *each) for number, each in enumerate(zip(hosts, on_n1 + on_n2, strict=True))]
    found = vsched.drain(load([node("n1"), node("n2"), budget("web", WEB, **spec), *pods]), nodes="n1")
    assert (found.refused["name"].to_list(), found.passes) == (refused, not refused)


@pytest.mark.parametrize(("status", "refused"), [(STARTING, 0), (NOT_READY, 1)])
def test_only_a_starting_pod_gets_past_two_budgets(status, refused):
    budgets = [budget(name, WEB, minAvailable=0, **ALWAYS) for name in "ab"]
    found = vsched.drain(load([node("n1"), node("n2"), *budgets, web(0, "n1", status)]), nodes="n1")
    assert found.refused["name"].n_unique() == refused


def test_an_unreplaced_pod_blocks_unlike_ones_if_it_goes_first():
    pods = [web(0, "n1", cpu="3"), web(1, "n1")]
    found = vsched.drain(load([node("n1"), node("n2", "1"), budget("web", WEB, 1), *pods]), nodes="n1")
    assert found.refused["name", "reason"].rows() == [
        ("web-1", "pods that are not replaced use it up, unless they go last")
    ]


def test_a_budget_that_failed_to_sync_allows_nothing_whatever_the_backlog_places():
    own = stored(
        {"maxUnavailable": 2}, 2, 3, 0, conditions=[{"type": "DisruptionAllowed", "reason": "SyncFailed"}]
    )
    assert allowed_after_backlog(own, web(0, "n1"), web(1, "n1"), web(2)) == 0


def test_a_status_of_an_earlier_spec_is_not_trusted():
    own = stored({"minAvailable": 2}, 2, 2, 1, observedGeneration=1)
    own["metadata"]["generation"] = 2
    assert allowed_after_backlog(own, web(0, "n1"), web(1, "n1")) == 0


def test_the_scale_of_an_unknown_controller_is_assumed():
    objects = [
        node("n1"),
        node("n2"),
        budget("web", WEB, maxUnavailable=1),
        owned("web-0", kind="VM", on="n1"),
    ]
    assert any("scale subresource" in each for each in vsched.drain(load(objects), nodes="n1").assumptions)
