"""The cache and the engine follow claims and slices in place, and hold devices for as long as they must."""

import random

import pytest

from tests.live.devices.manifests import (
    allocated,
    claimant,
    device_class,
    devices,
    gpu_node,
    request,
    resource_claim,
    resource_slice,
    using,
)
from tests.live.harness import node, pod
from tests.live.offline import put, synced_cache
from vsched.live.cache.engine_sync import EngineSync
from vsched.live.scheduler.decisions import schedule_batch
from vsched.live.scheduler.profiles import with_scheduler_name
from vsched.objects.pod import Pod


def decide(sync):
    """Decide all waiting pods, and return the devices or the message of each."""
    sync.catch_up()
    result = schedule_batch(sync, sorted(filter(sync.cache.waiting_pod, sync.cache.store[Pod])))
    given = {
        each.key[1]: [
            f"{one.pool}/{one.device}" for use in each.claims for one in use.allocation.devices.results
        ]
        for each in result.assumed_pods
    }
    return given | {each.key[1]: each.message for each in result.failures}


def add(cache, *objects, **how):
    for each in objects:
        put(cache, each, **how)


def test_a_device_is_held_from_its_write_until_the_watch_shows_a_later_version():
    cache, sync = synced_cache(device_class(), *gpu_node("a", 1), *claimant("first"))
    assert decide(sync) == {"first": ["a/gpu-0"]}
    cache.claims.assumed["default", "first"].sent_on = "9"
    put(cache, pod("first"), present=False)
    add(cache, *claimant("second"))
    put(cache, resource_claim("first"), version=9)
    assert "cannot allocate all claims" in decide(sync)["second"]
    put(cache, resource_claim("first"), version=10)
    assert decide(sync) == {"second": ["a/gpu-0"]}


def test_a_shared_claim_keeps_its_device_while_any_of_its_pods_is_assumed():
    sharers = [pod(name, **using("shared")) for name in ("one", "two")]
    cache, sync = synced_cache(device_class(), *gpu_node("a", 1), resource_claim("shared"), *sharers)
    decide(sync)
    add(cache, *claimant("rival"))
    put(cache, sharers[0], present=False)
    assert "cannot allocate all claims" in decide(sync)["rival"]
    put(cache, sharers[1], present=False)
    assert decide(sync) == {"rival": ["a/gpu-0"]}


def test_nothing_is_allocated_from_a_changed_pool_before_the_repack(monkeypatch):
    monkeypatch.setattr("vsched.live.cache.engine_sync._REPACK_GAP_FACTOR", 10**9)
    cache, sync = synced_cache(device_class(), *gpu_node("a", 2), *claimant("user"))
    assert decide(sync) == {"user": ["a/gpu-0"]}
    put(cache, resource_slice("a", devices(2)[::-1], generation=2))
    assert "waiting for vsched to take in a change" in decide(sync)["user"]
    monkeypatch.setattr("vsched.live.cache.engine_sync._REPACK_GAP_FACTOR", -1)
    assert decide(sync) == {"user": ["a/gpu-1"]}


def test_a_new_nodes_pool_takes_no_repack_unless_a_claim_has_named_it(monkeypatch):
    monkeypatch.setattr("vsched.live.cache.engine_sync._REPACK_GAP_FACTOR", -1)
    cache, sync = synced_cache(device_class(), node("a"), *claimant("first"))
    decide(sync)
    put(cache, resource_slice("a", devices(1)))
    assert (decide(sync), sync.repack_at, sync.repacks) == ({"first": ["a/gpu-0"]}, None, 1)
    add(cache, allocated(resource_claim("early"), "b"), *claimant("second"))
    decide(sync)
    add(cache, *gpu_node("b", 2))
    sync.catch_up()
    assert (decide(sync), sync.repacks) == ({"second": ["b/gpu-1"]}, 2)


def test_a_stream_of_pods_with_claims_leaves_nothing_behind():
    cache, sync = synced_cache(device_class(), *gpu_node("a", 1))
    for index in range(100):
        claim, user = claimant(f"p{index}")
        add(cache, claim, user)
        assert decide(sync) == {f"p{index}": ["a/gpu-0"]}
        add(cache, allocated(claim, "a"), user | {"spec": user["spec"] | {"nodeName": "a"}}, version=2)
        add(cache, claim, user, present=False)
    assert (sync.repacks, cache.claims.assumed, cache.claims.observed) == (1, {}, {})


@pytest.mark.parametrize("seed", range(3))
def test_in_place_as_afresh(seed, monkeypatch):
    monkeypatch.setattr("vsched.live.cache.engine_sync._REPACK_GAP_FACTOR", -1)
    dice = random.Random(seed)
    claims = [resource_claim(f"c{at}", request(count=dice.randint(1, 2))) for at in range(12)]
    objects = [
        *(each for name in "abcd" for each in gpu_node(name, 3, cores=3)),
        resource_slice("far", devices(2), allNodes=True),
        *claims,
        *(allocated(resource_claim(f"other{at}"), dice.choice("abcd"), f"gpu-{at}") for at in range(3)),
        *(
            pod(f"p{at}", **using(*(f"c{n}" for n in dice.sample(range(12), dice.randint(1, 2)))))
            for at in range(16)
        ),
    ]
    cache, sync = synced_cache(device_class())
    twin, _ = synced_cache(device_class())
    placed = 0
    for _ in range(12):
        for obj in dice.sample(objects, 12):
            present = dice.random() < 0.8
            put(cache, obj, present)
            put(twin, obj, present)
        sync.catch_up()
        decided = decide(sync)
        assert decided == decide(EngineSync(twin, with_scheduler_name(None, None)))
        placed += sum(isinstance(each, list) for each in decided.values())
        for key in list(cache.assumed_pods):
            if dice.random() < 0.3:
                cache.requeue_if_unsent(key)
                twin.requeue_if_unsent(key)
    assert placed
