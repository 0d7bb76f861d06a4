"""The pods that an OrderedReady StatefulSet would never create take no room, in any answer."""

import pytest

import vsched
from tests.engine.builders import load, node, pod
from tests.whatif.builders import claim_spec, storage_class, workload

pytestmark = pytest.mark.filterwarnings("ignore:.*would never be created")

WAITS = "its StatefulSet makes it only once db-0 is ready"


def cluster(policy="OrderedReady"):
    """db-0 has a claim that cannot be bound. The other two replicas would leave no room for web."""
    template = {"metadata": {"name": "data"}, "spec": claim_spec(storageClassName="disk")}
    spec = {"replicas": 3, "podManagementPolicy": policy, "volumeClaimTemplates": [template]}
    database = workload("StatefulSet", "db", "3", spec=spec)
    claim = {"kind": "PersistentVolumeClaim", "metadata": {"name": "data-db-0"}, "spec": claim_spec()}
    disk = storage_class("disk", "disk.example.com")
    return load([node("n1"), node("n2"), disk, claim, database, pod("web", "2")])


def test_they_are_gated_and_keep_their_place_in_the_queue():
    with pytest.warns(vsched.InputWarning, match="2 of StatefulSet default/db after db-0"):
        placements = vsched.schedule(cluster()).placements
    assert placements.select("name", "status").rows() == [
        ("db-0", "Unschedulable"),
        ("db-1", "Gated"),
        ("db-2", "Gated"),
        ("web", "Scheduled"),
    ]
    assert placements["message"][1:3].to_list() == [WAITS, WAITS]


def test_a_parallel_stateful_set_does_not_wait():
    statuses = vsched.schedule(cluster("Parallel")).placements["status"].to_list()
    assert statuses == ["Unschedulable", "Scheduled", "Scheduled", "Unschedulable"]


def test_explain_agrees():
    found = vsched.explain(cluster(), "db-2")
    assert (found.status, found.message, found.changes) == ("Gated", WAITS, ())
    assert vsched.explain(cluster(), "web").best == ("n1", "n2")


def test_capacity_has_their_room():
    assert vsched.capacity(cluster(), pod=pod("copy", "1")).copies == 6


def test_size_adds_no_node_for_them():
    assert vsched.size(cluster(), like="n1").types["nodes"].to_list() == [0]
