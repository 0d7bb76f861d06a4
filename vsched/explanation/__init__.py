"""Why one pod went where it did, or nowhere."""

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
from vsched.engine.inspection import Turn
from vsched.engine.result import pod_messages
from vsched.errors import InputError
from vsched.explanation.causes import Cause, find_causes
from vsched.explanation.suggestions import Change, find_changes
from vsched_kernels.columns.tables import NONE

__all__ = ["Change", "Explanation", "explain"]

_FAILURE = pl.Struct({"plugin": pl.String, "reason": pl.String, "detail": pl.String})
_SCHEMA = pl.Schema(
    {"node": pl.String(), "feasible": pl.Boolean(), "failures": pl.List(_FAILURE), "total": pl.Int64()}
)


@dataclass(frozen=True)
class Explanation:
    """`nodes` has a row for each node, and after `total` a column for each plugin that gave a weighted score.

    It has no rows if the pod was refused before any node was looked at.
    """

    pod: str
    status: str
    node: str | None
    victims: tuple[str, ...]
    message: str | None
    nominated: bool  # it took its nominated node, so that scores played no part
    nodes: pl.DataFrame
    best: tuple[str, ...]  # the nodes tied for the highest total
    changes: tuple[Change, ...]


def explain(
    cluster: Cluster, pod: str, config: Config | None = None, *, seed: int | None = None
) -> Explanation:
    """Explain a pending pod, "namespace/name", at the turn that placed it or else in the final state."""
    check_arguments(cluster, config)
    # Suggested changes are tried on new rows of the catalog.
    cluster = cluster.copy()
    config, catalog, row = config or default_config(), cluster.catalog, _find(cluster, pod)
    engine = Engine.of(cluster, config, seed=seed)
    made = Batch(engine, cluster.pending).run()
    position = int(np.flatnonzero(made.pods == row)[0])
    status, slot = Status(made.status[position]), made.node[position]
    with catalog.lock:
        texts, which = pod_messages(catalog, made)
    if status is Status.Scheduled:
        engine = Engine.of(cluster, config, seed=seed)
        Batch(engine, cluster.pending).advance(int(made.attempt[position]) - 1)

    nodes, changes, nominated = pl.DataFrame(schema=_SCHEMA), [], False
    if status in (Status.Scheduled, Status.Unschedulable, Status.Gated):
        turn = Turn(engine, row)
        with catalog.lock:
            causes = find_causes(turn)
        nodes = nodes if turn.rejected else _nodes(turn, causes)
        nominated = slot != NONE and slot == engine.state.placements["nominated"][row] and slot not in causes
        changes = [] if status is Status.Scheduled else find_changes(turn, causes)
    return Explanation(
        pod=pod,
        status=status.name,
        node=None if slot == NONE else catalog.tags.texts[engine.names[slot]],
        victims=tuple(
            map(catalog.pod_name, made.evictions["victim"][made.evictions["preemptor"] == row].tolist())
        ),
        message=None if which[position] == NONE else texts[which[position]],
        nominated=bool(nominated),
        nodes=nodes,
        best=tuple(nodes.filter(pl.col("total") == pl.col("total").max())["node"]),
        changes=tuple(changes),
    )


def _find(cluster: Cluster, name: str) -> int:
    catalog = cluster.catalog
    pending = {catalog.pod_name(pod): pod for pod in cluster.pending.tolist()}
    if name in pending:
        return int(pending[name])
    for pod in cluster.placed.tolist():
        if catalog.pod_name(pod) == name:
            raise InputError(
                f"Pod {name} is not pending: it is on {catalog.tags.texts[catalog.pods.array['node'][pod]]}"
            )
    alike = [each for each in pending if each.partition("/")[2] == name.rpartition("/")[2]]
    alike = alike or difflib.get_close_matches(name, list(pending)[:20_000], 1, 0.8)
    raise InputError(f"no pending Pod is named {name}" + (f"; did you mean {alike[0]}?" if alike else ""))


def _nodes(turn: Turn, causes: dict[int, list[Cause]]) -> pl.DataFrame:
    slots = turn.slots
    failures = [
        [dict(zip(_FAILURE.to_schema(), cause, strict=False)) for cause in causes.get(slot, ())]
        for slot in slots
    ]
    scores = {name: row[slots] for name, row in turn.scores.items()}
    total = np.sum([np.zeros(len(slots), np.int64), *scores.values()], axis=0)
    columns = [list(map(turn.name, slots)), [not each for each in failures], failures, total]
    frame = pl.DataFrame(dict(zip(_SCHEMA, columns, strict=True)), schema=_SCHEMA).with_columns(**scores)
    return frame.with_columns(pl.when(pl.Series(turn.scored[slots])).then(pl.col("total", *scores)))
