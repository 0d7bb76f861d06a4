"""Takes one candidate for a request and gives it back: the checks of upstream's allocateDevice."""

from vsched_kernels.columns.devices import ALL, Alternative, Constraint
from vsched_kernels.columns.tables import NONE, Span, first_row, rows
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.plugins.devices import statuses, usage
from vsched_kernels.plugins.devices.candidates import has
from vsched_kernels.state import State
from vsched_kernels.state.devices import Candidate, Search, Step


@inline
def is_free(step: Step, alternative: Alternative, candidate: Candidate) -> bool:
    """Return whether nothing else has a device. Admin access minds only its own claim's picks."""
    if alternative.admin_access:
        return not candidate.taken_by >> step.entry & 1
    return not candidate.in_use and not candidate.taken_by


@inline
def fail(s: State, search: Search, step: Step, reason: int, subject: int) -> None:
    """End the search with an error about a step's present alternative."""
    alternative = step.alternative - first_row(s.devices.tables.requests[step.request].alternatives)
    search.error = statuses.error(reason, step.entry, step.offset, alternative, subject)


@inline
def take(s: State, search: Search, step_number: int, position: int) -> bool:
    """Pick a free candidate that the step's selectors accept. Return False if some other rule forbids it."""
    tables = s.devices.tables
    step = search.steps[step_number]
    alternative = tables.alternatives[step.alternative]
    candidate = search.candidates[position]
    device = tables.devices[candidate.device]
    if has(tables.tainted, alternative.matcher, candidate.device):
        return False
    consumes_counters = device.counters != 0 and not (device.shared and _is_shared_out(s, search, position))
    if consumes_counters:
        usage.consume_counters(s, device, 1)
    if (
        (consumes_counters and s.devices.overdrawn[device.pool])
        or (alternative.constraints and not _keeps_constraints(s, search, step_number, candidate.device))
        or (device.shared and not has_capacity(s, search, alternative.matcher, candidate.device, True))
    ):
        if consumes_counters:
            usage.consume_counters(s, device, -1)
        return False
    if device.shared:
        _count_capacity(s, search, alternative.matcher, candidate.device, 1)
    else:
        candidate.taken_by |= 1 << step.entry
    pick = search.picks[search.pick_count]
    pick.position = position
    pick.step = step_number
    pick.consumes_counters = consumes_counters
    search.pick_count += 1
    search.picks[search.pick_count].failed_classes = 0
    step.compared = alternative.constraints
    return True


@inline
def give_back(s: State, search: Search) -> int:
    """Take back the latest pick, and return its position."""
    tables = s.devices.tables
    search.pick_count -= 1
    pick = search.picks[search.pick_count]
    step = search.steps[pick.step]
    candidate = search.candidates[pick.position]
    device = tables.devices[candidate.device]
    if pick.consumes_counters:
        usage.consume_counters(s, device, -1)
    if device.shared:
        _count_capacity(s, search, tables.alternatives[step.alternative].matcher, candidate.device, -1)
    candidate.taken_by &= ~(1 << step.entry)
    step.compared = 0
    return pick.position


@outline
def _is_shared_out(s: State, search: Search, position: int) -> bool:
    """Return whether an allocation or a pick has a share of a device, which so has its counters already."""
    found = s.devices.sharers[s.devices.tables.devices[search.candidates[position].device].first] != 0
    for pick in search.picks[: search.pick_count]:
        found |= pick.position == position
    return found


@inline
def consumption(s: State, matcher: int, device: int) -> Span:
    """Return what a request would take of a shared device's capacities, as `Result.consumed`."""
    tables = s.devices.tables
    return tables.consumption[matcher, tables.devices[tables.devices[device].first].capacity_kind]


@inline
def _first_capacity(s: State, device: int) -> int:
    devices = s.devices.tables.devices
    return devices[devices[device].first].first_capacity


@outline
def has_capacity(s: State, search: Search, matcher: int, device: int, with_picks: bool) -> bool:
    """Return whether a shared device has enough left for a request, with or without the picks so far."""
    tables = s.devices.tables
    for row in rows(consumption(s, matcher, device)):
        counter = _first_capacity(s, device) + tables.amounts[row].resource
        used = s.devices.consumed[counter] + (search.picked_capacity[counter] if with_picks else 0)
        if used + tables.amounts[row].amount > tables.counters[counter]:
            return False
    return True


@outline
def _count_capacity(s: State, search: Search, matcher: int, device: int, sign: int) -> None:
    for row in rows(consumption(s, matcher, device)):
        amount = s.devices.tables.amounts[row]
        search.picked_capacity[_first_capacity(s, device) + amount.resource] += sign * amount.amount


@kernel
def _keeps_constraints(s: State, search: Search, step_number: int, device: int) -> bool:
    """Return whether a device keeps each constraint that covers a step. With All, it is an error if not."""
    tables = s.devices.tables
    step = search.steps[step_number]
    alternative = tables.alternatives[step.alternative]
    for row in rows(step.constraints):
        bit = 1 << row - first_row(step.constraints)
        if alternative.constraints & bit and not _keeps(
            s, search, step_number, tables.constraints[row], bit, device
        ):
            # Upstream takes the device out of the constraints before this one again.
            step.compared &= ~(bit - 1)
            if alternative.count == ALL:
                fail(s, search, step, statuses.BREAKS_CONSTRAINT, device)
            return False
    return True


@inline
def _keeps(s: State, search: Search, step_number: int, constraint: Constraint, bit: int, device: int) -> bool:
    """Return whether a device keeps one constraint, given the claim's picks so far.

    For distinctAttribute upstream remembers one value for each request: that of its latest device, and none
    once a device of it has been given back. So a request for three devices can get a value twice.
    """
    tables = s.devices.tables
    values = tables.attributes[constraint.attribute]
    if values[device] == NONE:
        return False
    for number in range(search.steps[step_number].first_of_claim, step_number + 1):
        step = search.steps[number]
        end = search.pick_count if number == step_number else search.steps[number + 1].first_pick
        if end == step.first_pick or not tables.alternatives[step.alternative].constraints & bit:
            continue
        is_equal = values[search.candidates[search.picks[end - 1].position].device] == values[device]
        if not constraint.distinct:
            return is_equal
        if is_equal and step.compared & bit:
            return False
    return True
