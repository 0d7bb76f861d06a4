"""The state of one cluster: which nodes it has, and where its pods are."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.arrays import Ints, column, sizes
from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.config.profile import Config, Profile
from vsched.engine import memory, order
from vsched.engine.profiles import index_profiles, pack_profiles
from vsched.engine.utilisation import Reading
from vsched_kernels import entries
from vsched_kernels.columns import lists
from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.tables import LARGEST, NONE, Tables
from vsched_kernels.compiler import grown
from vsched_kernels.scheduler.loop import NEEDS_ROOM


class Mark(NamedTuple):
    """A moment that `Engine.undo` can go back to."""

    changes: int
    node_changes: int
    sampling_start: int


class _NodeChange(NamedTuple):
    changes: int  # the length of the trail at the time
    slots: Ids
    rows: Ids  # that the slots held before


class Engine:
    """Changes a cluster in place. Nodes and pods are rows of a catalog's tables, which it only reads.

    With `nominate`, a preemptor is nominated and its victims stay counted until they are removed. `plain`
    turns off every shortcut; it is the definition that the shortcuts are tested against.
    """

    def __init__(
        self,
        catalog: Catalog,
        config: Config,
        *,
        seed: int | None = None,
        nominate: bool = False,
        plain: bool = False,
    ) -> None:
        self.catalog, self.config = catalog, config
        self.state = s = memory.new_state()
        s.plain, s.preemption.nominate = plain, nominate
        s.seeded, s.seed = seed is not None, (seed or 0) % 2**63
        s.samples = any(profile.percentage_of_nodes_to_score is not None for profile in config.profiles)
        with catalog.lock:
            pack_profiles(s.profiles, catalog, config)
        # A name keeps its slot for good, so that the pods of a node that comes back are on it again.
        self._slots: Ints = np.zeros(0, np.int32)  # by the tag of a name
        self.names: Ints = np.zeros(0, np.int32)  # by slot, the tag of its name
        self._ordered: Ints = np.array([NONE])  # the slots that were last put in the order of names
        self._node_changes: list[_NodeChange] = []
        self._stale = self._grown = True
        self._shared_tables = [catalog.table(name) for name in Tables.__annotations__ if name != "pods"]
        self._table_sizes: list[int] = []

    @classmethod
    def of(
        cls,
        cluster: Cluster,
        config: Config,
        *,
        seed: int | None = None,
        nominate: bool = False,
        plain: bool = False,
    ) -> "Engine":
        engine = cls(cluster.catalog, config, seed=seed, nominate=nominate, plain=plain)
        engine.set_nodes(cluster.nodes)
        engine.add_pods(cluster.placed)
        engine.add_pods(cluster.pending)
        return engine

    def set_nodes(self, rows: Ids) -> None:
        """Add nodes, or replace those of the same names. A replaced node keeps its pods."""
        self._take_tables()
        s, names = self.state, self.state.tables.nodes["name"][rows]
        if len(new := names[self._slots[names] == NONE]):
            self._slots[new] = np.arange(len(self.names), len(self.names) + len(new))
            self.names = np.concatenate([self.names, new])
            s.nodes.end = len(self.names)
            self._fit_nodes()
        self._assign(self._slots[names], rows)

    def retaint(self, slots: Ids, rows: Ids) -> None:
        """As `set_nodes`, but quicker, for rows that differ from the slots' only in taints and cordons."""
        self.refresh()
        self._prepare_assignment(slots, rows)
        entries.retaint_nodes(self.state, column(slots, np.int32), column(rows, np.int32))

    def remove_nodes(self, slots: Ids) -> None:
        """Take out nodes, and with them their pods and nominations."""
        placements = self.state.placements[: self.state.admitted]
        nominees = np.flatnonzero(np.isin(placements["nominated"], slots)).astype(np.int32)
        self.nominate(nominees, np.full(len(nominees), NONE, np.int32))
        self.remove_pods(np.flatnonzero(np.isin(placements["node"], slots)).astype(np.int32))
        self._assign(slots, np.full(len(slots), NONE, np.int32))

    def slots(self, names: Ints) -> Ids:
        """The slots of the nodes with these name tags; NONE where the cluster has no such node."""
        slots = np.where(names == NONE, NONE, self._slots[names])
        return np.where(self.state.nodes.row[slots] == NONE, NONE, slots).astype(np.int32)

    def slots_named(self, names: Iterable[str]) -> Ids:
        self._take_tables()
        return self.slots(np.array([self.catalog.tags.find(Space.NODE, name) for name in names], np.int32))

    def node_name(self, slot: int) -> str:
        """Return the name of the node in a slot."""
        return self.catalog.tags.texts[int(self.names[slot])]

    def node_rows(self) -> Ids:
        """Return, by slot, each node's row of the catalog's nodes, or NONE if the node was removed."""
        return np.array(self.state.nodes.row[: len(self.names)])

    def node_of(self, pods: Ints | list[int]) -> Ids:
        """Return the slot of the node that each pod is on, or NONE."""
        return np.asarray(self.state.placements["node"][np.asarray(pods, np.intp)])

    def nominated_node_of(self, pods: Ints | list[int]) -> Ids:
        """Return the slot of the node that each pod is nominated to, or NONE."""
        return np.asarray(self.state.placements["nominated"][np.asarray(pods, np.intp)])

    def profile_of(self, pod: int) -> Profile:
        """Return the profile that schedules a pod. The pod's schedulerName must have one."""
        tables = self.state.tables
        scheduler = tables.shapes["scheduler"][tables.pods["shape"][pod]]
        return self.config.profiles[int(self.state.profiles.by_scheduler[scheduler])]

    def claim_binding(self, claim: int) -> tuple[int, int]:
        """Return the volume that the engine gave a claim, and the name tag of its selected node, or NONE."""
        claims = self.state.volumes.claims
        return int(claims["volume"][claim]), int(claims["selected_node"][claim])

    def read_utilisation(self) -> Reading:
        """Copy how much of each resource the nodes' pods request now."""
        return Reading(self.state)

    @contextlib.contextmanager
    def recreated(self, pods: Ids, volumes: Ints) -> Iterator[None]:
        """Within the block, treat pods that are on no node as their replacements: not started, new volumes.

        A replacement keeps its pod's row, so that a seed breaks its ties alike whatever was asked before.
        This rewrites rows of the catalog, which must be a copy that no other engine reads. A pod whose
        volumes differ must be off its node again when the block ends.
        """
        rows = self.state.tables.pods
        old_started, old_volumes = rows["started"][pods], rows["volumes"][pods]
        rows["started"][pods] = LARGEST
        rows["volumes"][pods] = volumes
        try:
            yield
        finally:
            rows["started"][pods] = old_started
            rows["volumes"][pods] = old_volumes

    def add_pods(self, pods: Ids) -> None:
        """Make pods known, once each. One that names a node of the cluster goes on it."""
        self.refresh()
        pods = column(pods, np.int32)
        while len(pods := pods[entries.admit_pods(self.state, pods, column(self._slots)) :]):
            memory.make_room(self.state)

    def place(self, pods: Ids, slots: Ids) -> None:
        """Put known pods that are on no node on these, whether or not they fit."""
        self._move(entries.PLACE, pods, slots)

    def remove_pods(self, pods: Ids) -> None:
        """Take pods off their nodes and drop their nominations. They stay known, and can be scheduled."""
        self._move(entries.REMOVE, pods, np.full(len(pods), NONE, np.int32))

    def nominate(self, pods: Ids, slots: Ids) -> None:
        self._move(entries.NOMINATE, pods, slots)

    def offer_volume(self, volume: int, free: bool) -> None:
        """Say whether any claim may take a row of the table of volumes."""
        self.refresh()
        words, bit = self.state.volumes.free.view(np.uint64), np.uint64(1 << (volume & 63))
        words[volume >> 6] = words[volume >> 6] | bit if free else words[volume >> 6] & ~bit
        # Further than the journal reaches, so that the planes that were kept are worked out again.
        self.state.volumes.clock += len(self.state.volumes.journal) + 1

    def reset_budgets(self, budgets: list[int] | slice) -> None:
        """Let disruption budgets allow what the catalog has for them, whatever was spent."""
        self._take_tables()
        s = self.state
        s.preemption.allowed[budgets] = s.tables.budgets["allowed"][budgets]
        s.preemption.cache.valid_from = s.cycle.serial + 1

    def invalidate(self) -> None:
        """Drop all that was worked out from the catalog's rows, since one of them was rewritten."""
        self._stale = True

    def mark(self) -> Mark:
        """From the first mark on, every change is recorded."""
        s = self.state
        s.trail.enabled = True
        return Mark(s.trail.count, len(self._node_changes), s.sampling_start)

    def undo(self, mark: Mark) -> None:
        while len(self._node_changes) > mark.node_changes:
            change = self._node_changes.pop()
            self._undo_pods(change.changes)
            self._assign(change.slots, change.rows)
            self._node_changes.pop()
        self._undo_pods(mark.changes)
        self.state.sampling_start = mark.sampling_start

    def refresh(self) -> None:
        """Bring all that is worked out from the nodes up to date. It is put off until a kernel needs it."""
        self._take_tables()
        s = self.state
        if self._grown:
            self._stale, self._grown = memory.fit_planes(s) or self._stale, False
        if not self._stale:
            return
        self._order_nodes()
        memory.reserve_postings(
            s.volumes.index, int(sizes(s.tables.volumes["tags"][s.volumes.posted :]).sum())
        )
        while not entries.refresh_nodes(s):
            for reached in (s.volumes.node_pools, s.volumes.pool_nodes):
                lists.reserve(reached, 0, 4 * s.nodes.end + len(reached.values) // 8)
        self._stale = False

    def _undo_pods(self, kept: int) -> None:
        self.refresh()
        while entries.undo(self.state, kept) == NEEDS_ROOM:
            memory.make_room(self.state)

    def _move(self, action: int, pods: Ids, slots: Ids) -> None:
        self.refresh()
        moved, to, done = column(pods, np.int32), column(slots, np.int32), 0
        while (done := done + entries.move_pods(self.state, action, moved[done:], to[done:])) < len(pods):
            memory.make_room(self.state)

    def _assign(self, slots: Ids, rows: Ids) -> None:
        self._prepare_assignment(slots, rows)
        entries.assign_nodes(self.state, column(slots, np.int32), column(rows, np.int32))
        self._stale = True

    def _prepare_assignment(self, slots: Ids, rows: Ids) -> None:
        s = self.state
        if s.trail.enabled:
            self._node_changes.append(_NodeChange(s.trail.count, slots, s.nodes.row[slots]))
        held = rows[rows != NONE]
        spans = np.concatenate([s.tables.nodes[name][held] for name in ("tags", "scalars", "images")])
        memory.reserve_postings(s.nodes.index, int(sizes(spans).sum()))

    def _order_nodes(self) -> None:
        s = self.state
        if not np.array_equal(present := np.flatnonzero(s.nodes.row != NONE), self._ordered):
            names = map(self.catalog.tags.texts.__getitem__, self.names[present].tolist())
            order.order_by_name(s, present, list(names))
            self._ordered = present
        if s.samples:
            order.order_for_sampling(s, len(present))

    def _fit_nodes(self) -> None:
        self._grown = True
        memory.fit_nodes(
            self.state, len(self.names), len(self.catalog.drivers), len(self.catalog.capacity_classes)
        )

    def _take_tables(self) -> None:
        """Take in the rows that the catalog has gained."""
        s, catalog = self.state, self.catalog
        with catalog.lock:
            counts = [table.count for table in self._shared_tables]
            if counts == self._table_sizes:
                # One more replica of a known pod is the usual case in a cluster, and must be quick.
                if catalog.pods.count > s.admitted:
                    self._take_pods()
                    s.admitted = len(s.tables.pods)
                return
            self._table_sizes = counts
            known = {name: len(getattr(s.tables, name)) for name in Tables.__annotations__}
            for name in known:
                setattr(s.tables, name, catalog.table(name).array)
            self._take_pods()
            index_profiles(s.profiles, catalog, self.config)
            memory.fit_tables(s)
            self._fit_nodes()
            lists.reserve(s.ports.groups, len(catalog.port_groups), 0)
        self._slots = grown(self._slots, len(s.tables.tags), fill=NONE)
        _file(s.counters.terms, s.tables.terms["matching"], known["terms"])
        _file(s.counters.budgets, s.tables.budgets["matching"], known["budgets"])
        _file(s.ports.groups, s.tables.ports["group"], known["ports"])
        self._match_counters()
        memory.fit_cycle(s, known)
        self._stale |= any(
            len(getattr(s.tables, name)) > known[name] for name in ("topologies", "volumes", "capacities")
        )
        if s.nodes.most_pods and len(s.tables.counters) > known["counters"]:
            done = 0
            while (done := entries.backfill(s, known["counters"], done)) < s.admitted:
                memory.make_room(s)
        s.admitted = len(s.tables.pods)

    def _take_pods(self) -> None:
        s, known = self.state, len(self.state.placements)
        s.tables.pods = column(self.catalog.pods.array)
        keys, starts = self.catalog.pod_order_keys()
        s.preemption.names, s.preemption.name_starts = column(keys), column(starts)
        memory.grow(s, "placements", len(s.tables.pods))
        s.placements["node"][known:] = NONE

    def _match_counters(self) -> None:
        s = self.state
        if (s.tables.counters["selector"] != NONE).any():
            memory.reserve_postings(
                s.counters.index, int(sizes(s.tables.label_sets[s.counters.posted_sets :]).sum())
            )
        while not entries.match_counters(s):
            lists.reserve(s.counters.matches, 0, 2 * len(s.tables.label_sets))


def _file(by_key: Lists, keys: Ints, known: int) -> None:
    """List each new row of a table under its key."""
    if len(keys) > known:
        lists.reserve(by_key, 0, len(keys) - known)
        entries.extend(by_key, column(keys[known:]), known)
