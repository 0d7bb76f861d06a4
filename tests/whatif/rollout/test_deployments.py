"""How Deployments roll out."""

import pytest

from tests.engine.builders import node
from tests.whatif.builders import apart, deployment, dumped, limit_range, quota, spread, zoned
from tests.whatif.rollout.parts import changes, ending, nodes, roll, rolling, updated, with_spec
from vsched.controlplane.rolling.deployments import rescale

WEB = deployment("web", 4)


@pytest.mark.parametrize(
    ("strategy", "fewest"),
    [
        ({}, 3),
        (rolling(maxUnavailable=0), 4),
        (rolling(maxSurge=0, maxUnavailable="60%"), 2),
        (rolling(maxSurge=0, maxUnavailable="10%"), 3),
        ({"type": "Recreate"}, 0),
    ],
)
def test_the_strategy_decides_how_few_are_available(strategy, fewest):
    found = roll([*nodes(4), WEB], updated(WEB, strategy=strategy))
    assert ending(found) == ("Complete", 4, 4, fewest)
    assert found.passes
    assert found.placements["status"].to_list() == ["Scheduled"] * 4


def test_a_surge_that_anti_affinity_forbids_is_stuck_until_one_may_be_unavailable():
    edge = deployment("edge", 3, affinity=apart("edge"))
    found = roll([*nodes(3), edge], updated(edge))
    assert ending(found) == ("Stuck", 1, 3, 3)
    assert not found.passes
    pod, message = found.workloads["pod", "message"].row(0)
    assert found.placements["name", "status"].rows() == [(pod, "Unschedulable")]
    assert "3 node(s) didn't match pod anti-affinity rules" in message
    assert found.remedies["change", "fewest_available"].rows() == [("maxUnavailable: 1", 2)]
    assert roll([*nodes(3), edge], updated(edge, strategy=rolling(maxUnavailable=1))).passes


def test_a_request_that_no_node_has_gets_a_smaller_one_that_finishes():
    found = roll([*nodes(5), WEB], updated(WEB, "64"))
    assert ending(found) == ("Stuck", 2, 3, 3)
    (change,) = changes(found)
    assert change.startswith("requests.cpu: 2 for container")
    assert roll([*nodes(5), WEB], updated(WEB, "2")).passes


def test_a_quota_counts_the_surge():
    web = deployment("web", 2)
    found = roll([*nodes(3), web, quota({"pods": "2"})], updated(web))
    assert ending(found) == ("Stuck", 0, 2, 2)
    assert "is refused: exceeded quota: team" in found.workloads["message"][0]
    assert changes(found) == ["maxUnavailable: 1"]
    assert roll([*nodes(3), web, quota({"pods": "2"})], updated(web), quota({"pods": "3"})).passes
    assert not roll([*nodes(3), web], updated(web), quota({"pods": "2"})).passes


def test_a_limit_range_of_the_release_applies_to_its_pods():
    found = roll([*nodes(4), WEB], updated(WEB), limit_range(min={"cpu": "1500m"}))
    assert "minimum cpu usage per Container is 1500m" in found.workloads["message"][0]


def test_a_paused_deployment_scales_and_does_not_roll():
    found = roll([*nodes(4), WEB], updated(WEB, paused=True, replicas=6))
    assert ending(found) == ("Stuck", 0, 6, 4)
    assert changes(found) == ["paused: false"]


def test_the_same_manifest_is_unchanged_even_with_pods_pending():
    found = roll([*nodes(1), WEB], WEB)
    assert ending(found) == ("Unchanged", 4, 2, 2)
    assert found.passes
    assert "as before" in found.workloads["message"][0]


def test_a_field_that_scheduling_does_not_read_starts_a_rollout():
    release = with_spec(
        WEB,
        template=WEB["spec"]["template"]
        | {"metadata": {"labels": {"app": "web"}, "annotations": {"checksum": "2"}}},
    )
    assert ending(roll([*nodes(4), WEB], release)) == ("Complete", 4, 4, 3)


def test_a_deleted_pod_does_not_count_for_spread():
    web = deployment("web", 2, topologySpreadConstraints=spread("web"))
    found = roll(
        [zoned("a", "a"), zoned("b", "b"), web], updated(web, strategy=rolling(maxSurge=0, maxUnavailable=1))
    )
    assert sorted(found.placements["node"]) == ["a", "b"]


def _left_after_scaling_down(*pods):
    """Scale a dumped Deployment down by one pod, and return the CPUs that are then requested on each node."""
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app", "controller": True}
    app = deployment("app", len(pods))
    replica_set = app | {"kind": "ReplicaSet", "metadata": {"name": "web", "ownerReferences": [owner]}}
    found = roll([node("a"), node("b"), app, replica_set, *pods], with_spec(app, replicas=len(pods) - 1))
    return [each // 1000 for each in found.utilisation.filter(resource="cpu")["after"]]


@pytest.mark.filterwarnings("ignore:the template changes")
def test_scaling_down_takes_the_unready_then_the_cheapest_then_the_crowded_then_the_newest():
    crowded = dumped("web-1", on="a"), dumped("web-2", on="a")
    cheap = {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-5"}}
    assert _left_after_scaling_down(*crowded, dumped("web-3", on="b")) == [1, 1]
    assert _left_after_scaling_down(*crowded, dumped("web-3", on="b", metadata=cheap)) == [2, 0]
    assert _left_after_scaling_down(
        dumped("web-1", on="a", metadata=cheap), dumped("web-3", on="b", ready=False)
    ) == [1, 0]
    new, old = ({"creationTimestamp": f"{year}-01-01T00:00:00Z"} for year in (2025, 2020))
    assert _left_after_scaling_down(
        dumped("web-1", on="a", metadata=new), dumped("web-3", on="b", metadata=old)
    ) == [0, 1]


@pytest.mark.filterwarnings("ignore:the template changes")
@pytest.mark.parametrize(
    ("older", "left"), [("2025-01-09T23:59:00Z", [1, 0]), ("2025-01-01T00:00:00Z", [0, 1])]
)
def test_of_pods_of_much_the_same_age_the_one_with_the_lower_uid_goes(older, left):
    new, old = (
        {"creationTimestamp": "2025-01-10T00:00:00Z", "uid": "f"},
        {"creationTimestamp": older, "uid": "0"},
    )
    pods = dumped("web-1", on="a", metadata=new), dumped("web-3", on="b", metadata=old)
    assert _left_after_scaling_down(*pods) == left


def test_replica_sets_share_a_change_of_replicas_in_proportion():
    assert rescale([8, 5], desired=15, most=18, most_before=13) == [11, 7]
    assert rescale([0, 3, 0], desired=5, most=7, most_before=4) == [0, 5, 0]
    assert rescale([8, 5], desired=0, most=3, most_before=13) == [0, 0]
