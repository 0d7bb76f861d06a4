"""NodeAffinity: the pod's nodeSelector and node affinity, and the profile's addedAffinity."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from vsched.columns import selectors
from vsched.columns.arrays import column, grow, span_sizes
from vsched.columns.catalog import Catalog
from vsched.columns.matching import LabelMatcher
from vsched.config.profile import Profile
from vsched.errors import ConfigError
from vsched.objects.affinity import NodeAffinity
from vsched.objects.selectors import NodeRequirement, NodeSelectorTerm
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.requirements import describe_requirement
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched.plugins.helper.suggestions import Suggestion, Target, edited_shape
from vsched.plugins.protocol import PodRules
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.nodeaffinity import ENFORCED, OWN, AddedAffinity, state
from vsched_kernels.state import State

NAME = "NodeAffinity"
REASONS = {
    ENFORCED: "node(s) didn't match scheduler-enforced node affinity",
    OWN: "node(s) didn't match Pod's node affinity/selector",
}

_ANY_NODE = {"node_selector": 0, "node_names": 0, "names_conflict": NONE, "preferred_nodes": 0}
_MALFORMED = "kube-scheduler cannot parse its preferred node affinity"


def pack_shape(catalog: Catalog, pod: PodRules) -> dict[str, int]:
    """Pack the pod's nodeSelector and node affinity. One that upstream cannot parse makes it Unsupported."""
    affinity = pod.rules.affinity.node_affinity
    fields = _pack(catalog, pod.rules.node_selector, affinity)
    if _is_malformed(affinity) and not pod.rules.unsupported:
        return fields | {"unsupported": catalog.text(_MALFORMED)}
    return fields


def _pack(catalog: Catalog, node_selector: dict[str, str], affinity: NodeAffinity | None) -> dict[str, int]:
    """Return the fields of `Tables.shapes` for a nodeSelector and a node affinity."""
    if not node_selector and affinity is None:
        return _ANY_NODE
    affinity = affinity or NodeAffinity()
    required = selectors.having_each(catalog.tags, node_selector)
    names = None
    if affinity.required is not None:
        required.append(selectors.node_selector(catalog.tags, affinity.required))
        names = _named_nodes(affinity.required.node_selector_terms or ())
    return {
        "node_selector": catalog.selector(selectors.all_of(required)),
        "node_names": catalog.selector(selectors.having(*map(catalog.tags.node, names))) if names else 0,
        "names_conflict": catalog.text("pod affinity terms conflict") if names == set() else NONE,
        "preferred_nodes": catalog.preferred_nodes.span(
            (catalog.selector(selectors.node_term(catalog.tags, each.preference)), each.weight)
            for each in affinity.preferred or ()
            if each.preference is not None
        ),
    }


def _is_malformed(affinity: NodeAffinity | None) -> bool:
    """Return whether a preferred term is one that the API server accepts and kube-scheduler cannot parse."""
    preferred = affinity.preferred if affinity else None
    return any(
        each.preference is not None and not selectors.parses(each.preference) for each in preferred or ()
    )


def _named_nodes(terms: tuple[NodeSelectorTerm, ...]) -> set[str] | None:
    """Return the only nodes that can match, if every term names some by matchFields. Otherwise None."""
    names: set[str] = set()
    for term in terms:
        listed = [set(field.values or ()) for field in term.match_fields or () if field.operator == "In"]
        if not listed:
            return None
        names |= set.intersection(*listed)
    return names if terms else None


def configure(s: State, catalog: Catalog, profiles: Sequence[Profile]) -> None:
    """Pack each profile's addedAffinity."""
    rows = []
    for profile in profiles:
        if _is_malformed(profile.added_affinity):
            raise ConfigError(f"profile {profile.scheduler_name}: addedAffinity: {_MALFORMED}")
        packed = _pack(catalog, {}, profile.added_affinity)
        rows.append((packed["node_selector"], packed["preferred_nodes"]))
    state(s).added = column(np.array(rows, AddedAffinity.dtype))


def resize(s: State, sizes: Sizes) -> Needs:
    """Size the state for the preferred terms of any pod and any profile."""
    own = state(s)
    preferred = sizes.longest("shapes", "preferred_nodes") + int(span_sizes(own.added["preferred"]).max())
    grow(own.preferred, "items", preferred)
    return Needs(cached_sets=3 + preferred, class_inputs=2 + preferred)


def explain(cycle: CycleView) -> Explainer:
    """Name the requirements that the node does not meet, each with the label that the node has."""
    labels = {slot: cycle.node_labels(slot) for slot in cycle.slots}
    nodes = LabelMatcher(list(labels.values()), map(cycle.node_name, cycle.slots))

    @functools.cache
    def matching(term: NodeSelectorTerm) -> set[int]:
        return {cycle.slots[at] for at in nodes.select(selectors.node_term(nodes.tags, term))}

    def unmet(slot: int, term: NodeSelectorTerm) -> list[str]:
        texts = []
        for wanted in term.match_expressions or ():
            if slot not in matching(NodeSelectorTerm((wanted,))):
                texts.append(
                    f"{describe_requirement(wanted)} (has {labels[slot].get(wanted.key, 'no such label')})"
                )
        for wanted in term.match_fields or ():
            if slot not in matching(NodeSelectorTerm(match_fields=(wanted,))):
                texts.append(describe_requirement(wanted))
        return texts

    def details(slot: int, bits: int) -> list[Detail]:
        if bits & ENFORCED:
            node_selector, affinity = {}, cycle.profile.added_affinity
        else:
            node_selector, affinity = cycle.rules.node_selector, cycle.rules.affinity.node_affinity
        as_term = NodeSelectorTerm(tuple(NodeRequirement(k, "In", (v,)) for k, v in node_selector.items()))
        texts = unmet(slot, as_term)
        if affinity and affinity.required:
            alternatives = [
                " and ".join(unmet(slot, term))
                if term.match_expressions or term.match_fields
                else "an empty term"
                for term in affinity.required.node_selector_terms or (NodeSelectorTerm(),)
            ]
            # A node needs to match only one of the terms.
            if all(alternatives):
                texts.append(", or ".join(alternatives))
        return [Detail(f"needs {text}") for text in texts]

    return details


def suggest(cycle: CycleView, sole: dict[int, list[Detail]]) -> Iterator[Suggestion]:
    """Suggest dropping each label of the nodeSelector, and the required node affinity."""
    node_selector = cycle.rules.node_selector
    affinity = cycle.rules.affinity.node_affinity
    for key, value in node_selector.items():
        if key in cycle.imposed.labels:
            continue
        others = {other: node_selector[other] for other in node_selector if other != key}
        make_pod = functools.partial(_selecting, cycle, others, affinity)
        yield Suggestion(f"drop {key}={value} from its nodeSelector", Target.RULES, make_pod)
    if affinity and affinity.required and not cycle.imposed.node:
        make_pod = functools.partial(_selecting, cycle, node_selector, replace(affinity, required=None))
        yield Suggestion("drop its required node affinity", Target.RULES, make_pod)


def _selecting(cycle: CycleView, node_selector: dict[str, str], affinity: NodeAffinity | None) -> int:
    """Add a copy of the pod with another nodeSelector and node affinity."""
    return edited_shape(cycle, **_pack(cycle.catalog, node_selector, affinity))
