"""InterPodAffinity: the pod's terms against the placed pods, and the placed pods' terms against the pod."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from vsched.columns import selectors
from vsched.columns.arrays import Ints, column, expand, grow
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import in_namespaces
from vsched.columns.table import span_rows
from vsched.columns.tags import Space, Tags
from vsched.config.profile import Profile
from vsched.objects.affinity import PodAffinityTerm
from vsched.objects.rules import MOST_TOPOLOGY_RULES, with_label_keys
from vsched.objects.selectors import LabelRequirement, LabelSelector
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched.plugins.helper.suggestions import Suggestion, Target, edited_shape
from vsched.plugins.protocol import PodRules
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import NONE, PREFERRED, REQUIRED_AFFINITY, REQUIRED_ANTI_AFFINITY
from vsched_kernels.plugins.interpodaffinity import (
    AFFINITY,
    ANTI_AFFINITY,
    EXISTING_ANTI_AFFINITY,
    AffinityArgs,
    CountedTerms,
    state,
)
from vsched_kernels.state import State

NAME = "InterPodAffinity"
REASONS = {
    AFFINITY: "node(s) didn't match pod affinity rules",
    ANTI_AFFINITY: "node(s) didn't match pod anti-affinity rules",
    EXISTING_ANTI_AFFINITY: "node(s) didn't satisfy existing pods anti-affinity rules",
}
IDLE_WITHOUT = "affinity_terms"

# A term's topology, and the placed pods that it counts by their domain.
_PodsByDomain = tuple[int, dict[int, list[int]]]


def pack_shape(catalog: Catalog, pod: PodRules) -> dict[str, int]:
    """Pack the pod's terms, and the selector of the pods that match all its required affinity terms."""
    if pod.rules.unsupported and len(pod.rules.terms) > MOST_TOPOLOGY_RULES:
        return {"affinity_terms": catalog.ids.span_of(()), "affinity_peers": NONE}
    # The API server has already merged matchLabelKeys into the selectors of a pod that it has admitted.
    labels = pod.labels if pod.needs_admission else {}
    rows = []
    required_affinity = []
    for side, required_kind, sign in (
        (pod.rules.affinity.pod_affinity, REQUIRED_AFFINITY, 1),
        (pod.rules.affinity.pod_anti_affinity, REQUIRED_ANTI_AFFINITY, -1),
    ):
        if side is None:
            continue
        terms = [(required_kind, 0, term) for term in side.required or ()]
        terms += [(PREFERRED, sign * each.weight, each.pod_affinity_term) for each in side.preferred or ()]
        for kind, weight, term in terms:
            program, exceptions = _selected(catalog, term, pod.namespace, labels, kind != REQUIRED_AFFINITY)
            if kind == REQUIRED_AFFINITY:
                required_affinity.append(program)
            for selected, part_sign in ((program, 1), (exceptions, -1)):
                if part_sign > 0 or selected != selectors.NOTHING:
                    pods = catalog.pod_selector(selected)
                    fields = kind, weight, catalog.topology(term.topology_key), pods, part_sign
                    owners = catalog.named_pod_selector("term", *fields)
                    rows.append(catalog.affinity_terms.intern(*fields, owners))
    peers = catalog.pod_selector(selectors.all_of(required_affinity)) if required_affinity else NONE
    return {"affinity_terms": catalog.ids.span_of(rows), "affinity_peers": peers}


def _selected(
    catalog: Catalog, term: PodAffinityTerm, namespace: str, labels: dict[str, str], split: bool
) -> tuple[selectors.Program, selectors.Program]:
    """Return two selectors over label sets: a term selects the pods of the first but those of the second.

    With `split`, the term's NotIn requirements go into the second. Otherwise that selects nothing.
    """
    tags = catalog.tags
    listed = term.namespaces or (() if term.namespace_selector else (namespace,))
    selector = with_label_keys(term.label_selector, labels, term.match_label_keys, term.mismatch_label_keys)
    of_namespaces = term.namespace_selector
    excluded: list[selectors.Program] = []
    if split:
        selector = _without_not_in(tags, selector, Space.LABEL, excluded)
        if not listed:
            of_namespaces = _without_not_in(tags, of_namespaces, Space.NAMESPACE_LABEL, excluded)
    chosen = selectors.label_selector(tags, of_namespaces, Space.NAMESPACE_LABEL)
    where = selectors.any_of([in_namespaces(tags, *listed), chosen])
    program = selectors.all_of([where, selectors.label_selector(tags, selector)])
    return program, selectors.all_of([program, selectors.any_of(excluded)]) if excluded else selectors.NOTHING


def _without_not_in(
    tags: Tags, selector: LabelSelector | None, space: Space, excluded: list[selectors.Program]
) -> LabelSelector | None:
    """Return a selector without its NotIn requirements, and add what each of them leaves out to a list."""
    if selector is None or not selector.match_expressions:
        return selector
    kept = []
    for each in selector.match_expressions:
        if each.operator == "NotIn":
            excluded.append(selectors.requirement(tags, LabelRequirement(each.key, "In", each.values), space))
        else:
            kept.append(each)
    return LabelSelector(selector.match_labels, tuple(kept))


def configure(s: State, catalog: Catalog, profiles: Sequence[Profile]) -> None:
    """Pack each profile's arguments."""
    rows = [
        (args.hard_pod_affinity_weight, args.ignore_preferred_terms_of_existing_pods)
        for args in (profile.inter_pod_affinity for profile in profiles)
    ]
    state(s).args = column(np.array(rows, AffinityArgs.dtype))


def resize(s: State, sizes: Sizes) -> Needs:
    """List the new terms by their pod selector, and size the state for all terms that bear on any one pod."""
    own = state(s)
    lists.group_rows(own.terms_by_selector, sizes.rows("pod_selectors"), s.tables.affinity_terms["selected"])
    own_terms = sizes.longest("shapes", "affinity_terms")
    selecting = sizes.most_matching(own.terms_by_selector)
    grow(own.affinity, "items", own_terms)
    grow(own.anti_affinity, "items", own_terms)
    grow(own.existing_anti_affinity, "items", selecting)
    grow(own, "repulsions", sizes.rows("label_sets"))
    grow(own, "scored", own_terms + selecting)
    return Needs(
        scratch_sets=own_terms + 3,
        domain_counts=2 * (own_terms + selecting),  # for the filter, and for its differences or the score
        class_inputs=2 * own_terms + 2,
        log_entries=own_terms + 1,
    )


def explain(cycle: CycleView) -> Explainer:
    """Name the domain that lacks a pod which this one needs, or the pods there that it cannot be with."""
    own = state(cycle.state)
    needed = _pods_by_domain(cycle, own.affinity, owners=False)
    repelled = _pods_by_domain(cycle, own.anti_affinity, owners=False)
    repelling = _pods_by_domain(cycle, own.existing_anti_affinity, owners=True)

    def near(slot: int, terms: list[_PodsByDomain]) -> Iterator[tuple[str, list[int]]]:
        for topology, pods in terms:
            yield (
                cycle.domain_name(topology, slot),
                pods.get(cycle.state.topologies.domain[topology, slot], []),
            )

    def details(slot: int, bits: int) -> list[Detail]:
        if bits & AFFINITY:
            return [
                Detail(f"no pod that it needs is in {domain}" if "=" in domain else f"has no label {domain}")
                for domain, pods in near(slot, needed)
                if not pods
            ]
        terms, verb = (repelled, "it repels") if bits & ANTI_AFFINITY else (repelling, "it is repelled by")
        return [
            Detail(f"{verb} {_pod_names(cycle, pods)} in {domain}", blocking_pods=tuple(pods))
            for domain, pods in near(slot, terms)
            if pods
        ]

    return details


def _pods_by_domain(cycle: CycleView, terms: CountedTerms, owners: bool) -> list[_PodsByDomain]:
    """Return, for each term, the placed pods that it selects, or with `owners` those that have it."""
    s = cycle.state
    added = []
    balances: dict[int, Ints] = defaultdict(lambda: np.zeros(len(cycle.placed), np.int64))  # by topology
    for term, selector, sign in terms.items[: terms.count][["term", "pod_selector", "sign"]].tolist():  # type: ignore[call-overload]
        topology = int(s.tables.affinity_terms["topology"][term])
        times = _times_owned(cycle, term) if owners else cycle.matched_by(selector)
        balances[topology] += sign * times
        if sign > 0:
            added.append((topology, times > 0))
        elif not owners:  # a pod's own terms are in order, each followed by its exceptions
            added[-1] = topology, added[-1][1] & ~times.astype(bool)
    found = []
    for topology, matched in added:
        counted = matched & (balances[topology] > 0)
        pods = defaultdict(list)
        for pod, host in zip(cycle.placed[counted].tolist(), cycle.hosts[counted].tolist(), strict=True):
            pods[s.topologies.domain[topology, host]].append(pod)
        pods.pop(NONE, None)
        found.append((topology, dict(pods)))
    return found


def _times_owned(cycle: CycleView, term: int) -> Ints:
    """Return how often each placed pod has a term in its spec."""
    tables = cycle.state.tables
    shapes, rows = expand(tables.shapes["affinity_terms"])
    by_shape = np.bincount(shapes[tables.ids[rows] == term], minlength=len(tables.shapes))
    return np.asarray(by_shape[tables.pods["shape"][cycle.placed]])


def _pod_names(cycle: CycleView, pods: list[int]) -> str:
    return cycle.catalog.pod_name(pods[0]) + (f" and {len(pods) - 1:,} more" if len(pods) > 1 else "")


def suggest(cycle: CycleView, sole: dict[int, list[Detail]]) -> Iterator[Suggestion]:
    """Suggest dropping the pod's required affinity, and its required anti-affinity."""
    affinity = cycle.rules.affinity
    if affinity.pod_affinity and affinity.pod_affinity.required:
        make_pod = partial(_without_terms, cycle, REQUIRED_AFFINITY, affinity_peers=NONE)
        yield Suggestion("drop its required pod affinity", Target.RULES, make_pod)
    if affinity.pod_anti_affinity and affinity.pod_anti_affinity.required:
        make_pod = partial(_without_terms, cycle, REQUIRED_ANTI_AFFINITY)
        yield Suggestion("drop its required pod anti-affinity", Target.RULES, make_pod)


def _without_terms(cycle: CycleView, kind: int, **fields: int) -> int:
    """Add a copy of the pod without its terms of one kind, and with other fields of its shape replaced."""
    catalog = cycle.catalog
    terms = catalog.ids.array[span_rows(cycle.shape["affinity_terms"])]
    kept = terms[catalog.affinity_terms.array["kind"][terms] != kind]
    return edited_shape(cycle, affinity_terms=catalog.ids.span_of(kept.tolist()), **fields)
