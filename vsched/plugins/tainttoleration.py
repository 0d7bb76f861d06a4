"""TaintToleration: NoSchedule and NoExecute taints filter, and PreferNoSchedule taints lower the score."""

from collections.abc import Iterator
from functools import partial

from vsched.columns.arrays import grow
from vsched.columns.catalog import EFFECTS, Catalog
from vsched.columns.tags import Space
from vsched.objects.node import Taint
from vsched.objects.pod import Toleration
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched.plugins.helper.suggestions import MOST_OF_ONE_SORT, Suggestion, Target, edited_shape
from vsched.plugins.protocol import PodRules
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.tainttoleration import UNTOLERATED_TAINT, state
from vsched_kernels.state import State

NAME = "TaintToleration"
REASONS = {UNTOLERATED_TAINT: "node(s) had untolerated taint(s)"}


def pack_shape(catalog: Catalog, pod: PodRules) -> dict[str, int]:
    """Pack the pod's tolerations."""
    return {"tolerations": _pack_tolerations(catalog, pod.rules.tolerations)}


def _pack_tolerations(catalog: Catalog, tolerations: tuple[Toleration, ...]) -> int:
    """Return a span of `Tables.tolerations`. They are sorted, so that equal sets get one span."""
    rows = {
        (
            catalog.tags.of(Space.WORD, each.key) if each.key else NONE,
            NONE if each.operator == "Exists" else catalog.tags.of(Space.WORD, each.value or ""),
            EFFECTS[each.effect] if each.effect else NONE,
        )
        for each in tolerations
    }
    return catalog.tolerations.span(sorted(rows))


def resize(s: State, sizes: Sizes) -> Needs:
    """Size the state for a node set for each binary digit of a node's count of soft taints."""
    digits = sizes.rows("taints").bit_length()
    grow(state(s).soft_taint_digits, "items", digits)
    grow(state(s), "soft_taint_counts", sizes.nodes)
    return Needs(cached_sets=1 + digits, class_inputs=1 + digits)


def explain(cycle: CycleView) -> Explainer:
    """Name each of the node's hard taints that the pod does not tolerate."""
    tags = cycle.catalog.taints.array["tag"].tolist()
    untolerated = {
        tag: taint
        for tag, taint in zip(tags, cycle.catalog.taint_names.values, strict=True)
        if taint.effect != "PreferNoSchedule"
        and not any(toleration.tolerates(taint) for toleration in cycle.rules.tolerations)
    }
    return lambda slot, bits: [
        Detail(f"does not tolerate {untolerated[tag]}", untolerated[tag])
        for tag in cycle.node_tags(slot)
        if tag in untolerated
    ]


def suggest(cycle: CycleView, sole: dict[int, Detail]) -> Iterator[Suggestion]:
    """Suggest tolerating a taint that is all that keeps the pod off some node."""
    taints = dict.fromkeys(detail.subject for detail in sole.values() if detail.subject)
    for taint in list(taints)[:MOST_OF_ONE_SORT]:
        yield Suggestion(f"tolerate {taint}", Target.RULES, partial(_tolerating, cycle, taint))


def _tolerating(cycle: CycleView, taint: Taint) -> int:
    """Add a copy of the pod that also tolerates a taint."""
    tolerations = *cycle.rules.tolerations, Toleration(taint.key, "Equal", taint.value, taint.effect)
    return edited_shape(cycle, tolerations=_pack_tolerations(cycle.catalog, tolerations))
