"""TaintToleration."""

from vsched.columns.catalog import EFFECTS, Catalog
from vsched.columns.tags import Space
from vsched.objects.pod import Toleration
from vsched_kernels.columns.tables import NONE

NAME = "TaintToleration"
REASONS = {1: "node(s) had untolerated taint(s)"}


def pack(catalog: Catalog, tolerations: tuple[Toleration, ...]) -> int:
    rows = {
        (
            catalog.tags.of(Space.WORD, each.key) if each.key else NONE,
            NONE if each.operator == "Exists" else catalog.tags.of(Space.WORD, each.value or ""),
            EFFECTS[each.effect] if each.effect else NONE,
        )
        for each in tolerations
    }
    return catalog.tolerations.span(sorted(rows))
