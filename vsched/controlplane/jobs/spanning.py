"""Divides a job that gives only its total of processors or GPUs into pods that fit on nodes."""

import math
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from vsched.objects.node import Node
from vsched.objects.pod import Pod
from vsched.objects.quantity import millis
from vsched.objects.store import Store


def fewest_members(store: Store, resource: str, totals: Iterable[int]) -> dict[int, int]:
    """Return, for each total, the fewest equal whole parts of it that the nodes can hold all at once.

    Where the nodes cannot hold it in any way, the parts are the fewest of which one fits on some node.
    """
    sizes = _node_sizes(store, resource)
    found = {}
    for total in totals:
        parts = [part for part in _divisors(total) if part <= max(sizes, default=0)]
        fitting = (
            part
            for part in parts
            if sum(size // part * nodes for size, nodes in sizes.items()) * part >= total
        )
        found[total] = total // next(fitting, parts[0]) if parts else 1
    return found


def with_request(pod: Pod, resource: str, amount: int) -> Pod:
    """Return a table's template, whose one container also requests this much of a resource."""
    (container,) = pod.spec.containers or ()
    if not amount or container.resources is None:
        return pod
    requests = (container.resources.requests or {}) | {resource: str(amount)}
    container = replace(container, resources=replace(container.resources, requests=requests))
    return replace(pod, spec=replace(pod.spec, containers=(container,)))


def _node_sizes(store: Store, resource: str) -> Counter[int]:
    """Count the nodes that are not cordoned, by how many whole units of a resource they can allocate."""
    sizes: Counter[int] = Counter()
    for node in store[Node].values():
        if node.status and not (node.spec and node.spec.unschedulable):
            amounts = node.status.allocatable or node.status.capacity or {}
            sizes[millis(amounts.get(resource) or 0) // 1000] += 1
    return sizes


def _divisors(number: int) -> list[int]:
    """Return the divisors of a number, largest first. 0 has none."""
    small = [each for each in range(1, math.isqrt(number) + 1) if not number % each]
    return sorted({*small, *(number // each for each in small)}, reverse=True)
