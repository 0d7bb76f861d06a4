"""Changes that are applied in place must give the decisions of a cluster that is packed afresh."""

import copy
import gc
import random
import tracemalloc

import pytest

import vsched
from bench.differential.generator import random_cluster
from tests.live.harness import claim, mounting, node, pod, storage_class, volume
from tests.live.offline import KINDS, put, synced_cache
from vsched.features import features_of
from vsched.live.cache.cache import SchedulerCache
from vsched.live.cache.engine_sync import EngineSync
from vsched.live.scheduler.decisions import schedule_batch
from vsched.objects.pod import Pod
from vsched.synthetic import parts


def decide_all(sync):
    """Decide all waiting pods, mark the victims, and return the placements, failures and victims."""
    sync.catch_up()
    cache = sync.cache
    result = schedule_batch(sync, sorted(filter(cache.waiting_pod, cache.store[Pod])))
    victims = {victim for each in result.victims.values() for victim in each}
    cache.victims.update(each for each in victims if not cache.requeue_if_unsent(each))
    return (
        [(each.key, each.node, each.volume_choices) for each in result.assumed_pods],
        result.failures,
        result.victims,
    )


def cluster_of(seed):
    """Return the watched objects and the configuration of a random cluster."""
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
    monkeypatch.setattr("vsched.live.cache.engine_sync._REPACK_GAP_FACTOR", -1)
    objects, config = cluster_of(seed)
    others, _ = cluster_of(seed + 1000)
    dice = random.Random(seed)
    cache = SchedulerCache({each.scheduler_name for each in config.profiles})
    for obj in objects:
        put(cache, obj)
    sync = EngineSync(cache, config)
    placed = 0
    for _ in range(8):
        # The engine's own spending of budgets is a guess that a fresh one has not made.
        sync.catch_up()
        sync.engine.reset_budgets(slice(None))
        copied = copy.copy(cache)
        vars(copied).update(copy.deepcopy({k: v for k, v in vars(cache).items() if k != "changed"}))
        expected = decide_all(EngineSync(copied, config))
        assert decide_all(sync) == expected
        placed += len(expected[0])
        for assumed in list(cache.assumed_pods.values()):
            if dice.random() < 0.3:
                cache.forget(assumed)
        for obj in dice.sample(objects, len(objects) // 5) + dice.sample(others, 5):
            if obj["kind"] not in ("StorageClass", "CSIDriver") or dice.random() < 0.2:
                put(cache, obj, present=dice.random() < 0.6 or obj["kind"] == "Namespace")
            if dice.random() < 0.3:
                sync.step()
    assert placed


def test_an_invalid_node_is_set_aside_and_the_others_serve():
    cache, sync = synced_cache(node("a", 1), node("b", "1e30"), node("c", 2), pod("web", 2))
    assert (sync.node_names, cache.unreadable) == ({"a", "c"}, 1)
    assert decide_all(sync)[0] == [(("default", "web"), "c", [])]


def test_frequent_changes_take_no_repack():
    heartbeat = node("a")
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": parts.timestamp(0)}
    heartbeat["status"]["conditions"] = [ready]
    cache, sync = synced_cache(heartbeat, node("b"), storage_class("made", "disks.example"))
    selector = {"matchLabels": {"app": "web"}}
    budget = parts.manifest("policy/v1", "PodDisruptionBudget", {"name": "web"}, spec={"selector": selector})
    data = claim("data", "made")
    rows = sync.packer.catalog.nodes.count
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
        sync.catch_up()
    assert decide_all(sync)[0] == [(("default", "web"), "a", [(("default", "data"), None)])]
    put(cache, volume("disk", "made", "a", claimRef={"namespace": "default", "name": "data"}))
    sync.catch_up()
    data["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": ""}
    data["spec"]["volumeName"] = "disk"
    put(cache, data)
    put(cache, pod("second", volumes=mounting("data")))
    assert decide_all(sync)[0] == [(("default", "second"), "a", [])]
    assert (sync.repacks, sync.repack_at, sync.packer.catalog.nodes.count) == (1, None, rows)


def test_a_resize_of_a_whole_pod_counts_as_soon_as_its_status_shows_it():
    resident = pod("resident", 0, nodeName="a", resources={"requests": {"cpu": "1"}})
    cache, sync = synced_cache(node("a"), resident, features=features_of("1.36"))
    held = {"resources": {"requests": {"cpu": "4"}}, "allocatedResources": {"cpu": "4"}}
    put(cache, resident | {"status": held})
    put(cache, pod("web", 1))
    placed, failures, _ = decide_all(sync)
    assert (placed, len(failures)) == ([], 1)


def test_a_volume_that_another_takes_no_longer_counts_for_its_node():
    names = [f"n{index:03}" for index in range(150)]
    cache, sync = synced_cache(
        storage_class("local"),
        *map(node, names),
        *(volume(name, "local", name) for name in names),
        *(claim(name, "local") for name in ("first", "second")),
    )
    put(cache, pod("first", volumes=mounting("first")))
    assert decide_all(sync)[0][0][1] == "n000"
    put(cache, volume("n001", "local", "n001", claimRef={"namespace": "default", "name": "another"}))
    put(cache, pod("second", volumes=mounting("second")))
    assert decide_all(sync)[0] == [(("default", "second"), "n002", [(("default", "second"), "n002")])]


def test_a_budget_steers_preemption_as_its_status_changes():
    cache, sync = synced_cache(node("a"), node("b"), *(pod(name, 4, name, nodeName=name) for name in "ab"))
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
        assert decide_all(sync)[2] == {("default", "urgent"): [("default", victim)]}
        put(cache, pod("urgent"), present=False)
        cache.mark_pods_stale(cache.victims)
        cache.victims.clear()
    assert sync.repacks == 1


def test_memory_stays_flat_under_churn(monkeypatch):
    monkeypatch.setattr("vsched.live.cache.engine_sync._SPARE_ROWS", 100)
    cache, sync = synced_cache(*(node(f"n{index}", 64) for index in range(5)))

    def churn(start):
        tracemalloc.reset_peak()
        for wave in range(start, start + 12):
            names = [f"p{wave}-{index}" for index in range(50)]
            pods = [pod(name, app=name, affinity=parts.apart(name, parts.HOSTNAME)) for name in names]
            for obj in pods:
                put(cache, obj)
            assert len(decide_all(sync)[0]) == 50
            for obj in pods:
                put(cache, obj, present=False)
        sync.catch_up()
        gc.collect()
        return tracemalloc.get_traced_memory()[1]

    tracemalloc.start()
    try:
        sizes = [churn(start) for start in (100, 200, 300)]
    finally:
        tracemalloc.stop()
    assert sync.packer.catalog.shapes.count < 300
    # Peaks, since it rises and falls between repacks. Were nothing released, it would double.
    assert max(sizes[1:]) < 1.5 * sizes[0]
