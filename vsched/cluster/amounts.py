"""Packs what pods request and what nodes can allocate."""

import itertools
import operator

from vsched.columns.catalog import Catalog
from vsched.columns.tags import DENSE_RESOURCES
from vsched.objects.fields import FieldError, amounts
from vsched.objects.node import NodeStatus
from vsched.objects.quantity import ResourceList, millis, native, units, wholes
from vsched.objects.requests import Amounts, Demands, is_scalar, totals
from vsched_kernels.columns.tables import MOST_SCALARS, NONE

# A hundred times this fits an int64, as the scores need. It is 64 PiB.
MOST_ALLOCATABLE = 2**56
# A larger request fits no node either, so it is cut down to this.
_TOO_MUCH = MOST_ALLOCATABLE + 1
_cpu, _memory = operator.itemgetter("cpu"), operator.itemgetter("memory")
_DENSE = frozenset(DENSE_RESOURCES)


def pack_requests(catalog: Catalog, demands: Demands, uncounted: set[str]) -> int:
    """Adds to `uncounted` the requested names that are no resource to kube-scheduler."""
    real, placed, scored = totals(demands)
    scalars = 0
    if not _DENSE.issuperset(real):
        scalars = _pack_scalars(catalog, real, scored)
        uncounted.update(name for name in real.keys() - _DENSE if not is_scalar(name))
    own = _cpu_and_memory(real)
    nonzero = own if placed is real else _cpu_and_memory(placed)
    storage = min(units(real["ephemeral-storage"]), _TOO_MUCH) if "ephemeral-storage" in real else 0
    return catalog.requests.intern(
        *own, storage, *nonzero, *(nonzero if scored is placed else _cpu_and_memory(scored)), scalars
    )


def pack_simple_requests(catalog: Catalog, requests: list[ResourceList | None]) -> list[int]:
    """The same, faster, for many pods that ask for just CPU and memory. NONE for any other."""
    plain = [each for each in requests if each and len(each) == 2 and "cpu" in each and "memory" in each]
    try:
        cpu, memory = list(map(millis, map(_cpu, plain))), list(map(wholes, map(_memory, plain)))
    except ValueError:
        return [NONE] * len(requests)
    if not plain or max(max(cpu), max(memory)) > _TOO_MUCH:
        return [NONE] * len(requests)
    none = itertools.repeat(0)
    rows = catalog.requests.intern_all(
        list(map(catalog.requests.encode, cpu, memory, none, cpu, memory, cpu, memory, none))
    )
    if len(plain) == len(requests):
        return rows
    by_identity = dict(zip(map(id, plain), rows, strict=True))
    return list(map(by_identity.get, map(id, requests), itertools.repeat(NONE)))


def _cpu_and_memory(requests: Amounts) -> tuple[int, int]:
    cpu, memory = requests.get("cpu", 0), units(requests.get("memory", 0))
    return cpu if cpu < _TOO_MUCH else _TOO_MUCH, memory if memory < _TOO_MUCH else _TOO_MUCH


def _pack_scalars(catalog: Catalog, real: Amounts, scored: Amounts) -> int:
    names = sorted(filter(is_scalar, real))
    if len(names) > MOST_SCALARS:
        raise FieldError(
            "spec.containers", f"requests {len(names)} extended resources; the limit is {MOST_SCALARS}"
        )
    return catalog.scalar_requests.span(
        (catalog.tags.resource(name), *(min(units(each.get(name, 0)), _TOO_MUCH) for each in (real, scored)))
        for name in names
    )


def pack_allocatable(catalog: Catalog, status: NodeStatus) -> tuple[int | bytes, ...]:
    """Each dense resource, and then the others as encoded rows of `Tables.amounts`."""
    path = "status.allocatable" if status.allocatable else "status.capacity"
    allocatable = amounts(status.allocatable or status.capacity, path)
    held = {name: native(name, amount) for name, amount in allocatable.items()}
    for name, amount in held.items():
        if amount > MOST_ALLOCATABLE:
            raise FieldError(f"{path}.{name}", "too large; the limit is 64Pi")
    scalars = sorted((catalog.tags.resource(name), held[name]) for name in held if is_scalar(name))
    encoded = b"".join([catalog.amounts.encode(*row) for row in scalars])
    return *(held.get(name, 0) for name in DENSE_RESOURCES), encoded
