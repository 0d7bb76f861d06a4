"""Explains a job: how much of it fits, and what would let the rest."""

from collections import Counter
from dataclasses import dataclass, field, replace

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.engine.engine import Engine
from vsched.explanation.jobs import changes
from vsched.explanation.jobs.changes import JobChange
from vsched.explanation.jobs.quota import lacking_quota
from vsched.explanation.jobs.trials import JobTrials, held_pods, pods_of
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.store import describe
from vsched_kernels.columns.tables import NONE

__all__ = ["JobChange", "JobExplanation", "explain_job"]

_POD_SETS = pl.Schema(
    {"name": pl.String(), **dict.fromkeys(("pods", "minimum", "placed", "fitting"), pl.Int64())}
)
_DOMAINS = pl.Schema({"key": pl.String(), "value": pl.String(), "fitting": pl.Int64()})
_QUEUED_HINT = "To decide it, in its turn and within its queue's quota, add --queued."
_ALONE_HINT = "What fits is for this job alone, on the nodes as the pending pods leave them"


@dataclass(frozen=True)
class JobExplanation:
    """What `vsched.explain` found out about a job. The fields up to `message` are its row's."""

    job: str  # as in "JobSet lab/train"
    queue: str | None
    pods: int
    minimum: int | None
    placed: int
    status: str
    message: str | None
    fitting: int | None = None  # how many of its pods could be on nodes at once; None if it was not tried
    pod_sets: pl.DataFrame = field(default_factory=_POD_SETS.to_frame)  # the same for each of those
    # If its pods must share a domain and some have no node: the best few, with how many each takes.
    domains: pl.DataFrame = field(default_factory=_DOMAINS.to_frame)
    changes: tuple[JobChange, ...] = ()  # single changes that would help, each of which was tried
    hints: tuple[str, ...] = ()


def explain_job(cluster: Cluster, engine: Engine, job: BatchJob, rows: pl.DataFrame) -> JobExplanation:
    """Explain a job, given `Result.jobs` and the engine that decided a private copy of the cluster.

    The engine's cluster ends as it began, but its catalog gains rows.
    """
    row = rows.drop("kind", "namespace", "name").row(cluster.packer.store.jobs.index(job), named=True)
    found = JobExplanation(describe(job.kind, (job.namespace, job.name)), **row)
    pods = pods_of(cluster, job)
    assumed: tuple[str, ...] = ()
    if job.admission in (Admission.QUEUED, Admission.OVER_QUOTA):
        admitted = None
        if job.admission is Admission.QUEUED:
            found = replace(found, hints=(_QUEUED_HINT,))
        elif lack := lacking_quota(cluster, job):
            description, admitted = lack
            found = replace(found, changes=(JobChange(description, None),))
        pods = held_pods(cluster, engine, job, pods, admitted)
        flavors = ", and without its queue's flavors" if not admitted and job.queue else ""
        assumed = (f"{_ALONE_HINT}{flavors}.",)
    if not len(pods) or job.minimum is None or job.admission in (Admission.REFUSED, Admission.UNSUPPORTED):
        return found

    trials = JobTrials(cluster, engine, job, pods)
    if not len(trials.unplaced) and (engine.node_of(pods) == NONE).any():
        return found  # none of those gets an attempt
    found = replace(found, hints=found.hints + assumed)
    best = trials.most()
    placed = Counter(trials.pod_sets_of(trials.on_nodes).tolist())
    fitting = placed + Counter(trials.pod_sets_of(best.pods).tolist())
    sets = [
        (each.name, each.count, each.minimum, placed[at], fitting[at]) for at, each in enumerate(job.pod_sets)
    ]
    found = replace(found, fitting=fitting.total(), pod_sets=pl.DataFrame(sets, _POD_SETS, orient="row"))
    if len(trials.run().pods) == len(trials.unplaced):
        return found
    return replace(
        found,
        domains=pl.DataFrame(trials.best_domains(), _DOMAINS, orient="row"),
        changes=(*found.changes, *changes.find(trials, best)),
    )
