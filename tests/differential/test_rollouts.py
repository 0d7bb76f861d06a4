"""`vsched rollout` ends where the real controllers and the real scheduler do."""

from pathlib import Path

import pytest

import vsched
from bench.differential.rollouts.compare import Verdict, compare
from bench.differential.rollouts.recording import read_recordings
from bench.differential.rollouts.releases import FEATURES, random_scenario

FOLDER = Path(__file__).parent / "rollouts"
RECORDINGS = read_recordings(FOLDER / "sample.json.xz")


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda each: each.seed)
def test_a_recorded_release_ends_the_same_or_is_said_to_depend_on_timing(recording):
    found = compare(recording)
    assert found.verdict != Verdict.DIFFERENT, found.differences
    assert not found.false_all_clear, found.differences


def test_the_published_recordings_are_kept_and_the_first_still_agree():
    kept = [each for path in sorted(FOLDER.glob("seeds-*.json.xz")) for each in read_recordings(path)]
    assert [each.seed for each in kept] == list(range(1000, 1400))
    for found in map(compare, kept[:10]):
        assert (found.verdict != Verdict.DIFFERENT, found.false_all_clear) == (True, False), found.differences


def test_the_recordings_have_every_feature():
    assert {feature for each in RECORDINGS for feature in each.features} == set(FEATURES)


@pytest.mark.filterwarnings("ignore::vsched.InputWarning")
def test_a_chart_over_its_own_dump_is_unchanged():
    for recording in (each for each in RECORDINGS[:12] if "earlier_release" not in each.features):
        chart = random_scenario(recording.seed).history[0]
        found = vsched.rollout(vsched.load(recording.dump), release=chart)
        assert set(found.workloads["status"]) == {"Unchanged"}, recording.seed


@pytest.mark.filterwarnings("ignore::vsched.InputWarning")
def test_a_whole_dump_as_the_release_is_its_workloads_alone():
    for recording in (each for each in RECORDINGS[:6] if "earlier_release" not in each.features):
        found = vsched.rollout(vsched.load(recording.dump), release=recording.dump)
        assert set(found.workloads["kind"]) <= {"Deployment", "StatefulSet", "DaemonSet"}
        assert (set(found.workloads["status"]), found.assumptions) == ({"Unchanged"}, [])


@pytest.mark.filterwarnings("ignore::vsched.InputWarning")
def test_the_resulting_cluster_is_at_rest_under_the_same_release():
    for recording in RECORDINGS[6:14]:
        first = vsched.rollout(vsched.load(recording.dump), release=recording.release)
        again = vsched.rollout(first.cluster, release=recording.release)
        counts = "desired", "replicas", "updated", "available"
        assert again.workloads.select(counts).rows() == first.workloads.select(counts).rows(), recording.seed
