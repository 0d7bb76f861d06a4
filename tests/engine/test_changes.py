"""State that is changed in place, or undone, is the state that loading afresh gives."""

import random

import numpy as np
import pytest

from bench.differential.generator import FEATURES, random_cluster
from tests.engine.builders import load, node, pod, profiles, rows_with, run
from tests.objects.manifests import read_objects
from vsched.engine.engine import Engine
from vsched.engine.utilisation import SavedUsage
from vsched.objects.node import Node
from vsched.objects.pod import Pod
from vsched.objects.store import Store
from vsched.synthetic.parts import HOSTNAME, apart
from vsched_kernels.plugins import nodeports, nodeunschedulable, nodevolumelimits


def ids(rows):
    return np.array(rows, np.int32)


def stored(objects):
    store = Store()
    read_objects(objects, store)
    return store


def snapshot(engine):
    engine.refresh()
    s = engine.state
    arrays = (
        *SavedUsage(s).usage(),
        s.resources.nonzero_requested,
        *(s.placements[name] for name in ("node", "nominated", "terminating", "preempted")),
        nodeports.state(s).used,
        s.preemption.allowed,
        s.storage.claims,
        s.storage.free_volumes,
        nodevolumelimits.state(s).headroom,
        nodeunschedulable.state(s).cordoned,
        s.nodes.lowest_priority,
        s.pod_selectors.logs.segments["length"] - 2 * s.pod_selectors.summaries["removals"],
    )
    return [each.tolist() for each in arrays], s.sampling.start, s.nodes.nominee_count


@pytest.mark.parametrize("seed", range(30))
def test_undo_restores_the_state_exactly(seed):
    objects, config = random_cluster(seed, features=FEATURES if seed % 2 else None)
    cluster = load(objects)
    engine = Engine.of(cluster, profiles(config), nominate=seed % 3 == 0)
    before, mark = snapshot(engine), engine.mark()
    first = run(engine, cluster.pending).placements
    assert snapshot(engine) != before
    engine.undo(mark)
    assert snapshot(engine) == before

    engine.remove_nodes(ids([0, 2]))
    engine.remove_pods(cluster.placed[::3])
    run(engine, cluster.pending)
    engine.undo(mark)
    assert snapshot(engine) == before
    assert run(engine, cluster.pending).placements.equals(first)


def test_marks_nest():
    cluster = load([node("n"), pod("a"), pod("b")])
    engine = Engine.of(cluster, profiles(None))
    empty, outer = snapshot(engine), engine.mark()
    run(engine, cluster.pending[:1])
    one, inner = snapshot(engine), engine.mark()
    run(engine, cluster.pending[1:])
    engine.undo(inner)
    assert snapshot(engine) == one != empty
    engine.undo(outer)
    assert snapshot(engine) == empty


@pytest.mark.parametrize("seed", range(30))
def test_nodes_and_pods_that_arrive_one_by_one(seed):
    objects, config = random_cluster(seed)
    cluster = load([each for each in objects if each["kind"] not in ("Node", "Pod")])
    engine, store = Engine.of(cluster, profiles(config)), stored(objects)
    for key, each in random.Random(seed).sample(list(store[Node].items()), len(store[Node])):
        engine.set_nodes(ids(cluster.packer.nodes({key: each})))
    pending = []
    for key, each in store[Pod].items():
        rows = cluster.packer.pods({key: each})
        engine.add_pods(ids(rows))
        pending += [] if each.spec.node_name else rows
    assert run(engine, ids(pending)).placements.to_dicts() == rows_with(load(objects), config)


def test_a_replaced_node_keeps_its_pods():
    cluster = load([node("n", cpu="2"), pod("old", "2", on="n"), pod("a", "2"), pod("b", "2")])
    engine = Engine.of(cluster, profiles(None))
    assert run(engine, cluster.pending).summary.scheduled == 0
    engine.set_nodes(ids(cluster.packer.nodes(stored([node("n", cpu="4")])[Node])))
    assert run(engine, cluster.pending).placements["node"].to_list() == ["n", None]


def test_growing_past_the_first_allocation_keeps_what_is_counted():
    cluster = load([node("a"), pod("web-0", on="a")])
    engine = Engine.of(cluster, profiles(None))
    more = [node(f"z{index:04}", cpu="1") for index in range(1500)]
    engine.set_nodes(ids(cluster.packer.nodes(stored(more)[Node])))
    pods = ids(
        cluster.packer.pods(stored([pod("web-1", affinity=apart("web", HOSTNAME)), pod("other")])[Pod])
    )
    engine.add_pods(pods)
    assert run(engine, pods).placements["node"].to_list() == ["z0000", "a"]
