"""`vsched.drain` and `vsched.drain_each`, and the results that they return."""

import contextlib
import math
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.columns.catalog import Catalog
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress, Status
from vsched.engine.workloads import by_workload, pod_origins
from vsched.errors import InputError
from vsched.objects.findings import warn
from vsched.objects.node import Node
from vsched.whatif.drain.assumptions import Assumptions, assumptions_of, merged, sentences
from vsched.whatif.drain.decisions import final_decisions
from vsched.whatif.drain.eviction import NodeDisruption
from vsched.whatif.drain.simulation import DrainEffects, DrainSimulation
from vsched.whatif.executors import sweep
from vsched.whatif.outcome import Outcome
from vsched.whatif.selection import group_nodes, select_nodes
from vsched.whatif.simulator import concat_ids
from vsched.whatif.tasks import SharedCluster, Task

_MOST_TASKS = 64  # into which a sweep's domains are cut

_POD_SCHEMA = {"namespace": pl.String, "name": pl.String}
_IMPACT_SCHEMA = {**_POD_SCHEMA, "from": pl.String, "reason": pl.String, "toleration_seconds": pl.Int64}
_REFUSED_SCHEMA = {**_POD_SCHEMA, "from": pl.String, "budget": pl.String, "reason": pl.String}
_PINNED_SCHEMA = {**_POD_SCHEMA, "claim": pl.String, "volume": pl.String}
_BUDGET_SCHEMA = {
    "budget": pl.String,
    "allowed": pl.Int64,
    "evicted": pl.Int64,
    "blocks": pl.Boolean,
    "reason": pl.String,
}
_RANKING_SCHEMA = {
    "domain": pl.String,
    **dict.fromkeys(("nodes", "displaced", "moved", "stranded", "lost", "preempted", "returned"), pl.Int64),
    **dict.fromkeys(("stranded_pods", "lost_pods", "pinned_pods", "blocking_budgets"), pl.List(pl.String)),
    "waiting": pl.Int64,
    "passes": pl.Boolean,
    "empty_dir_pods": pl.List(pl.String),
}


@dataclass(frozen=True, eq=False)
class Drain(Outcome):
    """What `drain` found. `placements` has a row for each pod that has to move.

    Those rows also say which node the pod is `from`, and its `toleration_seconds`. `utilisation` has the
    nodes that remain: all but those that are drained or lost.
    """

    event: str  # drain, lose or taint
    nodes: list[str]  # the nodes that the event hits
    lost: pl.DataFrame  # pods that are evicted, and that nothing replaces
    staying: pl.DataFrame  # pods that are not evicted, and why
    budgets: pl.DataFrame  # disruption budgets that would block or slow a drain
    pinned: pl.DataFrame  # claims whose volumes only these nodes can reach
    # Pods that move only once their Node is deleted.
    waiting: pl.DataFrame = field(default_factory=pl.DataFrame)
    # Pods whose eviction a budget refuses for good.
    refused: pl.DataFrame = field(default_factory=pl.DataFrame)
    empty_dir: pl.DataFrame = field(default_factory=pl.DataFrame)  # pods that need --delete-emptydir-data
    # Each workload's pods, by what happens to them.
    workloads: pl.DataFrame = field(default_factory=pl.DataFrame)
    # The utilisation of the nodes that do not remain.
    vacated: pl.DataFrame = field(default_factory=pl.DataFrame)
    assumptions: list[str] = field(default_factory=list)  # what the answer takes on trust
    selector: str | None = None  # the one that chose the nodes, if none was named
    nodes_deleted: bool = False
    passes: bool = True  # what --check goes by


@dataclass(frozen=True, eq=False)
class Losses:
    """What `drain_each` found. A domain is one node, or all nodes with one value of a label."""

    event: str  # drain, lose or taint
    each: str  # the word node, or the label
    ranking: pl.DataFrame  # a row for each domain, the worst first
    members: dict[str, list[str]]  # each domain's nodes
    seconds: float  # that the sweep took
    assumptions: list[str] = field(default_factory=list)  # what the answers take on trust


class _TaskAnswer(NamedTuple):
    """What a task of a sweep sends back."""

    rows: list[tuple[object, ...]]  # of the ranking
    assumptions: Assumptions
    warnings: list[str]


def drain(
    cluster: Cluster,
    config: Config | None = None,
    *,
    nodes: str | Iterable[str] = (),
    selector: str | None = None,
    lose: bool = False,
    taints: str | Iterable[str] = (),
    recreate: bool = False,
    seed: int | None = None,
    delete_nodes: bool = False,
) -> Drain:
    """Simulate draining the nodes that are named or match a selector, once the backlog has been placed.

    With `lose` they become unreachable instead, and with `taints` (KEY[=VALUE]:EFFECT) they only get those.
    A pod without a controller is lost, unless `recreate` says that somebody would make it again. With
    `delete_nodes`, the lost Nodes are then deleted, so that the pods that wait for that move too.
    """
    check_arguments(cluster, config)
    disruption = NodeDisruption.of(lose, taints, recreate, delete_nodes)
    names = select_nodes(cluster.packer.store, nodes, selector)
    if not names:
        raise InputError("name the nodes, or give a selector")
    simulation = DrainSimulation(cluster.copy(), disruption, config, seed)
    simulation.prepare(names)
    with contextlib.closing(simulation.simulator), simulation.disrupt(names) as effects:
        return replace(_describe(simulation, effects, names), selector=None if nodes else selector)


def drain_each(
    cluster: Cluster,
    config: Config | None = None,
    *,
    each: str = "node",
    nodes: str | Iterable[str] = (),
    selector: str | None = None,
    lose: bool = False,
    taints: str | Iterable[str] = (),
    recreate: bool = False,
    seed: int | None = None,
    threads: int | None = None,
    dask: str | None = None,
    progress: Progress | None = None,
    delete_nodes: bool = False,
) -> Losses:
    """Simulate a `drain` of each node in turn, or of the nodes with each value of the label `each`.

    `nodes` and `selector` narrow the sweep. It runs on `threads` (all cores), or on the Dask scheduler at the
    address `dask`. `progress` is called with the number of domains done, and their total.
    """
    check_arguments(cluster, config)
    started = time.perf_counter()
    store = cluster.packer.store
    disruption = NodeDisruption.of(lose, taints, recreate, delete_nodes)
    names = select_nodes(store, nodes, selector) or sorted(name for _, name in store[Node])
    members = group_nodes(store, names, each)
    if unlabelled := len(names) - sum(map(len, members.values())):
        warn(f"{unlabelled:,} of {len(names):,} nodes lack the label {each!r}, and are not tried")

    shared = SharedCluster.of(cluster, config)
    simulate = partial(DrainSimulation, disruption=disruption, config=config, seed=seed)
    sweep_id = uuid.uuid4()
    tasks = [
        Task(shared, partial(_try_domains, sweep_id, simulate, domains), steps=len(domains))
        for domains in _split(list(members.items()))
    ]
    answers = sweep(tasks, threads, dask, progress)
    rows = [row for each_answer in answers for row in each_answer.rows]
    _warn_of(each_warning for each_answer in answers for each_warning in each_answer.warnings)
    # With plugins, a local sweep runs in this thread. Workers elsewhere have their own copies of the plugins.
    if simulation := shared.last_cached:
        simulation.simulator.close()

    harm = (
        "stranded",
        "lost",
        "waiting",
        ~pl.col("passes"),
        "preempted",
        pl.col("blocking_budgets").list.len(),
    )
    ranking = _frame(rows, _RANKING_SCHEMA).sort(harm, descending=True, maintain_order=True)
    assumed = sentences(merged(each_answer.assumptions for each_answer in answers))
    return Losses(disruption.kind, each, ranking, members, time.perf_counter() - started, assumed)


def _split(domains: list[tuple[str, list[str]]]) -> list[list[tuple[str, list[str]]]]:
    length = math.ceil(len(domains) / _MOST_TASKS)
    return [domains[start : start + length] for start in range(0, len(domains), length)]


def _try_domains(
    sweep_id: uuid.UUID,
    simulate: Callable[[Cluster], DrainSimulation],
    domains: list[tuple[str, list[str]]],
    shared: SharedCluster,
) -> _TaskAnswer:
    """Disrupt each domain in turn, and return the rows of the ranking.

    All tasks of a sweep that run in one thread use one simulation, so the backlog is scheduled only once.
    """
    simulation = shared.cached(sweep_id, simulate)
    simulation.prepare([name for _, names in domains for name in names])
    rows, assumed, warnings = [], [], []
    for domain, names in domains:
        with simulation.disrupt(names) as effects:
            rows.append(_ranking_row(simulation, domain, effects))
            assumed.append(assumptions_of(simulation, effects))
            warnings += _warnings(simulation, effects)
    return _TaskAnswer(rows, merged(assumed), warnings)


def _ranking_row(simulation: DrainSimulation, domain: str, effects: DrainEffects) -> tuple[object, ...]:
    """Return a domain's values, in the order of `_RANKING_SCHEMA`."""
    name_of = simulation.simulator.catalog.pod_name
    rescheduling = effects.rescheduling
    stranded = list(map(name_of, effects.stranded))
    lost = list(map(name_of, rescheduling.lost))
    pinned = list(map(name_of, dict.fromkeys(each.pod for each in effects.pinned)))
    blocking = [each.budget for each in effects.budgets if each.blocks]
    moved = len(rescheduling.placed)
    preempted = sum(len(batch.evictions) for batch in rescheduling.batches)
    counts = moved + len(stranded), moved, len(stranded), len(lost), preempted, len(effects.returned)
    verdict = len(effects.waiting), effects.passes, list(map(name_of, effects.empty_dir))
    return domain, len(effects.slots), *counts, stranded, lost, pinned, blocking, *verdict


def _warnings(simulation: DrainSimulation, effects: DrainEffects) -> list[str]:
    """Name the flags that could change the answer: those for other schedulers and for admission plugins."""
    catalog, rescheduling = simulation.simulator.catalog, effects.rescheduling
    warnings = simulation.simulator.cluster.packer.admission.optional.take_hints()
    if rescheduling.unplaced:
        last = rescheduling.batches[-1]
        shapes = catalog.pods.array["shape"][last.pods[last.status == Status.OtherScheduler]]
        for name in sorted({catalog.shape_rules[shape].scheduler_name for shape in set(shapes.tolist())}):
            warnings.append(
                f"pods of another scheduler count as stranded; move them with --scheduler-name {name}"
            )
    return warnings


def _warn_of(warnings: Iterable[str]) -> None:
    for text in dict.fromkeys(warnings):
        warn(text)


def _describe(simulation: DrainSimulation, effects: DrainEffects, names: list[str]) -> Drain:
    """Put the effects of one disruption into frames, while the engine is in the state that follows it."""
    simulator, rescheduling = simulation.simulator, effects.rescheduling
    catalog, traits = simulator.catalog, simulation.records.traits
    _warn_of(_warnings(simulation, effects))
    last = rescheduling.batches[-1] if rescheduling.batches else simulator.schedule(concat_ids())
    decisions = final_decisions(rescheduling, last)
    result = simulator.result(decisions)
    moving = _pod_frame(simulation, effects, dict.fromkeys(decisions.pods.tolist()))
    placements = result.placements.hstack(moving.select("from", "toleration_seconds"))
    lost = _pod_frame(simulation, effects, rescheduling.lost)
    waiting = _pod_frame(simulation, effects, effects.waiting).drop("toleration_seconds")
    staying = _pod_frame(simulation, effects, {pod: traits[pod].impact.reason for pod in effects.staying})
    refused = [
        (*_key(catalog, pod), simulator.engine.node_name(simulation.hosts[pod]), each.budget, each.reason)
        for each in effects.budgets
        for pod in each.refused
    ]
    is_gone = pl.col("node").is_in(names if simulation.disruption.kind != "taint" else [])
    return Drain(
        result.summary,
        placements,
        result.utilisation.filter(~is_gone),
        event=simulation.disruption.kind,
        nodes=names,
        lost=lost,
        staying=staying.drop("toleration_seconds", "workload"),
        budgets=_frame([each[:5] for each in effects.budgets], _BUDGET_SCHEMA),
        pinned=_frame([(*_key(catalog, pod), *claim) for pod, *claim in effects.pinned], _PINNED_SCHEMA),
        waiting=waiting,
        refused=_frame(refused, _REFUSED_SCHEMA),
        empty_dir=_pod_frame(simulation, effects, dict.fromkeys(effects.empty_dir)).select(
            *_POD_SCHEMA, "from"
        ),
        workloads=_workloads(simulator.cluster, placements, lost, waiting),
        vacated=result.utilisation.filter(is_gone),
        assumptions=sentences(assumptions_of(simulation, effects)),
        nodes_deleted=simulation.disruption.delete_nodes,
        passes=effects.passes,
    )


def _pod_frame(
    simulation: DrainSimulation, effects: DrainEffects, reasons: Mapping[int, str | None]
) -> pl.DataFrame:
    """Return a row for each of some pods, with the node that it was on, a reason, and its workload."""
    simulator = simulation.simulator
    disrupted = set(effects.slots)
    rows = []
    for pod, reason in reasons.items():
        slot = int(simulation.hosts[pod])
        seconds = simulation.records.traits[pod].impact.toleration_seconds if slot in disrupted else None
        rows.append((*_key(simulator.catalog, pod), simulator.engine.node_name(slot), reason, seconds))
    origins = pod_origins(simulator.catalog, simulator.store, concat_ids(list(reasons)))
    return _frame(rows, _IMPACT_SCHEMA).with_columns(workload=origins["workload"])


def _workloads(
    cluster: Cluster, placements: pl.DataFrame, lost: pl.DataFrame, waiting: pl.DataFrame
) -> pl.DataFrame:
    """Count each workload's pods by what happens to them. The workloads that are hit hardest come first."""
    is_moved = pl.col("node").is_not_null()
    fates = pl.concat(
        [
            placements.select(
                "workload", "node", fate=pl.when(is_moved).then(pl.lit("moved")).otherwise(pl.lit("stranded"))
            ),
            lost.select("workload", node=pl.lit(None, pl.String), fate=pl.lit("lost")),
            waiting.join(placements, on=list(_POD_SCHEMA), how="anti").select(
                "workload", node=pl.lit(None, pl.String), fate=pl.lit("waiting")
            ),
        ]
    )
    counts = fates.group_by("workload").agg(
        (pl.col("fate") == fate).sum().cast(pl.Int64).alias(fate)
        for fate in ("moved", "stranded", "lost", "waiting")
    )
    return (
        by_workload(fates, cluster)
        .select("workload", "replicas")
        .join(counts, on="workload", maintain_order="left")
    )


def _key(catalog: Catalog, pod: int) -> tuple[str, str]:
    return catalog.pod_namespaces[pod], catalog.pod_names[pod]


def _frame(rows: Sequence[Sequence[object]], schema: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=schema, orient="row")
