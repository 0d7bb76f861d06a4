"""Lists what a pod's unallocated claims ask for, and sorts the devices by what keeps each from a request."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from vsched import cel
from vsched.columns.arrays import Ints, expand
from vsched.columns.devices import Matcher
from vsched.columns.table import span_rows
from vsched.plugins.helper.cycle_view import CycleView
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.dynamicresources import state


class Verdict(IntEnum):
    """The first thing that keeps a device from a request. From TOO_SMALL on, the selectors match."""

    OTHER_CLASS = 0
    NOT_SELECTED = 1
    TOO_SMALL = 2
    IN_USE = 3
    TAINTED = 4
    NO_COUNTERS = 5
    NO_CAPACITY = 6
    FREE = 7


class Constraint(NamedTuple):
    """A matchAttribute or a distinctAttribute."""

    position: int  # among its claim's
    name: str  # such as "matchAttribute example.com/numa"
    values: Ints  # by device: a number that is equal for equal values, or NONE
    distinct: bool


class Wanted(NamedTuple):
    """One way to meet a request of the pod: its `exactly`, or an entry of its `firstAvailable`."""

    name: str  # CLAIM/REQUEST or CLAIM/REQUEST/ALTERNATIVE, with the pod's own name for the claim
    entry: int  # the claim's place among the pod's
    request: int  # a row of `DeviceTables.requests`
    row: int  # of `DeviceTables.alternatives`
    alternative: Any  # that row's record
    matcher: Matcher
    constraints: list[Constraint]  # those that cover it
    verdicts: Ints  # by device


def entries_of(cycle: CycleView) -> Any:
    """Return the records of the pod's claims in `Tables.claim_entries`."""
    catalog = cycle.catalog
    return catalog.claim_entries.array[span_rows(catalog.pod_claims.array["entries"][cycle.row["claims"]])]


def wanted_by(cycle: CycleView) -> list[list[Wanted]]:
    """Return the alternatives of each request of the pod's claims that need devices."""
    tables, texts = cycle.catalog.devices, cycle.catalog.texts.values
    entries, search = entries_of(cycle), state(cycle.state).search
    requests = []
    steps = search.steps[: search.step_count]
    for entry, request, constraints in zip(
        *(steps[name].tolist() for name in ("entry", "request", "constraints")), strict=True
    ):
        rows = span_rows(tables.requests.array["alternatives"][request])
        requests.append(
            [
                Wanted(
                    f"{texts[entries['name'][entry]]}/{texts[each['name']]}",
                    entry,
                    request,
                    row,
                    each,
                    tables.matchers[each["matcher"]],
                    _constraints(cycle, constraints, int(each["constraints"])),
                    _verdicts(cycle, int(each["matcher"]), bool(each["admin_access"])),
                )
                for row, each in enumerate(tables.alternatives.array[rows], rows.start)
            ]
        )
    return requests


def _constraints(cycle: CycleView, span: int, covering: int) -> list[Constraint]:
    """Return those of a span of constraints that have a bit in `covering`."""
    tables = cycle.catalog.devices
    return [
        Constraint(
            at,
            f"{'distinct' if distinct else 'match'}Attribute {list(tables.attribute_rows)[attribute]}",
            tables.attributes[attribute],
            distinct,
        )
        for at, (attribute, distinct) in enumerate(tables.constraints.array[span_rows(span)].tolist())
        if covering >> at & 1
    ]


def _verdicts(cycle: CycleView, matcher: int, admin_access: bool) -> Ints:
    """Return the `Verdict` of every device for a request."""
    tables, own = cycle.catalog.devices, cycle.state.devices
    selectors = tables.matchers[matcher]
    first = tables.devices.array["first"]

    def refused_by(expressions: tuple[str, ...]) -> Ints:
        refusals = (tables.objects.select(each) != cel.YES for each in expressions)
        return np.asarray(np.any([np.zeros(len(first), bool), *refusals], axis=0))

    def members(bitsets: Ints) -> Ints:
        return np.unpackbits(bitsets[matcher].view(np.uint8), count=len(first), bitorder="little").view(bool)

    obstacles = [
        refused_by(selectors.class_selectors),
        refused_by(selectors.request_selectors),
        ~members(tables.selected),
        (own.owners[first] > 0) & (not admin_access),
        members(tables.tainted),
        _lacks_counters(cycle),
        _lacks_capacity(cycle, matcher, members(tables.selected)),
    ]
    return np.select(obstacles, list(Verdict)[:-1], Verdict.FREE)


def _lacks_counters(cycle: CycleView) -> Ints:
    """Return, by device, whether taking it would leave a shared counter of its pool overdrawn."""
    tables, own = cycle.catalog.devices, cycle.state.devices
    devices = tables.devices.array
    owners, at = expand(devices["counters"])
    amounts = tables.amounts.array[at]
    lacking = own.overdrawn[devices["pool"]] > 0
    lacking[owners[_overdraws(cycle, amounts["resource"], amounts["amount"])]] = True
    # A device that is shared out has its counters already.
    return np.asarray(lacking & (devices["counters"] != 0) & (own.sharers[devices["first"]] == 0))


def _lacks_capacity(cycle: CycleView, matcher: int, is_selected: Ints) -> Ints:
    """Return, by device, whether it is shared and has too little of some capacity left for a request."""
    tables = cycle.catalog.devices
    firsts = tables.devices.array[tables.devices.array["first"]]
    shared = np.flatnonzero(is_selected & (firsts["capacity_kind"] != NONE))
    owners, at = expand(tables.consumption[matcher, firsts["capacity_kind"][shared]])
    amounts = tables.amounts.array[at]
    counters = firsts["first_capacity"][shared[owners]] + amounts["resource"]
    lacking = np.zeros(len(firsts), bool)
    lacking[shared[owners[_overdraws(cycle, counters, amounts["amount"])]]] = True
    return lacking


def _overdraws(cycle: CycleView, counters: Ints, amounts: Ints) -> Ints:
    """Return whether each amount, by itself, would take its counter past the limit."""
    limits = cycle.catalog.devices.counters.array
    return np.asarray(cycle.state.devices.consumed[counters] + amounts > limits[counters])
