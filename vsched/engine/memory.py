"""Sizes the state for the tables that it holds. Kernels never allocate, and index without checks."""

from typing import Any

import numpy as np

from vsched.columns.arrays import column, flatten, longest
from vsched_kernels import state
from vsched_kernels.bounds import any_resources as gauges
from vsched_kernels.bounds import cpu_memory as estimates
from vsched_kernels.bounds import ratio_table as ratios
from vsched_kernels.columns import label_index as labels
from vsched_kernels.columns import lists
from vsched_kernels.columns.lru import Cache
from vsched_kernels.columns.tables import DENSE_RESOURCES, LARGEST, MEMORY, NONE
from vsched_kernels.compiler import Struct, grown
from vsched_kernels.plugins import EXTERNAL
from vsched_kernels.state import State
from vsched_kernels.state.plugins import Outcome, Probes

# Planes are padded to whole rounds of the vector loops.
_WORD_STEP = 16
# What each cache may take, unless one cycle alone needs more.
_CACHE_BYTES = 64 << 20
# All that a pod has several of.
_SPANS = (
    ("containers", "ports"),
    ("pod_volumes", "mounts"),
    ("containers", "images"),
    ("requests", "scalars"),
    ("shapes", "terms"),
    ("shapes", "preferred_nodes"),
    ("constraints", "hard"),
    ("constraints", "soft"),
    ("pod_volumes", "disks"),
)


def grow(owner: Struct, names: str, *shape: int, fill: int = 0) -> None:
    for name in names.split():
        array = getattr(owner, name)
        if (larger := grown(array, *shape, fill=fill)) is not array:
            setattr(owner, name, larger)


def renew(owner: Struct, name: str, *shape: int) -> None:
    setattr(owner, name, np.zeros(shape, getattr(owner, name).dtype))


def new_state() -> State:
    s = State()
    s.nodes.lowest_ever, s.rows.prepared, s.cycle.serial = LARGEST, NONE, 1
    s.gangs.open = NONE
    grow(s.resources, "wanted supposed", DENSE_RESOURCES)
    grow(s.resources, "scalars", state.MOST_SCALARS)
    grow(s.rows, "factors powers", estimates.POWERS)
    grow(s.rows, "weights", 1)
    grow(s.streak, "amounts", MEMORY + 1)
    grow(s.rows, "filled", estimates.SHARE_ROWS)
    grow(s.gauges, "step_scores", ratios.STEPS)
    grow(s.volumes, "journal", 256)
    grow(s.preemption, "scratch", 2)
    return s


def fit_tables(s: State) -> None:
    """Give every row of the tables its share of the state."""
    tables, tags, counters = s.tables, len(s.tables.tags), len(s.tables.counters)
    for index in (s.nodes.index, s.counters.index, s.volumes.index):
        lists.reserve(index.postings, tags, 0)
        lists.reserve(index.values, tags, 0)
    for by_counter in (s.counters.terms, s.counters.budgets, s.counters.entries, s.queue.waiters):
        lists.reserve(by_counter, counters, 0)
    lists.reserve(s.counters.matches, len(tables.label_sets), 0)
    grow(s.counters, "logs", counters)
    grow(s.cycle, "filters scorers weights", EXTERNAL + s.profiles.externals)
    grow(s.gangs, "states shaken", len(tables.gangs))
    grow(s.counters.index, "stack", labels.STACK_DEPTH, _words(len(tables.label_sets)))
    grow(s, "image_scores", tags)
    grow(s.topologies, "by_tag", tags)
    grow(s.resources, "scalar_used", len(tables.amounts))
    grow(s.resources, "fit balanced fractions", 2 + len(s.profiles.items))
    grow(s.rows, "ratios", len(s.profiles.profiles), ratios.TABLE_SIZE)
    grow(s.rows, "last_seen", len(tables.requests), fill=-LARGEST)
    grow(s.preemption, "remaining", len(tables.budgets))
    s.preemption.allowed = _extended(s.preemption.allowed, tables.budgets["allowed"])
    s.volumes.claims = _extended(s.volumes.claims, tables.claims)
    s.volumes.free = _extended(s.volumes.free, np.zeros(_words(len(tables.volumes)), np.int64))
    grow(s.volumes.index, "stack", labels.STACK_DEPTH, len(s.volumes.free))
    grow(s.volumes, "seen", len(tables.attachments))
    lists.reserve(s.volumes.pool_nodes, len(tables.pools), 0)


def reserve_postings(index: labels.Index, tags: int) -> None:
    lists.reserve(index.postings, 0, labels.APPENDS_PER_TAG * tags)
    lists.reserve(index.values, 0, tags)


def fit_nodes(s: State, slots: int, drivers: int, capacity_classes: int) -> None:
    """Size all that has an item for each node. What is worked out from the nodes must then be refreshed."""
    nodes, width = s.nodes, 64 * _WORD_STEP * max(1, -(-slots // (64 * _WORD_STEP)))
    width = len(nodes.row) if width <= len(nodes.row) else max(width, 2 * len(nodes.row))
    words, keys = width // 64, len(s.tables.topologies)
    grow(nodes, "row first_pod first_nominee", width, fill=NONE)
    grow(nodes, "lowest_priority", width, fill=LARGEST)
    grow(nodes, "rank by_name unsorted changed_at", width)
    grow(nodes, "journal", _power_of_two(width))
    grow(nodes.index, "stack", labels.STACK_DEPTH, words)
    grow(s.resources, "allocatable free nonzero", DENSE_RESOURCES, width)
    grow(s.vacancies, "free", DENSE_RESOURCES, width)
    grow(s.rows, "shares", estimates.SHARE_ROWS, width)
    grow(s.rows, "steps", width)
    grow(s.gauges.cache, "slots", _power_of_two(2 * s.profiles.scored))
    grow(s.gauges, "clocks", len(s.gauges.cache.slots))
    grow(s.gauges, "used per_item", len(s.gauges.cache.slots), width)
    grow(s.gauges, "sums", gauges.SUMS, width)
    grow(s.rows, "least_free", DENSE_RESOURCES, 64 * _words(words), fill=LARGEST)
    grow(s.groups, "node raw total", width + state.MOST_CELLS)
    grow(s.masks, "sums", width)
    grow(s.counters, "net", 2 * width)
    grow(s.tallies, "delta dirty", width)
    grow(s.topologies, "domains", keys)
    grow(s.topologies, "domain first_member next_member", keys, width)
    grow(s.ports, "used ever_used", len(s.tables.ports), words)
    grow(s.preemption, "stale_at", width)
    grow(s.volumes, "headroom", drivers, width, fill=LARGEST)
    grow(s.volumes, "attached", drivers)
    grow(s.volumes, "capacity", capacity_classes, width)
    grow(s, "sampling_order", width)
    lists.reserve(s.volumes.node_pools, width, 0)


def fit_cycle(s: State, known: dict[str, int]) -> None:
    """Size what one cycle works in, for the pod that has most to do with. Counters must be matched.

    `known` has the rows of each table that this was done for before.
    """
    tables = s.tables
    unchanged = len(tables.counters) == known["counters"] and len(tables.terms) == known["terms"]
    label_sets, counters = flatten(s.counters.matches, known["label_sets"] if unchanged else 0)
    watchers = np.bincount(label_sets, 1 + s.counters.terms.segments["length"][counters]).max(initial=0)
    spans = [longest(getattr(tables, table)[field][known[table] :]) for table, field in _SPANS]
    s.breadth = column(np.maximum(grown(s.breadth, 1 + len(spans)), [*spans, watchers]), np.int64)
    ports, mounts = s.breadth[0], s.breadth[1]
    s.widest = 4 + mounts + int(s.breadth.sum()) + longest(s.profiles.profiles["added_preferred"])
    # A tally, or a count of soft taints, has up to 32 planes.
    grow(s.groups, "planes", (s.widest + 1) * (state.PLANES_PER_TALLY + 4) + 2 * state.MOST_SCALARS)
    for probes in (s.volumes.delayed, *(each for each in vars(s).values() if isinstance(each, Probes))):
        grow(probes, "probes", 2 * s.widest + 32)
    grow(s.ports, "conflicts", ports * int(s.ports.groups.segments["length"].max(initial=0)))
    if s.volumes.candidates.shape[0] < mounts or s.volumes.candidates.shape[1] != len(s.volumes.free):
        renew(s.volumes, "candidates", mounts, len(s.volumes.free))


def fit_planes(s: State) -> bool:
    """Size the caches and lay out the planes. True if they moved, and so must be refreshed."""
    tables, width = s.tables, len(s.nodes.row)
    kinds = len(tables.requests) * len(s.profiles.profiles)
    plane_bytes, demand = width // 8, 4 * s.widest + 32
    masks = _slots(
        s.masks.cache,
        len(tables.ops) + len(tables.tags) + 2 * len(tables.scalar_requests),
        demand,
        plane_bytes,
    )
    tallies = _slots(s.tallies.cache, 2 * len(tables.counters), demand, plane_bytes * state.PLANES_PER_TALLY)
    rows = _slots(s.rows.cache, kinds, 4, 2 * width)
    outcomes = _slots(s.preemption.cache, 4 * kinds, 4, Outcome.dtype.itemsize * width)
    all_tallies = tallies + 2 * _power_of_two(s.widest)
    regions = [
        (s.groups, state.MOST_CELLS + 1),
        (s.cycle, 4 * _power_of_two(s.widest) + 2 * state.MOST_SCALARS + 32),
        (s.topologies, len(s.topologies.domains) * state.PLANES_PER_TOPOLOGY),
        (s.rows, rows + 2),
        (s.masks, masks),
        (s.tallies, all_tallies * state.PLANES_PER_TALLY),
    ]
    shape = state.FIXED_PLANES + sum(size for _, size in regions), width // 64
    if s.planes.shape == shape and len(s.preemption.cache.slots) == outcomes:
        return False
    renew(s, "planes", *shape)
    first = state.FIXED_PLANES
    for owner, size in regions:
        owner.first_plane = first  # type: ignore[attr-defined]
        first += size
    for cached, slots in ((s.masks, masks), (s.tallies, tallies), (s.rows, rows), (s.preemption, outcomes)):
        renew(cached.cache, "slots", slots)
    renew(s.masks, "clocks", masks)
    renew(s.tallies, "tallies", all_tallies)
    renew(s.tallies, "few", all_tallies, state.FEW_DOMAINS)
    renew(s.rows, "clocks", rows + 2)
    renew(s.rows, "bounds", rows + 2, width)
    # Blocks past the last node are below every bound that a search asks for.
    s.rows.block_bounds = column(np.full((rows + 2, 64 * _words(width // 64)), -1, np.int16))
    renew(s.preemption, "outcomes", outcomes, width)
    renew(s.preemption, "kept_since", outcomes)
    return True


def fit_answers(s: State, kinds: int) -> None:
    """Make empty slots for what external plugins answer about so many kinds of pods."""
    external, width, plugins = s.external, len(s.nodes.row), s.profiles.externals
    slots = max(1, min(kinds, 2 * _CACHE_BYTES // (8 * width)))
    renew(external, "slots", slots)
    renew(external, "answers", slots, plugins)
    renew(external, "failing", slots * plugins, width // 64)
    renew(external, "requests", DENSE_RESOURCES)
    for name in ("scores", "narrow"):
        renew(external, name, slots, width)
    for name in ("wide", "brief", "out"):
        renew(external, name, width)


def make_room(s: State, steps: int = 1) -> None:
    """Do what a kernel that returned for lack of room needs, with some to spare."""
    most = 2 * s.nodes.most_pods + 2
    step = 8 * s.widest * (most + s.nodes.nominees) + steps
    lists.reserve(s.counters.entries, 0, step)
    lists.reserve(s.queue.waiters, 0, step)
    grow(s.preemption, "lower violating victims", most)
    grow(s.queue, "evictions", s.queue.eviction_count + most)
    grow(s.queue, "reasons", s.queue.reason_count + 4 * s.nodes.count + 8)
    if s.trail.enabled:
        grow(s.trail, "changes", s.trail.count + step)


def _slots(cache: Cache, keys: int, at_least: int, slot_bytes: int) -> int:
    """Twice the keys that there can be, within the memory bound. A cache never shrinks."""
    affordable = _power_of_two(_CACHE_BYTES // slot_bytes + 1) // 2
    return max(min(_power_of_two(2 * keys), affordable), _power_of_two(at_least), len(cache.slots))


def _extended(own: Any, source: Any) -> Any:
    return own if len(own) == len(source) else np.concatenate([own, source[len(own) :]])


def _words(bits: int) -> int:
    return (bits + 63) // 64


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
