"""What a disruption budget allows when it is loaded, and once pods are placed and evicted."""

import pytest

from tests.objects.manifests import load, manifest, node, owned, pod, workload
from vsched.controlplane.disruption import budget_counts
from vsched.objects.policies import PodDisruptionBudget

NODES = [node("a"), node("b")]


@pytest.mark.parametrize(
    ("spec", "status", "allowed"),
    [
        ({"minAvailable": 1}, None, 2),
        ({"minAvailable": "30%"}, None, 1),
        ({"maxUnavailable": 1}, None, 0),
        ({"maxUnavailable": "75%"}, {}, 2),
        ({"minAvailable": 1}, {"disruptionsAllowed": 0}, 0),
    ],
)
def test_a_budget_without_status_is_computed(spec, status, allowed):
    pods = [pod(f"p{n}", owned("ReplicaSet", "web", app="web"), nodeName="a") for n in range(3)]
    spec = spec | {"selector": {"matchLabels": {"app": "web"}}}
    budget = manifest("PodDisruptionBudget", "web", "policy/v1", spec=spec, status=status)
    cluster, _ = load(NODES, pods, budget, workload("ReplicaSet", "web", replicas=4))
    assert cluster.catalog.budgets.array["allowed"].tolist() == [allowed]


@pytest.mark.parametrize(
    ("placed_pods", "evicted", "allowed"),
    [
        (0, [], 2),
        (2, [], 4),
        (0, ["ready-0"], 1),
        (0, ["unready"], 2),
        (1, ["ready-0", "ready-1", "unready"], 1),
        (0, ["ready-0", "ready-1", "ready-2"], 0),
    ],
)
@pytest.mark.parametrize("status", [None, {"currentHealthy": 3, "expectedPods": 4, "disruptionsAllowed": 2}])
def test_placing_and_evicting_change_the_healthy_count(placed_pods, evicted, allowed, status):
    meta = owned("ReplicaSet", "web", app="web")
    pods = [pod(f"ready-{number}", meta, nodeName="a") for number in range(3)]
    pods.append(pod("unready", meta, {"conditions": [{"type": "Ready", "status": "False"}]}, nodeName="a"))
    spec = {"maxUnavailable": 3, "selector": {"matchLabels": {"app": "web"}}}
    cluster, _ = load(
        NODES, pods, manifest("PodDisruptionBudget", "web", "policy/v1", spec=spec, status=status)
    )
    budget = cluster.packer.store[PodDisruptionBudget]["default", "web"]
    assert budget_counts(budget, placed_pods, evicted).allowed == allowed
