"""`vsched.drain`, and the result that it returns."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.cluster.saving.resulting import ResultingCluster
from vsched.columns.catalog import Catalog
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.workloads import by_workload, pod_origins
from vsched.errors import InputError
from vsched.objects.findings import warn
from vsched.whatif.drain.assumptions import assumptions_of, hints_of, sentences
from vsched.whatif.drain.changes import resulting_cluster
from vsched.whatif.drain.decisions import final_decisions
from vsched.whatif.drain.eviction import NodeDisruption
from vsched.whatif.drain.simulation import DrainEffects, DrainSimulation
from vsched.whatif.outcome import Outcome
from vsched.whatif.selection import select_nodes
from vsched.whatif.simulator import concat_ids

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
    broken_gangs: list[str] = field(default_factory=list)  # those that are left below their minimum
    resulting: ResultingCluster = field(default_factory=ResultingCluster)

    @property
    def cluster(self) -> Cluster:
        """The cluster that results if every eviction is granted, for any further question."""
        return self.resulting.cluster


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
        resulting = resulting_cluster(cluster, simulation, effects.rescheduling, names, removed=delete_nodes)
        found = describe_drain(simulation, effects, names)
        return replace(found, selector=None if nodes else selector, resulting=resulting)


def describe_drain(simulation: DrainSimulation, effects: DrainEffects, names: list[str]) -> Drain:
    """Put the effects of one disruption into frames, while the engine is in the state that follows it."""
    simulator, rescheduling = simulation.simulator, effects.rescheduling
    catalog, traits = simulator.catalog, simulation.records.traits
    for hint in hints_of(simulation, effects):
        warn(hint)
    last = rescheduling.batches[-1] if rescheduling.batches else simulator.schedule(concat_ids())
    decisions = final_decisions(rescheduling, last, simulator.engine)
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
    # The devices that several nodes reach have no node, and remain.
    is_gone = pl.col("node").is_in(names if simulation.disruption.kind != "taint" else []).fill_null(False)
    vacated = result.utilisation.filter(is_gone)
    if simulation.disruption.kind == "lose":  # its pods are still listed, but none of them runs
        vacated = vacated.with_columns(after=pl.lit(0, pl.Int64))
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
        vacated=vacated,
        assumptions=sentences(assumptions_of(simulation, effects)),
        nodes_deleted=simulation.disruption.delete_nodes,
        passes=effects.passes,
        broken_gangs=simulation.broken_gangs(effects),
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
