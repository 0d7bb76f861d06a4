"""What `vsched schedule --check` counts, and the closing lines that say what it does not."""

from collections import Counter

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.engine.result import Result
from vsched.objects.jobs import Admission
from vsched.report.text import counted

_REFUSALS = {
    Admission.UNSUPPORTED: "Unsupported",
    Admission.OVER_QUOTA: "OverQuota",
    Admission.REFUSED: "refused by a queue",
}


def check(result: Result, cluster: Cluster) -> tuple[bool, list[str]]:
    """Return whether a result passes, and lines on the jobs that fail it and on all that is not counted."""
    summary = result.summary
    admissions = Counter(job.admission for job in cluster.packer.store.jobs)
    refused = [
        f"{counted(admissions[each], 'job')} {word}" for each, word in _REFUSALS.items() if admissions[each]
    ]
    passes = not (summary.unschedulable + summary.unsupported + summary.rejected or refused)
    lines = [f"--check fails for {', '.join(refused)}"] if refused else []

    waiting = admissions[Admission.QUEUED]
    broken = result.placements["broken_gangs"].explode().drop_nulls().n_unique() if summary.preempted else 0
    queued = len(result.jobs.filter(pl.col("status") == "Queued")) if admissions else 0
    uncounted = [
        (waiting, "job", "waiting for admission, which --queued decides"),
        (queued - waiting, "job", "Queued for another reason"),
        (summary.gated, "pod", "Gated"),
        (summary.other_scheduler, "pod", "for another scheduler, which --scheduler-name takes"),
        (broken, "gang", "broken by preemption"),
    ]
    if parts := [f"{counted(count, noun)} {text}" for count, noun, text in uncounted if count]:
        lines.append(f"--check did not count: {'; '.join(parts)}")
    return passes, lines
