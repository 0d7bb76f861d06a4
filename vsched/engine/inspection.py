"""The state in which one pod has its turn, and what every plugin makes of it there."""

from contextlib import nullcontext
from functools import cached_property

import numpy as np

from vsched import plugins
from vsched.columns.arrays import Ints, column, expand, flatten
from vsched.columns.selectors import Program
from vsched.columns.table import span_rows
from vsched.engine import messages
from vsched.engine.engine import Engine
from vsched.engine.external.runtime import Runtime
from vsched_kernels import entries
from vsched_kernels.columns.tables import NONE
from vsched_kernels.state import FEASIBLE
from vsched_kernels.state.plugins import Probes

_NOT_SCORED = -1


class Turn:
    """Holds only until the engine is changed or asked about another pod."""

    def __init__(self, engine: Engine, pod: int) -> None:
        engine.refresh()
        self.engine, self.catalog, self.state, self.pod = engine, engine.catalog, engine.state, pod
        s = self.state
        self.row = s.tables.pods[pod : pod + 1]
        self.shape = int(self.row["shape"][0])
        self.rules = self.catalog.shape_rules[self.shape]
        self.slots: list[int] = s.nodes.by_name[: s.nodes.count].tolist()
        size = len(plugins.NAMES) + s.profiles.externals, len(s.nodes.row)
        verdicts, scores = column(np.zeros(size, np.int64)), column(np.full(size, _NOT_SCORED))
        self.spread_counts = column(np.zeros((s.widest, size[1]), np.int64))
        self._runtime = Runtime(engine) if engine.config.extended else None
        if self._runtime:
            self._runtime.attach(np.zeros(0, np.int32))
            s.placements["position"][pod] = NONE
        with self._runtime.interrupts.deferred() if self._runtime else nullcontext():
            self.rejected = not entries.explain(s, pod, verdicts, scores, self.spread_counts)
        self.scored = self.nodes_of(FEASIBLE) & (not self.rejected)
        self.profile = engine.config.profiles[s.cycle.profile]
        names = [*plugins.NAMES, *self.profile.external]
        filters = [] if self.rejected else s.cycle.filters[: s.cycle.filter_count].tolist()
        # Both by plugin and slot. Verdicts are in the order of the profile's filters.
        self.verdicts = {names[plugin]: verdicts[plugin] for plugin in filters}
        self.scores: dict[str, Ints] = {
            name: row for name, row in zip(names, scores, strict=False) if (row != _NOT_SCORED).any()
        }
        self.scores |= self._runtime.last_scores() if self._runtime and not self.rejected else {}

    def nodes_of(self, plane: int) -> Ints:
        return np.unpackbits(self.state.planes[plane].view(np.uint8), bitorder="little").astype(bool)

    def matching(self, program: Program) -> Ints:
        """Whether each slot's node matches. Read the plugins' probes first: this ends the cycle."""
        with self.catalog.lock:
            selector = self.catalog.selector(program)
        self.engine.refresh()
        return self.nodes_of(entries.select_nodes(self.state, selector))

    def probes(self, probes: Probes) -> Ints:
        return np.array(probes.probes[: probes.count])

    def name(self, slot: int) -> str:
        return self.catalog.tags.texts[int(self.engine.names[slot])]

    def tags(self, slot: int) -> list[int]:
        tables = self.state.tables
        return list(tables.ids[span_rows(tables.nodes["tags"][self.state.nodes.row[slot]])].tolist())

    def label(self, slot: int, key: int) -> str | None:
        """A node's value for the key with this tag."""
        keys = self.state.tables.tags["key"]
        return next((self.catalog.tags.texts[tag] for tag in self.tags(slot) if keys[tag] == key), None)

    def domain(self, topology: int, slot: int) -> str:
        key = int(self.state.tables.topologies["key"][topology])
        value = self.label(slot, key)
        return self.catalog.tags.texts[key] + ("" if value is None else f"={value}")

    def pods_on(self, slot: int) -> Ints:
        return np.asarray(self.placed[self.hosts == slot])

    @cached_property
    def placed(self) -> Ints:
        return np.flatnonzero(self.state.placements["node"] != NONE)

    @cached_property
    def hosts(self) -> Ints:
        return self.state.placements["node"][self.placed]

    def selected_by(self, counter: int) -> Ints:
        """Whether each placed pod is one that a counter's selector matches."""
        label_sets, counters = flatten(self.state.counters.matches)
        return np.isin(self.state.tables.pods["labels"][self.placed], label_sets[counters == counter])

    def carrying(self, term: int) -> Ints:
        """Whether each placed pod has an affinity term."""
        tables = self.state.tables
        shapes, rows = expand(tables.shapes["terms"])
        return np.isin(tables.pods["shape"][self.placed], shapes[tables.ids[rows] == term])


def filter_reasons(engine: Engine, pod: int, node: str, only: str | None = None) -> list[str] | None:
    """Return why all filters, or `only` one, refuse a pending pod on a node. None if PreFilter rejects it."""
    turn, catalog = Turn(engine, pod), engine.catalog
    engine.state.external.reserves = False
    if turn.rejected:
        return None
    scalars = int(catalog.requests.array["scalars"][catalog.pods.array["requests"][pod]])
    slot = engine.slots_named([node])[0]
    return [
        reason
        for plugin, verdicts in turn.verdicts.items()
        if verdicts[slot] and only in (None, plugin)
        for reason in messages.reasons(catalog, int(verdicts[slot]), scalars)
    ]
