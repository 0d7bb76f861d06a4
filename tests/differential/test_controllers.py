"""vsched's whole answers are what the real controllers and the eviction API make of a cluster."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from bench.differential.controllers.compare import Verdict, compare, run_vsched
from bench.differential.controllers.real.plane import FullControlPlane
from bench.differential.controllers.real.record import record
from bench.differential.controllers.recording import Counts, Recording
from bench.differential.controllers.scenario import FEATURES, random_scenario

FOLDER = Path(__file__).parent / "scenarios"
AGREEING = sorted((FOLDER / "agreeing").glob("*.json.gz"))


def known(name):
    return Recording.read(FOLDER / "differing" / f"{name}.json.gz")


@pytest.mark.parametrize("path", AGREEING, ids=lambda path: path.name.removesuffix(".json.gz"))
def test_recorded_scenario(path):
    recording = Recording.read(path)
    differences = {question: compare(recording, question).differences for question in recording.trials}
    assert differences == {question: [] for question in recording.trials}


def test_the_recordings_have_every_feature_and_question():
    recordings = [Recording.read(path) for path in AGREEING]
    assert {feature for each in recordings for feature in each.features} == set(FEATURES)
    questions = {question for each in recordings for question in each.trials}
    assert questions == {"schedule", "drain", "lose", "delete-nodes"}
    assert any(each.empty_dir for each in recordings)


@pytest.mark.parametrize(
    ("name", "question", "assumption", "workload"),
    [
        ("unready-pod-recovers", "drain", "not ready is assumed not to give its budget", "web3"),
        ("next-index", "delete-nodes", "Where an index fails", "job3"),
        ("pending-daemon-gets-room", "drain", "Pods that were pending are assumed to stay so", "agent2"),
        ("race-for-quota", "drain", "timing decides which it refuses", "web5"),
        ("refused-pod-takes-quota", "drain", "before the pods that it already refuses", "job2"),
        ("stale-budget", "drain", "statuses are assumed to be current", "web2"),
        ("job-deletes-refused-pod", "drain", "the Job can delete them", "job2"),
        ("job-deletes-pending-pod", "delete-nodes", "also deletes its pending pods", "job0"),
    ],
)
def test_an_answer_that_differs_says_what_it_assumed(name, question, assumption, workload):
    recording = known(name)
    comparison = compare(recording, question)
    assert comparison.differences
    assert not comparison.false_all_clear
    _, answer = run_vsched(recording, question)
    assert [each for each in answer["assumptions"] if assumption in each and workload in each]


def test_pods_behind_an_unplaced_one_are_listed_with_a_warning():
    assert compare(known("ordered-behind-pending"), "schedule").verdict == Verdict.AS_WARNED


class TestComparison:
    @pytest.fixture
    def clean(self):
        """Return a recording of a drain in which every pod moves."""
        return Recording.read(FOLDER / "agreeing" / "all-move.json.gz")

    def with_stranded_pod(self, trial):
        name, counts = next(iter(trial.counts.items()))
        return replace(trial, counts=trial.counts | {name: Counts(counts.bound - 1, counts.pending + 1)})

    def test_a_pod_that_is_really_stranded_makes_a_false_all_clear(self, clean):
        (trial,) = clean.trials["drain"]
        comparison = compare(replace(clean, trials={"drain": [self.with_stranded_pod(trial)]}), "drain")
        assert (comparison.verdict, comparison.false_all_clear) == (Verdict.DIFFERENT, True)

    def test_trials_that_disagree_depend_on_timing(self, clean):
        (trial,) = clean.trials["drain"]
        comparison = compare(
            replace(clean, trials={"drain": [self.with_stranded_pod(trial), trial]}), "drain"
        )
        assert (comparison.verdict, comparison.false_all_clear) == (Verdict.ONE_OUTCOME, False)

    def test_a_refusal_that_vsched_lacks_is_a_difference(self, clean):
        trial = replace(clean.trials["schedule"][0], refusals={"web99": ["exceeded quota"]})
        assert compare(replace(clean, trials={"schedule": [trial]}), "schedule").differences == [
            "web99: vsched rejects no pod, the server says ['exceeded quota']"
        ]


@pytest.fixture(scope="module")
def full_control_plane(kubernetes_bin):
    with FullControlPlane(kubernetes_bin) as plane:
        yield plane


@pytest.mark.parametrize(
    ("seed", "features"),
    [
        pytest.param(1, ["quotas", "limit_ranges", "webhook"], id="admission"),
        pytest.param(2, ["budgets", "stateful_sets"], id="eviction"),
    ],
)
def test_fresh_scenario(full_control_plane, seed, features):
    recording = record(full_control_plane, random_scenario(seed, features))
    assert [compare(recording, question).differences for question in ("schedule", "drain")] == [[], []]
