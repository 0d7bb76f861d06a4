"""New nodes bring their devices."""

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import deployment, owned, workload
from tests.whatif.device_builders import (
    device,
    device_class,
    devices,
    given,
    host,
    made_from,
    outcome,
    random_cluster,
    request,
    running,
    selecting,
    template,
)
from vsched.objects.store import Store
from vsched.synthetic.parts import HOSTNAME, node_selector
from vsched.whatif.size.node_types import node_types
from vsched.whatif.size.scale_up import ScaleUp

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

GPUS = [device_class(), template("one"), template("two", request(2))]


def new_nodes(count, gpus):
    return [each for at in range(count) for each in host(f"big-new-{at + 1:04d}", gpus)]


def sized(objects, version=None, **options):
    return vsched.size(load(objects, kubernetes_version=version), threads=1, **options)


@pytest.mark.parametrize("seed", range(4))
def test_the_answer_is_the_fewest_nodes_that_do_as_well_when_added_by_hand(seed):
    objects = random_cluster(seed, nodes=2, pods=30)
    found = sized(objects, types=host("big", 4))
    count = found.types["nodes"].item()
    by_hand = [outcome(objects + new_nodes(each, 4)) for each in range(count + 2)]
    assert given(found.outcomes["big"].placements) == by_hand[count]
    placed = [sum(bool(where) for where, _ in each.values()) for each in by_hand]
    assert placed.index(max(placed)) == count > 0


@pytest.mark.parametrize("seed", range(4))
def test_the_lower_bound_is_never_above_the_pods_that_are_left(seed):
    backlog = [each for each in random_cluster(seed, pods=60) if each["kind"] == "Pod"][8:]
    cluster = load(running(random_cluster(seed, nodes=2, pods=8)) + backlog)
    (like,) = node_types(cluster.packer.store, Store(), ["n0"], [])
    scale_up = ScaleUp(cluster.copy(), like, None, None)
    for count in range(8):
        (trial,) = scale_up.trials([(count,)])
        assert scale_up.least_shortfall(count)[0] <= trial.shortfall[0]


def test_the_lower_bound_counts_free_devices():
    dump = running([*GPUS, *host("n1", 4), owned("old-0", **made_from("two"))])
    cluster = load([*dump, deployment("web", 9, "1m", "1Mi", **made_from("two"))])
    scale_up = ScaleUp(cluster.copy(), node_types(cluster.packer.store, Store(), ["n1"], [])[0], None, None)
    scale_up.trials([(0,)])
    assert [scale_up.least_shortfall(count)[0] for count in range(1, 6)] == [6, 4, 2, 0, 0]


@pytest.mark.parametrize(
    "slices",
    [
        [devices("n1", 2)],
        [devices("n1", 1, pool="left"), devices("n1", 1, pool="right")],
        [devices("n1", 2, slices=3)],
        [
            devices("n1", 2, pool="rack", slices=2),
            devices("n2", [device("far")], pool="rack", slices=2, name="far"),
        ],
        [devices(None, 2, nodeSelector=node_selector(HOSTNAME, "In", "n1"))],
        [
            devices(
                None,
                [device(name, nodeName=where) for name, where in zip("abc", ["n1", "n2", "n1"], strict=True)],
                allNodes=None,
                perDeviceNodeSelection=True,
            )
        ],
        [
            devices("n1", 2),
            devices("n1", 5, name="stale")
            | {"spec": devices("n1", 5)["spec"] | {"pool": {"name": "n1", "resourceSliceCount": 1}}},
        ],
    ],
    ids=[
        "one pool",
        "two pools",
        "incomplete",
        "a pool of two nodes",
        "by hostname",
        "by device",
        "two generations",
    ],
)
def test_a_new_node_gets_the_devices_that_its_model_alone_reaches(slices):
    objects = [
        *GPUS,
        node("n1", "0"),
        node("n2", "0"),
        *slices,
        deployment("web", 4, "0", "0", **made_from("two")),
    ]
    found = sized(objects, "1.36", like="n1").outcomes["n1"]
    new = found.utilisation.filter(node="n1-new-0001", resource="deviceclass.resource.kubernetes.io/gpu")
    assert new["allocatable", "after"].row(0) == (2, 2)
    assert found.summary.scheduled == 4


def test_new_nodes_have_counters_of_their_own():
    def part(name, amount):
        return device(
            name, consumesCounters=[{"counterSet": "card", "counters": {"memory": {"value": amount}}}]
        )

    counters = [{"name": "card", "counters": {"memory": {"value": "2"}}}]
    slices = [
        devices("n1", [], slices=2, name="counters", sharedCounters=counters),
        devices("n1", [part("left", "1"), part("right", "1"), part("whole", "2")], slices=2),
    ]
    found = sized(
        [*GPUS, node("n1", "16"), *slices, deployment("web", 6, **made_from("one"))], "1.36", like="n1"
    )
    assert found.types["nodes", "unplaced"].row(0) == (2, 0)


def test_devices_that_all_nodes_reach_are_not_multiplied():
    objects = [
        device_class("nic"),
        devices(None, 3, "nic"),
        template("nic", request(of="nic")),
        node("n1", "1"),
    ]
    found = sized([*objects, deployment("web", 5, **made_from("nic"))], like="n1")
    assert found.types["nodes", "unplaced"].row(0) == (2, 2)
    assert "request own/nic wants 1 device of class nic: 3 match, 0 free" in found.unplaced["message"][0]


def test_each_pod_that_fits_no_new_node_has_its_own_reason():
    odd = template("odd", request(selectors=selecting("device.attributes['gpu.io'].pair > 7")))
    pods = [pod("a", **made_from("two")), pod("b", **made_from("odd"))]
    first, second = sized([*GPUS, odd, node("n1"), *pods], types=host("big", 1)).unplaced["message"]
    assert first == (
        "On a new node: cannot allocate all claims "
        "(request own/gpu wants 2 devices of class gpu: 1 matches, 1 free)."
    )
    assert "0 of the node's 1 match" in second


def test_slices_go_with_their_type_and_a_type_without_any_is_named():
    types = [*host("big", 4), *host("small", 1), node("plain"), devices(None, 1, "nic")]
    found = sized([*GPUS, node("n1"), deployment("web", 4, **made_from("one"))], types=types)
    assert found.types["type", "nodes", "unplaced"].rows() == [
        ("big", 1, 0),
        ("small", 4, 0),
        ("plain", 0, 4),
    ]
    unused, missing = found.warnings
    assert unused.endswith("1 ResourceSlice")
    assert missing.startswith("node type plain: it has no ResourceSlice")


def test_a_lone_type_takes_the_slices_of_another_node():
    found = sized(
        [*GPUS, node("n1"), deployment("web", 4, **made_from("one"))], types=[node("big"), devices("n9", 2)]
    )
    assert (found.types["nodes"].item(), found.warnings) == (2, ())


def test_the_taints_of_the_models_devices_are_copied_with_a_warning():
    broken = device("broken", taints=[{"key": "unhealthy", "effect": "NoSchedule"}])
    found = sized(
        [*GPUS, *host("n1", [broken, device("fine")]), deployment("web", 3, **made_from("one"))],
        "1.36",
        like="n1",
    )
    assert found.types["nodes"].item() == 2
    assert "taints of its devices broken" in found.warnings[0]


@pytest.mark.parametrize("has_template", [True, False])
def test_daemon_pods_take_their_devices_first(has_template):
    dump = running([*GPUS, *host("n1", 2), owned("agent-0", kind="DaemonSet", **made_from("one"))])
    daemon_set = [workload("DaemonSet", "agent", **made_from("one"))] * has_template
    found = sized([*dump, *daemon_set, deployment("web", 3, **made_from("one"))], like="n1")
    assert found.types["nodes", "unplaced", "daemon_pods", "unplaced_daemon_pods"].row(0) == (2, 0, 2, 0)


def test_new_devices_serve_an_extended_resource():
    web = deployment("web", 3, container={"resources": {"limits": {"example.com/gpu": "2"}}})
    found = sized(
        [device_class(extendedResourceName="example.com/gpu"), node("n1"), web], "1.36", types=host("big", 4)
    )
    assert found.types["nodes", "unplaced"].row(0) == (2, 0)


def test_an_ordered_stateful_set_gets_nodes_for_all_its_pods():
    db = workload("StatefulSet", "db", spec={"replicas": 5}, **made_from("two"))
    assert sized([*GPUS, *host("n1", 4), db], like="n1").types["nodes", "unplaced"].row(0) == (2, 0)
