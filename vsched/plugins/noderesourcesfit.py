"""NodeResourcesFit: whether a node has room for the pod's requests, and how full it would then be."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from vsched.columns.arrays import grow
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.columns.tags import DENSE_RESOURCES
from vsched.config.profile import FitArgs, Profile
from vsched.objects.quantity import format_amount
from vsched.objects.requests import is_extended
from vsched.plugins.helper.curves import curve_scores
from vsched.plugins.helper.cycle_view import NOMINEES, CycleView, Detail, Explainer, Imposed
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched.plugins.helper.suggestions import MOST_OF_ONE_SORT, Suggestion, Target, edited_pod
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.noderesourcesfit import (
    LEAST_ALLOCATED,
    MOST_ALLOCATED,
    REQUESTED_TO_CAPACITY_RATIO,
    state,
)
from vsched_kernels.state import State

NAME = "NodeResourcesFit"

_STRATEGIES = {
    "LeastAllocated": LEAST_ALLOCATED,
    "MostAllocated": MOST_ALLOCATED,
    "RequestedToCapacityRatio": REQUESTED_TO_CAPACITY_RATIO,
}


class _Shortage(NamedTuple):
    """The subject of a detail: a resource of which a node has too little."""

    resource: str
    free: int


def configure(s: State, catalog: Catalog, profiles: Sequence[Profile]) -> None:
    """Pack each profile's scoring strategy."""
    own = state(s)
    most = max(len(profile.fit.resources) for profile in profiles)
    grow(own, "strategies", len(profiles))
    grow(own, "configured", len(profiles), most)
    grow(own, "curve_scores", len(profiles), 101)
    grow(own, "scored", most)
    grow(own, "wanted dry_run_delta", len(DENSE_RESOURCES))
    own.configured["resource"][:] = NONE
    for row, profile in enumerate(profiles):
        own.strategies[row] = _STRATEGIES[profile.fit.strategy]
        if profile.fit.shape:
            own.curve_scores[row] = curve_scores(profile.fit.shape)
        # Upstream finds no allocatable for `pods`, so that drops out of the score.
        scored = [(name, weight) for name, weight in profile.fit.resources if name != "pods"]
        for at, (name, weight) in enumerate(scored):
            own.configured[row, at] = catalog.tags.resource(name), weight, 0


def resize(s: State, sizes: Sizes) -> Needs:
    """Mark the resources that each profile ignores, and size the state for any pod's scalar requests."""
    own = state(s)
    grow(own, "ignored", len(sizes.profiles), sizes.rows("tags"))
    for row, profile in enumerate(sizes.profiles):
        ignored = profile.fit.ignored_resources | profile.managed_resources
        if ignored or profile.fit.ignored_resource_groups:
            own.ignored[row, _ignored_tags(sizes.catalog, ignored, profile.fit)] = True
    scalars = sizes.longest("requests", "scalars")
    grow(own, "scalars", scalars)
    # Each resource has a set of the nodes with too little free, and one of those with too little in all.
    sets = 2 * (len(DENSE_RESOURCES) + scalars)
    return Needs(scratch_sets=sets, cached_sets=3 * scalars, class_inputs=sets)


def _ignored_tags(catalog: Catalog, ignored: frozenset[str], args: FitArgs) -> list[int]:
    """Return the tags of the resources that the filter passes over."""
    return [
        tag
        for name, tag in catalog.tags.resources.items()
        if is_extended(name) and (name in ignored or name.partition("/")[0] in args.ignored_resource_groups)
    ]


def word_reasons(catalog: Catalog, bits: int, scalar_requests: int) -> list[str]:
    """Return a reason for each resource that a node has too little of."""
    return list(map(_reason, _short_resources(catalog, bits, scalar_requests)))


def _short_resources(catalog: Catalog, bits: int, scalar_requests: int) -> list[str]:
    """Return the names of the resources behind reason bits, for a pod with this span of scalar requests."""
    tags = catalog.scalar_requests.array["resource"][span_rows(scalar_requests)].tolist()
    names = [*DENSE_RESOURCES, *(catalog.tags.texts[tag] for tag in tags)]
    return [name for bit, name in enumerate(names) if bits >> bit & 1]


def _reason(resource: str) -> str:
    return "Too many pods" if resource == "pods" else f"Insufficient {resource}"


def explain(cycle: CycleView) -> Explainer:
    """Say, for each resource that the node is short of, what the pod wants and what the node has."""
    catalog = cycle.catalog
    scalar_requests = int(catalog.requests.array["scalars"][cycle.row["requests"]])
    wanted = catalog.requests_of(cycle.row["requests"]) | {"pods": 1}

    def detail(slot: int, name: str) -> Detail:
        free, allocatable = _free_and_allocatable(cycle.state, slot, catalog.tags.resources[name])
        wants, has, total = (format_amount(name, max(each, 0)) for each in (wanted[name], free, allocatable))
        text = f"wants {wants} {name}, {has} free of {total}"
        if free >= wanted[name]:
            text += f" before {NOMINEES}"
        elif name == "pods":
            text = f"holds its limit of {total} pods"
        gap = min(max(1 - free / max(wanted[name], 1), 0), 1)
        return Detail(text, _Shortage(name, free), reason=_reason(name), gap=gap)

    return lambda slot, bits: [
        detail(slot, name) for name in _short_resources(catalog, bits, scalar_requests)
    ]


def _free_and_allocatable(s: State, slot: int, resource: int) -> tuple[int, int]:
    """Return how much of a resource a node has free, and how much in all."""
    if resource < len(DENSE_RESOURCES):
        return int(s.resources.free[resource, slot]), int(s.resources.allocatable[resource, slot])
    rows = span_rows(s.tables.nodes["scalars"][s.nodes.row[slot]])
    is_resource = s.tables.amounts["resource"][rows] == resource
    allocatable = int(s.tables.amounts["amount"][rows][is_resource].sum())
    return allocatable - int(s.resources.scalar_requested[rows][is_resource].sum()), allocatable


def suggest(cycle: CycleView, sole: dict[int, list[Detail]]) -> Iterator[Suggestion]:
    """Suggest requesting what is free on the nearest node, for each set of resources that nodes lack."""
    seen: list[dict[str, int]] = []
    for details in sorted(sole.values(), key=lambda details: sum(detail.gap for detail in details)):
        free = dict(detail.subject for detail in details)
        if len(seen) == MOST_OF_ONE_SORT or any(_adds_nothing(free, earlier) for earlier in seen):
            continue
        lowered = list(filter(None, (_lowered(cycle.imposed, *shortage) for shortage in free.items())))
        if len(lowered) == len(free):
            seen.append(free)
            texts, totals = zip(*lowered, strict=True)
            make_pod = partial(_requesting, cycle, dict(zip(free, totals, strict=True)))
            yield Suggestion(f"request {' and '.join(texts)}", Target.REQUESTS, make_pod)


def _adds_nothing(free: dict[str, int], earlier: dict[str, int]) -> bool:
    """Return whether a node lacks the same resources as a nearer one, or lacks at least as much of those."""
    return free.keys() == earlier.keys() or all(
        free.get(name, amount + 1) <= amount for name, amount in earlier.items()
    )


def _lowered(imposed: Imposed, resource: str, free: int) -> tuple[str, int] | None:
    """Return the words for the largest request that fits, and that request with the pod's overhead.

    Return None if no pod could have such a request. One that names no CPU or memory gets them by default.
    """
    overhead = imposed.overhead.get(resource, 0)
    text, amount = _round_down(resource, max(free - overhead, 0))
    least = imposed.least_requests.get(resource, 1 if resource in DENSE_RESOURCES else 0)
    if resource == "pods" or amount < least:
        return None
    words = f"at most {text} {resource}" if amount else f"no {resource}"
    # The API server wants the limit of a device or of huge pages to equal the request.
    if resource not in DENSE_RESOURCES or resource in imposed.limit_ratios:
        words += " (in its limits too)"
    return words, amount + overhead


def _round_down(resource: str, amount: int) -> tuple[str, int]:
    """Return an amount no larger than this one as a manifest would write it, and its value."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000), amount
    mebibytes = amount >> 20
    if "/" not in resource and mebibytes:
        return f"{mebibytes}Mi", mebibytes << 20
    return str(amount), amount


def _requesting(cycle: CycleView, amounts: dict[str, int]) -> int:
    """Add a copy of the pod that requests these amounts of some resources."""
    catalog = cycle.catalog
    requests = cycle.row["requests"]
    fields: dict[str, int] = {}
    for name in ("cpu", "memory"):
        if name in amounts:
            fields |= dict.fromkeys((name, f"nonzero_{name}", f"scored_{name}"), amounts[name])
    if "ephemeral-storage" in amounts:
        fields["ephemeral_storage"] = amounts["ephemeral-storage"]
    by_tag = {catalog.tags.resource(name): amount for name, amount in amounts.items()}
    rows = catalog.scalar_requests.array[span_rows(catalog.requests.array["scalars"][requests])].tolist()
    edited = [(row[0], by_tag[row[0]], by_tag[row[0]]) if row[0] in by_tag else row for row in rows]
    fields["scalars"] = catalog.scalar_requests.span(edited)
    return edited_pod(cycle, requests=catalog.requests.intern(*catalog.requests.changed(requests, **fields)))
