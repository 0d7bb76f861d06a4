"""DynamicResources: a node must have devices for the pod's claims, and reach those that they hold already.

`vsched/cluster/devices` packs the devices and the claims.
"""

import numpy as np

from vsched import cel
from vsched.columns.arrays import grow, span_sizes
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.plugins.helper.devices import explanation, suggestions
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched_kernels.columns.devices import INCOMPLETE, MOST_ALTERNATIVES, MOST_RESULTS
from vsched_kernels.columns.tables import NONE
from vsched_kernels.plugins.devices import statuses
from vsched_kernels.plugins.devices.fitting_nodes import FIRST_DIGIT
from vsched_kernels.plugins.devices.symmetry import MOST_CLASSES
from vsched_kernels.plugins.dynamicresources import state
from vsched_kernels.state import State

NAME = "DynamicResources"
IDLE_WITHOUT = "pod_claims"
REASONS = {
    statuses.CANNOT_ALLOCATE & statuses.REASON_MASK: "cannot allocate all claims",
    statuses.NOT_AVAILABLE & statuses.REASON_MASK: "resourceclaim not available on the node",
    statuses.TIMED_OUT & statuses.REASON_MASK: "timed out trying to allocate devices",
    statuses.INVALID_POOLS & statuses.REASON_MASK: "invalid resource pools were encountered",
    statuses.STILL_NOT_SCHEDULABLE: "still not schedulable",
    statuses.DEALLOCATED: "deallocation of ResourceClaim completed",
}
_MISSING_KEY_ADVICE = (
    ". consider using CEL optional chaining (.? followed by orValue()) "
    "or guarding the check with has() for optional fields"
)
# How many answers of long searches are kept: a power of two.
_ANSWERS = 4096

explain = explanation.explain
suggest = suggestions.suggest


def resize(s: State, sizes: Sizes) -> Needs:
    """Size the search for any pod on any node."""
    own, tables = state(s), s.devices.tables
    # `refresh` fills this as soon as there are slices, which can be before any pod has a claim.
    is_new = len(tables.slices) > 0 and not len(own.fitting.slot_by_name)
    if len(tables.slices):
        grow(own.fitting, "slot_by_name", sizes.rows("tags"), fill=NONE)
    if not sizes.rows("pod_claims"):
        return Needs(refresh=is_new)
    claims = sizes.longest("pod_claims", "entries")
    requests = claims * int(span_sizes(tables.specs["requests"]).max(initial=0))
    node_sets = FIRST_DIGIT + (requests * MOST_ALTERNATIVES).bit_length()
    grow(own, "available_on", claims)
    grow(own.fitting, "sets", node_sets)
    search = own.search
    grow(search, "steps", requests)
    grow(search, "matchers listed", requests * MOST_ALTERNATIVES)
    grow(search, "candidates", len(tables.devices) + len(tables.slices))
    grow(search, "picks", claims * MOST_RESULTS + 1)
    grow(search, "picked_capacity", len(tables.counters))
    if len(tables.attributes):
        grow(search, "tallies", len(tables.devices))
    grow(search, "representatives", MOST_CLASSES)
    grow(search, "answers", _ANSWERS)
    grow(search.lru, "slots", _ANSWERS)
    return Needs(
        scratch_sets=claims + 1,
        cached_sets=node_sets + claims * MOST_RESULTS,
        class_inputs=claims + node_sets,
        log_entries=3 * claims,
        refresh=is_new,
    )


def word_reasons(catalog: Catalog, bits: int, scalar_requests: int) -> list[str]:
    """Return the words for a status that is no error."""
    return [REASONS[bits & statuses.REASON_MASK]]


def word_error(catalog: Catalog, bits: int, pod: int) -> str:
    """Return the text of the error that a pod's search has ended in."""
    reason, entry_at, request_at, alternative_at, subject = statuses.parts(bits)
    tables = catalog.devices
    if reason == statuses.TIMED_OUT_ERROR:
        return f"node {catalog.tags.texts[subject]}: {REASONS[statuses.TIMED_OUT & statuses.REASON_MASK]}"
    entries = catalog.pod_claims.array["entries"][catalog.pods.array["claims"][pod]]
    entry = catalog.claim_entries.array[span_rows(entries)][entry_at]
    claim = f"claim {claim_name(catalog, pod, entry)}"
    if reason == statuses.TOO_MANY_DEVICES:
        return f"{claim}: number of requested devices {subject} exceeds the claim limit of {MOST_RESULTS}"
    request = tables.requests.array[span_rows(tables.specs.array["requests"][entry["spec"]])][request_at]
    alternative = tables.alternatives.array[span_rows(request["alternatives"])][alternative_at]
    if reason == statuses.SELECTOR_FAILED:
        return _word_selector_error(catalog, claim, alternative["matcher"], subject)
    start = f"{claim}, request {catalog.texts.values[alternative['name']].rpartition('/')[2]}"
    if reason == statuses.BREAKS_CONSTRAINT:
        device = "/".join(tables.names[subject])
        return f"{start}: cannot add device {device} because a claim constraint would not be satisfied"
    fault = tables.slices.array[subject]
    driver, pool = tables.pools.values[fault["pool"]]
    if reason == statuses.FAULTY_POOL_FOR_ALL:
        condition = "being updated" if fault["fault"] == INCOMPLETE else "invalid"
        return f"{start}: asks for all devices, but resource pool {driver}/{pool} is currently {condition}"
    if fault["duplicate"] == NONE:
        return f"pool {pool} is invalid: a device consumes a counter that does not exist"
    return f"pool {pool} is invalid: duplicate device name {catalog.texts.values[fault['duplicate']]}"


def claim_name(catalog: Catalog, pod: int, entry: np.void) -> str:
    """Return the namespace and name of the claim in a row of `claim_entries`.

    One that is yet to be made is named after the pod and the entry, without the controller's random ending.
    """
    if entry["claim"] != NONE:
        return "/".join(catalog.devices.claim_names[entry["claim"]])
    name = catalog.texts.values[entry["name"]]
    return (
        f"{catalog.pod_namespaces[pod]}/{name}" if name.startswith("<") else f"{catalog.pod_name(pod)}-{name}"
    )


def _word_selector_error(catalog: Catalog, claim: str, number: int, device: int) -> str:
    """Return the error of the first of a matcher's selectors that fails on a device."""
    tables = catalog.devices
    matcher = tables.matchers[number]
    alone = cel.DeviceList()
    alone.extend(tables.names[device][0], [tables.objects.devices[device]])
    selector, error = next(
        (f"{owner}: selector #{at}", alone.error(expression, 0))
        for owner, expressions in (
            (f"class {matcher.class_name}", matcher.class_selectors),
            (claim, matcher.request_selectors),
        )
        for at, expression in enumerate(expressions)
        if alone.select(expression)[0] == cel.FAILS
    )
    if catalog.features.names_device_in_selector_error:
        selector += f" on device {'/'.join(tables.names[device])}"
        error += _MISSING_KEY_ADVICE if "no such key:" in error else ""
    return f"{selector}: CEL runtime error: {error}"
