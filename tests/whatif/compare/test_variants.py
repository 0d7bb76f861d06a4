"""`compare`, held against scheduling each variant afresh, and its measures."""

import pytest

import vsched
from bench.differential.generator import FEATURES, random_cluster
from tests.engine.builders import load, node, plugin_args, pod, profiles
from tests.whatif.builders import deployment, owned, zoned

PACKING = profiles(plugin_args("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"}))
CONFIGS = {"default": None, "packing": PACKING}


def test_it_agrees_with_scheduling_each_variant_afresh():
    objects = {f"c{seed}": random_cluster(seed, features=set(FEATURES))[0] for seed in range(3)}
    found = vsched.compare({name: load(own) for name, own in objects.items()}, CONFIGS, seeds=[None, 4])
    assert len(found.variants) == 12
    for row in found.variants.to_dicts():
        expected = vsched.schedule(load(objects[row["cluster"]]), CONFIGS[row["config"]], seed=row["seed"])
        assert found.outcomes[row["variant"]].placements.equals(expected.placements)
        assert (row["placed"], row["preempted"]) == (expected.summary.scheduled, expected.summary.preempted)
        cpu = expected.utilisation.filter(resource="cpu")
        assert row["cpu_share"] == pytest.approx(cpu["after"].sum() / cpu["allocatable"].sum())


def test_packing_uses_fewer_nodes_and_skews_the_zones():
    objects = [zoned("a1", "a"), zoned("b1", "b"), owned("logs-0", "0", "0", kind="DaemonSet", on="b1")]
    found = vsched.compare(load([*objects, pod("web-0"), pod("web-1")]), CONFIGS)
    assert found.variants["variant", "nodes_used", "zone_skew"].rows() == [
        ("default", 2, 0),
        ("packing", 1, 0.5),
    ]
    assert found.zones.filter(variant="packing")["zone", "placed"].rows() == [("a", 2), ("b", 0)]
    assert found.differences["name", "variant", "node"].rows() == [
        ("web-1", "default", "b1"),
        ("web-1", "packing", "a1"),
    ]


def test_between_clusters_a_pod_differs_by_status_alone():
    backlog = [deployment("web", 2), pod("big", "6")]
    found = vsched.compare(
        {"small": load([node("s1"), *backlog]), "large": load([node("l1", "8"), *backlog])}
    )
    assert found.variants["variant", "placed"].rows() == [("small", 2), ("large", 3)]
    assert found.differences["name", "status"].rows() == [("big", "Unschedulable"), ("big", "Scheduled")]


def test_what_is_free_beside_an_exhausted_resource_is_stranded():
    gpus = {"nvidia.com/gpu": "4"}
    train = {"resources": {"requests": {"cpu": "2", "memory": "1Gi", "nvidia.com/gpu": "1"}}}
    objects = [node("g1", resources=gpus), node("g2", "8", resources=gpus), node("n1")]
    objects += [pod("hog", "4", on="g1"), pod("cache", "1", "8Gi", on="n1"), pod("train", container=train)]
    row = vsched.compare(load(objects), CONFIGS).variants.row(0, named=True)
    assert (row["stranded_gpu"], row["stranded_cpu"], row["stranded_memory"]) == (4, 3000, 7 << 30)
    assert row["gpu_share"] == 1 / 8


def test_empty_clusters():
    found = vsched.compare({"bare": load([pod("web")]), "idle": load([node("n1")])})
    assert found.variants["nodes", "unplaced", "cpu_share"].rows() == [(0, 1, None), (1, 0, 0)]


def test_one_variant_is_no_comparison():
    with pytest.raises(vsched.InputError, match="nothing to compare"):
        vsched.compare(load([node("n1")]))


def gpu_pod(name, gpus, cpu="1"):
    return pod(name, container={"resources": {"limits": {"cpu": cpu, "nvidia.com/gpu": str(gpus)}}})


def test_gpus_that_a_waiting_pod_cannot_use_are_stranded():
    nodes = [node(f"g{number}", "96", resources={"nvidia.com/gpu": "8"}) for number in range(4)]
    pods = [*(gpu_pod(f"small-{number}", 1) for number in range(4)), gpu_pod("big", 8)]
    variants = vsched.compare(load([*nodes, *pods]), CONFIGS).variants
    columns = "free_gpu", "stranded_gpu", "unplaced_gpu", "stranded_cpu"
    assert variants[columns].rows() == [(28, 28, 8, 0), (20, 0, 0, 0)]


@pytest.mark.parametrize(
    ("waiting", "stranded"),
    [(pod("big", "4"), 6000), (pod("too-big", "5"), 0), (pod("picky", "2", nodeSelector={"a": "b"}), 0)],
)
def test_only_a_pod_that_fragments_keep_out_strands_them(waiting, stranded):
    objects = [node("n1"), node("n2"), deployment("web", 2), waiting]
    assert vsched.compare(load(objects), CONFIGS).variants["stranded_cpu"][0] == stranded
