"""Sizes the caches of the kernels, each within a memory bound, and lays out the node sets that they hold."""

from vsched.columns.arrays import grow, power_of_two, renew
from vsched.engine.memory import padded_blocks
from vsched.plugins.helper.sizes import Needs
from vsched_kernels.bounds.request_cache import EXTRA_SLOTS
from vsched_kernels.columns.lru import Lru
from vsched_kernels.columns.tables import DENSE_RESOURCES
from vsched_kernels.state import FIXED_NODE_SETS, State
from vsched_kernels.state.cycle import MOST_CLASS_SETS
from vsched_kernels.state.podcounts import FEW_DOMAINS, SETS_PER_COUNTS, SETS_PER_TOPOLOGY
from vsched_kernels.state.preemption import MOST_FREEABLE_RESOURCES, MOST_LEVELS

# What each cache may take, unless one cycle alone needs more.
_CACHE_BYTES = 64 << 20
# A cache has this many slots to spare beyond one cycle's needs, so that its keys seldom collide.
_SPARE_SLOTS = 32


def resize(s: State, needs: Needs) -> bool:
    """Size the caches and the node sets for the tables, the nodes and the needs of one cycle.

    Return whether they were made anew, in which case the nodes must be refreshed.
    """
    tables = s.tables
    width = len(s.nodes.row)
    set_bytes = width // 8
    # Until some pod outranks another, none can preempt.
    priorities = tables.shapes["priority"]
    if len(s.freeable.pod_counts) or (priorities != priorities[:1]).any():
        _resize_freeable(s, width)
        _resize_required_victims(s, width)
    # Counts by domain declare the nodes with the key, and a set for each digit.
    grow(s.classes, "inputs", needs.class_inputs + needs.domain_counts * (1 + SETS_PER_COUNTS))

    # A selector has at least one op, a tag has one set, and a scalar request two.
    set_keys = len(tables.ops) + len(tables.tags) + 2 * len(tables.scalar_requests)
    cached_sets = _slots(s.cached_sets.lru, set_keys, 2 * needs.cached_sets + _SPARE_SLOTS, set_bytes)
    cached_counts = _slots(
        s.domain_counts.lru,
        2 * len(tables.pod_selectors),
        2 * needs.domain_counts + _SPARE_SLOTS,
        set_bytes * SETS_PER_COUNTS,
    )
    # A slot is of use only until a few percent of the nodes have changed, so few are of use at a time.
    request_keys = min(len(tables.requests) * len(s.profiles.profiles), width // 20)
    requests = _slots(s.request_cache.lru, request_keys, 4, 2 * width)
    # Needs are rounded up, so that the layout seldom changes as the catalog grows.
    all_counts = cached_counts + power_of_two(needs.domain_counts)
    scratch_sets = power_of_two(needs.scratch_sets)

    sizes = {
        "classes": MOST_CLASS_SETS + 1,  # a split is made in the set after the last class
        "scratch": scratch_sets,
        "topologies": len(s.topologies.summaries) * SETS_PER_TOPOLOGY,
        "request_cache": requests + EXTRA_SLOTS,
        "cached_sets": cached_sets,
        "domain_counts": all_counts * SETS_PER_COUNTS,
    }
    shape = FIXED_NODE_SETS + sum(sizes.values()), width // 64
    # No region ever shrinks, so with the same total each is as it was.
    if s.node_sets.shape == shape:
        return False
    renew(s, "node_sets", *shape)
    first_set = FIXED_NODE_SETS
    for owner, size in sizes.items():
        getattr(s, owner).first_set = first_set
        first_set += size
    s.scratch.next_set = s.scratch.first_set
    s.scratch.end_set = s.scratch.first_set + scratch_sets

    _renew_keys(s.cached_sets.lru, cached_sets)
    renew(s.cached_sets, "generations", cached_sets)
    _renew_keys(s.domain_counts.lru, cached_counts)
    renew(s.domain_counts, "summaries", all_counts)
    renew(s.domain_counts, "few", all_counts, FEW_DOMAINS)
    _renew_keys(s.request_cache.lru, requests)
    renew(s.request_cache, "generations", requests + EXTRA_SLOTS)
    renew(s.request_cache, "bounds", requests + EXTRA_SLOTS, width)
    # The blocks past the last node are below every bound that a search asks for.
    renew(s.request_cache, "block_bounds", requests + EXTRA_SLOTS, padded_blocks(s))
    s.request_cache.block_bounds[:] = -1
    return True


def _renew_keys(lru: Lru, slots: int) -> None:
    """Make a cache empty, with so many slots."""
    renew(lru, "slots", slots)
    lru.numbered = 0


def _resize_freeable(s: State, width: int) -> None:
    """Size preemption's bounds. Their memory is touched only as far as preemptors need it."""
    own = s.freeable
    if len(own.pod_counts) == width:
        return
    # A node's items in successive rows would clash in the CPU's cache, were the rows whole pages long.
    padded = width + 64
    own.resource_count = 0
    renew(own, "valid_for", width)
    renew(own, "pod_counts", width)
    renew(own, "pods", MOST_LEVELS, padded)
    renew(own, "amounts", 1 + MOST_LEVELS, width * MOST_FREEABLE_RESOURCES + 8)
    renew(own, "least_free", MOST_FREEABLE_RESOURCES, width // 64)
    renew(own, "free_without_all", MOST_FREEABLE_RESOURCES, width)
    renew(own, "free_within_budgets", MOST_FREEABLE_RESOURCES, width)
    renew(own, "has_any_filter", width // 64)
    renew(own, "blocks", width // 64 + 1)
    for bounds in (own.by_resources, own.by_any_filter):
        renew(bounds, "free", MOST_LEVELS * MOST_FREEABLE_RESOURCES, padded)
        renew(bounds, "high", MOST_LEVELS, padded)
        renew(bounds, "low", MOST_LEVELS, padded)


def _resize_required_victims(s: State, width: int) -> None:
    """Size the cache of required victims, which are kept for each set of rules and each set of labels."""
    own = s.preemption.required
    by_node = "statuses", "listed", "high", "low"
    slots = _slots(own.lru, len(s.tables.shapes) + len(s.tables.label_sets), 4, 8 * len(by_node) * width)
    if own.listed.shape == (slots, width):
        return
    _renew_keys(own.lru, slots)
    renew(own, "last_search", slots)
    renew(own, "known", slots, width // 64)
    renew(own, "hopeless", slots, width // 64)
    for name in by_node:
        renew(own, name, slots, width)


def renew_external_answers(s: State, pod_classes: int) -> None:
    """Make an empty cache for what external plugins answer about so many classes of pods."""
    external = s.external
    width = len(s.nodes.row)
    plugins = s.profiles.most_external
    slots = max(1, min(pod_classes, 2 * _CACHE_BYTES // (8 * width))) + 1
    renew(external, "slots", slots)
    external.slots["scores_are_small"][-1] = True
    renew(external, "answers", slots, plugins)
    renew(external, "failing", slots * plugins, width // 64)
    renew(external, "requests", DENSE_RESOURCES)
    for name in ("scores", "small_scores"):
        renew(external, name, slots, width)
    for name in ("compiled_scores", "small_compiled_scores", "out"):
        renew(external, name, width)


def resize_compiled_answers(s: State, pod_classes: int, empty: bool) -> None:
    """Size the cache of what compiled plugins answer for so many classes of pods, and perhaps empty it."""
    own = s.compiled
    width = len(s.nodes.row)
    plugins = len(own.plugins)
    slots = _slots(own.lru, plugins * pod_classes, 2 * plugins + _SPARE_SLOTS, 3 * width)
    if own.scores.shape != (slots, width):
        renew(own.lru, "slots", slots)
        own.lru.numbered = 0
        renew(own, "generations", slots)
        renew(own, "scores", slots, width)
        for name in ("filtered", "scored", "failing"):
            renew(own, name, slots, width // 64)
    elif empty:
        s.cycle.number += 1
        own.lru.valid_from = s.cycle.number
    if len(s.external.out) != width:  # the sums of all compiled scores are kept there
        renew_external_answers(s, 1)


def _slots(lru: Lru, keys: int, at_least: int, slot_bytes: int) -> int:
    """Return a cache's size: twice the keys that it can meet, within the memory bound. It never shrinks."""
    affordable = power_of_two(_CACHE_BYTES // slot_bytes + 1) // 2
    return max(min(power_of_two(2 * keys), affordable), power_of_two(at_least), len(lru.slots))
