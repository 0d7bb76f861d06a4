"""The generator repeats itself, and the recordings kept from it cover what it can make."""

from pathlib import Path

import pytest

from bench.differential.features import ALL, Features
from bench.differential.generator import FEATURES, random_cluster
from bench.differential.recording import Recording, find_recordings


def test_a_seed_gives_one_cluster():
    assert random_cluster(3) == random_cluster(3) != random_cluster(4)


@pytest.mark.parametrize(("nodes", "pods"), [(1, 1), (3, 500), (400, 1500)])
def test_any_size_has_distinct_names(nodes, pods):
    objects, _ = random_cluster(0, nodes=nodes, pods=pods, features=FEATURES)
    names = {(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]) for obj in objects}
    assert len(names) == len(objects)
    assert sum(obj["kind"] == "Node" for obj in objects) == nodes
    assert sum(obj["kind"] == "Pod" and "nodeName" not in obj["spec"] for obj in objects) == pods


def test_a_misspelt_feature_is_refused():
    with pytest.raises(ValueError, match="unknown features: volume"):
        random_cluster(0, features=["volume"])


def test_kept_recordings_cover_every_feature():
    covered = set()
    for folder in find_recordings(Path(__file__).parent / "cases"):
        if folder.name.startswith("seed-"):
            recording = Recording.read(folder)
            covered.update(*map(Features(recording).of, recording.decisions))
    assert covered == ALL
