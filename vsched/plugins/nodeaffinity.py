"""NodeAffinity."""

from typing import NamedTuple

from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.objects.affinity import NodeAffinity
from vsched.objects.selectors import NodeSelectorTerm
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.nodeaffinity import ENFORCED, OWN

NAME = "NodeAffinity"
REASONS = {
    ENFORCED: "node(s) didn't match scheduler-enforced node affinity",
    OWN: "node(s) didn't match Pod's node affinity/selector",
}


class Packed(NamedTuple):
    selector: int
    names: int
    names_conflict: int
    preferred: int
    unsupported: str | None


_ANY_NODE = Packed(0, 0, NONE, 0, None)


def pack(catalog: Catalog, node_selector: dict[str, str], affinity: NodeAffinity | None) -> Packed:
    if not node_selector and affinity is None:
        return _ANY_NODE
    affinity = affinity or NodeAffinity()
    required = selectors.labelled(catalog.tags, node_selector)
    names = None
    if affinity.required is not None:
        terms = affinity.required.node_selector_terms or ()
        required.append(selectors.any_of(selectors.node_term(catalog.tags, term) for term in terms))
        names = _named_nodes(terms)
    preferred = [each for each in affinity.preferred or () if each.preference is not None]
    malformed = not all(each.preference is None or selectors.parses(each.preference) for each in preferred)
    return Packed(
        selector=catalog.selector(selectors.all_of(required)),
        names=catalog.selector(selectors.having(*map(catalog.tags.node, names))) if names else 0,
        names_conflict=catalog.text("pod affinity terms conflict") if names == set() else NONE,
        preferred=catalog.preferred_nodes.span(
            (catalog.selector(selectors.node_term(catalog.tags, each.preference)), each.weight)
            for each in preferred
        ),
        unsupported="kube-scheduler cannot parse its preferred node affinity" if malformed else None,
    )


def _named_nodes(terms: tuple[NodeSelectorTerm, ...]) -> set[str] | None:
    """The only nodes worth looking at, if every term names some."""
    names: set[str] = set()
    for term in terms:
        listed = [set(field.values or ()) for field in term.match_fields or () if field.operator == "In"]
        if not listed:
            return None
        names |= set.intersection(*listed)
    return names if terms else None
