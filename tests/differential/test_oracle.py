"""The oracle makes the real kube-scheduler follow the rules of a batch."""

from pathlib import Path

import pytest

from bench.differential.generator.names import HOSTNAME, ZONE, manifest
from bench.differential.generator.node_rules import REQUIRED
from bench.differential.oracle import UnrecordableError, record
from bench.differential.recording import Recording

HIGH = manifest("PriorityClass", "high", value=100)


def node(name, cpu):
    obj = manifest("Node", name, status={"capacity": {"cpu": str(cpu), "memory": "8Gi", "pods": "110"}})
    obj["metadata"]["labels"] = {HOSTNAME: name, ZONE: "a"}
    return obj


def pod(name, cpu, status=None, **spec):
    containers = [{"name": "main", "image": "app", "resources": {"requests": {"cpu": str(cpu)}}}]
    obj = manifest("Pod", name, "default", spec={"containers": containers, **spec}, status=status or {})
    obj["metadata"]["labels"] = {"name": name}
    return obj


def decide(plane, *objects):
    return {each.pod.removeprefix("default/"): each for each in record(plane, list(objects), {}).decisions}


@pytest.mark.parametrize(
    "name",
    [
        "rule-retry-rounds",
        "reported-preemption-pdb",
        "rule-volume-static-matching",
        "devices-deallocation",
        "devices-missing-objects",
        "devices-victims-release-devices",
    ],
)
def test_reproduces_what_another_recorder_saw_with_real_controllers(control_plane, name):
    case = Recording.read(Path(__file__).parent / "cases" / name)
    decisions = record(control_plane, case.objects, case.config).decisions
    for decision in decisions:
        decision.volumes = None  # which that recorder did not keep
    assert decisions == case.decisions


def test_ties_in_preemption_go_by_name(control_plane):
    running = [pod(f"{name}-on-{host}", 1, nodeName=host) for host in ("n2", "n10", "n3") for name in "ba"]
    nodes = [node(name, 2) for name in ("n2", "n10", "n3")]
    decision = decide(control_plane, HIGH, *nodes, *running, pod("new", 1, priorityClassName="high"))["new"]
    assert (decision.node, decision.victims) == ("n10", ["default/b-on-n10"])


def test_a_nomination_holds_room_before_its_turn(control_plane):
    decisions = decide(
        control_plane, node("n1", 1), pod("first", 1), pod("nominee", 1, {"nominatedNodeName": "n1"})
    )
    assert (decisions["first"].node, decisions["nominee"].node) == (None, "n1")


def test_a_pod_displaced_in_the_batch_is_no_victim_and_goes_round_again(control_plane):
    near_friend = {"labelSelector": {"matchLabels": {"name": "friend"}}, "topologyKey": ZONE}
    decisions = decide(
        control_plane,
        HIGH,
        node("n1", 4),
        node("n2", 2),
        pod("late", 4, priorityClassName="high", affinity={"podAffinity": {REQUIRED: [near_friend]}}),
        pod("filler", 1),
        pod("friend", 1, nodeSelector={HOSTNAME: "n2"}),
    )
    assert (decisions["late"].node, decisions["late"].victims) == ("n1", [])
    assert (decisions["filler"].node, decisions["filler"].displaced) == ("n2", 1)


def test_a_provisioned_claim_pins_later_pods(control_plane):
    spec = {
        "storageClassName": "disk",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    decisions = decide(
        control_plane,
        node("n1", 4),
        node("n2", 4),
        manifest(
            "StorageClass", "disk", provisioner="disk.example", volumeBindingMode="WaitForFirstConsumer"
        ),
        manifest("PersistentVolumeClaim", "data", "default", spec=spec),
        pod("first", 1, volumes=volumes),
        pod("second", 1, volumes=volumes),
    )
    assert [(each.node, each.volumes) for each in decisions.values()] == [("n1", {"data": None})] * 2


def test_a_random_draw_of_candidates_is_refused(control_plane):
    args = {"minCandidateNodesPercentage": 10, "minCandidateNodesAbsolute": 1}
    config = {"profiles": [{"pluginConfig": [{"name": "DefaultPreemption", "args": args}]}]}
    with pytest.raises(UnrecordableError, match="at random"):
        record(control_plane, [node("n1", 1), node("n2", 1)], config)
