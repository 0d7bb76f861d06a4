"""Holds vsched's answers against a trial."""

import re
import warnings
from collections import Counter
from typing import NamedTuple

import vsched
from bench.differential.kueue.recording import Trial, Verdict
from vsched.objects.jobs import Admission, BatchJob

# Where one of Kueue's reasons starts in a message.
_REASON = re.compile(r"(?:, |(?:^|; )couldn't assign flavors to pod set [\w-]+: )(?!previously)")
_GO_TAINT = re.compile(r"\{(\S+) (\S+) (\S+) <nil>\}")  # vsched spells a taint as kubectl does


class Comparison(NamedTuple):
    """How many jobs agree in each respect, and the differences."""

    counts: Counter[str]
    differences: list[str]  # in who is admitted, and on which flavors
    wordings: list[str]  # in the reasons for a job that is not


def compare(trial: Trial) -> Comparison:
    """Decide a trial's jobs, and compare. With all at once, vsched's messages say where Kueue will differ."""
    with warnings.catch_warnings(action="ignore", category=vsched.InputWarning):
        jobs = vsched.load(trial.objects, queued=True).packer.store.jobs
    by_name = {job.name: job for job in jobs}
    comparison = Comparison(Counter(), [], [])
    for name, verdict in trial.verdicts.items():
        job = by_name[name]
        message = job.message or ""
        flavors = (
            {each.name: each.flavors for each in job.pod_sets}
            if job.admission is Admission.ADMITTED
            else None
        )
        if trial.all_at_once and "waiting at once" in message:
            comparison.counts["said to differ"] += 1
            agrees = flavors != verdict.flavors and (verdict.flavors is None) == (
                "would not admit" in message
            )
        else:
            agrees = flavors == verdict.flavors
        comparison.counts.update(jobs=1, admitted=verdict.flavors is not None, agree=agrees)
        if not agrees:
            comparison.differences.append(f"{name}: Kueue: {verdict}; vsched: {flavors}, {message}")
        elif not trial.all_at_once and flavors is None and (same := _same_reasons(job, verdict)) is not None:
            comparison.counts.update({"messages": 1, "messages agree": same})
            if not same:
                comparison.wordings.append(f"{name}: Kueue: {verdict}; vsched: {message}")
    return comparison


def _same_reasons(job: BatchJob, verdict: Verdict) -> bool | None:
    """Return whether a job is kept out for Kueue's reasons, or None if Kueue gave it no turn."""
    message = job.message or ""
    if verdict.reason in ("Misconfigured", "Suspended"):
        return job.admission is Admission.REFUSED
    if verdict.reason in ("ExceedsMaxQuota", "NoMatchingFlavor"):
        return "can never admit it: " in message
    if not verdict.message.startswith("couldn't assign"):
        return None
    expected = _GO_TAINT.sub(r"\1=\2:\3", verdict.message)
    return all(reason in message for reason in _REASON.split(expected))
