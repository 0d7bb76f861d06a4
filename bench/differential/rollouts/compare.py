"""Compares vsched's answer with a recording: each workload's verdict, and its final counts of pods."""

import warnings
from enum import StrEnum
from typing import NamedTuple

import vsched
from bench.differential.controllers.pods import is_active, node_of, workload_of
from bench.differential.rollouts.recording import Recording
from vsched.benchmark.client import Object
from vsched.whatif.rollout.caveats import AUTOSCALER_FIRST


class Verdict(StrEnum):
    """How an answer stands to a recording."""

    SAME = "the same"
    TIMING = "differs, and says that it depends on timing"
    AUTOSCALER = "differs in counts, and says that it assumes when an autoscaler acts"
    DIFFERENT = "differs"


class Ending(NamedTuple):
    """Where a workload has come to rest."""

    is_done: bool
    desired: int
    replicas: int
    updated: int
    available: int


class Comparison(NamedTuple):
    """The result for one recording."""

    verdict: Verdict
    differences: list[str]
    workloads: int
    stuck: int  # how many really are not done
    same_verdicts: bool
    false_all_clear: bool  # a Complete workload is not done
    false_alarm: bool  # a workload is Stuck, though all that the release changes are done
    warns_of_timing: bool  # some workload's verdict is said to depend on it


def compare(recording: Recording) -> Comparison:
    """Ask vsched about a recording's release, and compare."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", vsched.InputWarning)
        found = vsched.rollout(vsched.load(recording.dump), release=recording.release)
    stored = {(obj["kind"], obj["metadata"]["name"]): obj for obj in recording.after}
    differences, unannounced, wrong, stuck, missed, failed = [], 0, 0, 0, 0, 0
    for row in found.workloads.to_dicts():
        real = _ending(stored[row["kind"], row["name"]], recording.after)
        # An Unchanged workload is as far from done as it was before, which its counts show.
        is_done = real.is_done if row["status"] == "Unchanged" else row["status"] == "Complete"
        own = Ending(is_done, *(row[field] for field in Ending._fields[1:]))
        stuck += not real.is_done
        failed += not real.is_done and row["status"] != "Unchanged"
        if own != real:
            differences.append(f"{row['name']}: really {real}, but {own}")
            unannounced += not row[
                "counts_depend_on_timing" if own.is_done == real.is_done else "depends_on_timing"
            ]
            wrong += own.is_done != real.is_done
            missed += own.is_done and not real.is_done
    verdict = Verdict.DIFFERENT if unannounced else Verdict.TIMING if differences else Verdict.SAME
    if unannounced and not wrong and any(each.startswith(AUTOSCALER_FIRST) for each in found.assumptions):
        verdict = Verdict.AUTOSCALER
    return Comparison(
        verdict,
        differences,
        len(found.workloads),
        stuck,
        not wrong,
        missed > 0,
        "Stuck" in found.workloads["status"] and not failed,
        bool(found.workloads["depends_on_timing"].any()),
    )


def _ending(workload: Object, objects: list[Object]) -> Ending:
    """Read a workload's status as `kubectl rollout status` does, which leaves OnDelete to the user."""
    spec, status = workload["spec"], workload["status"]
    if workload["kind"] == "DaemonSet":
        return _daemon_set_ending(workload, objects)
    desired = spec["replicas"]
    replicas, updated, available = (
        status.get(field, 0) for field in ("replicas", "updatedReplicas", "availableReplicas")
    )
    due = desired
    if workload["kind"] == "StatefulSet":
        strategy = spec["updateStrategy"]
        due = desired - strategy["rollingUpdate"]["partition"] if "rollingUpdate" in strategy else 0
    return Ending(replicas == available == desired and updated >= due, desired, replicas, updated, available)


def _daemon_set_ending(workload: Object, objects: list[Object]) -> Ending:
    """Count a DaemonSet's pods. Its status counts nodes, and of two pods on one only the older."""
    metadata, status = workload["metadata"], workload["status"]
    pods = [
        obj
        for obj in objects
        if obj["kind"] == "Pod"
        and workload_of(obj["metadata"]["name"]) == metadata["name"]
        and is_active(obj)
    ]
    generation = metadata["annotations"]["deprecated.daemonset.template.generation"]
    updated = sum(pod["metadata"]["labels"]["pod-template-generation"] == generation for pod in pods)
    desired = status["desiredNumberScheduled"]
    rolls = workload["spec"]["updateStrategy"]["type"] == "RollingUpdate"
    is_done = status.get("numberAvailable", 0) == desired
    is_done &= not rolls or status.get("updatedNumberScheduled", 0) == desired
    return Ending(is_done, desired, len(pods), updated, sum(bool(node_of(pod)) for pod in pods))
