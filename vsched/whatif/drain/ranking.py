"""`vsched.drain_each`, which tries every node or domain in turn and ranks them."""

import contextlib
import math
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import msgspec
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.cluster.saving.resulting import ResultingCluster
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress
from vsched.errors import InputError
from vsched.objects.findings import warn
from vsched.objects.node import Node
from vsched.whatif.drain.assumptions import Assumptions, assumptions_of, hints_of, merged, sentences
from vsched.whatif.drain.changes import resulting_cluster
from vsched.whatif.drain.eviction import NodeDisruption
from vsched.whatif.drain.simulation import DrainEffects, DrainSimulation
from vsched.whatif.drain.waves import WaveSimulation
from vsched.whatif.executors import core_count, sweep
from vsched.whatif.selection import group_nodes, select_nodes
from vsched.whatif.tasks import SharedCluster, Task
from vsched_kernels.gc_pause import collector_paused

_MOST_TASKS = 64  # into which a sweep's domains are cut
_TASKS_PER_CORE = 8  # where the cores are known; each task costs some milliseconds

_RANKING_SCHEMA: dict[str, Any] = {
    "domain": pl.String,
    **dict.fromkeys(("nodes", "displaced", "moved", "stranded", "lost", "preempted", "returned"), pl.Int64),
    **dict.fromkeys(("stranded_pods", "lost_pods", "pinned_pods", "blocking_budgets"), pl.List(pl.String)),
    "waiting": pl.Int64,
    "passes": pl.Boolean,
    "empty_dir_pods": pl.List(pl.String),
    "broken_gangs": pl.List(pl.String),
}


@dataclass(frozen=True, eq=False)
class Losses:
    """What `drain_each` found. A domain is one node, or all nodes with one value of a label."""

    event: str  # drain, lose or taint
    each: str  # the word node, or the label
    ranking: pl.DataFrame  # a row for each domain: the worst first, or in the order of the waves
    members: dict[str, list[str]]  # each domain's nodes
    seconds: float  # that the sweep took
    assumptions: list[str] = field(default_factory=list)  # what the answers take on trust
    waves: bool = False  # each drain started from what the last one left
    resulting: ResultingCluster = field(default_factory=ResultingCluster)

    @property
    def cluster(self) -> Cluster | None:
        """The cluster after the last wave, for any further question. A sweep without waves leaves none."""
        return self.resulting.cluster if self.waves else None


class _TaskAnswer(NamedTuple):
    """What a task of a sweep sends back."""

    rows: list[tuple[object, ...]]  # of the ranking
    assumptions: Assumptions
    hints: list[str]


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
    waves: bool = False,
) -> Losses:
    """Simulate a `drain` of each node in turn, or of the nodes with each value of the label `each`.

    `nodes` and `selector` narrow the sweep. It runs on `threads` (all cores), or on the Dask scheduler at the
    address `dask`. `progress` is called with the number of domains done, and their total.

    With `waves`, each drain starts from what the last one left, and its nodes then come back empty.
    """
    check_arguments(cluster, config)
    started = time.perf_counter()
    store = cluster.packer.store
    disruption = NodeDisruption.of(lose, taints, recreate, delete_nodes)
    if waves and (disruption.kind != "drain" or dask is not None):
        raise InputError("waves are drains that follow one another, so they take no lose, taints or dask")
    names = select_nodes(store, nodes, selector) or sorted(name for _, name in store[Node])
    members = group_nodes(store, names, each)
    if unlabelled := len(names) - sum(map(len, members.values())):
        warn(f"{unlabelled:,} of {len(names):,} nodes lack the label {each!r}, and are not tried")

    if waves:
        simulate_waves = partial(WaveSimulation, disruption=disruption, config=config, seed=seed)
        answer, resulting = _drain_in_waves(cluster, simulate_waves, members, progress)
        seconds, assumed = time.perf_counter() - started, sentences(answer.assumptions)
        return Losses(disruption.kind, each, _frame(answer.rows), members, seconds, assumed, True, resulting)
    simulate = partial(DrainSimulation, disruption=disruption, config=config, seed=seed)
    shared = SharedCluster.of(cluster, config)
    sweep_id = uuid.uuid4()
    most_tasks = min(_MOST_TASKS, _TASKS_PER_CORE * core_count(threads)) if dask is None else _MOST_TASKS
    pods_per_node = (len(cluster.placed) + len(cluster.pending)) / len(cluster.nodes)
    tasks = [
        Task(
            shared,
            partial(_try_domains, sweep_id, simulate, domains),
            steps=len(domains),
            pods=round(pods_per_node * sum(len(names) for _, names in domains)),
        )
        for domains in _split(list(members.items()), most_tasks)
    ]
    answers = sweep(tasks, threads, dask, progress)
    rows = [row for each_answer in answers for row in each_answer.rows]
    for hint in dict.fromkeys(hint for each_answer in answers for hint in each_answer.hints):
        warn(hint)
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
    ranking = _frame(rows).sort(harm, descending=True, maintain_order=True)
    assumed = sentences(merged(each_answer.assumptions for each_answer in answers))
    return Losses(disruption.kind, each, ranking, members, time.perf_counter() - started, assumed)


def _frame(rows: list[tuple[object, ...]]) -> pl.DataFrame:
    """Return the rows of a ranking as a frame. Polars takes lists many times faster as JSON."""
    columns = []
    for (name, kind), values in zip(_RANKING_SCHEMA.items(), zip(*rows, strict=True), strict=True):
        if isinstance(kind, pl.List):
            texts = [msgspec.json.encode(each).decode() for each in values]
            columns.append(pl.Series(name, texts).str.json_decode(kind))
        else:
            columns.append(pl.Series(name, values, kind))
    return pl.DataFrame(columns)


def _split(domains: list[tuple[str, list[str]]], most_tasks: int) -> list[list[tuple[str, list[str]]]]:
    length = math.ceil(len(domains) / most_tasks)
    return [domains[start : start + length] for start in range(0, len(domains), length)]


@collector_paused()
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
    rows, assumed, hints = [], [], []
    for domain, names in domains:
        effects = simulation.effects_of(names)
        rows.append(_ranking_row(simulation, domain, effects))
        assumed.append(assumptions_of(simulation, effects))
        hints += hints_of(simulation, effects)
    return _TaskAnswer(rows, merged(assumed), hints)


@collector_paused()
def _drain_in_waves(
    cluster: Cluster,
    simulate: Callable[[Cluster], WaveSimulation],
    members: dict[str, list[str]],
    progress: Progress | None,
) -> tuple[_TaskAnswer, ResultingCluster]:
    """Drain one domain after another. Return the rows of the waves, and the cluster that they leave."""
    simulation = simulate(cluster.copy())
    rows, assumed, hints = [], [], []
    with contextlib.closing(simulation.simulator):
        simulation.prepare([name for names in members.values() for name in names])
        for domain, names in members.items():
            effects = simulation.drain_wave(names)
            rows.append(_ranking_row(simulation, domain, effects))
            assumed.append(assumptions_of(simulation, effects))
            hints += hints_of(simulation, effects)
            if progress:
                progress(len(rows), len(members))
        resulting = resulting_cluster(cluster, simulation, simulation.settled, [])
    for hint in dict.fromkeys(hints):
        warn(hint)
    return _TaskAnswer(rows, merged(assumed), hints), resulting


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
    broken = simulation.broken_gangs(effects)
    return domain, len(effects.slots), *counts, stranded, lost, pinned, blocking, *verdict, broken
