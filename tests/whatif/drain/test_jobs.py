"""What an eviction costs a Job."""

import pytest

import vsched
from tests.engine.builders import load, node
from tests.whatif.builders import dumped, workload

DISRUPTED = {"onPodConditions": [{"type": "DisruptionTarget"}]}


def policy(*rules):
    return {"podFailurePolicy": {"rules": [{"action": action, **rule} for action, rule in rules]}}


def exiting(operator, *values):
    return {"onExitCodes": {"operator": operator, "values": list(values)}}


def drain(spec, status=None, failures="0", **options):
    """Drain n1, which has two of a Job's three pods."""
    job = workload("Job", "train", spec={"parallelism": 3, "completions": 3, **spec}) | {
        "status": status or {}
    }
    annotations = {"annotations": {"batch.kubernetes.io/job-index-failure-count": failures}}
    pods = [
        dumped(f"train-{number}", kind="Job", on=host, metadata=annotations)
        for number, host in enumerate(["n1", "n1", "n2"])
    ]
    return vsched.drain(load([node("n1"), node("n2"), job, *pods]), nodes="n1", **options)


@pytest.mark.parametrize(
    ("spec", "status", "lost", "words"),
    [
        ({}, {"failed": 4}, 0, None),
        ({}, {"failed": 4, "uncountedTerminatedPods": {"failed": ["uid"]}}, 3, "no retry left"),
        ({"backoffLimit": 2}, {}, 0, None),
        ({"backoffLimit": 1}, {}, 3, "no retry left"),
        ({"backoffLimit": 0, **policy(("Ignore", DISRUPTED))}, {}, 0, None),
        ({"backoffLimit": 0, **policy(("Count", DISRUPTED), ("Ignore", DISRUPTED))}, {}, 3, "no retry left"),
        (policy(("FailJob", DISRUPTED)), {}, 3, "podFailurePolicy"),
        (policy(("FailJob", exiting("In", 42))), {}, 0, None),
        (policy(("FailJob", exiting("NotIn", 143)), ("Ignore", DISRUPTED)), {}, 3, "podFailurePolicy"),
        ({"backoffLimitPerIndex": 1}, {"failed": 50}, 0, None),
        ({"backoffLimitPerIndex": 0}, {}, 2, "index fails"),
        ({"backoffLimitPerIndex": 0, "maxFailedIndexes": 1}, {}, 3, "maxFailedIndexes"),
        ({"completions": None}, {"succeeded": 1}, 2, "one has succeeded"),
    ],
)
def test_an_eviction_is_a_failure(spec, status, lost, words):
    found = drain(spec, status)
    assert (len(found.lost), found.summary.scheduled, found.passes) == (lost, 0 if lost else 2, not lost)
    assert all(words in reason for reason in found.lost["reason"])


def test_an_index_remembers_its_failures():
    assert len(drain({"backoffLimitPerIndex": 1}, failures="1").lost) == 2


def test_an_exit_code_is_assumed_only_where_it_decides():
    assert "143 and 137" in drain(policy(("FailJob", exiting("In", 42)))).assumptions[0]
    assert not drain(policy(("Ignore", DISRUPTED), ("FailJob", exiting("In", 42)))).assumptions


def test_a_sweep_starts_each_node_with_all_retries():
    job = workload("Job", "train", spec={"parallelism": 2, "backoffLimit": 1})
    pods = [dumped(f"train-{host}", kind="Job", on=host) for host in ("n1", "n2")]
    assert vsched.drain_each(load([node("n1"), node("n2"), job, *pods])).ranking["passes"].all()


def test_a_job_that_the_input_lacks_is_assumed_to_retry():
    found = vsched.drain(load([node("n1"), node("n2"), dumped("train-0", kind="Job", on="n1")]), nodes="n1")
    assert found.assumptions[0].startswith("Replacement is assumed where the input lacks the Job")


def test_a_job_that_waits_for_its_pods_to_end_waits_for_a_lost_node():
    assert len(drain({"podReplacementPolicy": "Failed"}, lose=True).waiting) == 2
    assert drain({}, lose=True).waiting.is_empty()
