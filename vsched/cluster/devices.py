"""Makes pods Unsupported if they request an extended resource that a DeviceClass stands behind."""

import numpy as np

from vsched.cluster.shapes import change_rules
from vsched.columns.arrays import Ints, expand
from vsched.columns.catalog import Catalog
from vsched.objects.devices import IMPLICIT_PREFIX, DeviceClass
from vsched.objects.store import Store
from vsched_kernels.columns.tables import NONE


def mark_device_users(catalog: Catalog, store: Store, pods: Ints) -> None:
    """Give such pods a shape that says why. No engine may know them yet."""
    if not catalog.scalar_requests.count or not (backed := _backed_resources(catalog, store)):
        return
    rows = catalog.pods.array
    pods = pods[catalog.shapes.array["unsupported"][rows["shape"][pods]] == NONE]
    users, at = expand(catalog.requests.array["scalars"][rows["requests"][pods]])
    requested = catalog.scalar_requests.array[at]
    for name in backed:
        wanted = (requested["resource"] == catalog.tags.resources[name]) & (requested["amount"] > 0)
        if wanted.any():
            reason = (
                f"it requests {name}, which a DeviceClass provides, "
                "and vsched does not model Dynamic Resource Allocation"
            )
            change_rules(catalog, pods[users[wanted]], unsupported=reason)


def _backed_resources(catalog: Catalog, store: Store) -> list[str]:
    """Return the names of the catalog's resources that stand for devices.

    An API server that has stored an extendedResourceName has the gate on, whatever its release. An implicit
    name counts even without its class, which a dump may have left out.
    """
    is_on = catalog.features.has_device_backed_resources
    named = {
        each.spec.extended_resource_name
        for each in store[DeviceClass].values()
        if is_on or each.metadata.resource_version
    } - {None}
    if not is_on and not named:
        return []
    return sorted(
        name for name in catalog.tags.resources if name in named or name.startswith(IMPLICIT_PREFIX)
    )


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
