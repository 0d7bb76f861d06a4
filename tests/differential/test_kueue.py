"""Quotas against recordings of Kueue's own controller."""

from collections import Counter
from pathlib import Path

import pytest

from bench.differential.kueue import recording
from bench.differential.kueue.compare import compare
from bench.differential.kueue.scenario import random_scenario

TRIALS = [
    trial for path in sorted((Path(__file__).parent / "kueue").iterdir()) for trial in recording.read(path)
]


@pytest.mark.parametrize("all_at_once", [False, True])
def test_the_same_jobs_are_admitted_on_the_same_flavors(all_at_once):
    trials = [trial for trial in TRIALS if trial.all_at_once == all_at_once]
    comparisons = {trial.seed: compare(trial) for trial in trials}
    assert {seed: each.differences for seed, each in comparisons.items() if each.differences} == {}
    totals = sum((each.counts for each in comparisons.values()), Counter())
    assert 0 < totals["admitted"] < totals["jobs"]
    assert totals["said to differ" if all_at_once else "messages"]


def test_a_job_of_one_pod_set_is_kept_out_for_kueues_reasons():
    # For several, Kueue reports the last of its attempts, and vsched the first.
    for trial in TRIALS:
        simple = {
            each["metadata"]["name"]
            for each in trial.objects
            if each["kind"] == "Workload" and len(each["spec"]["podSets"]) == 1
        }
        if not trial.all_at_once:
            assert [each for each in compare(trial).wordings if each.partition(":")[0] in simple] == []


def test_a_recording_with_another_answer_is_a_difference():
    trial = next(each for each in TRIALS if any(verdict.flavors for verdict in each.verdicts.values()))
    verdicts = dict.fromkeys(trial.verdicts, recording.Verdict())
    assert compare(recording.Trial(trial.seed, False, trial.objects, verdicts)).differences


def test_a_seed_gives_one_scenario():
    assert random_scenario(7, "s") == random_scenario(7, "s") != random_scenario(8, "s")
