"""Explanations of pods with claims. Each suggested change is also made in the input, and scheduled afresh."""

import io

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import owned, quota
from tests.whatif.device_builders import (
    claim,
    device,
    device_class,
    devices,
    host,
    made_from,
    outcome,
    request,
    running,
    selecting,
    sharing,
    template,
)
from vsched.report.explanation import as_document, write_table
from vsched.synthetic.parts import POD_GROUP, pod_group

PAIRED = [{"matchAttribute": "gpu.io/pair"}]
FIRST_PAIR = "device.attributes['gpu.io'].pair == 0"
BROKEN = device("broken", taints=[{"key": "unhealthy", "effect": "NoSchedule"}])
P = pod("p", **made_from("wish"))


def explained(objects, version="1.36"):
    return vsched.explain(load([device_class(), *objects], kubernetes_version=version), "p")


def details(found, name="n1"):
    return [each["detail"] for each in found.nodes.filter(node=name)["failures"].item()]


def changes(found):
    return {change.description: change.node for change in found.changes}


def holder(name, **fields):
    return pod(name, **made_from("one"), **fields)


def test_each_node_says_how_many_devices_match_and_are_free():
    nodes = [*host("n1", 4), *host("n2", 1), node("n3")]
    wish = template("wish", request(2, selectors=selecting(FIRST_PAIR)))
    found = explained([*nodes, template("one"), wish, holder("early"), P])
    start = "request own/gpu wants 2 devices of class gpu: "
    assert found.groups.rows() == [
        (
            ["too few free devices for own/gpu"],
            ["n1"],
            [f"{start}2 of the node's 4 match, 1 free, 1 in use (held by default/early)"],
        ),
        (
            ["too few matching devices for own/gpu"],
            ["n2", "n3"],
            [f"{start}1 matches, 1 free", f"{start}the node has none"],
        ),
    ]
    assert {each["reason"] for each in found.nodes["failures"].explode()} == {"cannot allocate all claims"}


def partition(name, amount):
    return device(name, consumesCounters=[{"counterSet": "card", "counters": {"memory": {"value": amount}}}])


def card(*parts):
    counters = [{"name": "card", "counters": {"memory": {"value": "2"}}}]
    return [devices("n1", [], slices=2, name="card", sharedCounters=counters), devices("n1", parts, slices=2)]


SHARED = device("shared", allowMultipleAllocations=True, capacity={"memory": {"value": "4"}})


@pytest.mark.parametrize(
    ("objects", "wish", "ending"),
    [
        ([devices("n1", [BROKEN])], template("wish"), "0 free, 1 with a taint that it does not tolerate"),
        (
            [devices("n1", 4)],
            template("wish", request(3), constraints=PAIRED),
            "4 free, and matchAttribute gpu.io/pair leaves 2",
        ),
        (
            [devices("n1", 2)],
            template("wish", request(2), constraints=[{"distinctAttribute": "gpu.io/pair"}]),
            "distinctAttribute gpu.io/pair leaves 1",
        ),
        (
            [devices("n1", 2), holder("early")],
            template("wish", request("all")),
            "all devices of class gpu: 2 match, 1 free, 1 in use (held by default/early)",
        ),
        (
            [*card(partition("half", "1"), partition("whole", "2")), holder("early")],
            template("wish"),
            "1 in use, 1 short of shared counters (held by default/early)",
        ),
        (
            card(partition("half", "1"), partition("whole", "2")),
            template("wish", request(2)),
            "at once, given the shared counters",
        ),
        (
            [devices("n1", [SHARED]), holder("early")],
            template("wish"),
            "1 with too little capacity left (held by default/early)",
        ),
        (
            [devices("n1", [SHARED])],
            template("wish", request(capacity={"requests": {"memory": "5"}})),
            "1 too small for its capacity requests",
        ),
        (
            [devices("n1", 3)],
            template("wish", request(2), request(2, name="more")),
            "too few for all that it asks for at once",
        ),
        (
            [devices("n1", 1, slices=2)],
            template("wish"),
            "is incomplete: its slices are not as many as its resourceSliceCount, so it gives no devices",
        ),
        (
            [devices("n1", 1, slices=2), devices("n1", 1, slices=2, name="again")],
            template("wish"),
            "pool gpu.io/n1 is invalid: it has two devices named gpu-0",
        ),
    ],
)
def test_what_else_is_in_the_way(objects, wish, ending):
    assert details(explained([node("n1"), template("one"), wish, *objects, P]))[-1].endswith(ending)


def test_admin_access_holds_no_device_and_a_request_that_is_met_is_no_cause():
    watcher = [template("watch", request(adminAccess=True)), pod("watcher", **made_from("watch"))]
    namespace = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": "default", "labels": {"resource.kubernetes.io/admin-access": "true"}},
    }
    wish = template("wish", request(of="nic"), request())
    fabric = [device_class("nic"), devices(None, 1, "nic")]
    found = explained(
        [namespace, *fabric, *host("n1", 1), *watcher, template("one"), holder("early"), wish, P]
    )
    met, short = details(found)
    assert met == "request own/nic wants 1 device of class nic: 1 matches, 1 free"
    assert short.endswith("(held by default/early)")
    assert found.groups["details"].to_list() == [[short]]


def test_a_claim_that_is_allocated_elsewhere_names_its_node_and_its_consumers():
    dump = running([device_class(), *host("n1", 1, "1"), claim("team"), pod("early", **sharing("team"))])
    found = explained([*dump[1:], *host("n2", 1), pod("p", **sharing("team"))])
    assert details(found, "n2") == [
        "ResourceClaim default/team is allocated, and its devices are available only on n1 "
        "(used by default/early)"
    ]
    assert changes(found)["remove default/early"] == "n2"


def test_an_extended_resource_is_explained_on_the_nodes_that_lack_it():
    backed = device_class("any", "true", extendedResourceName="example.com/gpu")
    asking = pod("p", container={"resources": {"limits": {"example.com/gpu": "2"}}})
    found = explained([backed, *host("n1", 1), node("n2", resources={"example.com/gpu": "1"}), asking])
    assert details(found) == [
        "request <extended-resources>/container-0-request-0 wants 2 devices of class any: 1 matches, 1 free"
    ]
    assert details(found, "n2") == ["wants 2 example.com/gpu, 1 free of 1"]


def test_a_placed_pod_has_its_devices_and_the_score_of_its_alternatives():
    alternatives = [
        {"name": name, "deviceClassName": "gpu", "count": count}
        for name, count in [("both", 2), ("single", 1)]
    ]
    wish = template("wish", {"name": "gpu", "firstAvailable": alternatives})
    cluster = load(
        [device_class(), *host("n1", 1), *host("n2", 2), node("n3"), wish, P], kubernetes_version="1.36"
    )
    found = vsched.explain(cluster, "p")
    assert list(found.devices) == vsched.schedule(cluster).placements["devices"].item().to_list()
    assert found.nodes["DynamicResources"].to_list() == [2 * (100 * 7 // 8), 200, None]
    assert [each.split()[1] for each in details(found, "n3")] == ["own/gpu/both", "own/gpu/single"]
    assert as_document(found)["devices"] == found.devices
    write_table(found, stream := io.BytesIO(), False, cluster.catalog.features)
    assert b"Request own/gpu/both gets gpu-0, gpu-1 from pool gpu.io/n2." in stream.getvalue()


def test_an_error_is_shown_on_its_node_with_what_to_do():
    wish = template("wish", request(selectors=selecting(FIRST_PAIR)))
    found = explained([*host("n1", [device("bare")]), *host("n2", 1), wish, P])
    assert details(found) == [found.message]
    assert found.message.endswith("claim default/p-own: selector #0: CEL runtime error: no such key: pair")
    assert found.groups["causes"].to_list() == [["an error in DynamicResources"]]
    assert "ends the whole attempt" in found.hints[0]
    assert "lacks pair" in found.hints[1]


@pytest.mark.parametrize(
    ("objects", "status", "hint"),
    [
        ([P], "Gated", "ResourceClaimTemplate default/wish is not in the input"),
        ([pod("p", **sharing("team"))], "Gated", "ResourceClaim default/team is not in the input"),
        (
            [quota({"gpu.deviceclass.resource.k8s.io/devices": "0"}), template("wish"), P],
            "Gated",
            "Raise the ResourceQuota team",
        ),
        ([template("wish", request(of="tpu")), P], "Unschedulable", "DeviceClass tpu is not in the input"),
    ],
)
def test_a_missing_or_refused_object_is_named_and_no_node_is_said_to_fit(objects, status, hint):
    found = explained([*host("n1", 1), *objects])
    assert (found.status, len(found.nodes), found.changes) == (status, 0, ())
    assert found.hints[0].startswith(hint)


def test_an_unsupported_pod_has_its_message_alone():
    twice = [{"name": name, "resourceClaimName": "team"} for name in "ab"]
    found = explained([*host("n1", 1), claim("team"), pod("p", resourceClaims=twice)])
    assert (found.status, len(found.nodes)) == ("Unsupported", 0)
    assert "one ResourceClaim twice" in found.message


TOLERANT = [{"key": "unhealthy", "operator": "Exists", "effect": "NoSchedule"}]


@pytest.mark.parametrize(
    ("listed", "wish", "description", "edited"),
    [
        (
            3,
            template("wish", request(5)),
            "ask for 3 devices in request own/gpu",
            template("wish", request(3)),
        ),
        (
            4,
            template("wish", request(3), constraints=PAIRED),
            "ask for 2 devices in request own/gpu",
            template("wish", request(2), constraints=PAIRED),
        ),
        (
            4,
            template("wish", request(3), constraints=PAIRED),
            "drop matchAttribute gpu.io/pair from claim own",
            template("wish", request(3)),
        ),
        (
            4,
            template("wish", request(3, selectors=selecting("true", FIRST_PAIR))),
            f"drop the selector {FIRST_PAIR} from request own/gpu",
            template("wish", request(3, selectors=selecting("true"))),
        ),
        (
            [BROKEN, device("fine")],
            template("wish", request(2)),
            "tolerate the device taint unhealthy:NoSchedule in request own/gpu",
            template("wish", request(2, tolerations=TOLERANT)),
        ),
        (
            3,
            template("wish", request(2), request(2, name="more")),
            "ask for 1 device in request own/more",
            template("wish", request(2), request(name="more")),
        ),
    ],
)
def test_a_suggested_change_to_a_claim_places_the_pod_where_it_says(listed, wish, description, edited):
    nodes = [*host("n1", 1), *host("n2", listed)]
    (change,) = (each for each in explained([*nodes, wish, P]).changes if each.description == description)
    assert change.edit == "Delete ResourceClaimTemplate default/wish and create it again with the change"
    assert (
        outcome([device_class(), *nodes, edited, P], kubernetes_version="1.36")["p"][0] == change.node == "n2"
    )


@pytest.mark.parametrize(
    ("other", "helps"), [([node("n2", "16", "64Gi")], False), (host("n2", 1, "32", "64Gi"), True)]
)
def test_a_holder_is_removed_only_if_its_replacement_finds_other_devices(other, helps):
    dump = running([device_class(), *host("n1", 2), template("one"), owned("web-0", **made_from("one"))])
    found = explained([*dump[1:], *other, template("wish", request(2)), P])
    assert ("remove default/web-0, whose replacement goes to another node" in changes(found)) == helps


def test_a_change_to_a_claim_is_tried_for_the_whole_gang():
    members = [pod(name, metadata={"labels": {POD_GROUP: "job"}}, **made_from("wish")) for name in "pq"]
    objects = [pod_group("job", 2), template("wish", request(3)), *members, *host("n1", 2)]
    assert changes(explained(objects)) == {}
    assert changes(explained(objects + host("n2", 2))) == {"ask for 2 devices in request own/gpu": "n1"}
