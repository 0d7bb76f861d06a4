"""InterPodAffinity."""

from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import in_namespaces
from vsched.columns.tags import Space
from vsched.objects.affinity import Affinity, PodAffinityTerm
from vsched.objects.rules import with_label_keys
from vsched_kernels.columns.tables import NONE, PREFERRED, REQUIRED_AFFINITY, REQUIRED_ANTI_AFFINITY
from vsched_kernels.plugins.interpodaffinity import AFFINITY, ANTI_AFFINITY, EXISTING_ANTI_AFFINITY

NAME = "InterPodAffinity"
REASONS = {
    AFFINITY: "node(s) didn't match pod affinity rules",
    ANTI_AFFINITY: "node(s) didn't match pod anti-affinity rules",
    EXISTING_ANTI_AFFINITY: "node(s) didn't satisfy existing pods anti-affinity rules",
}


def pack(catalog: Catalog, affinity: Affinity, namespace: str, labels: dict[str, str]) -> tuple[int, int]:
    """A span of the pod's terms, and the counter of the pods that match all its required affinity terms.

    `labels` are for matchLabelKeys. Pass none for a stored pod: the API server has merged them already.
    """
    terms, peers = [], []
    for side, kind, sign in (
        (affinity.pod_affinity, REQUIRED_AFFINITY, 1),
        (affinity.pod_anti_affinity, REQUIRED_ANTI_AFFINITY, -1),
    ):
        if side is None:
            continue
        weighted = [(kind, 0, term) for term in side.required or ()]
        weighted += [(PREFERRED, sign * each.weight, each.pod_affinity_term) for each in side.preferred or ()]
        for term_kind, weight, term in weighted:
            program = _selected(catalog, term, namespace, labels)
            row = term_kind, weight, catalog.topology(term.topology_key), catalog.counter(program)
            terms.append(catalog.terms.intern(*row, catalog.named_counter("term", *row)))
            if term_kind == REQUIRED_AFFINITY:
                peers.append(program)
    return catalog.ids.span_of(terms), catalog.counter(selectors.all_of(peers)) if peers else NONE


def _selected(
    catalog: Catalog, term: PodAffinityTerm, namespace: str, labels: dict[str, str]
) -> selectors.Program:
    tags = catalog.tags
    listed = term.namespaces or (() if term.namespace_selector else (namespace,))
    chosen = selectors.label_selector(tags, term.namespace_selector, Space.NAMESPACE_LABEL)
    selector = with_label_keys(term.label_selector, labels, term.match_label_keys, term.mismatch_label_keys)
    where = selectors.any_of([in_namespaces(tags, *listed), chosen])
    return selectors.all_of([where, selectors.label_selector(tags, selector)])
