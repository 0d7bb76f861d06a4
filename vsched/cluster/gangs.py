"""Packs PodGroups. A pod that names one is scheduled with its gang, which needs no configuration."""

from vsched.columns.catalog import Catalog
from vsched.objects.fields import FieldError, amounts
from vsched.objects.gangs import PodGroup
from vsched.objects.quantity import native
from vsched.objects.store import Key, Store
from vsched_kernels.columns.tables import LARGEST, NONE

# Volcano also lists quota names in minResources, such as count/pods and requests.cpu, which no node has.
_QUOTA_PREFIXES = ("count/", "requests.", "limits.")


def pack_gang(catalog: Catalog, store: Store, key: Key) -> tuple[int, str | None]:
    """Add or rewrite a PodGroup's row of `Tables.gangs`, whether or not the store has the PodGroup.

    Return the row, and the reason why the gang's pods are Unsupported, if they are.
    """
    group = store[PodGroup].get(key)
    row = catalog.gang_names(key)
    values = NONE, 0
    if group:
        try:
            values = group.spec.min_member or 0, _pack_min_resources(catalog, group)
        except FieldError as error:
            raise store.invalid(PodGroup, key, error) from None
    if row == catalog.gangs.count:
        catalog.gangs.add(*values)
    elif catalog.gangs.array[row].tolist() != values:
        catalog.gangs.array[row] = values
    if group and (field := group.unmodelled):
        return row, f"its PodGroup has {field}, which vsched does not model"
    return row, None


def _pack_min_resources(catalog: Catalog, group: PodGroup) -> int:
    """Return the span of `Tables.amounts` for a PodGroup's minResources."""
    rows = [
        (catalog.tags.resource(name), min(native(name, amount), LARGEST))
        for name, amount in amounts(group.spec.min_resources, "spec.minResources").items()
        if not name.startswith(_QUOTA_PREFIXES)
    ]
    return catalog.amounts.span(sorted(rows))
