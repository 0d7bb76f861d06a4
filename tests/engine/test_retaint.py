"""`Engine.retaint` keeps most caches, and still gives the answers of replacing the nodes."""

import random

import numpy as np
import pytest
from msgspec.structs import replace

from tests.engine.builders import load, node, pod
from tests.whatif.builders import ZONE, spread
from vsched.config.loader import default_config
from vsched.engine.batch import Batch
from vsched.engine.engine import Engine
from vsched.features import RELEASES
from vsched.objects.node import Node, NodeSpec, Taint

GPU = {"nvidia.com/gpu": "4"}
TAINTS = [Taint(key, effect) for key in "ab" for effect in ("NoSchedule", "PreferNoSchedule")]


def random_objects(rng, policy):
    """Return 24 nodes, and an app with so many running pods that their counts are cached."""
    objects = [node(f"n{at:02}", "16", "64Gi", {ZONE: f"z{at % 3}"}, GPU) for at in range(24)]
    objects += [pod(f"web-{at}", "100m", "1Mi", on=f"n{at % 24:02}") for at in range(480)]
    for at in range(30):
        rules = {
            "topologySpreadConstraints": spread("web", nodeTaintsPolicy=policy, maxSkew=rng.choice((1, 30))),
            "tolerations": [{"key": rng.choice("abc"), "operator": "Exists"}],
            "container": {"resources": {"limits": GPU}} if at % 3 == 0 else None,
        }
        objects.append(pod(f"web-new{at}", rng.choice(("1", "9", "17")), **rules))
    return objects


@pytest.mark.parametrize("policy", ["Honor", "Ignore"])
@pytest.mark.parametrize("seed", range(4))
def test_a_retaint_is_a_replacement(seed, policy):
    rng = random.Random(seed)
    cluster = load(random_objects(rng, policy), kubernetes_version=RELEASES[-(seed % 2)]).copy()
    quick, plain = (Engine.of(cluster, default_config(), plain=each) for each in (False, True))
    stored = cluster.packer.store[Node]
    turns = []
    for _ in range(12):
        keys = sorted(rng.sample(sorted(stored), 3))
        specs = (NodeSpec(rng.random() < 0.2, tuple(rng.sample(TAINTS, rng.randrange(3)))) for _ in keys)
        nodes = {key: replace(stored[key], spec=spec) for key, spec in zip(keys, specs, strict=True)}
        turns.append(([name for _, name in keys], np.array(cluster.packer.nodes(nodes), np.int32)))

    def decided(engine):
        start = engine.mark()
        decisions = Batch(engine, cluster.pending).run()
        engine.undo(start)
        counts = decisions.reason_counts.tolist()
        reasons = [sorted(counts[span >> 32 : span & 0xFFFFFFFF]) for span in decisions.reasons.tolist()]
        return decisions.node.tolist(), reasons

    for names, rows in turns:
        quick.retaint(quick.slots_named(names), rows)
        plain.set_nodes(rows)
        assert decided(quick) == decided(plain)
