"""Which of a pool's slices count on a node, and whether the pool is sound there: upstream's GatherPools."""

from typing import NamedTuple

from vsched.objects.devices import ResourceSliceSpec


class PoolView(NamedTuple):
    """A pool as one node sees it."""

    slices: list[int]  # the positions of those whose devices are tried, in order
    is_incomplete: bool = False
    is_invalid: bool = False
    duplicate: str | None = None  # a device's name that occurs twice


def view_pool(slices: list[ResourceSliceSpec], reaching: list[int], skips_faulty: bool) -> PoolView:
    """Judge a pool, given all its slices in the order of their names, and the positions of those in reach.

    `skips_faulty` is the switch `Features.skips_faulty_pools`.
    """
    if skips_faulty:
        reaching = sorted({*reaching, *(at for at, each in enumerate(slices) if each.shared_counters)})
    generation = max(slices[at].pool.generation for at in reaching)
    current = [at for at in reaching if slices[at].pool.generation == generation]
    expected = slices[current[0]].pool.resource_slice_count
    is_incomplete = len(current) != expected
    whole = [each for each in slices if each.pool.generation == generation]
    if skips_faulty and is_incomplete:
        if any(each.pool.generation > generation for each in slices):
            return PoolView([])
        if len(whole) != expected:
            return PoolView([], is_incomplete=True)
        is_incomplete = False
    duplicate = _first_duplicate([device.name for at in current for device in slices[at].devices or ()])
    if duplicate is not None or not _has_valid_counters(whole, skips_faulty):
        return PoolView([], is_incomplete, True, duplicate)
    return PoolView(current, is_incomplete)


def _first_duplicate(names: list[str]) -> str | None:
    if len(set(names)) == len(names):
        return None
    return next(name for at, name in enumerate(names) if name in names[:at])


def _has_valid_counters(slices: list[ResourceSliceSpec], by_pool: bool) -> bool:
    """Return whether each counter that is consumed exists, and with `by_pool` no two sets have one name."""
    sets = [each for spec in slices for each in spec.shared_counters or ()]
    if by_pool and len({each.name for each in sets}) < len(sets):
        return False
    defined = {(each.name, counter) for each in sets for counter in each.counters or ()}
    return all(
        (each.counter_set, counter) in defined
        for spec in slices
        for device in spec.devices or ()
        if device.consumes_counters
        for each in device.consumes_counters
        for counter in each.counters or ()
    )
