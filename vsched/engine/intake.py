"""Takes the rows that a catalog has gained into an engine's state, and grows the state to match."""

import numpy as np

from vsched.columns.arrays import column, grow, span_sizes
from vsched.columns.catalog import Catalog
from vsched.columns.tags import UNLABELLED, Space
from vsched.config.profile import Config
from vsched.engine import caches, devices, memory, profiles
from vsched.objects.node import TOPOLOGY_LABELS
from vsched.plugins import PLUGINS
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched_kernels import entries
from vsched_kernels.columns import label_index, lists
from vsched_kernels.columns.tables import NONE, Tables
from vsched_kernels.state import State
from vsched_kernels.state.preemption import MOST_FREEABLE_RESOURCES

# Preemption holds up to nine scratch sets, and one more for each resource that it keeps. Sampling holds
# one, and so does an external filter. A pod can be placed, removed, marked and nominated in the undo log.
# A gang's domain is a cached set.
_CORE_NEEDS = Needs(
    cached_sets=1,
    scratch_sets=11 + MOST_FREEABLE_RESOURCES,
    class_inputs=1 + MOST_FREEABLE_RESOURCES,
    log_entries=4,
)


class Intake:
    """Keeps one state in step with a catalog that only grows."""

    def __init__(self, s: State, catalog: Catalog, config: Config) -> None:
        self._state = s
        self._catalog = catalog
        self._config = config
        self._sizes = Sizes(s, catalog, config.profiles)
        self._tables = {name: catalog.table(name) for name in Tables.__annotations__ if name != "pods"}
        self._row_counts: list[int] = []  # of those tables, when they were last taken in
        self._profiles_packed_for: tuple[set[str], set[str]] | None = None  # see `_take_profiles`
        with catalog.lock:
            for plugin in PLUGINS:
                plugin.configure(s, catalog, config.profiles)

    def catch_up(self) -> bool:
        """Take in every new row and every new slot. Return whether the nodes must be refreshed."""
        s = self._state
        with self._catalog.lock:
            row_counts = [table.count for table in self._tables.values()]
            row_counts.append(self._catalog.devices.row_count)
            # One more replica of a known pod is the usual case in a real cluster, and must be quick.
            if row_counts == self._row_counts and s.nodes.end <= len(s.nodes.row):
                if self._catalog.pods.count > s.known_pods:
                    self._take_pods()
                return False
            self._row_counts = row_counts
            return self._take_all()

    def _take_all(self) -> bool:
        """Take in every table, and size the core and the plugins. Return as `catch_up` does."""
        s = self._state
        first_new_selector = len(s.tables.pod_selectors)
        for name, table in self._tables.items():
            setattr(s.tables, name, table.array)
        self._take_topology_labels(first_new_selector)
        self._take_pods()
        self._take_profiles()
        memory.resize_for_nodes(s)
        memory.resize_for_tables(s)
        self._match_pod_selectors()
        sizes = self._sizes
        devices.take_in(s, self._catalog, sizes)

        # A pod is logged for each selector that matches it, and as a victim spends from each of its budgets.
        matches = sizes.most_matching() + sizes.most_matching(s.preemption.budgets_by_selector)
        each = [_CORE_NEEDS, Needs(log_entries=matches), *(plugin.resize(s, sizes) for plugin in PLUGINS)]
        needs = Needs._make(map(sum, zip(*each, strict=True)))
        # Each word of the records of compiled plugins can be logged too.
        s.entries_per_pod = needs.log_entries + s.compiled.pods.shape[1] + s.compiled.nodes.shape[1]
        must_refresh = (
            caches.resize(s, needs) or needs.refresh or any(map(sizes.has_grown, ("topologies", "budgets")))
        )
        sizes.note_resized()

        if s.nodes.most_pods and len(s.tables.pod_selectors) > first_new_selector:
            done = 0
            while (done := entries.log_placed_pods(s, first_new_selector, done)) < s.known_pods:
                memory.grow_buffers(s)
        return bool(must_refresh)

    def _take_pods(self) -> None:
        """Take in the new rows of the table of pods. They are on no node until they are added."""
        s = self._state
        first_new = len(s.placements)
        s.tables.pods = column(self._catalog.pods.array)
        names, starts = self._catalog.pod_order_keys()
        s.preemption.names = column(names)
        s.preemption.name_starts = column(starts)
        grow(s, "placements", len(s.tables.pods))
        if first_new < len(s.placements):
            for field in ("node", "nominated", "position"):
                s.placements[field][first_new:] = NONE
        if s.topology_labels.first_selector:
            grow(s.topology_labels, "copied", len(s.placements), len(TOPOLOGY_LABELS), fill=NONE)
        if s.devices.results_per_pod:
            grow(s.devices, "entries", len(s.placements), 0, fill=NONE)
        s.known_pods = len(s.tables.pods)

    def _take_topology_labels(self, first_new_selector: int) -> None:
        """Have the kernels copy nodes' labels to their pods, once some pod selector reads those."""
        own, tags = self._state.topology_labels, self._catalog.tags
        if not own.first_selector:
            reading = np.flatnonzero(self._state.tables.pod_selectors["topology"][first_new_selector:])
            if not len(reading):
                return
            own.first_selector = first_new_selector + int(reading[0])
        # A key that has no tag yet must not be NONE, which is the key of every tag that is no label.
        keys = [tags.find(Space.LABEL, key) for key in TOPOLOGY_LABELS]
        own.keys = column(np.array([NONE - 1 if key == NONE else key for key in keys], np.int32))
        own.unlabelled = tags.find(Space.MARK, UNLABELLED)

    def _take_profiles(self) -> None:
        """Pack the profiles again if they would differ now, and find each schedulerName's profile."""
        idle = profiles.idle_plugins(self._catalog)
        backed = profiles.backed_resources(self._catalog)
        if (idle, backed) != self._profiles_packed_for:
            self._profiles_packed_for = idle, backed
            profiles.pack_profiles(self._state.profiles, self._config, idle, backed)
        profiles.index_schedulers(self._state.profiles, self._catalog, self._config)
        if managed := self._config.managed_resources:
            tags = [self._catalog.tags.find(Space.RESOURCE, name) for name in managed]
            self._state.compiled.managed = column(np.array(tags, np.int32))

    def _match_pod_selectors(self) -> None:
        """Match the new pod selectors and label sets."""
        s = self._state
        if (s.tables.pod_selectors["labels"] != NONE).any():
            unindexed = s.tables.label_sets[s.pod_selectors.indexed_label_sets :]
            label_index.ensure_postings(s.pod_selectors.index, int(span_sizes(unindexed).sum()))
        while not entries.match_pod_selectors(s):
            lists.ensure_capacity(s.pod_selectors.by_label_set, 0, 2 * len(s.tables.label_sets))
