"""PodTopologySpread: hard constraints bound the skew between domains, and soft ones prefer emptier ones."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from vsched.columns import selectors
from vsched.columns.arrays import column, grow
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import in_namespaces
from vsched.columns.table import span_rows
from vsched.columns.tags import Space
from vsched.config.profile import Profile
from vsched.objects.affinity import TopologySpreadConstraint
from vsched.objects.node import HOSTNAME
from vsched.objects.rules import MOST_TOPOLOGY_RULES, with_label_keys
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched.plugins.helper.suggestions import Suggestion, Target, edited_shape
from vsched.plugins.protocol import PodRules
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.podtopologyspread import CONSTRAINT_SHIFT, MISSING_LABEL, SKEWED, state
from vsched_kernels.state import State

NAME = "PodTopologySpread"
REASONS = {
    SKEWED: "node(s) didn't match pod topology spread constraints",
    MISSING_LABEL: "node(s) didn't match pod topology spread constraints (missing required label)",
}


class _Counted(NamedTuple):
    """Which pods a constraint counts: two fields of `Tables.spread_constraints`."""

    pod_selector: int
    counts_no_pods: bool


class _Skew(NamedTuple):
    """The subject of a detail: a constraint, and the maxSkew that would let the pod on the node."""

    constraint: int
    skew: int


def pack_shape(catalog: Catalog, pod: PodRules) -> dict[str, int]:
    """Pack the pod's own constraints. Each counts the matching pods of the pod's namespace."""
    constraints = pod.rules.spread if len(pod.rules.spread) <= MOST_TOPOLOGY_RULES else ()
    counted = []
    for constraint in constraints:
        selector = with_label_keys(constraint.label_selector, pod.labels, constraint.match_label_keys)
        program = selectors.label_selector(catalog.tags, selector)
        is_empty = program == selectors.EVERYTHING
        if program != selectors.NOTHING:
            program = selectors.all_of([program, in_namespaces(catalog.tags, pod.namespace)])
        counted.append(_Counted(catalog.pod_selector(program), is_empty))
    return {"spread": _pack(catalog, constraints, counted, keys_optional=False)}


def configure(s: State, catalog: Catalog, profiles: Sequence[Profile]) -> None:
    """Pack each profile's default constraints, which take their selector from each pod."""
    rows = []
    for profile in profiles:
        constraints = profile.spread.default_constraints
        counted = [_Counted(NONE, False)] * len(constraints)
        rows.append(_pack(catalog, constraints, counted, keys_optional=profile.spread.system_defaulted))
    state(s).defaults = column(np.array(rows, np.int32))


def _pack(
    catalog: Catalog,
    constraints: tuple[TopologySpreadConstraint, ...],
    counted: list[_Counted],
    keys_optional: bool,
) -> int:
    """Return a row of `Tables.spreads`, or NONE without constraints.

    With `keys_optional`, a node that lacks a key is still scored, and counts as having it with no value.
    """
    if not constraints:
        return NONE
    spans, keys = [], []
    for action in ("DoNotSchedule", "ScheduleAnyway"):
        rows, needed_keys = [], []
        for constraint, pods in zip(constraints, counted, strict=True):
            if constraint.when_unsatisfiable != action:
                continue
            by_hostname = constraint.topology_key == HOSTNAME
            row = catalog.spread_constraints.values(
                pod_selector=pods.pod_selector,
                counts_no_pods=pods.counts_no_pods,
                topology=catalog.topology(constraint.topology_key, keys_optional and not by_hostname),
                by_hostname=by_hostname,
                honor_affinity=constraint.node_affinity_policy != "Ignore",
                honor_taints=constraint.node_taints_policy == "Honor",
                max_skew=constraint.max_skew,
                min_domains=constraint.min_domains or 1,
            )
            rows.append(tuple(row))
            needed_keys.append(selectors.having(catalog.tags.of(Space.LABEL, constraint.topology_key)))
        spans.append(catalog.spread_constraints.span(rows))
        keys.append(0 if keys_optional else catalog.selector(selectors.all_of(needed_keys)))
    return catalog.spreads.intern(*spans, *keys)


def resize(s: State, sizes: Sizes) -> Needs:
    """Size the state for the constraints of any pod or profile."""
    hard, soft = sizes.longest("spreads", "hard"), sizes.longest("spreads", "soft")
    grow(state(s), "hard", hard)
    grow(state(s), "soft", soft)
    return Needs(
        # The included nodes of each constraint, the nodes that each hard one refuses, the scored nodes, and
        # three sets to find a minimum with.
        scratch_sets=2 * hard + soft + 4,
        # The nodes with the hard keys, with the soft keys, that the pod selects, and that it tolerates.
        cached_sets=4,
        domain_counts=hard + soft,
        class_inputs=1 + soft,
        log_entries=hard,
    )


def explain(cycle: CycleView) -> Explainer:
    """Give the count of the node's domain against that of the emptiest, or name the label that it lacks."""
    counted = state(cycle.state).hard
    constraints = cycle.state.tables.spread_constraints

    def details(slot: int, bits: int) -> list[Detail]:
        index = bits >> CONSTRAINT_SHIFT
        row = int(counted["constraint"][index])
        domain = cycle.domain_name(constraints["topology"][row], slot)
        if bits & MISSING_LABEL:
            return [Detail(f"has no label {domain}")]
        count = cycle.count_at(counted["counts"][index], slot)
        min_count = int(counted["min_count"][index])
        skew = count + int(counted["self_match"][index]) - max(min_count, 0)
        max_skew = constraints["max_skew"][row]
        if skew <= max_skew:
            return []
        emptiest = "too few domains for minDomains" if min_count == NONE else f"the emptiest has {min_count}"
        text = f"{domain} has {count} matching, {emptiest}: skew {skew} against maxSkew {max_skew}"
        return [Detail(text, _Skew(row, skew), gap=1 - int(max_skew) / skew)]

    return details


def suggest(cycle: CycleView, sole: dict[int, list[Detail]]) -> Iterator[Suggestion]:
    """Suggest the least maxSkew that would do for each of the pod's own constraints, or dropping them all."""
    if not cycle.refuses_any(NAME) or not cycle.rules.spread:
        return
    catalog = cycle.catalog
    least_skews: dict[int, int] = {}
    for row, skew in filter(None, (detail.subject for details in sole.values() for detail in details)):
        least_skews[row] = min(least_skews.get(row, skew), skew)
    for row, skew in least_skews.items():
        topology = catalog.spread_constraints.array["topology"][row]
        key = catalog.tags.texts[catalog.topologies.array["key"][topology]]
        make_pod = partial(_with_max_skew, cycle, row, skew)
        yield Suggestion(f"raise maxSkew on {key} to {skew}", Target.RULES, make_pod)
    make_pod = partial(_with_spread, cycle, hard=0, hard_keys=0)
    yield Suggestion("drop its DoNotSchedule spread constraints", Target.RULES, make_pod)


def _with_max_skew(cycle: CycleView, constraint: int, max_skew: int) -> int:
    """Add a copy of the pod with another maxSkew in one of its hard constraints."""
    table = cycle.catalog.spread_constraints
    hard = span_rows(cycle.catalog.spreads.array["hard"][cycle.shape["spread"]])
    rows = [
        table.changed(row, max_skew=max_skew) if row == constraint else table.changed(row)
        for row in range(hard.start, hard.stop)
    ]
    return _with_spread(cycle, hard=table.span(rows))


def _with_spread(cycle: CycleView, **fields: int) -> int:
    """Add a copy of the pod with some fields of its row of `Tables.spreads` replaced."""
    spreads = cycle.catalog.spreads
    return edited_shape(cycle, spread=spreads.intern(*spreads.changed(cycle.shape["spread"], **fields)))
