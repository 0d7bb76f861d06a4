"""Finds the candidates that a search cannot tell apart, and the nodes whose searches are the same.

If a request gets nowhere with one device, it gets nowhere with another that is just like it: swapping the two
would turn one answer into the other. So 13 of 12 equal GPUs are refused after 12 picks, and not 4,096.
"""

from vsched_kernels.columns.tables import NONE, rows
from vsched_kernels.compiler import inline, kernel
from vsched_kernels.plugins.devices.candidates import has
from vsched_kernels.state import State
from vsched_kernels.state.devices import Candidate, Search

# A class takes a bit of `Pick.failed_classes`.
MOST_CLASSES = 63
_MULTIPLIERS = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D


@kernel
def classify(s: State, search: Search) -> bool:
    """Give the candidates their classes, and return whether each has one.

    A fault has none, and nor has a device that is shared or that consumes counters.
    """
    classes = 0
    complete = True
    for position in range(search.candidate_count):
        candidate = search.candidates[position]
        if _is_simple(s, candidate):
            found = 0
            while found < classes and not _are_alike(s, search, candidate, search.representatives[found]):
                found += 1
            if found < MOST_CLASSES:
                candidate.device_class = found
            if found == classes < MOST_CLASSES:
                search.representatives[found] = position
                classes += 1
        complete &= candidate.device_class != NONE
    return complete


@inline
def _is_simple(s: State, candidate: Candidate) -> bool:
    if candidate.device == NONE:
        return False
    device = s.devices.tables.devices[candidate.device]
    return not device.shared and not device.counters


@kernel
def _are_alike(s: State, search: Search, candidate: Candidate, position: int) -> bool:
    """Return whether every request and every constraint treats two candidates alike."""
    tables = s.devices.tables
    other = search.candidates[position]
    if candidate.in_use != other.in_use:
        return False
    for matcher in search.matchers[: search.matcher_count]:
        if _verdict(s, matcher, candidate.device) != _verdict(s, matcher, other.device):
            return False
    for number in range(search.step_count):
        if search.steps[number].first_of_claim == number:
            for row in rows(search.steps[number].constraints):
                values = tables.attributes[tables.constraints[row].attribute]
                if values[candidate.device] != values[other.device]:
                    return False
    return True


@inline
def _verdict(s: State, matcher: int, device: int) -> int:
    tables = s.devices.tables
    selected, failing = has(tables.selected, matcher, device), has(tables.failing, matcher, device)
    return selected + 2 * failing + 4 * has(tables.tainted, matcher, device)


@kernel
def fingerprint(s: State, search: Search) -> tuple[int, int]:
    """Return a 128-bit hash of all that the search reads of the candidates, which must all have classes.

    Of an attribute only equality counts, so nodes whose devices differ in their UUIDs get the same hash.
    """
    hashed = 1, 1
    for step in search.steps[: search.step_count]:
        hashed = _mix(hashed, step.skipped)
    for position in range(search.candidate_count):
        candidate = search.candidates[position]
        hashed = _mix(hashed, 2 * candidate.device_class + candidate.in_use)
        if search.representatives[candidate.device_class] != position:
            continue
        for matcher in search.matchers[: search.matcher_count]:
            hashed = _mix(hashed, _verdict(s, matcher, candidate.device))
        for number in range(search.step_count):
            if search.steps[number].first_of_claim == number:
                for row in rows(search.steps[number].constraints):
                    hashed = _mix(hashed, _first_class_with_value(s, search, row, candidate.device))
    return hashed


@inline
def _first_class_with_value(s: State, search: Search, constraint: int, device: int) -> int:
    """Return the first class that has a device's value of a constraint's attribute, if it has one."""
    values = s.devices.tables.attributes[s.devices.tables.constraints[constraint].attribute]
    if values[device] == NONE:
        return NONE
    found = 0
    while values[search.candidates[search.representatives[found]].device] != values[device]:
        found += 1
    return found


@inline
def _mix(hashed: tuple[int, int], value: int) -> tuple[int, int]:
    first, second = (hashed[0] + value) * _MULTIPLIERS[0], (hashed[1] ^ value) * _MULTIPLIERS[1]
    return first ^ first >> 29 & 0x7FFFFFFFF, (second ^ second >> 32 & 0xFFFFFFFF) + 1
