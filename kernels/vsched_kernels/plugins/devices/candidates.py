"""Sets up a search: the requests that a pod needs met, and the devices of a node that bear on those."""

from vsched_kernels import resources
from vsched_kernels.columns.devices import ALL, INVALID, MOST_RESULTS, SOUND
from vsched_kernels.columns.tables import NONE, Span, first_row, rows
from vsched_kernels.compiler import Grid, inline, kernel
from vsched_kernels.compiler.intrinsics import lowest_bit, popcount
from vsched_kernels.state import State
from vsched_kernels.state.devices import Search, Step


@kernel
def list_requests(s: State, search: Search) -> None:
    """List as steps the requests of the claims that `Search.specs` and `Search.unallocated` name."""
    tables = s.devices.tables
    search.step_count = search.matcher_count = search.most_devices = 0
    search.wants_used_devices = search.needs_check = search.has_extended_resources = False
    for row in rows(search.specs):
        entry = row - first_row(search.specs)
        if not search.unallocated >> entry & 1:
            continue
        spec = tables.specs[s.tables.ids[row]]
        first_of_claim = search.step_count
        most_devices = 0
        for request in rows(spec.requests):
            step = search.steps[search.step_count]
            step.entry = entry
            step.request = request
            step.offset = request - first_row(spec.requests)
            step.constraints = spec.constraints
            step.first_of_claim = first_of_claim
            step.skipped = False
            search.step_count += 1
            search.has_extended_resources |= tables.requests[request].resource != NONE
            for at in rows(tables.requests[request].alternatives):
                alternative = tables.alternatives[at]
                search.matchers[search.matcher_count] = alternative.matcher
                is_picky = alternative.count == ALL or alternative.admin_access or alternative.constraints
                search.listed[search.matcher_count].is_picky = is_picky != 0
                search.matcher_count += 1
                search.most_devices += MOST_RESULTS if alternative.count == ALL else alternative.count
                search.wants_used_devices |= alternative.count == ALL or alternative.admin_access
                search.needs_check |= alternative.count == ALL
                most_devices += max(alternative.count, 0)
        search.needs_check |= most_devices > MOST_RESULTS


@inline
def list_devices(s: State, search: Search, node: int) -> None:
    """List a node's candidates: the faults of its pools, and the devices that some request could look at.

    A request that any of its devices will do for never gets past as many as the whole pod could take. So of a
    large pool, only the first few are listed.
    """
    tables = s.devices.tables
    search.candidate_count = 0
    search.can_fail = search.has_invalid_pool = False
    for listed in search.listed[: search.matcher_count]:
        listed.count = 0
    if search.has_extended_resources:
        for step in search.steps[: search.step_count]:
            step.skipped = is_skipped(s, step, node)
    for row in rows(s.tables.nodes[s.nodes.row[node]].device_slices):
        slice_row = s.tables.ids[row]
        reached = tables.slices[slice_row]
        if reached.fault != SOUND:
            _add(search, NONE, slice_row, False)
            search.has_invalid_pool |= reached.fault == INVALID
            search.can_fail |= reached.fault == INVALID and not s.features.skips_faulty_pools
        for word in words(reached.devices):
            mask = word_mask(reached.devices, word)
            failing = any_matcher(search, tables.failing, word) & mask
            search.can_fail |= failing != 0
            found = _selected(s, search, word, mask, reached.independent) | failing
            while found:
                device = word << 6 | lowest_bit(found)
                found &= found - 1
                in_use = s.devices.owners[tables.devices[device].first] != 0
                if search.wants_used_devices or not in_use:
                    _add(search, device, slice_row, in_use)


@inline
def _selected(s: State, search: Search, word: int, mask: int, independent: bool) -> int:
    """Return those of a word's devices that suit a request for which too few have been listed."""
    tables = s.devices.tables
    found = 0
    for i in range(search.matcher_count):
        listed = search.listed[i]
        if listed.count >= search.most_devices:
            continue
        selected = tables.selected[search.matchers[i], word] & mask
        if independent and not listed.is_picky and not s.plain:
            selected &= ~s.devices.owned[word] & ~tables.tainted[search.matchers[i], word]
            listed.count += popcount(selected)
        found |= selected
    return found


@inline
def is_skipped(s: State, step: Step, node: int) -> bool:
    """Return whether a step stands for an extended resource that a node has itself."""
    resource = s.devices.tables.requests[step.request].resource
    return resource != NONE and not resources.is_left_to_devices(s, node, resource)


@inline
def _add(search: Search, device: int, slice_row: int, in_use: bool) -> None:
    candidate = search.candidates[search.candidate_count]
    candidate.device = device
    candidate.slice = slice_row
    candidate.in_use = in_use
    candidate.device_class = NONE
    candidate.taken_by = 0
    search.candidate_count += 1


@inline
def words(devices: Span) -> range:
    """Return the words of a bitset that a span of devices lies in."""
    return range(first_row(devices) >> 6, ((devices & 0xFFFFFFFF) + 63) >> 6)


@inline
def word_mask(devices: Span, word: int) -> int:
    """Return the bits of one of those words that are for the span's devices."""
    start, end = first_row(devices) - (word << 6), (devices & 0xFFFFFFFF) - (word << 6)
    return -1 << max(start, 0) & (-1 if end >= 64 else (1 << end) - 1)


@inline
def any_matcher(search: Search, bitsets: Grid[int], word: int) -> int:
    """Return one word of the union of the bitsets of all the search's matchers."""
    found = 0
    for i in range(search.matcher_count):
        found |= bitsets[search.matchers[i], word]
    return found


@inline
def has(bitsets: Grid[int], matcher: int, device: int) -> bool:
    """Return whether a device is in a matcher's bitset."""
    return bitsets[matcher, device >> 6] >> (device & 63) & 1 != 0
