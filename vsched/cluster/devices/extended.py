"""Extended resources that a DeviceClass stands behind, and the claim that the scheduler makes for them."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from vsched.columns.arrays import expand
from vsched.columns.catalog import Catalog
from vsched.features import Features
from vsched.objects.devices import IMPLICIT_PREFIX, DeviceClass
from vsched.objects.quantity import units
from vsched.objects.requests import INIT, Demand
from vsched.objects.store import Store
from vsched_kernels.columns.tables import NONE

# Upstream's name for that claim, until it is written.
EXTENDED_CLAIM = "<extended-resources>"
_NOT_YET_CREATED = datetime.max.replace(tzinfo=UTC)


class ExtendedRequest(NamedTuple):
    """A request of that claim. It is left out on a node that has the resource itself."""

    name: str
    resource: str
    class_name: str
    devices: int
    containers: tuple[str, ...]  # the names of those that use its devices


def classes_by_resource(store: Store, features: Features) -> dict[str, str]:
    """Return the name of the class behind each extended resource: the newest, and then the first by name.

    An API server that has stored an extendedResourceName has the gate on, whatever its release.
    """
    classes = [(name, each) for (_, name), each in sorted(store[DeviceClass].items(), reverse=True)]
    is_stored = any(
        each.metadata.resource_version and each.spec.extended_resource_name for _, each in classes
    )
    if not features.runs_dynamic_resources or not (features.has_device_backed_resources or is_stored):
        return {}
    classes.sort(key=lambda named: named[1].metadata.creation_timestamp or _NOT_YET_CREATED)
    explicit = {resource: name for name, each in classes if (resource := each.spec.extended_resource_name)}
    return {IMPLICIT_PREFIX + name: name for name, _ in classes} | explicit


def extended_requests(containers: list[Demand], classes: dict[str, str]) -> list[ExtendedRequest]:
    """Return the requests for a pod's containers, of which the init containers come first, sorted by name."""
    resources = {
        name for each in containers for name, amount in each.requests.items() if amount
    } & classes.keys()
    return sorted(each for name in resources for each in _requests_for(containers, name, classes[name]))


def _requests_for(containers: list[Demand], resource: str, class_name: str) -> list[ExtendedRequest]:
    """Return the requests for one resource.

    An init container uses the devices of the containers that start after it. The init containers that those
    are too few for share one more request.
    """
    wanted = {
        at: units(each.requests[resource])
        for at, each in enumerate(containers)
        if each.requests.get(resource)
    }
    counts = {at: count for at, count in wanted.items() if containers[at].role != INIT}
    users = {at: [at] for at in counts}
    short = {}  # by init container: how many more devices it needs
    for at in sorted(wanted.keys() - counts.keys()):
        missing = wanted[at]
        for later in counts:
            if later > at and missing > 0:
                users[later].append(at)
                missing -= counts[later]
        if missing > 0:
            short[at] = missing
    if short:
        neediest = max(short, key=short.__getitem__)
        counts[neediest], users[neediest] = short[neediest], list(short)
    return [
        ExtendedRequest(
            f"container-{at}-request-{sorted(containers[at].requests).index(resource)}",
            resource,
            class_name,
            count,
            tuple(containers[user].name or "" for user in users[at]),
        )
        for at, count in counts.items()
    ]


def unprovided_resources(catalog: Catalog) -> list[str]:
    """Return the extended resources that no node has, and that some pending pod is to be refused for."""
    if not catalog.scalar_requests.count:
        return []
    rows = catalog.pods.array
    is_tried = (rows["node"] == NONE) & (catalog.shapes.array["unsupported"][rows["shape"]] == NONE)
    _, at = expand(catalog.requests.array["scalars"][np.unique(rows["requests"][is_tried])])
    requested = catalog.scalar_requests.array[at]
    provided = catalog.amounts.array[expand(catalog.nodes.array["scalars"])[1]]
    wanted, present = (each["resource"][each["amount"] > 0] for each in (requested, provided))
    tags = np.setdiff1d(wanted, present)
    return sorted(name for name in map(catalog.tags.texts.__getitem__, tags.tolist()) if "/" in name)
