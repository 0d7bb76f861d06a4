"""Explains why one pod went where it did, or nowhere, and how much of its job fits."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster, Ids
from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Batch, Decisions, Status
from vsched.engine.engine import Engine
from vsched.engine.inspection import inspect_pod
from vsched.engine.jobs import find_members
from vsched.engine.ordered_ready import Run, left_out, run_pending
from vsched.engine.result import Result, Seconds
from vsched.errors import InputError
from vsched.explanation import hints
from vsched.explanation.causes import GROUPS_SCHEMA, Cause, find_causes, group_by_cause
from vsched.explanation.editing import how_to_edit, imposed_on
from vsched.explanation.jobs import JobChange, JobExplanation, explain_job
from vsched.explanation.lookup import find_job, find_pending
from vsched.explanation.suggestions import Change, ChangeFinder
from vsched.objects.jobs import Admission, BatchJob
from vsched.objects.store import describe
from vsched.plugins.helper.cycle_view import CycleView
from vsched_kernels.columns.tables import NONE

__all__ = ["Change", "Explanation", "JobChange", "JobExplanation", "explain"]

_FAILURE = pl.Struct({"plugin": pl.String, "reason": pl.String, "detail": pl.String})
_SCHEMA = pl.Schema(
    {"node": pl.String(), "feasible": pl.Boolean(), "failures": pl.List(_FAILURE), "total": pl.Int64()}
)


@dataclass(frozen=True)
class Explanation:
    """What `vsched.explain` found out about one pod.

    `nodes` has a row for each node, and after `total` a column for each plugin that gave a weighted score.
    It has no rows if the pod was refused before any node was looked at.
    """

    pod: str  # "namespace/name"; empty for a job without pending pods, which has the status and the message
    status: str
    node: str | None  # where it was placed
    victims: tuple[str, ...]  # the pods that it preempted
    message: str | None  # why it has no node
    nominated: bool  # it took its nominated node, so that scores played no part
    nodes: pl.DataFrame
    best: tuple[str, ...]  # the nodes tied for the highest total
    changes: tuple[Change, ...]  # single changes that would place it, each of which was tried
    # The nodes that it does not fit, grouped by `causes`, with the `details` of each. The nearest come first.
    groups: pl.DataFrame = field(default_factory=GROUPS_SCHEMA.to_frame)
    hints: tuple[str, ...] = ()  # what to do about causes other than the nodes; these were not tried
    workload: str | None = None  # as in "Deployment shop/api"
    replicas: int | None = None  # how many pods that workload wants
    unplaced: int | None = None  # how many of them get no node
    devices: tuple[dict[str, str], ...] = ()  # those that it gets, as in `Result.placements`
    job: JobExplanation | None = None  # of the job that was named, or that the pod belongs to


def explain(
    cluster: Cluster,
    pod: str,
    config: Config | None = None,
    *,
    seed: int | None = None,
    namespace: str = "default",
) -> Explanation:
    """Explain a pending pod, "namespace/name", at the attempt that placed it or else in the final state.

    The name of a workload, such as "shop/api" or "deployment/api", stands for its first pod without a node,
    or else its first pending pod. So does that of a job, such as "lab/jobset/train", even of one that has
    no pods yet. `namespace` is for a name without one.
    """
    check_arguments(cluster, config)
    config = config or default_config()
    job = find_job(cluster, pod, namespace)
    candidates = _pending_pods(cluster, job) if job else find_pending(cluster, pod, namespace)
    # Suggested changes are tried on new rows of the catalog.
    cluster = cluster.copy()
    engine, _, decisions = run_pending(cluster, config, seed)
    usage = engine.read_utilisation()
    result = Result(cluster.catalog, engine.names, decisions, (usage, usage), Seconds(0, 0), cluster)
    if job and not len(candidates):
        of_job = explain_job(cluster, engine, job, result.jobs)
        return Explanation(
            "", of_job.status, None, (), of_job.message, False, _SCHEMA.to_frame(), (), (), job=of_job
        )
    position = _first_unplaced(decisions, candidates)
    found, exists = _outcome(result, position)
    if job := job or _job_of(cluster, int(decisions.pods[position])):
        found = replace(found, job=explain_job(cluster, engine, job, result.jobs))
    return _with_nodes(found, exists, cluster, Run(engine, usage, decisions), position, config, seed)


def _pending_pods(cluster: Cluster, job: BatchJob) -> Ids:
    """Return a job's pending pods. Raise InputError if it is running, and has none."""
    pods = find_members(cluster.catalog, [job], cluster.pending).pods
    pending = cluster.pending[np.isin(cluster.pending, pods)]
    if len(pods) and not len(pending) and job.admission is Admission.ADMITTED:
        raise InputError(f"{describe(job.kind, (job.namespace, job.name))} has no pending pod")
    return pending


def _job_of(cluster: Cluster, pod: int) -> BatchJob | None:
    catalog = cluster.catalog
    pod_set = catalog.pods.array["pod_set"][pod]
    return None if pod_set == NONE else catalog.jobs[int(catalog.pod_sets.array["job"][pod_set])]


def _with_nodes(
    found: Explanation,
    exists: bool,
    cluster: Cluster,
    run: Run,
    position: int,
    config: Config,
    seed: int | None,
) -> Explanation:
    """Add what the nodes say to the pod at a position in the queue, and what would place it."""
    engine, _, decisions = run
    never_created = left_out(decisions)
    row = int(decisions.pods[position])
    status = Status(decisions.status[position])
    if status is Status.Rejected:
        advice = hints.rejection_hints(cluster.catalog.pod_namespaces[row], found.message or "")
        return replace(found, hints=tuple(advice))
    if status is Status.OtherScheduler:
        return replace(found, hints=(hints.scheduler_hint(cluster, row),))
    if status is Status.Unsupported or row in never_created:
        return found
    if status is Status.Gated and (advice := hints.resource_claim_hints(found.message or "")):
        # Without that claim, there is no telling which nodes it fits.
        return replace(found, hints=tuple(advice))
    if status is Status.Scheduled:
        # Run the batch again, and stop just before the attempt that placed the pod.
        engine = Engine.of(cluster, config, seed=seed)
        created = cluster.pending[~np.isin(cluster.pending, never_created)]
        Batch(engine, created).stop_before(int(decisions.attempt[position]))

    cycle = inspect_pod(engine, row)
    causes = find_causes(cycle)
    if not cycle.rejected:
        nodes = _nodes_frame(cycle, causes)
        best = tuple(nodes.filter(pl.col("total") == pl.col("total").max())["node"])
        found = replace(found, nodes=nodes, best=best, groups=group_by_cause(cycle, causes))
    if status is Status.Scheduled:
        slot = decisions.node[position]
        return replace(
            found, nominated=bool(slot == engine.nominated_node_of([row])[0] and slot not in causes)
        )

    advice = hints.unplaced_hints(cluster, cycle, causes, found.message or "")
    cycle = replace(
        cycle, imposed=imposed_on(cluster, row), pack_matcher=cluster.packer.devices.matchers.matcher
    )
    finder = ChangeFinder(cluster, engine, cycle, how_to_edit(found.pod, found.workload, exists))
    return replace(found, hints=tuple(advice), changes=tuple(finder.find(causes)))


def _first_unplaced(decisions: Decisions, pods: Ids) -> int:
    """Return the position in the queue of the first of some pods that got no node, or else of the first."""
    positions = np.flatnonzero(np.isin(decisions.pods, pods))
    return int(positions[np.argmax(decisions.status[positions] != Status.Scheduled)])


def _outcome(result: Result, position: int) -> tuple[Explanation, bool]:
    """Return what became of a pod of the queue, with nothing yet about nodes, and whether the pod exists."""
    row = result.placements.row(position, named=True)
    counts = result.workloads.filter(pl.col("workload").eq_missing(row["workload"]))
    replicas, unplaced = counts["replicas", "unplaced"].row(0) if len(counts) else (None, None)
    found = Explanation(
        pod=f"{row['namespace']}/{row['name']}",
        status=row["status"],
        node=row["node"],
        victims=tuple(row["victims"]),
        message=row["message"],
        nominated=False,
        nodes=_SCHEMA.to_frame(),
        best=(),
        changes=(),
        workload=row["workload"],
        replicas=replicas,
        unplaced=unplaced,
        devices=tuple(row["devices"]),
    )
    return found, row["exists"]


def _nodes_frame(cycle: CycleView, causes: dict[int, list[Cause]]) -> pl.DataFrame:
    """Return `Explanation.nodes`. A node that was not scored has nulls for its scores."""
    slots = cycle.slots
    failures = [
        [
            {"plugin": plugin, "reason": reason, "detail": detail.text}
            for plugin, reason, detail in causes.get(slot, ())
        ]
        for slot in slots
    ]
    scores = {name: by_slot[slots] for name, by_slot in cycle.scores.items()}
    columns = {
        "node": list(map(cycle.node_name, slots)),
        "feasible": [not each for each in failures],
        "failures": failures,
        "total": np.sum([np.zeros(len(slots), np.int64), *scores.values()], axis=0),
    }
    frame = pl.DataFrame(columns, schema=_SCHEMA).with_columns(**scores)
    return frame.with_columns(pl.when(pl.Series(cycle.scored[slots])).then(pl.col("total", *scores)))
