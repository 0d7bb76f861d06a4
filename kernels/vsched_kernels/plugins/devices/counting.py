"""Answers for the usual claim without a search: one request for so many devices, perhaps with matchAttribute.

A node has those devices exactly if enough of them are free, or enough with one value of the attribute. That
holds wherever no device is shared or partitioned, and nothing could end the search in an error.
"""

from vsched_kernels.columns.tables import LARGEST, NONE, first_row, rows, size
from vsched_kernels.compiler import inline, kernel
from vsched_kernels.compiler.intrinsics import lowest_bit, popcount
from vsched_kernels.plugins.devices import candidates, statuses
from vsched_kernels.plugins.devices.symmetry import MOST_CLASSES
from vsched_kernels.state import State
from vsched_kernels.state.devices import Search


@kernel
def prepare(s: State, search: Search) -> None:
    """Note whether counting can answer for the requests that a search has listed."""
    tables = s.devices.tables
    search.counted_alternative = search.counted_attribute = NONE
    is_special = search.needs_check or search.wants_used_devices
    if s.plain or search.matcher_count != 1 or is_special or size(search.steps[0].constraints) > 1:
        return
    step = search.steps[0]
    alternative = first_row(tables.requests[step.request].alternatives)
    if tables.alternatives[alternative].constraints:
        constraint = tables.constraints[first_row(step.constraints)]
        if constraint.distinct:
            return
        search.counted_attribute = constraint.attribute
    search.counted_alternative = alternative


@inline
def status_on(s: State, search: Search, node: int) -> int:
    """Return 0 or CANNOT_ALLOCATE for a node, or NONE if it takes a search to tell."""
    tables = s.devices.tables
    if search.counted_alternative == NONE:
        return NONE
    if search.has_extended_resources and candidates.is_skipped(s, search.steps[0], node):
        return NONE
    alternative = tables.alternatives[search.counted_alternative]
    matcher = alternative.matcher
    free = most_alike = 0
    search.tally_round += 1
    for row in rows(s.tables.nodes[s.nodes.row[node]].device_slices):
        reached = tables.slices[s.tables.ids[row]]
        if not reached.independent:
            return NONE
        for word in candidates.words(reached.devices):
            mask = candidates.word_mask(reached.devices, word)
            if tables.failing[matcher, word] & mask:
                return NONE
            found = tables.selected[matcher, word] & mask & ~s.devices.owned[word]
            free += popcount(found)
            found &= ~tables.tainted[matcher, word]
            if search.counted_attribute == NONE:
                most_alike += popcount(found)
            elif most_alike < alternative.count:
                most_alike = max(most_alike, _tally(s, search, word, found, alternative.count))
    if most_alike < alternative.count:
        return statuses.CANNOT_ALLOCATE
    # With so many values, the search that picks the devices could run into its limit.
    return NONE if search.counted_attribute != NONE and free > MOST_CLASSES else 0


@inline
def free_on(s: State, search: Search, node: int) -> int:
    """Return at most how many devices a node can give to requests like the search's only one."""
    tables = s.devices.tables
    if candidates.is_skipped(s, search.steps[0], node):
        return LARGEST
    free = 0
    for row in rows(s.tables.nodes[s.nodes.row[node]].device_slices):
        reached = tables.slices[s.tables.ids[row]]
        if not reached.independent:
            return LARGEST
        for word in candidates.words(reached.devices):
            found = tables.selected[search.matchers[0], word] & ~s.devices.owned[word]
            free += popcount(found & candidates.word_mask(reached.devices, word))
    return free


@inline
def _tally(s: State, search: Search, word: int, found: int, enough: int) -> int:
    """Count some devices by their value of the attribute, and return the largest count, up to `enough`."""
    values = s.devices.tables.attributes[search.counted_attribute]
    most = 0
    while found and most < enough:
        value = values[word << 6 | lowest_bit(found)]
        found &= found - 1
        if value != NONE:
            # A tally holds its round above its count, so that none need be cleared.
            tally = search.tallies[value] = max(search.tallies[value], search.tally_round << 8) + 1
            most = max(most, tally & 255)
    return most
