"""A short soak, and proof that each of its checks can fail."""

import pytest

from bench.soak.ledger import GANG_LABEL, POOL_LABEL, KnownNode, Ledger
from bench.soak.run import MemorySample, Settings, memory_growth, soak


def test_vsched_survives_every_fault(kubernetes_bin, tmp_path):
    report = soak(Settings(pods=300, nodes=10, seed=0, quick=True), kubernetes_bin, tmp_path)
    assert report.violations == []
    assert len(+report.faults) == 12
    assert report.counts["bindings"] > 200


def pod(name, cpu="1", node=None, gang=None, priority=0):
    spec = {"containers": [{"resources": {"requests": {"cpu": cpu}}}], "nodeSelector": {POOL_LABEL: "main"}}
    metadata = {"name": name, "labels": {GANG_LABEL: gang} if gang else {}}
    return {"metadata": metadata, "spec": spec | {"priority": priority, "nodeName": node}}


def ledger_of(*pods):
    ledger = Ledger()
    ledger.nodes = {"n": KnownNode(2000, "main"), "closed": KnownNode(9000, "main", cordoned=True)}
    ledger.minimums["g"] = 2
    for each in pods:
        ledger.observe("ADDED", each)
    return ledger


def test_an_overcommitted_node_is_seen_even_if_that_passes():
    ledger = ledger_of(pod("a", "1500m", "n"), pod("b", "500m", "n"))
    ledger.observe("DELETED", pod("b"))
    ledger.observe("MODIFIED", pod("c", "500m", "n"))
    assert ledger.violations == []
    ledger.observe("MODIFIED", pod("d", "1m", "n"))
    ledger.observe("DELETED", pod("d"))
    assert ledger.violations == ["d overcommits n: 2001m of 2000m"]


def test_a_list_replaces_what_was_missed():
    ledger = ledger_of(pod("gone", "2", "n"))
    ledger.replace([pod("new", "2", "n")])
    assert (ledger.violations, list(ledger.pods())) == ([], ["new"])


@pytest.mark.parametrize(
    ("pods", "problems"),
    [
        ([pod("a", "2", "n"), pod("b")], []),
        ([pod("a", "1", "n"), pod("b")], ["pod b has room and is not bound"]),
        ([pod("a", "2", "n"), pod("b", priority=1)], ["pod b has room and is not bound"]),
        ([pod("g-0", "2", gang="g"), pod("g-1", "2", gang="g")], []),
        ([pod("g-0", gang="g"), pod("g-1", gang="g")], ["gang g has room and is not bound"]),
        ([pod("g-0", "2", "n", "g"), pod("g-1", "2", gang="g")], ["gang g is partly bound: 1 of 2"]),
    ],
)
def test_what_is_left_unfinished(pods, problems):
    assert ledger_of(*pods).unfinished() == problems


def test_memory_that_keeps_growing_is_told_from_memory_that_levels_off():
    def growth(*sizes):
        return memory_growth([MemorySample(10_000 * index, 0, size) for index, size in enumerate(sizes)])

    assert growth(100, 150, 200, 190, 200, 195) == 1
    assert growth(100, 150, 200, 250, 300, 350) == 1.4
    assert growth(100, 200, 300) is None
