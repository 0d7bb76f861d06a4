"""Releases whose end depends on who acts first."""

import json

import pytest

import vsched
from tests.engine.builders import node, pod
from tests.whatif.builders import deployment, priority_class, quota, workload, write
from tests.whatif.rollout.parts import changes, nodes, roll, rolling, updated, with_spec
from vsched.whatif.rollout import trials

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

# There is room for one more pod. If `web` surges into it first, its old pod then makes way for `new`.
WEB = deployment("web", 1, "1")
RACE = updated(WEB), deployment("new", 1, "1")


def verdicts(found):
    return found.workloads["status", "depends_on_timing"].rows()


def test_a_workload_that_only_another_timing_stops_is_stuck():
    with pytest.warns(vsched.InputWarning, match="depends on timing for Deployment default/web$"):
        found = roll([*nodes(1), WEB], *RACE)
    assert (verdicts(found), found.passes) == ([("Stuck", True), ("Complete", False)], False)
    name, message = found.workloads["pod", "message"].row(0)
    assert message.startswith(f"it finishes under some timings, but under others pod {name} fits nowhere")
    assert found.placements.filter(name=name)["status"].to_list() == ["Unschedulable"]
    assert repr(found.cluster) == "<Cluster: 1 nodes, 2 placed pods, 1 pending>"


def test_a_change_that_helps_does_so_under_every_timing():
    assert changes(roll([*nodes(1), WEB], *RACE)) == ["maxUnavailable: 1"]
    found = roll([*nodes(1), WEB], with_spec(RACE[0], strategy=rolling(maxUnavailable=1)), RACE[1])
    assert verdicts(found) == [("Complete", False)] * 2


def test_each_of_two_workloads_that_can_lose_is_stuck():
    release = deployment("first", 1, "2"), deployment("second", 1, "2")
    found = roll(nodes(1), *release)
    assert (verdicts(found), found.workloads["available"].to_list()) == ([("Stuck", True)] * 2, [0, 0])
    assert found.placements["status"].to_list() == ["Scheduled", "Unschedulable"]
    assert verdicts(roll(nodes(2), *release)) == [("Complete", False)] * 2


def test_pods_that_only_wait_for_one_another_finish():
    chart = [deployment(name, 2, "500m") for name in ("api", "web")]
    found = roll([node("n1", "2500m"), *chart], *map(updated, chart))
    assert (verdicts(found), found.passes) == ([("Complete", False)] * 2, True)


def test_a_victim_that_only_another_timing_loses_fails_the_check():
    high = {"priorityClassName": "high"}
    web, new = deployment("web", 1, "1", **high), deployment("new", 1, "1", **high)
    objects = [node("n1", "3"), priority_class("high", 9), pod("bare", "1", on="n1"), web]
    found = roll(objects, updated(web), with_spec(new, replicas=0))
    assert found.passes
    found = roll(objects, updated(web), new)
    assert (found.victims["name", "replacement"].rows(), found.passes) == ([("bare", "Lost")], False)
    assert found.assumptions == ["Whether every victim is replaced depends on timing."]


def test_a_stateful_set_usually_makes_its_pods_before_a_deployment():
    found = roll([*nodes(2), quota({"pods": "1"})], deployment("web", 1), workload("StatefulSet", "db"))
    assert found.placements["status"].to_list() == ["Rejected", "Scheduled"]


def test_a_release_past_the_budget_gets_one_more_timing_if_pods_competed(monkeypatch):
    monkeypatch.setattr(trials, "_MOST_WORK", 0)
    found = roll([*nodes(1), WEB], *RACE)
    assert verdicts(found) == [("Stuck", True), ("Complete", None)]
    assert "more than 2 of 22 timings" in found.assumptions[0]
    (said,) = roll([*nodes(2), WEB], *RACE).assumptions
    assert "more than 1 of 6 timings without --all-timings. No pod had to wait" in said


def test_a_release_of_very_many_pods_says_what_was_not_played(monkeypatch, run, tmp_path):
    monkeypatch.setattr(trials, "_MOST_WORK_OF_ONE", 0)
    cluster, release = write(tmp_path / "in.json", [*nodes(1), WEB]), write(tmp_path / "new.json", RACE)
    status, table, errors = run("rollout", cluster, "--release", release, "--check")
    assert (status, "Not every timing was played." in " ".join(table.split())) == (0, True)
    assert "pods competed for room or quota" in errors
    status, output, _ = run(
        "rollout", cluster, "--release", release, "--check", "--all-timings", "-o", "json"
    )
    assert (status, json.loads(output)["workloads"][0]["status"]) == (1, "Stuck")
