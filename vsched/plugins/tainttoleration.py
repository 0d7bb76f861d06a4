"""TaintToleration: NoSchedule and NoExecute taints filter, and PreferNoSchedule taints lower the score."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from vsched.columns.arrays import grow
from vsched.columns.catalog import EFFECTS, Catalog
from vsched.columns.tags import Space
from vsched.objects.node import CORDON_TAINT, Taint, decimal
from vsched.objects.pod import Toleration
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched.plugins.helper.suggestions import (
    MOST_OF_ONE_SORT,
    Suggestion,
    Target,
    edited_node,
    edited_pod,
    edited_shape,
)
from vsched.plugins.protocol import PodRules
from vsched_kernels.columns import lists
from vsched_kernels.columns.tables import GREATER, LESS, NONE
from vsched_kernels.plugins.tainttoleration import TAINT_SHIFT, UNTOLERATED_TAINT, state
from vsched_kernels.state import State

NAME = "TaintToleration"
REASONS = {UNTOLERATED_TAINT: "node(s) had untolerated taint(s)"}
_COMPARISONS: dict[str | None, int] = {"Gt": GREATER, "Lt": LESS}

# Controllers keep the taints with these keys on a node while it is unfit, and put back one that is removed.
# A pod that tolerates one would not run there, or not for long. Each has what makes it go away, if anything.
_MANAGED_TAINTS = {
    "node.kubernetes.io/not-ready": "make {node} Ready again",
    "node.kubernetes.io/unreachable": "make {node} Ready again",
    "node.kubernetes.io/memory-pressure": "relieve the memory pressure on {node}",
    "node.kubernetes.io/disk-pressure": "relieve the disk pressure on {node}",
    "node.kubernetes.io/pid-pressure": "relieve the PID pressure on {node}",
    "node.kubernetes.io/network-unavailable": "repair the network of {node}",
    "node.cloudprovider.kubernetes.io/uninitialized": "let {node} finish starting",
    "karpenter.sh/unregistered": "let {node} finish starting",
    CORDON_TAINT.key: None,
    "node.kubernetes.io/out-of-service": None,
    "node.cloudprovider.kubernetes.io/shutdown": None,
    "ToBeDeletedByClusterAutoscaler": None,
    "karpenter.sh/disrupted": None,
    "karpenter.sh/disruption": None,
    "cloud.google.com/impending-node-termination": None,
}
# Network and storage drivers name their start-up taints so, as in node.cilium.io/agent-not-ready.
_START_UP_SUFFIX = "/agent-not-ready"


def pack_shape(catalog: Catalog, pod: PodRules) -> dict[str, int]:
    """Pack the pod's tolerations."""
    return {"tolerations": _pack_tolerations(catalog, pod.rules.tolerations)}


def _pack_tolerations(catalog: Catalog, tolerations: tuple[Toleration, ...]) -> int:
    """Return a span of `Tables.tolerations`. They are sorted, so that equal sets get one span."""
    rows = set()
    for each in tolerations:
        comparison = _COMPARISONS.get(each.operator, NONE)
        number = 0 if comparison == NONE else decimal(each.value)
        if number is None:  # it compares with what is no integer, and so tolerates nothing
            continue
        any_value = each.operator == "Exists" or comparison != NONE
        key = catalog.tags.of(Space.WORD, each.key) if each.key else NONE
        value = NONE if any_value else catalog.tags.of(Space.WORD, each.value or "")
        rows.add((key, value, EFFECTS[each.effect] if each.effect else NONE, comparison, number))
    return catalog.tolerations.span(sorted(rows))


def resize(s: State, sizes: Sizes) -> Needs:
    """Size the state for a node set for each binary digit of a node's count of soft taints.

    Where messages name a taint, the digits of its row take as many sets again.
    """
    own, taints = state(s), s.tables.taints
    digits = len(taints).bit_length()
    own.soft.soft = True
    for counts in (own.hard, own.soft):
        grow(counts, "digits untolerated", digits, sizes.node_words)
    grow(own.soft_taint_digits, "items", digits)
    grow(own, "by_node", sizes.nodes)
    grow(own.index, "tolerated", len(taints))
    grow(own.index, "by_tag", sizes.rows("tags"), fill=NONE)
    own.index.by_tag[taints["tag"]] = np.arange(len(taints))
    lists.group_rows(own.index.by_key, sizes.rows("tags"), taints["key"])
    lists.group_rows(own.index.by_value, sizes.rows("tags"), taints["value"])
    sets = 1 + digits * (2 if sizes.catalog.features.names_untolerated_taint else 1)
    return Needs(cached_sets=sets, class_inputs=sets)


def word_reasons(catalog: Catalog, bits: int, scalar_requests: int) -> list[str] | None:
    """Name the node's first untolerated taint, in the releases that do."""
    if not catalog.features.names_untolerated_taint:
        return None
    taint = catalog.taint_names.values[bits >> TAINT_SHIFT]
    return [f"node(s) had untolerated taint {{{taint.key}: {taint.value or ''}}}"]


def explain(cycle: CycleView) -> Explainer:
    """Name each of the node's hard taints that the pod does not tolerate."""
    tags = cycle.catalog.taints.array["tag"].tolist()
    untolerated = {
        tag: taint
        for tag, taint in zip(tags, cycle.catalog.taint_names.values, strict=True)
        if taint.effect != "PreferNoSchedule"
        and not any(toleration.tolerates(taint) for toleration in cycle.rules.tolerations)
    }

    def details(slot: int, bits: int) -> list[Detail]:
        is_cordoned = bool(cycle.state.tables.nodes["unschedulable"][cycle.state.nodes.row[slot]])
        taints = [untolerated[tag] for tag in cycle.node_tags(slot) if tag in untolerated]
        return [
            Detail(
                f"does not tolerate {taint}",
                taint,
                cause=f"taint {taint.key}",
                implied=is_cordoned and taint.key == CORDON_TAINT.key,
            )
            for taint in taints
        ]

    return details


def suggest(cycle: CycleView, sole: dict[int, list[Detail]]) -> Iterator[Suggestion]:
    """Suggest tolerating the taints that alone keep the pod off a node, or mending a node that is unfit."""
    tolerable: dict[tuple[Taint, ...], None] = {}  # an ordered set
    unfit = []
    for slot, details in sole.items():
        taints = tuple(detail.subject for detail in details if detail.subject)
        if taints and not any(map(_is_managed, taints)):
            tolerable[taints] = None
        elif taints and all(map(_remedy, taints)):
            unfit.append((slot, taints))
    for taints in list(tolerable)[:MOST_OF_ONE_SORT]:
        description = f"tolerate {' and '.join(map(str, taints))}"
        yield Suggestion(description, Target.RULES, partial(_tolerating, cycle, taints))
    for slot, taints in unfit[:MOST_OF_ONE_SORT]:
        remedies = " and ".join(dict.fromkeys(filter(None, map(_remedy, taints))))
        description = remedies.format(node=cycle.node_name(slot))
        mended = edited_node(cycle, slot, taints)
        yield Suggestion(description, Target.CLUSTER, partial(edited_pod, cycle), new_node=mended)


def _is_managed(taint: Taint) -> bool:
    return taint.key in _MANAGED_TAINTS or taint.key.endswith(_START_UP_SUFFIX)


def _remedy(taint: Taint) -> str | None:
    """Return what makes a controller take a taint off, with {node} for the node's name, or None."""
    return (
        "let {node} finish starting"
        if taint.key.endswith(_START_UP_SUFFIX)
        else _MANAGED_TAINTS.get(taint.key)
    )


def _tolerating(cycle: CycleView, taints: tuple[Taint, ...]) -> int:
    """Add a copy of the pod that also tolerates some taints."""
    added = (Toleration(taint.key, "Equal", taint.value, taint.effect) for taint in taints)
    return edited_shape(
        cycle, tolerations=_pack_tolerations(cycle.catalog, (*cycle.rules.tolerations, *added))
    )
