"""Suggests changes to the claims of a pod that lacks devices."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from msgspec.structs import replace

from vsched.columns.table import Table, span_rows
from vsched.objects.resource_claims import DeviceToleration, ExactRequest
from vsched.plugins.helper.cycle_view import CycleView, Detail
from vsched.plugins.helper.devices.explanation import Shortage
from vsched.plugins.helper.devices.supply import Verdict, Wanted, entries_of
from vsched.plugins.helper.suggestions import MOST_OF_ONE_SORT, Suggestion, Target, edited_pod
from vsched_kernels.columns.devices import ALL
from vsched_kernels.columns.tables import NONE

# Takes a row of a table, and returns the fields that are to differ in its copy.
_Edit = Callable[[int], dict[str, int]]


def suggest(cycle: CycleView, sole: dict[int, list[Detail]]) -> Iterator[Suggestion]:
    """Suggest fewer devices, a toleration, or one selector or constraint less. The nearest nodes go first."""
    nearest = sorted(sole.values(), key=lambda details: sum(detail.gap for detail in details))
    shortages = [
        detail.subject
        for details in nearest
        for detail in details
        if isinstance(detail.subject, Shortage)
        and not detail.implied
        # The scheduler makes the claim for extended resources, so there is none to edit.
        and cycle.catalog.devices.requests.array["resource"][detail.subject.wanted.request] == NONE
    ]
    for sort in (_fewer_devices, _tolerations, _fewer_constraints, _fewer_selectors):
        distinct = {each.description: each for each in sort(cycle, shortages)}
        yield from islice(distinct.values(), MOST_OF_ONE_SORT)


def _fewer_devices(cycle: CycleView, shortages: list[Shortage]) -> Iterator[Suggestion]:
    """Suggest, for each request, the most devices that some node has for it."""
    most: dict[str, tuple[int, Wanted]] = {}
    for each in shortages:
        # Where counting finds enough, the devices are too few for the requests together.
        count = min(each.usable, each.need - 1)
        if count > most.get(each.wanted.name, (0,))[0]:
            most[each.wanted.name] = count, each.wanted
    for count, wanted in most.values():
        instead = " and not for all" if wanted.alternative["count"] == ALL else ""
        description = f"ask for {count} device{'s' * (count > 1)}{instead} in request {wanted.name}"
        edit = _only(wanted.row, count=count)
        yield _suggestion(cycle, wanted, description, edit)._replace(target=Target.REQUESTS)


def _tolerations(cycle: CycleView, shortages: list[Shortage]) -> Iterator[Suggestion]:
    """Suggest tolerating the taints of a free device."""
    for wanted, devices, *_ in shortages:
        for device in devices[wanted.verdicts[devices] == Verdict.TAINTED][:1].tolist():
            taints = cycle.catalog.devices.objects.devices[device].taints or ()
            added = [DeviceToleration(each.key, "Exists", None, each.effect) for each in taints]
            request = wanted.matcher.request
            tolerant = replace(request, tolerations=(*(request.tolerations or ()), *added))
            names = " and ".join(f"{each.key}:{each.effect}" for each in taints)
            description = f"tolerate the device taint {names} in request {wanted.name}"
            yield _suggestion(cycle, wanted, description, partial(_matching, cycle, wanted, tolerant))


def _fewer_constraints(cycle: CycleView, shortages: list[Shortage]) -> Iterator[Suggestion]:
    """Suggest dropping each constraint that covers a request with enough free devices."""
    alternatives = cycle.catalog.devices.alternatives.array

    def uncovered(position: int, row: int) -> dict[str, int]:
        return {"constraints": int(alternatives["constraints"][row]) & ~(1 << position)}

    for wanted in {each.wanted.name: each.wanted for each in shortages if each.free >= each.need}.values():
        for constraint in wanted.constraints:
            description = f"drop {constraint.name} from claim {wanted.name.partition('/')[0]}"
            yield _suggestion(cycle, wanted, description, partial(uncovered, constraint.position))


def _fewer_selectors(cycle: CycleView, shortages: list[Shortage]) -> Iterator[Suggestion]:
    """Suggest dropping each of a request's own selectors."""
    for wanted in {each.wanted.name: each.wanted for each in shortages}.values():
        request = wanted.matcher.request
        for selector in request.selectors or ():
            others = tuple(each for each in request.selectors or () if each is not selector)
            edit = partial(_matching, cycle, wanted, replace(request, selectors=others))
            expression = " ".join(selector.cel.expression.split())
            yield _suggestion(
                cycle, wanted, f"drop the selector {expression} from request {wanted.name}", edit
            )


def _suggestion(cycle: CycleView, wanted: Wanted, description: str, edit: _Edit) -> Suggestion:
    """Return the suggestion to edit the alternatives of a request's claim, whose spec is immutable."""
    catalog = cycle.catalog
    entry = entries_of(cycle)[wanted.entry]
    source = next(
        each
        for each in catalog.pod_objects[cycle.pod].spec.resource_claims or ()
        if each.name == catalog.texts.values[entry["name"]]
    )
    namespace = catalog.pod_namespaces[cycle.pod]
    how = f"Delete ResourceClaim {namespace}/{source.resource_claim_name} and create it again with the change"
    if template := source.resource_claim_template_name:
        how = f"Delete ResourceClaimTemplate {namespace}/{template} and create it again with the change"
        if entry["claim"] != NONE:
            how += f", and then replace Pod {catalog.pod_name(cycle.pod)}"
    return Suggestion(description, Target.RULES, partial(_edited_claim, cycle, wanted.entry, edit), edit=how)


def _only(row: int, **fields: int) -> _Edit:
    return lambda each: fields if each == row else {}


def _matching(cycle: CycleView, wanted: Wanted, request: ExactRequest, row: int) -> dict[str, int]:
    """Return the fields that give one alternative other selectors or tolerations."""
    if row != wanted.row:
        return {}
    assert cycle.pack_matcher is not None
    return {"matcher": cycle.pack_matcher(wanted.matcher.class_name, wanted.matcher.class_selectors, request)}


def _edited_claim(cycle: CycleView, entry: int, edit: _Edit) -> int:
    """Add a copy of the pod, with an edit of the alternatives of one of its claims."""
    catalog, tables = cycle.catalog, cycle.catalog.devices

    def edited_request(row: int) -> dict[str, int]:
        alternatives = tables.requests.array["alternatives"][row]
        return {"alternatives": _edited_span(tables.alternatives, alternatives, edit)}

    entries = entries_of(cycle).copy()
    spec = entries["spec"][entry]
    requests = _edited_span(tables.requests, tables.specs.array["requests"][spec], edited_request)
    entries["spec"][entry] = tables.specs.intern(*tables.specs.changed(spec, requests=requests))
    changed = catalog.pod_claims.changed(
        cycle.row["claims"],
        entries=catalog.claim_entries.span(entries.tolist()),
        specs=catalog.ids.span_of(entries["spec"].tolist()),
    )
    return edited_pod(cycle, claims=catalog.pod_claims.intern(*changed))


def _edited_span(table: Table, span: Any, edit: _Edit) -> int:
    """Intern edited copies of a span of rows, and return their span."""
    rows = span_rows(span)
    return table.span([table.changed(row, **edit(row)) for row in range(rows.start, rows.stop)])
