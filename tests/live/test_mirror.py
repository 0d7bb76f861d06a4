"""Changes that are applied in place must give the decisions of a cluster that is packed afresh."""

import copy
import gc
import random
import tracemalloc

import msgspec
import pytest

import vsched
from bench.differential.generator import random_cluster
from tests.live.harness import claim, mounting, node, pod, storage_class, volume
from vsched.live.api.resources import POD_GROUPS, WATCHED, decode, key_of
from vsched.live.cache.cache import Cache
from vsched.live.cache.engine_sync import Mirror
from vsched.live.decisions import decide
from vsched.live.profiles import named
from vsched.objects.pod import Pod
from vsched.synthetic import parts

KINDS = {each.kind.__name__: each.kind for each in WATCHED + POD_GROUPS}
CLUSTER_WIDE = (
    "Node",
    "Namespace",
    "PersistentVolume",
    "StorageClass",
    "CSIDriver",
    "CSINode",
    "VolumeAttachment",
)


def put(cache, obj, present=True):
    """As a watch would."""
    name, obj = obj["metadata"]["name"], dict(obj)
    scope = {} if obj["kind"] in CLUSTER_WIDE else {"namespace": "default"}
    obj["metadata"] = {**scope, "uid": name, **obj["metadata"], "resourceVersion": "1"}
    if obj["kind"] == "Pod":
        obj["spec"] = {"schedulerName": "default-scheduler", **obj["spec"]}
    typed = decode(KINDS[obj["kind"]], msgspec.Raw(msgspec.json.encode(obj)))
    cache.apply(KINDS[obj["kind"]], key_of(typed.metadata), typed if present else None)


def turn(mirror):
    """Decide all that waits, and condemn the victims."""
    mirror.catch_up()
    cache = mirror.cache
    outcome = decide(mirror, sorted(filter(cache.waiting, cache.store[Pod])))
    victims = {victim for each in outcome.victims.values() for victim in each}
    cache.condemned.update(each for each in victims if not cache.withdraw(each))
    return (
        [(each.key, each.node, each.claims) for each in outcome.reservations],
        outcome.refusals,
        outcome.victims,
    )


def following(*objects):
    cache = Cache({"vsched"})
    for obj in objects:
        put(cache, obj)
    mirror = Mirror(cache, named(None, None))
    mirror.catch_up()
    return cache, mirror


def cluster_of(seed):
    objects, config = random_cluster(seed, nodes=12, pods=50)
    classes = {each["metadata"]["name"]: each["value"] for each in objects if each["kind"] == "PriorityClass"}
    for obj in objects:
        if obj["kind"] == "Pod":
            obj["spec"].setdefault("priority", classes.get(obj["spec"].get("priorityClassName"), 0))
        if obj["kind"] == "Pod" and "nodeName" in obj["spec"]:
            # As upstream, a port that two running pods hold is freed by either, so history would matter.
            for container in obj["spec"]["containers"] + obj["spec"].get("initContainers", []):
                container.pop("ports", None)
    for each in (config, *config.get("profiles", ())):
        each.pop("percentageOfNodesToScore", None)  # where a sample starts is not kept across a repack
    return [each for each in objects if each["kind"] in KINDS], vsched.load_config(config)


@pytest.mark.filterwarnings("ignore::vsched.InputWarning")
@pytest.mark.parametrize("seed", range(30))
def test_in_place_as_afresh(seed, monkeypatch):
    monkeypatch.setattr("vsched.live.cache.engine_sync._REST", -1)
    (objects, config), (others, _), dice = cluster_of(seed), cluster_of(seed + 1000), random.Random(seed)
    cache = Cache({each.scheduler_name for each in config.profiles})
    for obj in objects:
        put(cache, obj)
    mirror = Mirror(cache, config)
    placed = 0
    for _ in range(8):
        # The engine's own spending of budgets is a guess that a fresh one has not made.
        mirror.catch_up()
        mirror.engine.reset_budgets(slice(None))
        twin = copy.copy(cache)
        vars(twin).update(copy.deepcopy({k: v for k, v in vars(cache).items() if k != "changed"}))
        expected = turn(Mirror(twin, config))
        assert turn(mirror) == expected
        placed += len(expected[0])
        for reservation in list(cache.reservations.values()):
            if dice.random() < 0.3:
                cache.release(reservation)
        for obj in dice.sample(objects, len(objects) // 5) + dice.sample(others, 5):
            if obj["kind"] not in ("StorageClass", "CSIDriver") or dice.random() < 0.2:
                put(cache, obj, present=dice.random() < 0.6 or obj["kind"] == "Namespace")
            if dice.random() < 0.3:
                mirror.sync()
    assert placed


def test_an_invalid_node_is_set_aside_and_the_others_serve():
    cache, mirror = following(node("a", 1), node("b", "1e30"), node("c", 2), pod("web", 2))
    assert (mirror.nodes, cache.unreadable) == ({"a", "c"}, 1)
    assert turn(mirror)[0] == [(("default", "web"), "c", [])]


def test_frequent_changes_take_no_repack():
    heartbeat = node("a")
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": parts.timestamp(0)}
    heartbeat["status"]["conditions"] = [ready]
    cache, mirror = following(heartbeat, node("b"), storage_class("made", "disks.example"))
    selector = {"matchLabels": {"app": "web"}}
    budget = parts.manifest("policy/v1", "PodDisruptionBudget", {"name": "web"}, spec={"selector": selector})
    data, rows = claim("data", "made"), mirror.packer.catalog.nodes.count
    ready["lastHeartbeatTime"] = parts.timestamp(1)
    for obj in (
        heartbeat,
        budget,
        budget | {"status": {"disruptionsAllowed": 1, "disruptedPods": {"web": parts.timestamp(1)}}},
        parts.manifest("v1", "Service", {"name": "web"}, spec={"selector": {"app": "web"}}),
        parts.manifest("apps/v1", "ReplicaSet", {"name": "web"}, spec={"selector": selector}),
        parts.namespace("new", {"team": "a"}),
        data,
        pod("web", volumes=mounting("data")),
    ):
        put(cache, obj)
        mirror.catch_up()
    assert turn(mirror)[0] == [(("default", "web"), "a", [(("default", "data"), None)])]
    put(cache, volume("disk", "made", "a", claimRef={"namespace": "default", "name": "data"}))
    mirror.catch_up()
    data["metadata"]["annotations"], data["spec"]["volumeName"] = (
        {"pv.kubernetes.io/bind-completed": ""},
        "disk",
    )
    put(cache, data)
    put(cache, pod("second", volumes=mounting("data")))
    assert turn(mirror)[0] == [(("default", "second"), "a", [])]
    assert (mirror.repacks, mirror.repack_at, mirror.packer.catalog.nodes.count) == (1, None, rows)


def test_a_volume_that_another_takes_no_longer_counts_for_its_node():
    names = [f"n{index:03}" for index in range(150)]
    cache, mirror = following(
        storage_class("local"),
        *map(node, names),
        *(volume(name, "local", name) for name in names),
        *(claim(name, "local") for name in ("first", "second")),
    )
    put(cache, pod("first", volumes=mounting("first")))
    assert turn(mirror)[0][0][1] == "n000"
    put(cache, volume("n001", "local", "n001", claimRef={"namespace": "default", "name": "another"}))
    put(cache, pod("second", volumes=mounting("second")))
    assert turn(mirror)[0] == [(("default", "second"), "n002", [(("default", "second"), "n002")])]


def test_a_budget_steers_preemption_as_its_status_changes():
    cache, mirror = following(node("a"), node("b"), *(pod(name, 4, name, nodeName=name) for name in "ab"))
    spec = {"selector": {"matchLabels": {"app": "a"}}}
    budget = parts.manifest("policy/v1", "PodDisruptionBudget", {"name": "a"}, spec=spec)
    exempt = {"disruptedPods": {"a": parts.timestamp(1)}}
    for status, victim in (
        ({}, "b"),
        ({"disruptionsAllowed": 1}, "a"),
        ({}, "b"),
        (exempt, "a"),
        ({}, "b"),
        (None, "a"),
    ):
        put(cache, budget | {"status": status}, present=status is not None)
        put(cache, pod("urgent", 4, priority=10))
        assert turn(mirror)[2] == {("default", "urgent"): [("default", victim)]}
        put(cache, pod("urgent"), present=False)
        cache.touch_pods(cache.condemned)
        cache.condemned.clear()
    assert mirror.repacks == 1


def test_memory_stays_flat_under_churn(monkeypatch):
    monkeypatch.setattr("vsched.live.cache.engine_sync._SPARE_ROWS", 100)
    cache, mirror = following(*(node(f"n{index}", 64) for index in range(5)))

    def churn(start):
        tracemalloc.reset_peak()
        for wave in range(start, start + 12):
            names = [f"p{wave}-{index}" for index in range(50)]
            pods = [pod(name, app=name, affinity=parts.apart(name, parts.HOSTNAME)) for name in names]
            for obj in pods:
                put(cache, obj)
            assert len(turn(mirror)[0]) == 50
            for obj in pods:
                put(cache, obj, present=False)
        mirror.catch_up()
        gc.collect()
        return tracemalloc.get_traced_memory()[1]

    tracemalloc.start()
    try:
        sizes = [churn(start) for start in (100, 200, 300)]
    finally:
        tracemalloc.stop()
    assert mirror.packer.catalog.shapes.count < 300
    # Peaks, since it rises and falls between repacks. Were nothing released, it would double.
    assert max(sizes[1:]) < 1.5 * sizes[0]
