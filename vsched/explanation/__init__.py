"""Explains why one pod went where it did, or nowhere."""

import difflib
from dataclasses import dataclass

import numpy as np
import polars as pl

from vsched.cluster.cluster import Cluster
from vsched.config.loader import default_config
from vsched.config.profile import Config
from vsched.engine.arguments import check_arguments
from vsched.engine.batch import Batch, Status
from vsched.engine.engine import Engine
from vsched.engine.inspection import inspect_pod
from vsched.engine.pod_messages import pod_messages
from vsched.errors import InputError
from vsched.explanation.causes import Cause, find_causes
from vsched.explanation.suggestions import Change, find_changes
from vsched.plugins.helper.cycle_view import CycleView
from vsched_kernels.columns.tables import NONE

__all__ = ["Change", "Explanation", "explain"]

_FAILURE = pl.Struct({"plugin": pl.String, "reason": pl.String, "detail": pl.String})
_SCHEMA = pl.Schema(
    {"node": pl.String(), "feasible": pl.Boolean(), "failures": pl.List(_FAILURE), "total": pl.Int64()}
)
# Looking for a misspelt name among more pods than this would take seconds.
_MOST_NAMES_COMPARED = 20_000


@dataclass(frozen=True)
class Explanation:
    """What `vsched.explain` found out about one pod.

    `nodes` has a row for each node, and after `total` a column for each plugin that gave a weighted score.
    It has no rows if the pod was refused before any node was looked at.
    """

    pod: str  # "namespace/name"
    status: str
    node: str | None  # where it was placed
    victims: tuple[str, ...]  # the pods that it preempted
    message: str | None  # why it has no node
    nominated: bool  # it took its nominated node, so that scores played no part
    nodes: pl.DataFrame
    best: tuple[str, ...]  # the nodes tied for the highest total
    changes: tuple[Change, ...]  # single changes that would place it, each of which was tried


def explain(
    cluster: Cluster, pod: str, config: Config | None = None, *, seed: int | None = None
) -> Explanation:
    """Explain a pending pod, "namespace/name", at the attempt that placed it or else in the final state."""
    check_arguments(cluster, config)
    config = config or default_config()
    row = _find_pending(cluster, pod)
    # Suggested changes are tried on new rows of the catalog.
    cluster = cluster.copy()
    catalog = cluster.catalog
    engine = Engine.of(cluster, config, seed=seed)
    decisions = Batch(engine, cluster.pending).run()
    position = int(np.flatnonzero(decisions.pods == row)[0])
    status = Status(decisions.status[position])
    slot = decisions.node[position]
    messages, message_of = pod_messages(catalog, decisions)
    if status is Status.Scheduled:
        # Run the batch again, and stop just before the attempt that placed the pod.
        engine = Engine.of(cluster, config, seed=seed)
        Batch(engine, cluster.pending).advance(int(decisions.attempt[position]) - 1)

    nodes = pl.DataFrame(schema=_SCHEMA)
    changes = []
    nominated = False
    if status in (Status.Scheduled, Status.Unschedulable, Status.Gated):
        cycle = inspect_pod(engine, row)
        causes = find_causes(cycle)
        if not cycle.rejected:
            nodes = _nodes_frame(cycle, causes)
        nominated = slot != NONE and slot == engine.nominated_node_of([row])[0] and slot not in causes
        if status is not Status.Scheduled:
            changes = find_changes(engine, cycle, causes)
    victims = decisions.evictions["victim"][decisions.evictions["preemptor"] == row]
    return Explanation(
        pod=pod,
        status=status.name,
        node=None if slot == NONE else engine.node_name(slot),
        victims=tuple(map(catalog.pod_name, victims.tolist())),
        message=None if message_of[position] == NONE else messages[message_of[position]],
        nominated=bool(nominated),
        nodes=nodes,
        best=tuple(nodes.filter(pl.col("total") == pl.col("total").max())["node"]),
        changes=tuple(changes),
    )


def _find_pending(cluster: Cluster, name: str) -> int:
    """Return the row of the pending pod with this name, or raise InputError with the likely cause."""
    catalog = cluster.catalog
    pending = {catalog.pod_name(pod): pod for pod in cluster.pending.tolist()}
    if name in pending:
        return int(pending[name])
    for pod in cluster.placed.tolist():
        if catalog.pod_name(pod) == name:
            node = catalog.tags.texts[catalog.pods.array["node"][pod]]
            raise InputError(f"Pod {name} is not pending: it is on {node}")
    alike = [each for each in pending if each.partition("/")[2] == name.rpartition("/")[2]]
    alike = alike or difflib.get_close_matches(name, list(pending)[:_MOST_NAMES_COMPARED], 1, 0.8)
    raise InputError(f"no pending Pod is named {name}" + (f"; did you mean {alike[0]}?" if alike else ""))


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
