"""Finds devices for a pod's unallocated claims on one node: upstream's structured allocator.

The search is depth first, over claims, requests, alternatives and devices in their order, and the first
complete answer wins. A selector's error counts only if the search gets to that device. So where a node has
such a device, no branch is cut for a lack of devices.

Nearly every search is short. One that is not starts again with `symmetry.py`, and its answer is kept for the
nodes that are like this one.
"""

from vsched_kernels.columns import lru
from vsched_kernels.columns.devices import ALL, INVALID, MOST_RESULTS
from vsched_kernels.columns.tables import LARGEST, NONE, first_row, rows, size
from vsched_kernels.compiler import inline, kernel, outline
from vsched_kernels.plugins.devices import candidates, picks, statuses, symmetry
from vsched_kernels.plugins.devices.candidates import has
from vsched_kernels.state import State
from vsched_kernels.state.devices import Search, Step
from vsched_kernels.state.filter_status import ERROR, FilterStatus

# A search gives up once it has looked at a device so many times. This stands for upstream's filterTimeout.
MOST_LOOKS = 2_000_000
# A search is short if it looks at each candidate no more than so often.
_FEW_LOOKS_EACH = 16


@kernel
def status_on(s: State, search: Search, node: int) -> FilterStatus:
    """Return 0 if a node has the devices, and then set `Search.skipped_alternatives`; or else why not."""
    status = _run(s, search, node, not s.plain)
    give_all_back(s, search)
    return status


@kernel
def pick_on(s: State, search: Search, node: int) -> FilterStatus:
    """Do as `status_on`, and leave the devices in `Search.picks`. `give_all_back` must follow."""
    return _run(s, search, node, False)


@inline
def give_all_back(s: State, search: Search) -> None:
    """Take back every pick. Their records stay readable."""
    while search.pick_count:
        picks.give_back(s, search)


@outline
def _run(s: State, search: Search, node: int, may_recall: bool) -> FilterStatus:
    candidates.list_devices(s, search, node)
    search.error = 0
    if search.needs_check:
        _check_claims(s, search)
    status = search.error or _depth_first(s, search, _FEW_LOOKS_EACH * (search.candidate_count + 1))
    if status == statuses.TIMED_OUT:
        give_all_back(s, search)
        status = _long_search(s, search, may_recall)
    if status == statuses.CANNOT_ALLOCATE and search.has_invalid_pool and s.features.skips_faulty_pools:
        return statuses.INVALID_POOLS
    search.can_improve |= status == statuses.TIMED_OUT or status & ERROR != 0
    if status == statuses.TIMED_OUT and s.features.device_timeout_is_error:
        return statuses.error(statuses.TIMED_OUT_ERROR, 0, 0, 0, s.tables.nodes[s.nodes.row[node]].name)
    return status


@outline
def _long_search(s: State, search: Search, may_recall: bool) -> FilterStatus:
    """Search with every shortcut, up to the limit."""
    if not search.can_fail and not _could_be_enough(s, search):
        return statuses.CANNOT_ALLOCATE
    if not symmetry.classify(s, search) or search.can_fail or not may_recall:
        return _depth_first(s, search, MOST_LOOKS)
    first, second = symmetry.fingerprint(s, search)
    # Lookups stand in for cycles, since one cycle can meet more keys than there are slots.
    search.lookups += 1
    answer = search.answers[
        lru.lookup(search.lru, (first, second, search.specs, search.unallocated), search.lookups)
    ]
    # An error names a device of its own node.
    if not search.lru.hit or answer.status & ERROR:
        answer.status = _depth_first(s, search, MOST_LOOKS)
        answer.skipped_alternatives = search.skipped_alternatives
    search.skipped_alternatives = answer.skipped_alternatives
    return answer.status


@kernel
def _could_be_enough(s: State, search: Search) -> bool:
    """Return False if counting shows that some request, or all of them together, must go short."""
    tables = s.devices.tables
    total = 0
    for step in search.steps[: search.step_count]:
        if step.skipped:
            continue
        least = LARGEST
        for alternative in rows(tables.requests[step.request].alternatives):
            step.alternative = alternative
            need = _need(s, search, step)
            if 0 < need <= _count_free(s, search, step):
                least = min(least, 0 if tables.alternatives[alternative].admin_access else need)
        if least == LARGEST:
            return False
        total += least
    for candidate in search.candidates[: search.candidate_count]:
        if candidate.device != NONE and not candidate.in_use:
            total -= search.step_count if tables.devices[candidate.device].shared else 1
    return total <= 0


@outline
def _check_claims(s: State, search: Search) -> None:
    """Set `Search.error` if a request for all devices cannot list them, or a claim needs too many."""
    tables = s.devices.tables
    total = 0
    for number in range(search.step_count):
        step = search.steps[number]
        least = 0 if step.skipped else LARGEST
        for alternative in rows(tables.requests[step.request].alternatives):
            step.alternative = alternative
            if tables.alternatives[alternative].count == ALL and not _can_list_all(s, search, step):
                return
            least = min(least, _need(s, search, step))
        total = least if step.first_of_claim == number else total + least
        is_last = number + 1 == search.step_count or search.steps[number + 1].entry != step.entry
        if is_last and total > MOST_RESULTS:
            picks.fail(s, search, step, statuses.TOO_MANY_DEVICES, total)
            return


@inline
def _can_list_all(s: State, search: Search, step: Step) -> bool:
    """Return whether no pool has a fault and no selector an error. If not, set `Search.error`."""
    tables = s.devices.tables
    for candidate in search.candidates[: search.candidate_count]:
        if candidate.device == NONE:
            picks.fail(s, search, step, statuses.FAULTY_POOL_FOR_ALL, candidate.slice)
            return False
        if has(tables.failing, tables.alternatives[step.alternative].matcher, candidate.device):
            picks.fail(s, search, step, statuses.SELECTOR_FAILED, candidate.device)
            return False
        # A shared device drops out of the list as it fills up.
        search.can_improve |= tables.devices[candidate.device].shared
    return True


@inline
def _is_listed(s: State, search: Search, matcher: int, device: int) -> bool:
    """Return whether a device is among all that a request with All must get."""
    tables = s.devices.tables
    if device == NONE or not has(tables.selected, matcher, device):
        return False
    return not tables.devices[device].shared or picks.has_capacity(s, search, matcher, device, False)


@inline
def _need(s: State, search: Search, step: Step) -> int:
    """Return how many devices a step's present alternative takes on this node."""
    alternative = s.devices.tables.alternatives[step.alternative]
    if alternative.count != ALL:
        return alternative.count
    count = 0
    for candidate in search.candidates[: search.candidate_count]:
        count += _is_listed(s, search, alternative.matcher, candidate.device)
    return count


@inline
def _count_free(s: State, search: Search, step: Step) -> int:
    """Return how many free devices the selectors of a step's present alternative accept."""
    tables = s.devices.tables
    alternative = tables.alternatives[step.alternative]
    count = 0
    for candidate in search.candidates[: search.candidate_count]:
        if candidate.device != NONE and picks.is_free(step, alternative, candidate):
            count += has(tables.selected, alternative.matcher, candidate.device)
    return count


@inline
def _begin(s: State, search: Search, number: int, alternative: int) -> None:
    """Start on one alternative of a step. One that cannot succeed gets a need of NONE."""
    step = search.steps[number]
    step.alternative = alternative
    step.first_pick = search.pick_count
    step.need = 0 if step.skipped else _need(s, search, step)
    search.picks[search.pick_count].failed_classes = 0
    search.looks_left -= 1
    if step.skipped:
        return
    room = MOST_RESULTS - search.pick_count + search.steps[step.first_of_claim].first_pick
    # With All, a device that breaks a constraint is an error too.
    may_cut = not search.can_fail and not search.needs_check
    if not 0 < step.need <= room or (may_cut and step.need > 1 and step.need > _count_free(s, search, step)):
        step.need = NONE


@kernel
def _depth_first(s: State, search: Search, most_looks: int) -> FilterStatus:
    """Search from the start, and leave the picks as they are when the search ends."""
    requests = s.devices.tables.requests
    search.looks_left = most_looks
    search.skipped_alternatives = 0
    number, start = NONE, 0
    is_met = True
    while search.looks_left > 0:
        if is_met:
            number, start = number + 1, 0
            if number == search.step_count:
                for step in search.steps[:number]:
                    search.skipped_alternatives += step.alternative - first_row(
                        requests[step.request].alternatives
                    )
                return 0
            _begin(s, search, number, first_row(requests[search.steps[number].request].alternatives))
        else:
            start = _pick_next(s, search, number, start)
            if search.error:
                return search.error
            if start == NONE:
                number, start = _backtrack(s, search, number)
                if number == NONE:
                    return statuses.CANNOT_ALLOCATE
        is_met = search.pick_count - search.steps[number].first_pick == search.steps[number].need
    return statuses.TIMED_OUT


@inline
def _pick_next(s: State, search: Search, number: int, start: int) -> int:
    """Pick a step's next device, from a position on. Return the position after it, or NONE."""
    tables = s.devices.tables
    step = search.steps[number]
    alternative = tables.alternatives[step.alternative]
    if step.need == NONE:
        return NONE
    failed_classes = search.picks[search.pick_count].failed_classes
    for position in range(start, search.candidate_count):
        search.looks_left -= 1
        candidate = search.candidates[position]
        if alternative.count == ALL:
            if _is_listed(s, search, alternative.matcher, candidate.device):
                is_taken = picks.is_free(step, alternative, candidate) and picks.take(
                    s, search, number, position
                )
                return position + 1 if is_taken else NONE
        elif candidate.device == NONE:
            if tables.slices[candidate.slice].fault == INVALID and not s.features.skips_faulty_pools:
                picks.fail(s, search, step, statuses.INVALID_POOL_REACHED, candidate.slice)
                return NONE
        elif picks.is_free(step, alternative, candidate):
            if search.can_fail and has(tables.failing, alternative.matcher, candidate.device):
                picks.fail(s, search, step, statuses.SELECTOR_FAILED, candidate.device)
                return NONE
            if (
                has(tables.selected, alternative.matcher, candidate.device)
                and not failed_classes & _class_bit(search, position)
                and picks.take(s, search, number, position)
            ):
                return position + 1
    return NONE


@inline
def _class_bit(search: Search, position: int) -> int:
    """Return the bit of a candidate's class, or 0 if it has none or some pick has it already."""
    candidate = search.candidates[position]
    return 0 if candidate.device_class == NONE or candidate.taken_by else 1 << candidate.device_class


@inline
def _backtrack(s: State, search: Search, number: int) -> tuple[int, int]:
    """Go back to the latest choice that has another option. Return its step and where to go on, or NONE."""
    tables = s.devices.tables
    while number != NONE:
        step = search.steps[number]
        while search.pick_count > step.first_pick:
            position = picks.give_back(s, search)
            if tables.alternatives[step.alternative].count != ALL:
                search.picks[search.pick_count].failed_classes |= _class_bit(search, position)
                return number, position + 1
        alternatives = tables.requests[step.request].alternatives
        if step.alternative + 1 < first_row(alternatives) + size(alternatives):
            _begin(s, search, number, step.alternative + 1)
            return number, 0
        number -= 1
    return NONE, 0
