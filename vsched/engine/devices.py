"""The engine's side of Dynamic Resource Allocation: sizing its state, and reading what pods were given."""

from typing import NamedTuple

import numpy as np

from vsched.columns.arrays import Ints, column, expand, grow, power_of_two, words_for
from vsched.columns.catalog import Catalog
from vsched.plugins.helper.devices.allocations import claim_results
from vsched.plugins.helper.sizes import Sizes
from vsched_kernels import entries
from vsched_kernels.columns.devices import MOST_RESULTS, DeviceTables
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.devices import statuses
from vsched_kernels.plugins.registry import DEVICE_FILTER
from vsched_kernels.state import State
from vsched_kernels.state.filter_status import PHASE_SHIFT, PLUGIN_SHIFT, POST_FILTER_PHASE

# The cached answers can catch up on this many changes for each node.
_CHANGES_PER_NODE = 8


class GivenDevices(NamedTuple):
    """The devices of some pods' claims. Each array has an item for each device, in the order of the pods."""

    position: Ints  # the pod's, among those
    claim: Ints  # a text: the pod's own name for the claim
    request: Ints  # a text
    device: Ints  # a row of the table of devices


NO_DEVICES = GivenDevices(*[np.zeros(0, np.int32)] * 4)


def take_in(s: State, catalog: Catalog, sizes: Sizes) -> None:
    """Show the state the tables of devices, size it for them, and have the new claims hold their devices."""
    own, tables = s.devices, catalog.devices
    grow(own, "backed", sizes.rows("tags"))
    if not tables.row_count and not catalog.pod_claims.count:
        return
    for name in DeviceTables.__annotations__:
        setattr(own.tables, name, column(tables.array(name)))
    own.backed[[tag for name, tag in catalog.tags.resources.items() if name in tables.class_by_resource]] = (
        True
    )
    most_claims = sizes.longest("pod_claims", "entries")
    own.results_per_pod = most_claims * MOST_RESULTS
    grow(own, "entries", len(s.placements), most_claims, fill=NONE)
    grow(own, "claims", tables.claims.count)
    grow(own, "owners sharers", tables.devices.count)
    grow(own, "owned", words_for(tables.devices.count))
    grow(own, "consumed", tables.counters.count)
    grow(own, "overdrawn", len(tables.pools))
    grow(own, "last_change", tables.slices.count)
    if len(own.ring) < _CHANGES_PER_NODE * sizes.nodes:
        grow(own, "ring", power_of_two(_CHANGES_PER_NODE * sizes.nodes))
        own.generation += len(own.ring) + 1  # so that nothing catches up from the smaller ring
    new_claims = own.tables.claims[own.known_claims :]
    if len(new_claims):
        grow_buffers(s, len(new_claims) + len(expand(new_claims["results"])[1]))
        entries.take_in_claims(s)


def grow_buffers(s: State, spare: int = 0) -> None:
    """Enlarge the allocations and their results, by several times what one pod can add."""
    own = s.devices
    used = max(own.result_count, own.allocation_count)
    grow(own, "allocations results", used + 4 * own.results_per_pod + spare)


def given_devices(s: State, pods: Ints, is_placed: Ints) -> GivenDevices:
    """Return the devices that the claims of some of these pods hold now."""
    if not len(s.tables.pod_claims):
        return NO_DEVICES
    positions, claim_entries, results = claim_results(s, pods, is_placed)
    held = s.devices.results[results]
    return GivenDevices(
        positions, s.tables.claim_entries["name"][claim_entries], held["request"], held["device"]
    )


def pass_claims(s: State, pods: Ints, heirs: Ints | None) -> None:
    """Take from some pods their reservations and their own claims, and give those to any heirs."""
    own = s.devices
    if not own.results_per_pod:
        return
    held = own.entries[pods]
    own.entries[pods] = NONE, False
    if heirs is not None:
        own.entries[heirs] = held
        positions, _ = is_allocated = np.nonzero(held["allocation"] != NONE)
        own.allocations["pod"][held["allocation"][is_allocated]] = heirs[positions]


def deallocations(reasons: Ints, reason_counts: Ints) -> list[tuple[int, int]]:
    """Return the position of each pod for which PostFilter would deallocate a claim, and that claim."""
    start = POST_FILTER_PHASE << PHASE_SHIFT | DEVICE_FILTER << PLUGIN_SHIFT | statuses.DEALLOCATED
    subject = statuses.LARGEST_SUBJECT << statuses.SUBJECT_SHIFT
    positions, at = expand(reasons)
    found = reason_counts["status"][at]
    is_freed = found & ~subject == start
    claims = (found[is_freed] & subject) >> statuses.SUBJECT_SHIFT
    return list(zip(positions[is_freed].tolist(), claims.tolist(), strict=True))
