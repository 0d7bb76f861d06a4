"""The engine: one cluster's nodes and pods, the changes that clients make to them, and their queries."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vsched.cluster.cluster import Cluster, Ids
from vsched.columns.arrays import Ints, column, grow, span_sizes
from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.config.profile import Config, Profile
from vsched.config.releases import for_release
from vsched.engine import devices, memory, order
from vsched.engine.intake import Intake
from vsched.engine.utilisation import SavedUsage
from vsched.plugins import PLUGINS
from vsched_kernels import entries
from vsched_kernels.columns import label_index
from vsched_kernels.columns.tables import NONE
from vsched_kernels.compiler import grown
from vsched_kernels.state import FREEABLE_IS_CURRENT

if TYPE_CHECKING:
    from vsched.engine.external.compiled import CompiledPlugins


class Mark(NamedTuple):
    """A moment that `Engine.undo` can go back to."""

    changes: int  # the length of the kernels' undo log
    node_changes: int  # how many changes of nodes had been logged
    sampling_start: int


class _NodeChange(NamedTuple):
    """A change of nodes, logged for undo."""

    changes: int  # the length of the kernels' undo log at the time
    slots: Ids
    rows: Ids  # that the slots held before


class Engine:
    """Holds one cluster and changes it in place. `Batch` schedules pods on it.

    Nodes and pods are given as rows of a catalog's tables. A node is then known by its slot, which its name
    keeps for good. With `nominate`, a preemptor is nominated and its victims stay until they are removed.
    `plain` asks every plugin about every node for every pod, which is what the shortcuts are tested against.

    `state` is for this package and for the plugins. Other code uses the queries.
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
        self.catalog = catalog
        self.config = config = for_release(config, catalog.features)
        self.state = s = memory.new_state(catalog.features, config.profiles)
        s.plain = plain
        s.preemption.nominate = nominate
        s.seeded = seed is not None
        s.seed = (seed or 0) % 2**63
        s.sampling.enabled = any(each.percentage_of_nodes_to_score is not None for each in config.profiles)
        self.names: Ints = np.zeros(0, np.int32)  # by slot: the tag of the node's name
        self._slots: Ints = np.zeros(0, np.int32)  # by the tag of a name: its slot, or NONE
        self._ordered: Ints = np.array([NONE])  # the slots that were last put in the order of names
        self._node_changes: list[_NodeChange] = []
        self._intake = Intake(s, catalog, config)
        self.warned_of_gangs = nominate  # of a victim in a native gang; live scheduling logs each by itself
        self._stale = True  # whether what follows from the set of nodes must be worked out anew
        self.compiled: CompiledPlugins | None = None  # the records of the compiled plugins, if there are any
        if config.compiled_plugins:
            from vsched.engine.external import compiled  # this imports Polars

            self.compiled = compiled.CompiledPlugins()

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
        """Return an engine with a cluster's nodes and pods."""
        engine = cls(cluster.catalog, config, seed=seed, nominate=nominate, plain=plain)
        engine.set_nodes(cluster.nodes)
        engine.add_pods(cluster.placed)
        engine.add_pods(cluster.pending)
        return engine

    # Changes.

    def set_nodes(self, rows: Ids) -> None:
        """Add nodes, or replace those of the same names. A replaced node keeps its pods."""
        with self.catalog.lock:
            names = self.catalog.nodes.array["name"][rows]
            self._slots = grown(self._slots, self.catalog.tag_rows.count, fill=NONE)
        new_names = names[self._slots[names] == NONE]
        self._slots[new_names] = np.arange(len(self.names), len(self.names) + len(new_names))
        self.names = np.concatenate([self.names, new_names])
        self.state.nodes.end = len(self.names)
        self._catch_up()
        self._log_node_change(self._slots[names])
        self._assign(self._slots[names], rows)

    def retaint(self, slots: Ids, rows: Ids) -> None:
        """Replace nodes with rows that differ only in taints and cordons. It is quicker than `set_nodes`."""
        self.refresh()
        self._log_node_change(slots)
        left, their_rows = column(slots, np.int32), column(rows, np.int32)
        while (done := entries.retaint_nodes(self.state, left, their_rows)) < len(left):
            left, their_rows = left[done:], their_rows[done:]
            self._ensure_postings(their_rows)

    def remove_nodes(self, slots: Ids) -> None:
        """Take out nodes, and with them their pods and the nominations to them."""
        placements = self.state.placements[: self.state.known_pods]
        nominees = np.flatnonzero(np.isin(placements["nominated"], slots)).astype(np.int32)
        self.nominate(nominees, np.full(len(nominees), NONE, np.int32))
        self.remove_pods(np.flatnonzero(np.isin(placements["node"], slots)).astype(np.int32))
        self._log_node_change(slots)
        self._assign(slots, np.full(len(slots), NONE, np.int32))

    def add_pods(self, pods: Ids) -> None:
        """Make pods known, once each. One that names a node of the cluster goes on it."""
        self.refresh()
        left = column(pods, np.int32)
        while len(left := left[entries.add_pods(self.state, left, column(self._slots)) :]):
            memory.grow_buffers(self.state)

    def place(self, pods: Ids, slots: Ids) -> None:
        """Put known pods that are on no node on these nodes, whether or not they fit."""
        self._move(entries.PLACE, pods, slots)

    def remove_pods(self, pods: Ids) -> None:
        """Take pods off their nodes and drop their nominations. They stay known, and can be scheduled."""
        self._move(entries.REMOVE, pods, pods)  # which reads no slot

    def nominate(self, pods: Ids, slots: Ids) -> None:
        """Nominate pods to these nodes. NONE clears a nomination."""
        self._move(entries.NOMINATE, pods, slots)

    def rewrite_pods(self, pods: Ids, rows_by_pod: NDArray[Any]) -> None:
        """Give pods that are on no node, and are not nominated, other rows of `Tables.pods`.

        This rewrites the catalog, which must be a copy that no other engine reads.
        """
        self._catch_up()
        if self.compiled:
            self.refresh()  # the old rows need their records, for undo to go back to
        s, left = self.state, column(pods, np.int32)
        while (done := entries.rewrite_pods(s, left, column(rows_by_pod))) < len(left):
            left = left[done:]
            grow(s.undo_log, "pod_rows", s.undo_log.pod_row_count + len(left))
            memory.grow_buffers(s)
        if self.compiled:
            self.compiled.reset_pods(self, pods)

    def terminate(self, pods: Ids) -> None:
        """Mark pods that are on nodes as being deleted. They keep their room, and spread stops counting them.

        A pod with devices is left as it is, since it would lose them. This rewrites the catalog too.
        """
        rows = self.catalog.pods.array
        pods = pods[rows["claims"][pods] == NONE]
        slots = self.node_of(pods)
        changed = np.empty(len(rows), rows.dtype)
        as_bytes = f"V{rows.itemsize}"  # NumPy copies the fields of a record one by one
        changed.view(as_bytes)[pods] = rows.view(as_bytes)[pods]
        changed["terminating"][pods] = True
        self.remove_pods(pods)
        self.rewrite_pods(pods, changed)
        self.place(pods, slots)

    def offer_volume(self, volume: int, free: bool) -> None:
        """Say whether any claim may take a row of the table of volumes."""
        self.refresh()
        storage = self.state.storage
        words = storage.free_volumes.view(np.uint64)
        bit = np.uint64(1 << (volume & 63))
        words[volume >> 6] = words[volume >> 6] | bit if free else words[volume >> 6] & ~bit
        # This is further than any cached set can catch up, so each is worked out anew.
        storage.generation += len(storage.changed_pools) + 1

    def forget_claims(self, rows: Ids) -> None:
        """Free the devices of rows of the table of ResourceClaims that newer rows have replaced."""
        self.refresh()
        entries.forget_claims(self.state, column(rows, np.int32))

    def pass_claims(self, pods: Ids, heirs: Ids | None = None) -> None:
        """Have pods leave their claims as they are when they are removed, and their devices in use.

        Each heir, a copy of its pod that is on no node, takes its place. This is not logged: pass them back
        after `undo`.
        """
        self._catch_up()
        devices.pass_claims(self.state, pods, heirs)

    def reset_budgets(self, budgets: list[int] | slice) -> None:
        """Let disruption budgets allow what the catalog has for them, whatever was spent."""
        self._catch_up()
        s = self.state
        s.preemption.allowed[budgets] = s.tables.budgets["allowed"][budgets]
        s.preemption.required.lru.valid_from = s.cycle.number + 1
        s.node_sets[FREEABLE_IS_CURRENT] = 0

    def invalidate(self) -> None:
        """Drop all that was worked out from the catalog's rows, since one of them was rewritten."""
        self._stale = True

    def mark(self) -> Mark:
        """Return a mark for `undo`. From the first mark on, every change is logged."""
        s = self.state
        if self.compiled:
            self.refresh()  # or else undo would take back the making of the nodes' records
        s.undo_log.enabled = True
        return Mark(s.undo_log.count, len(self._node_changes), s.sampling.start)

    def undo(self, mark: Mark) -> None:
        """Take back every change to nodes, pods and placements since a mark, latest first."""
        while len(self._node_changes) > mark.node_changes:
            change = self._node_changes.pop()
            self._undo_pods(change.changes)
            self._assign(change.slots, change.rows)
        self._undo_pods(mark.changes)
        self.state.sampling.start = mark.sampling_start

    def refresh(self) -> None:
        """Take in the catalog's new rows, and bring all that follows from the set of nodes up to date.

        The other methods call this when they need it, so that many changes of nodes cost one refresh.
        """
        self._catch_up()
        if self._stale:
            self._order_nodes()
            while not entries.refresh_nodes(self.state):
                for plugin in PLUGINS:
                    plugin.grow_buffers(self.state)
        if self.compiled:
            self.compiled.catch_up(self, nodes_changed=self._stale)
            self.check_plugins()
        self._stale = False

    def check_plugins(self) -> None:
        """Raise ConfigError if a compiled plugin's kernel has failed. Call this whenever the loop returns."""
        if self.compiled:
            self.compiled.check(self)

    # Queries.

    def slots(self, names: Ints) -> Ids:
        """Return the slots of the nodes with these name tags, or NONE where the cluster has no such node."""
        slots = np.where(names == NONE, NONE, self._slots[names])
        return np.where(self.state.nodes.row[slots] == NONE, NONE, slots).astype(np.int32)

    def slots_named(self, names: Iterable[str]) -> Ids:
        """Return the slots of the nodes with these names, or NONE where the cluster has no such node."""
        self._catch_up()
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

    def placed_priorities(self) -> list[int]:
        """Return the distinct priorities of the pods that are on nodes, lowest first."""
        placements = self.state.placements
        return list(np.unique(placements["priority"][placements["node"] != NONE]).tolist())

    def gang_members(self) -> tuple[Ints, Ints]:
        """Return how many members are on nodes, by gang and by pod set of a gang."""
        gangs = self.state.gangs
        return gangs.states["members"][: self.catalog.gangs.count].copy(), gangs.pod_sets["members"].copy()

    def profile_of(self, pod: int) -> Profile:
        """Return the profile that schedules a pod. The pod's schedulerName must have one."""
        tables = self.state.tables
        scheduler = tables.shapes["scheduler"][tables.pods["shape"][pod]]
        return self.config.profiles[int(self.state.profiles.by_scheduler[scheduler])]

    def filters_resources(self) -> bool:
        """Tell whether every profile keeps a pod off the nodes that lack room for its requests."""
        return bool(self.state.profiles.profiles["filters_resources"].all())

    def allocates_devices(self) -> bool:
        """Tell whether every profile keeps a pod off the nodes that lack devices for its claims."""
        return bool(self.state.profiles.profiles["allocates_devices"].all())

    def devices_of(self, pods: Ids) -> devices.GivenDevices:
        """Return the devices of those of some pods that are on nodes."""
        return devices.given_devices(self.state, pods, self.node_of(pods) != NONE)

    def claim_binding(self, claim: int) -> tuple[int, int]:
        """Return the volume that the engine gave a claim, and the name tag of its selected node, or NONE."""
        claims = self.state.storage.claims
        return int(claims["volume"][claim]), int(claims["selected_node"][claim])

    def read_utilisation(self) -> SavedUsage:
        """Copy how much of each resource the nodes' pods request now."""
        if self.compiled:
            self.refresh()
        return SavedUsage(self.state, self.compiled.save(self) if self.compiled else None)

    def _catch_up(self) -> None:
        """Take in the rows that the catalog has gained."""
        self._stale |= self._intake.catch_up()
        if len(self._slots) < len(self.state.tables.tags):
            self._slots = grown(self._slots, len(self.state.tables.tags), fill=NONE)

    def _undo_pods(self, changes: int) -> None:
        """Take back changes until the kernels' undo log has only so many."""
        self.refresh()
        while not entries.undo_to(self.state, changes):
            memory.grow_buffers(self.state)

    def _move(self, action: int, pods: Ids, slots: Ids) -> None:
        """Run `entries.move_pods` until it has got to every pod."""
        self.refresh()
        left, targets = column(pods, np.int32), column(slots, np.int32)
        while (done := entries.move_pods(self.state, action, left, targets)) < len(left):
            left, targets = left[done:], targets[done:]
            memory.grow_buffers(self.state)

    def _log_node_change(self, slots: Ids) -> None:
        """Remember what these slots hold now, if changes are being logged."""
        s = self.state
        if s.undo_log.enabled:
            self._node_changes.append(_NodeChange(s.undo_log.count, slots, s.nodes.row[slots]))

    def _assign(self, slots: Ids, rows: Ids) -> None:
        """Make slots hold these rows of the table of nodes, or NONE."""
        self._ensure_postings(rows)
        entries.assign_nodes(self.state, column(slots, np.int32), column(rows, np.int32))
        self._stale = True

    def _ensure_postings(self, rows: Ids) -> None:
        """Grow the nodes' label index for these rows of the table of nodes."""
        s = self.state
        present = rows[rows != NONE]
        spans = np.concatenate([s.tables.nodes[field][present] for field in ("tags", "scalars", "images")])
        label_index.ensure_postings(s.nodes.index, int(span_sizes(spans).sum()))

    def _order_nodes(self) -> None:
        """Put the nodes in the order of their names, if any has come or gone, and in that of sampling."""
        s = self.state
        present = np.flatnonzero(s.nodes.row != NONE)
        if not np.array_equal(present, self._ordered):
            names = map(self.catalog.tags.texts.__getitem__, self.names[present].tolist())
            order.order_by_name(s, present, list(names))
            self._ordered = present
        if s.sampling.enabled:
            order.order_for_sampling(s, len(present))
