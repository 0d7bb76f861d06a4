"""`vsched.shrink`, and the result that it returns."""

import contextlib
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.cluster.saving.resulting import ResultingCluster
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Progress
from vsched.objects.findings import warn
from vsched.objects.node import Node
from vsched.whatif.drain.changes import resulting_cluster
from vsched.whatif.drain.eviction import NodeDisruption
from vsched.whatif.drain.results import Drain, describe_drain
from vsched.whatif.selection import select_nodes
from vsched.whatif.shrink.candidates import in_order_of_trial, is_control_plane, node_prices
from vsched.whatif.shrink.search import ShrinkSearch
from vsched.whatif.shrink.trials import ShrinkSimulation
from vsched_kernels.columns.tables import NONE
from vsched_kernels.gc_pause import collector_paused

_NODE_SCHEMA = {"node": pl.String, "pods": pl.Int64, "price": pl.Float64}
_KEPT_SCHEMA = {"node": pl.String, "reason": pl.String}
_CONTROL_PLANE = "it is a node of the control plane"
_NOT_TRIED = "the search ended before it was tried with the others"


@dataclass(frozen=True, eq=False)
class Shrink:
    """What `shrink` found: nodes that can go together. Another set may be larger, or save more."""

    removed: list[str]  # in the order of their names
    nodes: pl.DataFrame  # a row for each of those, with the pods that leave it and its price
    kept: pl.DataFrame  # each other node that was to be tried, and what holds it back
    drain: Drain  # the drain of all removed nodes at once, which verifies the answer
    saving: float | None  # the sum of the prices that are known, or None if none were given
    exhaustive: bool  # the drain fails with any one of the kept nodes added
    limit_reached: bool  # the search ended early, so further nodes may be able to go
    seconds: float  # that the search took
    resulting: ResultingCluster

    @property
    def placements(self) -> pl.DataFrame:
        """The moves: a row for each pod that has to move, with the node that it is `from`."""
        return self.drain.placements

    @property
    def cluster(self) -> Cluster:
        """The cluster that results, for any further question. The removed nodes are gone from it."""
        return self.resulting.cluster


@collector_paused()
def shrink(
    cluster: Cluster,
    config: Config | None = None,
    *,
    nodes: str | Iterable[str] = (),
    selector: str | None = None,
    prices: Mapping[str, float] | None = None,
    recreate: bool = False,
    seed: int | None = None,
    progress: Progress | None = None,
    exhaustive: bool = False,
) -> Shrink:
    """Find nodes that can be drained together and removed, once the backlog has been placed.

    `nodes` and `selector` narrow the search. `prices` go by a node's name, its instance type or a label
    selector. `recreate` is as for `drain`. `progress` gets the nodes tried in a pass, and their total.
    `exhaustive` lifts the limit on work, so that every node is tried with the set even in a large cluster.
    """
    check_arguments(cluster, config)
    started = time.perf_counter()
    store = cluster.packer.store
    names = select_nodes(store, nodes, selector) or sorted(name for _, name in store[Node])
    priced = node_prices(store, prices or {})
    reasons = {name: _CONTROL_PLANE for name in names if is_control_plane(store, name)}
    candidates = [name for name in names if name not in reasons]

    simulation = ShrinkSimulation(cluster.copy(), NodeDisruption.of(False, (), recreate), config, seed)
    with contextlib.closing(simulation.simulator):
        simulation.prepare(candidates)
        ordered = in_order_of_trial(simulation, candidates, priced)
        search = ShrinkSearch(simulation, ordered, not exhaustive, progress)
        search.run()
        removed = sorted(search.removed)
        with simulation.disrupt(removed) as effects:
            drained = resulting_cluster(cluster, simulation, effects.rescheduling, removed)
            verified = replace(describe_drain(simulation, effects, removed), resulting=drained)
            resulting = resulting_cluster(cluster, simulation, effects.rescheduling, removed, removed=True)

    if pending := int((simulation.hosts[cluster.pending] == NONE).sum()) if removed else 0:
        warn(f"the backlog leaves {pending:,} of its pods without a node, and no room is kept for those")
    if search.limit_reached:
        warn("the search reached its limit, so further nodes may be able to go; shrink the --save file again")
    leaving = dict(verified.placements["from"].value_counts().rows())
    reasons |= search.reasons
    kept = [(name, reasons.get(name, _NOT_TRIED)) for name in sorted(set(names).difference(removed))]
    rows = [(name, leaving.get(name, 0), priced.get(name)) for name in removed]
    return Shrink(
        removed=removed,
        nodes=pl.DataFrame(rows, _NODE_SCHEMA, orient="row"),
        kept=pl.DataFrame(kept, _KEPT_SCHEMA, orient="row"),
        drain=verified,
        saving=float(sum(priced.get(name, 0) for name in removed)) if priced else None,
        exhaustive=search.exhaustive,
        limit_reached=search.limit_reached,
        seconds=time.perf_counter() - started,
        resulting=resulting,
    )
