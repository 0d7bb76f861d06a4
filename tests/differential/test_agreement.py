"""vsched decides as the real kube-scheduler does."""

from pathlib import Path

import pytest

from bench.differential.compare import first_difference
from bench.differential.generator import FEATURES, random_cluster, random_device_cluster
from bench.differential.oracle import record
from bench.differential.recording import Recording, find_recordings

CASES = find_recordings(Path(__file__).parent / "cases")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_recorded_case(case):
    assert first_difference(case, Recording.read(case).decisions) is None


@pytest.mark.parametrize(
    ("seed", "nodes", "features"),
    [
        pytest.param(9, 8, FEATURES, id="everything"),
        pytest.param(2, 8, FEATURES, id="everything, as stored"),
        pytest.param(3, 5, ["priorities", "budgets", "nominations", "terminating"], id="preemption"),
        pytest.param(4, 8, ["volumes", "priorities"], id="volumes, as stored"),
        pytest.param(5, 10, ["spread", "default_spread", "pod_affinity"], id="spread and affinity"),
        pytest.param(7, 150, ["sampling", "node_affinity", "taints"], id="sampling"),
    ],
)
def test_fresh_recording(control_plane, tmp_path, seed, nodes, features):
    objects, config = random_cluster(seed, nodes=nodes, pods=40, features=features)
    recording = record(control_plane, objects, config, as_stored=seed % 2 == 0)
    recording.write(tmp_path)
    assert first_difference(tmp_path, recording.decisions) is None


def test_fresh_recording_with_devices(control_plane, tmp_path):
    recording = record(control_plane, *random_device_cluster(5, nodes=5, pods=15))
    recording.write(tmp_path)
    assert any(decision.devices for decision in recording.decisions)
    assert first_difference(tmp_path, recording.decisions) is None
