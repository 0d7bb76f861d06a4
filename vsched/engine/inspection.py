"""Asks an engine what every plugin makes of one pod, without scheduling it."""

from contextlib import nullcontext

import numpy as np

from vsched.columns.arrays import Ints, column
from vsched.engine import messages
from vsched.engine.engine import Engine
from vsched.engine.external.callbacks import needs_python
from vsched.engine.external.runtime import Runtime
from vsched.plugins import PLUGINS
from vsched.plugins.helper.cycle_view import CycleView, members
from vsched_kernels import entries
from vsched_kernels.columns.tables import NONE
from vsched_kernels.state import FEASIBLE
from vsched_kernels.state.filter_status import ERROR

_NOT_SCORED = -1


def inspect_pod(engine: Engine, pod: int) -> CycleView:
    """Run a pending pod's cycle with every filter on every node, and return the answers."""
    engine.refresh()
    s = engine.state
    shape = len(PLUGINS) + s.profiles.most_external, len(s.nodes.row)
    statuses = column(np.zeros(shape, np.int64))
    scores = column(np.full(shape, _NOT_SCORED))
    runtime = Runtime(engine) if needs_python(engine.config) else None
    s.external.has_compiled_scores = False
    if runtime:
        runtime.prepare(np.zeros(0, np.int32))
        # Outside any queue, the pod belongs to no class whose answers are cached.
        s.placements["position"][pod] = NONE
    with runtime.serving() if runtime else nullcontext():
        rejected = not entries.run_every_plugin(s, pod, statuses, scores)
    engine.check_plugins()
    profile = engine.profile_of(pod)
    names = [*(plugin.NAME for plugin in PLUGINS), *profile.external]
    filters = [] if rejected else s.cycle.filters[: s.cycle.filter_count].tolist()
    given = {name: row for name, row in zip(names, scores, strict=False) if (row != _NOT_SCORED).any()}
    if runtime and not rejected:
        given |= runtime.last_scores()
    if engine.compiled:
        given |= engine.compiled.last_scores(engine)
    return CycleView(
        state=s,
        catalog=engine.catalog,
        profile=profile,
        pod=pod,
        node_names=engine.names,
        rejected=rejected,
        statuses={names[plugin]: statuses[plugin] for plugin in filters},
        scores=given,
        scored=members(s, FEASIBLE) & (not rejected),
        domain=_domain(engine),
    )


def _domain(engine: Engine) -> tuple[str, Ints] | None:
    """Return `CycleView.domain`. `podcounts/confinement.py` says how the cycle encodes it."""
    s, catalog = engine.state, engine.catalog
    if not s.cycle.confinement:
        return None
    topology, number = divmod(s.cycle.confinement >> 1, s.nodes.end + 1)
    domain = number + NONE
    key = catalog.tags.texts[catalog.topologies.array["key"][topology]]
    return key, (s.topologies.domain[topology] == domain) & (domain != NONE)


def status_reasons(cycle: CycleView, status: int) -> list[str]:
    """Return kube-scheduler's words for one of a cycle's statuses."""
    if status & ERROR:
        return [messages.word_error(cycle.catalog, status, cycle.pod)]
    scalar_requests = int(cycle.catalog.requests.array["scalars"][cycle.row["requests"]])
    return messages.reasons(cycle.catalog, status, scalar_requests)


def filter_reasons(engine: Engine, pod: int, node: str, only: str | None = None) -> list[str] | None:
    """Return why all filters, or `only` one, refuse a pending pod on a node. None if PreFilter rejects it."""
    cycle = inspect_pod(engine, pod)
    if cycle.rejected:
        return None
    slot = engine.slots_named([node])[0]
    return [
        reason
        for plugin, statuses in cycle.statuses.items()
        if statuses[slot] and only in (None, plugin)
        for reason in status_reasons(cycle, int(statuses[slot]))
    ]
