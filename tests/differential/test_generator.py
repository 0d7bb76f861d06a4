"""The generator repeats itself, and the recordings kept from it cover what it can make."""

from pathlib import Path

import pytest

from bench.differential.features import ALL, Features
from bench.differential.generator import FEATURES, random_cluster, random_device_cluster
from bench.differential.manifests import key_of
from bench.differential.recording import Recording, find_recordings


@pytest.mark.parametrize("generate", [random_cluster, random_device_cluster])
def test_a_seed_gives_one_cluster(generate):
    assert generate(3) == generate(3) != generate(4)


@pytest.mark.parametrize(("nodes", "pods"), [(1, 1), (3, 500), (400, 1500)])
def test_any_size_has_distinct_names(nodes, pods):
    objects, _ = random_cluster(0, nodes=nodes, pods=pods, features=FEATURES)
    names = {(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]) for obj in objects}
    assert len(names) == len(objects)
    assert sum(obj["kind"] == "Node" for obj in objects) == nodes
    assert sum(obj["kind"] == "Pod" and "nodeName" not in obj["spec"] for obj in objects) == pods


@pytest.mark.parametrize(("seed", "nodes", "pods"), [(0, 1, 1), (1, 2, 200), (2, 100, 200)])
def test_any_size_with_devices_has_distinct_names(seed, nodes, pods):
    objects, _ = random_device_cluster(seed, nodes=nodes, pods=pods, from_1_36=True)
    assert len({(obj["kind"], key_of(obj)) for obj in objects}) == len(objects)


def test_a_misspelt_feature_is_refused():
    with pytest.raises(ValueError, match="unknown features: volume"):
        random_cluster(0, features=["volume"])


def test_kept_recordings_cover_every_feature():
    covered = set()
    for folder in find_recordings(Path(__file__).parent / "cases"):
        if folder.name.startswith("seed-") or "devices-" in folder.name:
            recording = Recording.read(folder)
            covered.update(*map(Features(recording).of, recording.decisions))
    assert covered == ALL
