"""Divides a job that gives only its total of processors or GPUs into pods that fit on nodes."""

import math
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from vsched.controlplane.admission import Admission
from vsched.controlplane.jobs.templates import Templates
from vsched.objects.node import Node
from vsched.objects.owners import DaemonSet, Template
from vsched.objects.pod import Pod
from vsched.objects.quantity import millis
from vsched.objects.store import Store


def fewest_members(store: Store, resource: str, totals: Iterable[int]) -> dict[int, int]:
    """Return, for each total, the fewest equal whole parts of it that the empty nodes hold, or else 1."""
    rooms = _rooms(store, resource)

    def fit(total: int, count: int) -> bool:
        return (
            sum(min(room // (total // count), pods) * nodes for (room, pods), nodes in rooms.items()) >= count
        )

    return {total: next((count for count in _divisors(total) if fit(total, count)), 1) for total in totals}


def with_request(pod: Pod, resource: str, amount: int) -> Pod:
    """Return a table's template, whose one container also requests this much of a resource."""
    (container,) = pod.spec.containers or ()
    if not amount or container.resources is None:
        return pod
    requests = (container.resources.requests or {}) | {resource: str(amount)}
    container = replace(container, resources=replace(container.resources, requests=requests))
    return replace(pod, spec=replace(pod.spec, containers=(container,)))


def _rooms(store: Store, resource: str) -> Counter[tuple[int, int]]:
    """Count the nodes that are not cordoned, by the whole units and the pods that DaemonSets leave free."""
    daemons = _daemon_requests(store, resource)
    rooms: Counter[tuple[int, int]] = Counter()
    for node in store[Node].values():
        if node.status and not (node.spec and node.spec.unschedulable):
            amounts = node.status.allocatable or node.status.capacity or {}
            try:
                room, pods = (millis(amounts.get(name) or 0) for name in (resource, "pods"))
            except ValueError:  # which packing reports
                continue
            rooms[max(room - sum(daemons), 0) // 1000, max(pods // 1000 - len(daemons), 0)] += 1
    return rooms


def _daemon_requests(store: Store, resource: str) -> list[int]:
    """Return what a pod of each DaemonSet requests, in thousandths. Each is taken to run on every node."""
    by_name = {key: each.spec.template for key, each in store[DaemonSet].items()}
    for (namespace, _), pod in store[Pod].items():
        if (owner := pod.metadata.controller) and owner.kind == "DaemonSet":
            by_name[namespace, owner.name or ""] = Template(pod.metadata, pod.spec)
    templates = Templates(Admission(store))
    return [templates.requests(key[0], each).get(resource, 0) for key, each in by_name.items()]


def _divisors(number: int) -> list[int]:
    """Return the divisors of a number, smallest first. 0 has none."""
    small = [each for each in range(1, math.isqrt(number) + 1) if not number % each]
    return sorted({*small, *(number // each for each in small)})
