"""Sizes the core's part of the state. Kernels never allocate, and index without checks.

The struct that declares an array says what it is indexed by. A plugin sizes its own arrays, in its `resize`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vsched.columns.arrays import grow, power_of_two, renew, words_for
from vsched.config.profile import Profile
from vsched.engine import devices
from vsched.features import Features
from vsched_kernels.bounds import any_resources, cpu_memory, ratio_table
from vsched_kernels.columns import label_index, lists
from vsched_kernels.columns.tables import DENSE_RESOURCES, LARGEST, MEMORY, NONE
from vsched_kernels.plugins.registry import FIRST_EXTERNAL
from vsched_kernels.scheduler import buffers
from vsched_kernels.state import State
from vsched_kernels.state.cycle import MOST_CLASS_SETS
from vsched_kernels.state.preemption import MOST_EVICTING_FILTERS, MOST_FREEABLE_RESOURCES

# Slots are added this many at a time, so that node sets are whole rounds of the vector loops.
_SLOT_STEP = 1024
# How many changes of volumes the cached sets of VolumeBinding can catch up on.
_POOL_CHANGES = 256
_MOST_SAVED_FAILURES = 1 << 16
# Sizing the buffers takes longer than deciding so many pods, so for them the loop is left to ask for it.
_FEW_PODS = 256


def new_state(features: Features, profiles: Sequence[Profile]) -> State:
    """Return a state with no node and no pod, and with the arrays whose size never changes."""
    s = State()
    for name in type(s.features).__annotations__:
        setattr(s.features, name, getattr(features, name))
    s.cycle.number = 1
    s.nodes.lowest_priority_ever = LARGEST
    s.resource_scores.prepared_for = s.gangs.on_trial = NONE
    most_external = max(len(profile.external) for profile in profiles)
    grow(s.cycle, "filters scorers weights", FIRST_EXTERNAL + most_external)
    grow(s.storage, "changed_pools", _POOL_CHANGES)
    grow(s.score_reuse, "last_amounts", MEMORY + 1)
    grow(s.resources, "least_allocatable", DENSE_RESOURCES)
    grow(s.preemption, "best latest", 1)
    grow(s.preemption.required, "filters", MOST_EVICTING_FILTERS)
    grow(s.freeable, "resources filters largest_requests shifts requests shortages", MOST_FREEABLE_RESOURCES)
    grow(s.classes, "constants", len(s.cycle.scorers))
    grow(s.total_bounds, "ranges", len(s.cycle.scorers))

    grow(s.cpu_memory_bounds, "factors power_rows", cpu_memory.FACTORS)
    grow(s.cpu_memory_bounds, "weights", 1)
    grow(s.cpu_memory_bounds, "filled", cpu_memory.SHARE_ROWS)
    grow(s.cpu_memory_bounds, "ratio_tables", len(profiles), ratio_table.TABLE_SIZE)
    most_scored = max(len(each.fit.resources) + len(each.balanced_resources) for each in profiles)
    grow(s.any_resource_bounds.lru, "slots", power_of_two(2 * most_scored))
    grow(s.any_resource_bounds, "generations", power_of_two(2 * most_scored))
    grow(s.any_resource_bounds, "step_scores", ratio_table.STEPS)
    grow(s.any_resource_bounds, "sums", any_resources.SUM_ROWS, any_resources.TILE)
    grow(s.any_resource_bounds, "steps", any_resources.TILE)
    return s


def resize_for_nodes(s: State) -> None:
    """Grow all that has an item for each node, to cover `s.nodes.end` slots."""
    have = len(s.nodes.row)
    width = _SLOT_STEP * max(1, -(-s.nodes.end // _SLOT_STEP))
    # `grow` at least doubles an array. Asking for that keeps all of these equally long.
    width = have if width <= have else max(width, 2 * have)
    grow(s.nodes, "row first_pod first_nominee", width, fill=NONE)
    grow(s.nodes, "lowest_priority", width, fill=LARGEST)
    grow(s.nodes, "rank by_name unsorted", width)
    grow(s.resources, "allocatable free nonzero_requested", DENSE_RESOURCES, width)
    grow(s.changed_nodes, "ring", power_of_two(width))
    grow(s.changed_nodes, "last_change", width)
    grow(s.topologies, "label_by_node cursors", width)
    grow(s.topologies, "domain blocks", len(s.tables.topologies), width)
    grow(s.topologies, "block_starts", len(s.tables.topologies), width + 1)
    grow(s.pod_selectors, "net_pods", 2 * width)
    grow(s.domain_counts, "pending_change pending_nodes", width)
    grow(s.classes, "representative scores totals", width + MOST_CLASS_SETS)
    grow(s.total_bounds, "sums points totals", width)
    grow(s.sampling, "order", width)
    grow(s.diagnosis, "positions", power_of_two(4 * width), fill=NONE)
    grow(s.preemption, "node_changed_at", width)
    grow(s.nominees, "free", DENSE_RESOURCES, width)
    grow(s.nominees, "traits", width)

    grow(s.resources, "least_free", DENSE_RESOURCES, padded_blocks(s), fill=LARGEST)
    grow(s.cpu_memory_bounds, "shares", cpu_memory.SHARE_ROWS, width)
    grow(s.cpu_memory_bounds, "table_positions", width)
    any_resource = s.any_resource_bounds
    grow(any_resource, "percent_used percent_per_unit", len(any_resource.lru.slots), width)


def padded_blocks(s: State) -> int:
    """Return the length of an array with an item for each block of nodes. Those are read 64 at a time."""
    return 64 * words_for(len(s.nodes.row) // 64)


def resize_for_tables(s: State) -> None:
    """Grow all that has an item for each row of a table. The nodes' arrays must be sized first."""
    tables = s.tables
    tags = len(tables.tags)
    selectors = len(tables.pod_selectors)
    label_index.ensure_capacity(s.nodes.index, tags, len(s.nodes.row) // 64)
    label_index.ensure_capacity(s.pod_selectors.index, tags, words_for(len(tables.label_sets)))
    lists.ensure_capacity(s.pod_selectors.by_label_set, len(tables.label_sets), 0)
    lists.ensure_capacity(s.pod_selectors.logs, selectors, 0)
    lists.ensure_capacity(s.queue.waiters, selectors, 0)
    grow(s.pod_selectors, "summaries", selectors)
    grow(s.pod_selectors, "alike", power_of_two(2 * len(tables.label_sets)), fill=NONE)
    grow(s.topologies, "summaries", len(tables.topologies))
    grow(s.topologies, "domain_by_label", tags)
    grow(s.resources, "scalar_requested", len(tables.amounts))
    grow(s.request_cache, "last_requested", len(tables.requests), fill=-LARGEST)
    grow(s.gangs, "states broken", len(tables.gangs))
    if len(tables.gangs):
        grow(s.gangs, "pod_sets", len(tables.pod_sets))
        grow(s.gangs, "most_allocatable", tags)
        grow(s.gangs, "copies room", len(s.nodes.row))

    lists.group_rows(s.preemption.budgets_by_selector, selectors, tables.budgets["pod_selector"])
    grow(s.preemption, "label_set_budgets", len(tables.label_sets))
    grow(s.preemption, "allowed_in_dry_run", len(tables.budgets))
    s.preemption.allowed = _extended(s.preemption.allowed, tables.budgets["allowed"])
    s.storage.claims = _extended(s.storage.claims, tables.claims)
    no_volumes = np.zeros(words_for(len(tables.volumes)), np.int64)
    s.storage.free_volumes = _extended(s.storage.free_volumes, no_volumes)


def resize_for_batch(s: State, pods: int) -> None:
    """Give the state an empty queue for so many pods."""
    renew(s.queue, "pods", pods)
    if len(s.tables.gangs):
        grow(s.gangs, "members groups", pods + 1)
    if len(s.queue.pending) == words_for(pods):
        s.queue.pending.fill(0)
        s.queue.active.fill(0)
    else:
        renew(s.queue, "pending", words_for(pods))
        renew(s.queue, "active", words_for(pods))
    if s.queue.waiters.total:
        s.queue.waiters.segments["length"] = s.queue.waiters.total = 0
    failures = min(_MOST_SAVED_FAILURES, 8 << pods.bit_length())
    if failures > len(s.failure_cache.failures):
        grow(s.failure_cache.lru, "slots", failures)
        grow(s.failure_cache, "failures", failures)
    if pods > _FEW_PODS:
        # The first pod selector matches no pod. With any other, expect each pod to be logged once.
        grow_buffers(s, spare_entries=pods if len(s.tables.pod_selectors) > 1 else 0)


def grow_buffers(s: State, spare_entries: int = 0) -> None:
    """Enlarge all that a kernel can run out of, by several times what `buffers` asks for one step."""
    entries = 4 * buffers.entries_per_step(s) + spare_entries
    victims = 2 * s.nodes.most_pods + 2
    lists.ensure_capacity(s.pod_selectors.logs, 0, entries)
    lists.ensure_capacity(s.queue.waiters, 0, entries)
    if victims > len(s.preemption.victims):
        grow(s.preemption, "lower_pods violating victims", victims)
        grow(s.freeable, "whole_list requested spared highs lows", len(s.preemption.victims))
    grow(s.queue, "evictions", s.queue.eviction_count + victims)
    grow(s.diagnosis, "counts", s.diagnosis.length + 2 * buffers.reasons_per_pod(s))
    if s.devices.results_per_pod:
        devices.grow_buffers(s, spare_entries)
    if s.undo_log.enabled:
        grow(s.undo_log, "changes", s.undo_log.count + entries)


def _extended(own: Any, source: Any) -> Any:
    """Return the state's own copy of a column, with the items that the source has gained appended."""
    return own if len(own) == len(source) else np.concatenate([own, source[len(own) :]])
