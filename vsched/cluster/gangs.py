"""Gangs. They need no configuration: a pod that names a PodGroup is scheduled with its group."""

from vsched.columns.catalog import Catalog
from vsched.objects.fields import FieldError, amounts
from vsched.objects.gangs import PodGroup
from vsched.objects.quantity import native
from vsched.objects.store import Key, Store
from vsched_kernels.columns.tables import LARGEST, NONE


def pack_gang(catalog: Catalog, store: Store, key: Key) -> tuple[int, str | None]:
    """A row of `Tables.gangs`, brought up to date, and why its pods are Unsupported if they are."""
    group, row = store[PodGroup].get(key), catalog.gang_names(key)
    values = NONE, 0
    if group:
        try:
            wanted = amounts(group.spec.min_resources, "spec.minResources")
        except FieldError as error:
            raise store.invalid(PodGroup, key, error) from None
        # Volcano also lists quota names, such as count/pods and requests.cpu, which no node has.
        known = {
            name: amount
            for name, amount in wanted.items()
            if not name.startswith(("count/", "requests.", "limits."))
        }
        rows = [
            (catalog.tags.resource(name), min(native(name, amount), LARGEST))
            for name, amount in known.items()
        ]
        values = group.spec.min_member or 0, catalog.amounts.span(sorted(rows))
    if row == catalog.gangs.count:
        catalog.gangs.add(*values)
    elif catalog.gangs.array[row].tolist() != values:
        catalog.gangs.array[row] = values
    field = group and group.unmodelled
    return row, f"its PodGroup has {field}, which vsched does not model" if field else None
