"""What happens to pods when nodes are drained, lost or tainted."""

import contextlib
import time
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress
from vsched.errors import InputError
from vsched.objects.findings import warn
from vsched.objects.node import Node
from vsched.whatif.drain.eviction import Event
from vsched.whatif.drain.simulation import Aftermath, Rehearsal
from vsched.whatif.executors import Task, sweep
from vsched.whatif.outcome import Outcome
from vsched.whatif.pickled import Parcel
from vsched.whatif.selection import group_nodes, select_nodes

_MOST_TASKS = 64
_POD = {"namespace": pl.String, "name": pl.String}
_FATE = {**_POD, "from": pl.String, "reason": pl.String, "toleration_seconds": pl.Int64}
_BUDGET = {
    "budget": pl.String,
    "allowed": pl.Int64,
    "evicted": pl.Int64,
    "blocks": pl.Boolean,
    "reason": pl.String,
}
_COUNTS = ("nodes", "displaced", "moved", "stranded", "lost", "preempted", "returned")
_LISTS = ("stranded_pods", "lost_pods", "pinned_pods", "blocking_budgets")
_LOSS = {"domain": pl.String} | dict.fromkeys(_COUNTS, pl.Int64) | dict.fromkeys(_LISTS, pl.List(pl.String))


@dataclass(frozen=True, eq=False)
class Drain(Outcome):
    """`placements` has a row for each pod that has to move, with `from` and `toleration_seconds`."""

    event: str  # drain, lose or taint
    nodes: list[str]
    lost: pl.DataFrame  # evicted, and made again by nobody
    staying: pl.DataFrame
    budgets: pl.DataFrame  # those that would block or slow a drain
    pinned: pl.DataFrame  # volumes that only these nodes can reach


@dataclass(frozen=True, eq=False)
class Losses:
    """`ranking` has a row for each domain, the worst first."""

    event: str
    each: str
    ranking: pl.DataFrame
    members: dict[str, list[str]]  # each domain's nodes
    seconds: float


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
    """Rehearse draining the nodes that are named or match a selector, once the backlog has been placed.

    With `lose` they become unreachable instead, and with `taints` (KEY[=VALUE]:EFFECT) they only get those.
    A pod without a controller is lost, unless `recreate` says that somebody would make it again.
    """
    check_arguments(cluster, config)
    event, names = Event.of(lose, taints, recreate), select_nodes(cluster.packer.store, nodes, selector)
    if not names:
        raise InputError("name the nodes, or give a selector")
    rehearsal = Rehearsal(cluster.copy(), event, config, seed)
    rehearsal.prepare(names)
    with contextlib.closing(rehearsal.stage), rehearsal.after(names) as found:
        result, catalog = rehearsal.stage.result(found.decisions), rehearsal.stage.catalog
        moves = _fates(rehearsal, found.decisions.pods.tolist()).select("from", "toleration_seconds")
        pins = [(catalog.pod_namespaces[pod], catalog.pod_names[pod], *rest) for pod, *rest in found.pins]
        return Drain(
            result.summary,
            result.placements.hstack(moves),
            result.utilisation,
            event.kind,
            names,
            lost=_fates(rehearsal, found.lost.tolist()),
            staying=_fates(rehearsal, found.staying.tolist()).drop("toleration_seconds"),
            budgets=_frame(found.budgets, _BUDGET),
            pinned=_frame(pins, _POD | {"claim": pl.String, "volume": pl.String}),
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
    """As `drain`, for each node in turn, or for the nodes of each value of the label `each`.

    `nodes` and `selector` narrow the sweep. It runs on `threads` (all cores), or on the Dask scheduler at the
    address `dask`. `progress` is called with the number of domains done, and their total.
    """
    check_arguments(cluster, config)
    started, store, event = time.perf_counter(), cluster.packer.store, Event.of(lose, taints, recreate)
    names = select_nodes(store, nodes, selector) or sorted(name for _, name in store[Node])
    groups = list(group_nodes(store, names, each).items())
    if unlabelled := len(names) - sum(len(members) for _, members in groups):
        warn(f"{unlabelled:,} of {len(names):,} nodes lack the label {each!r}, and are not tried")
    parcel, step = Parcel.of(cluster, config), -(-len(groups) // _MOST_TASKS)
    setting = uuid.uuid4(), partial(Rehearsal, event=event, config=config, seed=seed)
    parts = [groups[start : start + step] for start in range(0, len(groups), step)]
    tasks = [Task(parcel, partial(_try_each, *setting, part), len(part)) for part in parts]
    rows = [row for part in sweep(tasks, threads, dask, progress) for row in part]
    # With plugins, a sweep on this machine runs in this thread. Other workers have their own copies of them.
    if rehearsal := parcel.kept:
        rehearsal.stage.close()
    worst = "stranded", "lost", "preempted", pl.col("blocking_budgets").list.len()
    ranking = _frame(rows, _LOSS).sort(worst, descending=True, maintain_order=True)
    return Losses(event.kind, each, ranking, dict(groups), time.perf_counter() - started)


def _try_each(
    key: object, make: partial[Rehearsal], groups: list[tuple[str, list[str]]], parcel: Parcel
) -> list[tuple[object, ...]]:
    rehearsal, rows = parcel.keep(key, make), list[tuple[object, ...]]()
    rehearsal.prepare([name for _, names in groups for name in names])
    for domain, names in groups:
        with rehearsal.after(names) as found:
            rows.append((domain, len(names), *_tally(rehearsal, found)))
    return rows


def _tally(rehearsal: Rehearsal, found: Aftermath) -> tuple[object, ...]:
    made, name = found.decisions, rehearsal.stage.catalog.pod_name
    stranded, lost = found.stranded.tolist(), found.lost.tolist()
    return (
        *(len(made.pods), len(made.pods) - len(stranded), len(stranded), len(lost)),
        *(len(made.evictions), found.returned),
        *(list(map(name, pods)) for pods in (stranded, lost, dict.fromkeys(pin[0] for pin in found.pins))),
        [each.budget for each in found.budgets if each.blocks],
    )


def _fates(rehearsal: Rehearsal, pods: list[int]) -> pl.DataFrame:
    catalog = rehearsal.stage.catalog
    hosts = rehearsal.stage.engine.names[rehearsal.hosts[np.array(pods, np.int32)]].tolist()
    rows = [
        (
            catalog.pod_namespaces[pod],
            catalog.pod_names[pod],
            catalog.tags.texts[host],
            own.reason,
            own.seconds,
        )
        for pod, host, own in zip(pods, hosts, map(rehearsal.verdict, pods), strict=True)
    ]
    return _frame(rows, _FATE)


def _frame(rows: Sequence[Sequence[object]], schema: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=schema, orient="row")
