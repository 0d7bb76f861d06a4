"""What the Job controller makes of an evicted pod: a retry, a failed index, or a failed Job."""

from enum import IntEnum
from typing import NamedTuple

from vsched.controlplane.job_progress import (
    failed_index_count,
    is_managed_elsewhere,
    is_winding_down,
    retries_left,
)
from vsched.objects.owners import FailureRule, Job
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Store

# A container that is stopped exits with one of these, unless its program handles SIGTERM itself.
_EXIT_CODES = 143, 137

INDEX_FAILS = "its index fails, and is not run again"
_EXIT_CODE_ASSUMED = "Where a podFailurePolicy goes by exit codes, the worse of 143 and 137 is assumed"


class Action(IntEnum):
    """What a failed pod costs its Job, from the least to the most. The names are a podFailurePolicy's."""

    Ignore = 0
    Count = 1
    FailIndex = 2
    FailJob = 3


class Failure(NamedTuple):
    """What the eviction of one of a Job's pods counts as."""

    action: Action
    assumption: str | None = None


def job_of(store: Store, namespace: str, pod: Pod) -> tuple[Key, Job] | None:
    """Return a pod's controller and its key, if that is a Job of the input that the Job controller runs."""
    owner = pod.metadata.controller
    key = namespace, (owner and owner.name) or ""
    job = store[Job].get(key) if owner and owner.kind == "Job" else None
    return None if job is None or is_managed_elsewhere(job) else (key, job)


def failure_on_eviction(job: Job, pod: Pod, has_exit_code: bool, retried: int = 0) -> Failure:
    """Apply a Job's policy to a pod that was evicted or preempted. One on a lost node has no exit code.

    `retried` is how often its index has failed since the pod was read.
    """
    policy = job.spec.pod_failure_policy
    rules = policy.rules or () if policy else ()
    actions = [_first_action(rules, pod, code) for code in (_EXIT_CODES if has_exit_code else (None,))]
    action = max(actions)
    limit = job.spec.backoff_limit_per_index
    if action is Action.Count and limit is not None and _index_failures(pod) + retried >= limit:
        action = Action.FailIndex
    deciding = next((rule for rule in rules if rule.on_exit_codes or _matches(rule, pod, None)), None)
    goes_by_exit_code = has_exit_code and deciding is not None and deciding.on_exit_codes is not None
    return Failure(action, _EXIT_CODE_ASSUMED if goes_by_exit_code else None)


def why_job_fails(job: Job, actions: list[Action]) -> str | None:
    """Return why a Job fails once its pods have had these failures, or None if it goes on."""
    if Action.FailJob in actions:
        return "its Job fails, by its podFailurePolicy"
    left = retries_left(job)
    if left is not None and len(actions) - actions.count(Action.Ignore) > left:
        return "its Job fails, since it has no retry left (backoffLimit)"
    most = job.spec.max_failed_indexes
    if most is not None and failed_index_count(job) + actions.count(Action.FailIndex) > most:
        return "its Job fails, since too many indexes have (maxFailedIndexes)"
    return None


def why_not_retried(job: Job, action: Action) -> str | None:
    """Return why a Job that goes on makes no pod in place of a failed one, or None if it does."""
    if action is Action.FailIndex:
        return INDEX_FAILS
    if is_winding_down(job):
        return "its Job starts no more pods, since one has succeeded"
    return None


def _first_action(rules: tuple[FailureRule, ...], pod: Pod, exit_code: int | None) -> Action:
    return next((Action[rule.action] for rule in rules if _matches(rule, pod, exit_code)), Action.Count)


def _matches(rule: FailureRule, pod: Pod, exit_code: int | None) -> bool:
    """Match a rule against an evicted pod, which has the condition DisruptionTarget and is not ready."""
    if codes := rule.on_exit_codes:
        applies = codes.container_name in (None, *(each.name for each in pod.spec.containers or ()))
        return applies and exit_code is not None and (exit_code in codes.values) == (codes.operator == "In")
    conditions = {("DisruptionTarget", "True"), ("PodScheduled", "True"), ("Ready", "False")}
    patterns = rule.on_pod_conditions or ()
    return any(
        (each.type, "True" if each.status is None else str(each.status)) in conditions for each in patterns
    )


def _index_failures(pod: Pod) -> int:
    """Return how often a pod's completion index had failed before the pod was made."""
    text = pod.metadata.annotations.index_failures if pod.metadata.annotations else None
    return int(text) if text and text.isdecimal() and len(text) <= 10 else 0
