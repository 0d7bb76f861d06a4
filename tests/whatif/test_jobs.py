"""Jobs in the answers of capacity, size, drain and compare."""

import pytest

import vsched
from tests.engine.builders import load, node
from tests.engine.job_builders import REQUIRED, gang, job, quota, racks, template, volcano_job, waiting
from vsched.report import capacity, drain, size
from vsched.synthetic.parts import together

IN_A_RACK = {"annotations": {REQUIRED: "rack"}}
EXCLUSIVE = {
    "apiVersion": "jobset.x-k8s.io/v1alpha2",
    "kind": "JobSet",
    "metadata": {"name": "set", "annotations": {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}},
    "spec": {
        "replicatedJobs": [
            {
                "name": "workers",
                "template": {"spec": {"parallelism": 2, "completions": 2, "template": template()}},
            }
        ]
    },
}


@pytest.mark.parametrize(
    ("given", "copies", "jobs"),
    [
        pytest.param([job("j", 3, 4)], 8, 2, id="a plain Job is copied pod by pod"),
        pytest.param([waiting("j", 3, 4)], 2, 2, id="a queued Job is copied whole"),
        pytest.param([waiting("j", 9, 4)], 0, 0, id="no whole job fits"),
        pytest.param([job("j", 2, 4, **IN_A_RACK)], 3, 3, id="each copy has a rack of its own choice"),
        pytest.param(gang("g", 2, [None] * 2, 4, affinity=together("g", "rack")), 3, 3, id="so by affinity"),
        pytest.param([EXCLUSIVE], 3, 3, id="each copy of a JobSet has a rack to itself"),
    ],
)
def test_capacity_counts_whole_jobs(given, copies, jobs):
    found = vsched.capacity(load(racks(3, 3, 2)), pod=given)
    assert (found.copies, found.jobs) == (copies, jobs)
    assert ("No whole job fits." in capacity.of_capacity(found)[0].text) == (jobs == 0)


def test_capacity_says_that_one_more_job_would_reach_its_minimum():
    found = vsched.capacity(load([node("n1", "7")]), pod=volcano_job("v", 2, a=(1, 1, 1), b=(3, 1, 1)))
    assert (found.jobs, found.next_starts, found.templates["pods"].to_list()) == (1, True, [1, 3])


def test_capacity_stops_at_the_quota_that_the_backlog_leaves():
    found = vsched.capacity(
        load([node("n1", "64"), *quota(9), waiting("old", 3)], queued=True), pod=waiting("j", 2)
    )
    assert found.jobs == 3
    assert found.next["message"][0].startswith("waits for quota in ClusterQueue team")


def test_size_says_that_it_leaves_out_queued_jobs_and_takes_them_when_asked():
    objects = [node("n1"), waiting("j", 10, 4)]
    found = vsched.size(load(objects), like="n1")
    assert "leaves out 1 job waiting for admission, which --queued" in size.of_sizing(found)[0].text
    found = vsched.size(load(objects, queued=True), like="n1")
    assert (found.types["nodes"][0], found.jobs_left_out) == (9, {})


def test_size_says_which_rack_it_puts_new_nodes_in():
    with pytest.warns(vsched.InputWarning, match="all new nodes are assumed to go in r0"):
        found = vsched.size(load([*racks(2, 2), job("j", 5, 4, **IN_A_RACK)]), like="r0-0")
    assert found.types["nodes", "unplaced"].row(0) == (3, 0)


@pytest.mark.parametrize("lose", [False, True])
@pytest.mark.parametrize(("spare_nodes", "broken"), [(0, ["Job default/j"]), (1, [])])
def test_a_drain_keeps_a_gang_in_its_rack_or_names_it(lose, spare_nodes, broken):
    cluster = load([*racks(2 + spare_nodes, 4), job("j", 2, 4, **IN_A_RACK)])
    found = vsched.drain(cluster, nodes="r0-0", lose=lose)
    assert found.placements["node"].to_list() == ["r0-2" if spare_nodes else None]
    assert found.broken_gangs == broken
    assert ("It breaks 1 gang." in drain.of_drain(found)[0].text) == bool(broken)
    ranking = vsched.drain_each(cluster, lose=lose, threads=1).ranking
    assert ranking.filter(domain="r0-1")["broken_gangs"].to_list() == [broken]


def test_a_drain_breaks_a_gang_of_bare_pods_only_below_its_minimum():
    cluster = load([*racks(2), *gang("g", 2, ["r0-0", "r0-1", "r0-1"])])
    assert vsched.drain(cluster, nodes="r0-0").broken_gangs == []
    assert vsched.drain(cluster, nodes="r0-1").broken_gangs == ["PodGroup default/g"]


def test_compare_decides_admitted_jobs():
    cluster = load([*racks(2, 1), *quota(8), waiting("a", 2, 4), waiting("b", 1)], queued=True)
    found = vsched.compare(cluster, seeds=[1, 2], threads=1)
    assert [each.summary.scheduled for each in found.outcomes.values()] == [2, 2]


def test_capacity_has_no_quota_behind_the_head_of_a_strict_queue():
    objects = [node("n1", "64"), *quota(9, queueingStrategy="StrictFIFO"), waiting("a", 6), waiting("b", 6)]
    assert vsched.capacity(load(objects, queued=True), pod=waiting("j", 1)).jobs == 0


def test_waves_break_a_gang_once_their_losses_add_up():
    cluster = load([*racks(3), *gang("g", 2, ["r0-0", "r0-1", "r0-2"])])
    ranking = vsched.drain_each(cluster, nodes=["r0-0", "r0-1"], waves=True).ranking
    assert ranking["broken_gangs"].to_list() == [[], ["PodGroup default/g"]]
