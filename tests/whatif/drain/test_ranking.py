"""A sweep takes shortcuts, and still says of each node what a `drain` of it says."""

import pytest

import vsched
from bench.differential.generator import FEATURES, random_cluster
from tests.engine.builders import load, profiles
from tests.whatif.drain.test_results import EVENTS, running_cluster
from vsched.engine.batch import Batch
from vsched.engine.engine import Engine

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")


def names(frame):
    return sorted(map("/".join, frame["namespace", "name"].rows()))


@pytest.mark.parametrize("seed", range(12))
def test_each_row_is_a_drain_from_scratch(seed):
    if seed % 2:
        objects, config = running_cluster(seed)
    else:  # with a backlog
        objects, config = random_cluster(seed, features=set(FEATURES))
        config = profiles(config)
    cluster = load(objects)
    options = {"recreate": seed % 4 > 1, **list(EVENTS.values())[seed % 3][0]}
    losses = vsched.drain_each(cluster, config, threads=1, **options)
    # The last by name come after the most other nodes.
    for row in losses.ranking.sort("domain").tail(4).to_dicts():
        found = vsched.drain(cluster, config, nodes=row["domain"], **options)
        assert sorted(row["stranded_pods"]) == names(
            found.placements.filter(found.placements["node"].is_null())
        )
        assert sorted(row["lost_pods"]) == names(found.lost)
        assert (row["moved"], row["preempted"]) == (found.summary.scheduled, found.summary.preempted)
        assert (row["waiting"], row["passes"]) == (len(found.waiting), found.passes)
        said = {each.rpartition(": ")[0] for each in losses.assumptions}
        assert said >= {each.rpartition(": ")[0] for each in found.assumptions}


@pytest.mark.parametrize("seed", range(20))
def test_a_batch_decides_the_same_without_its_messages(seed):
    objects, config = random_cluster(seed, features=set(FEATURES))
    cluster = load(objects)

    def decided(explained):
        engine = Engine.of(cluster, profiles(config))
        first = Batch(engine, cluster.pending, explained=explained).run()
        nominations = engine.nominated_node_of(cluster.pending)
        # What one batch leaves behind shows in the messages of the next.
        second = Batch(engine, first.pods[first.node < 0]).run()
        arrays = first.status, first.node, first.evictions, nominations, second.node, second.reason_counts
        return [each.tolist() for each in arrays]

    assert decided(explained=False) == decided(explained=True)
