"""Packs what pods request and what nodes can allocate."""

import itertools

import numpy as np

from vsched.columns.bulk import encoded_rows
from vsched.columns.catalog import Catalog
from vsched.columns.tags import DENSE_RESOURCES
from vsched.objects.fields import FieldError, amounts
from vsched.objects.node import NodeStatus
from vsched.objects.quantity import ResourceList, native, native_amounts, units
from vsched.objects.requests import Amounts, Demands, is_scalar, largest_totals
from vsched_kernels.columns.tables import NONE, Requests

# The most that a node may have of a resource: 64 PiB. A hundred times this fits an int64, as scores need.
MOST_ALLOCATABLE = 2**56
# A larger request fits no node either, so it is cut down to this.
_TOO_MUCH = MOST_ALLOCATABLE + 1
_DENSE = frozenset(DENSE_RESOURCES)


def pack_requests(catalog: Catalog, demands: list[Demands], uncounted: set[str]) -> int:
    """Return the row of `Tables.requests` for a pod's demands: one form, or several during a resize.

    Each requested name that kube-scheduler does not take for a resource is added to `uncounted`.
    """
    real, placed, scored = largest_totals(demands, catalog.features)
    scalars = 0
    if not _DENSE.issuperset(real):
        scalars = _pack_scalars(catalog, real, scored)
        uncounted.update(name for name in real.keys() - _DENSE if not is_scalar(name))
    # The three totals are mostly one object, which is then converted only once.
    real_pair = _cpu_and_memory(real)
    nonzero_pair = real_pair if placed is real else _cpu_and_memory(placed)
    scored_pair = nonzero_pair if scored is placed else _cpu_and_memory(scored)
    storage = _capped_units(real, "ephemeral-storage") if "ephemeral-storage" in real else 0
    return catalog.requests.intern(*real_pair, storage, *nonzero_pair, *scored_pair, scalars)


def pack_simple_requests(catalog: Catalog, requests: list[ResourceList | None]) -> list[int]:
    """Return the row of `Tables.requests` for each pod that requests just CPU and memory, in bulk.

    Any other pod gets NONE, and is left to `pack_requests`. So are all, if an amount is invalid or too large.
    """
    simple = [each for each in requests if each and len(each) == 2 and "cpu" in each and "memory" in each]
    try:
        cpu = native_amounts("cpu", [each["cpu"] for each in simple])
        memory = native_amounts("memory", [each["memory"] for each in simple])
    except (ValueError, OverflowError):
        return [NONE] * len(requests)
    if not simple or max(cpu.max(), memory.max()) > _TOO_MUCH:
        return [NONE] * len(requests)
    # The real, non-zero and scored requests are all the same, with no ephemeral storage and no scalars.
    packed = np.zeros(len(simple), Requests.dtype)
    packed["cpu"] = packed["nonzero_cpu"] = packed["scored_cpu"] = cpu
    packed["memory"] = packed["nonzero_memory"] = packed["scored_memory"] = memory
    rows = catalog.requests.intern_all(encoded_rows(packed))
    if len(simple) == len(requests):
        return rows
    row_by_id = dict(zip(map(id, simple), rows, strict=True))
    return list(map(row_by_id.get, map(id, requests), itertools.repeat(NONE)))


def _cpu_and_memory(requests: Amounts) -> tuple[int, int]:
    """Return millicores and bytes, each capped. This is hot, and comparing is quicker than calling `min`."""
    cpu = requests.get("cpu", 0)
    memory = units(requests.get("memory", 0))
    return (cpu if cpu < _TOO_MUCH else _TOO_MUCH), (memory if memory < _TOO_MUCH else _TOO_MUCH)


def _capped_units(requests: Amounts, name: str) -> int:
    return min(units(requests.get(name, 0)), _TOO_MUCH)


def _pack_scalars(catalog: Catalog, real: Amounts, scored: Amounts) -> int:
    """Return the span of `Tables.scalar_requests` for a pod."""
    names = sorted(filter(is_scalar, real))
    return catalog.scalar_requests.span(
        (catalog.tags.resource(name), _capped_units(real, name), _capped_units(scored, name))
        for name in names
    )


def pack_allocatable(catalog: Catalog, status: NodeStatus) -> tuple[int | bytes, ...]:
    """Return a node's amount of each dense resource, and then its scalars as encoded rows of `amounts`."""
    path = "status.allocatable" if status.allocatable else "status.capacity"
    parsed = amounts(status.allocatable or status.capacity, path)
    allocatable = {name: native(name, amount) for name, amount in parsed.items()}
    for name, amount in allocatable.items():
        if amount > MOST_ALLOCATABLE:
            raise FieldError(f"{path}.{name}", "too large; the limit is 64Pi")
    scalars = [(catalog.tags.resource(name), allocatable[name]) for name in allocatable if is_scalar(name)]
    encoded = b"".join([catalog.amounts.encode(*row) for row in sorted(scalars)])
    return *(allocatable.get(name, 0) for name in DENSE_RESOURCES), encoded
