"""`vsched.drain` and `vsched.drain_each`, and the results that they return."""

import contextlib
import math
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.catalog import Catalog
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress
from vsched.errors import InputError
from vsched.objects.findings import warn
from vsched.objects.node import Node
from vsched.whatif.drain.eviction import NodeDisruption
from vsched.whatif.drain.simulation import DrainEffects, DrainSimulation
from vsched.whatif.executors import sweep
from vsched.whatif.outcome import Outcome
from vsched.whatif.selection import group_nodes, select_nodes
from vsched.whatif.tasks import SharedCluster, Task

_MOST_TASKS = 64  # into which a sweep's domains are cut

_POD_SCHEMA = {"namespace": pl.String, "name": pl.String}
_IMPACT_SCHEMA = {**_POD_SCHEMA, "from": pl.String, "reason": pl.String, "toleration_seconds": pl.Int64}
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
}


@dataclass(frozen=True, eq=False)
class Drain(Outcome):
    """What `drain` found. `placements` has a row for each pod that has to move.

    Those rows also say which node the pod is `from`, and its `toleration_seconds`.
    """

    event: str  # drain, lose or taint
    nodes: list[str]  # the nodes that the event hits
    lost: pl.DataFrame  # pods that are evicted, and that nothing replaces
    staying: pl.DataFrame  # pods that are not evicted, and why
    budgets: pl.DataFrame  # disruption budgets that would block or slow a drain
    pinned: pl.DataFrame  # claims whose volumes only these nodes can reach


@dataclass(frozen=True, eq=False)
class Losses:
    """What `drain_each` found. A domain is one node, or all nodes with one value of a label."""

    event: str  # drain, lose or taint
    each: str  # the word node, or the label
    ranking: pl.DataFrame  # a row for each domain, the worst first
    members: dict[str, list[str]]  # each domain's nodes
    seconds: float  # that the sweep took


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
) -> Drain:
    """Simulate draining the nodes that are named or match a selector, once the backlog has been placed.

    With `lose` they become unreachable instead, and with `taints` (KEY[=VALUE]:EFFECT) they only get those.
    A pod without a controller is lost, unless `recreate` says that somebody would make it again.
    """
    check_arguments(cluster, config)
    disruption = NodeDisruption.of(lose, taints, recreate)
    names = select_nodes(cluster.packer.store, nodes, selector)
    if not names:
        raise InputError("name the nodes, or give a selector")
    simulation = DrainSimulation(cluster.copy(), disruption, config, seed)
    simulation.prepare(names)
    catalog = simulation.simulator.catalog
    with contextlib.closing(simulation.simulator), simulation.disrupt(names) as effects:
        result = simulation.simulator.result(effects.decisions)
        origins = _impacts(simulation, effects.decisions.pods).select("from", "toleration_seconds")
        pinned = [
            (catalog.pod_namespaces[pod], catalog.pod_names[pod], claim, volume)
            for pod, claim, volume in effects.pinned
        ]
        return Drain(
            result.summary,
            result.placements.hstack(origins),
            result.utilisation,
            event=disruption.kind,
            nodes=names,
            lost=_impacts(simulation, effects.lost),
            staying=_impacts(simulation, effects.staying).drop("toleration_seconds"),
            budgets=_frame(effects.budgets, _BUDGET_SCHEMA),
            pinned=_frame(pinned, _PINNED_SCHEMA),
        )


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
) -> Losses:
    """Simulate a `drain` of each node in turn, or of the nodes with each value of the label `each`.

    `nodes` and `selector` narrow the sweep. It runs on `threads` (all cores), or on the Dask scheduler at the
    address `dask`. `progress` is called with the number of domains done, and their total.
    """
    check_arguments(cluster, config)
    started = time.perf_counter()
    store = cluster.packer.store
    disruption = NodeDisruption.of(lose, taints, recreate)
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
    rows = [row for task_rows in sweep(tasks, threads, dask, progress) for row in task_rows]
    # With plugins, a local sweep runs in this thread. Workers elsewhere have their own copies of the plugins.
    if simulation := shared.last_cached:
        simulation.simulator.close()

    harm = "stranded", "lost", "preempted", pl.col("blocking_budgets").list.len()
    ranking = _frame(rows, _RANKING_SCHEMA).sort(harm, descending=True, maintain_order=True)
    return Losses(disruption.kind, each, ranking, members, time.perf_counter() - started)


def _split(domains: list[tuple[str, list[str]]]) -> list[list[tuple[str, list[str]]]]:
    length = math.ceil(len(domains) / _MOST_TASKS)
    return [domains[start : start + length] for start in range(0, len(domains), length)]


def _try_domains(
    sweep_id: uuid.UUID,
    simulate: Callable[[Cluster], DrainSimulation],
    domains: list[tuple[str, list[str]]],
    shared: SharedCluster,
) -> list[tuple[object, ...]]:
    """Disrupt each domain in turn, and return its row of the ranking.

    All tasks of a sweep that run in one thread use one simulation, so the backlog is scheduled only once.
    """
    simulation = shared.cached(sweep_id, simulate)
    simulation.prepare([name for _, names in domains for name in names])
    rows = []
    for domain, names in domains:
        with simulation.disrupt(names) as effects:
            rows.append(_ranking_row(simulation.simulator.catalog, domain, len(names), effects))
    return rows


def _ranking_row(catalog: Catalog, domain: str, node_count: int, effects: DrainEffects) -> tuple[object, ...]:
    """Return a domain's values, in the order of `_RANKING_SCHEMA`."""
    displaced = len(effects.decisions.pods)
    stranded = list(map(catalog.pod_name, effects.stranded.tolist()))
    lost = list(map(catalog.pod_name, effects.lost.tolist()))
    pinned = list(map(catalog.pod_name, dict.fromkeys(each.pod for each in effects.pinned)))
    blocking = [each.budget for each in effects.budgets if each.blocks]
    moved = displaced - len(stranded)
    preempted = len(effects.decisions.evictions)
    counts = node_count, displaced, moved, len(stranded), len(lost), preempted, effects.returned
    return domain, *counts, stranded, lost, pinned, blocking


def _impacts(simulation: DrainSimulation, pods: Ids) -> pl.DataFrame:
    """Return a row for each pod, with the node that it was on and what the disruption does to it."""
    catalog, engine = simulation.simulator.catalog, simulation.simulator.engine
    rows = []
    for pod, slot in zip(pods.tolist(), simulation.hosts[pods].tolist(), strict=True):
        impact = simulation.impact_on(pod)
        key = catalog.pod_namespaces[pod], catalog.pod_names[pod]
        rows.append((*key, engine.node_name(slot), impact.reason, impact.toleration_seconds))
    return _frame(rows, _IMPACT_SCHEMA)


def _frame(rows: Sequence[Sequence[object]], schema: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=schema, orient="row")
