"""Packs a pod's rules into a shape."""

from vsched.columns.catalog import Catalog
from vsched.objects.rules import Rules
from vsched.plugins import interpodaffinity, nodeaffinity, podtopologyspread, tainttoleration


def pack_shape(
    catalog: Catalog, rules: Rules, namespace: str, labels: dict[str, str], needs_admission: bool
) -> int:
    """A row of `Tables.shapes`. Of the labels, only those in `rules.label_keys` matter."""
    nodes = nodeaffinity.pack(catalog, rules.node_selector, rules.affinity.node_affinity)
    terms, peers = interpodaffinity.pack(
        catalog, rules.affinity, namespace, labels if needs_admission else {}
    )
    row = catalog.shapes.values(
        scheduler=catalog.schedulers(rules.scheduler_name),
        priority=rules.priority,
        may_preempt=rules.may_preempt,
        gated=rules.gated,
        unsupported=catalog.text(rules.unsupported or nodes.unsupported),
        rejected=catalog.text(rules.rejection),
        tolerations=tainttoleration.pack(catalog, rules.tolerations),
        node_selector=nodes.selector,
        node_names=nodes.names,
        names_conflict=nodes.names_conflict,
        preferred_nodes=nodes.preferred,
        spread=podtopologyspread.pack(catalog, rules.spread, namespace, labels),
        terms=terms,
        affinity_peers=peers,
    )
    shape = catalog.shapes.intern(*row)
    if shape == len(catalog.shape_rules):
        catalog.shape_rules.append(rules)
    return shape
