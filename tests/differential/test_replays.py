"""A replay gives each pod the runs that the real kube-scheduler gave it."""

from pathlib import Path

import pytest

from bench.differential.replays.compare import replayed
from bench.differential.replays.recording import read_recordings

RECORDINGS = read_recordings(Path(__file__).parent / "replays" / "seeds-0-25.json.xz")


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda each: each.seed)
def test_a_recorded_sequence(recording):
    assert replayed(recording) == (sorted(recording.runs), sorted(recording.lost_runs))


def test_the_recordings_have_waits_and_victims():
    assert any(run.start > each.times[run.pod][0] for each in RECORDINGS for run in each.runs)
    assert any(each.lost_runs for each in RECORDINGS)
