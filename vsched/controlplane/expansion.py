"""Adds the pods that a store's workloads lack, once it is known that they are within the limits."""

from typing import cast

from msgspec.structs import astuple, replace

from vsched.controlplane.workloads import Controllers, Shortfall, check_pod_limit
from vsched.objects.fields import FieldError
from vsched.objects.findings import Findings, listing, warn
from vsched.objects.owners import StatefulSet, Workload
from vsched.objects.store import Reference, Store, describe

MOST_VOLUMES = 2_000_000  # the claims and disks of all new pods, each of which is packed on its own


def expand_workloads(store: Store, findings: Findings, controllers: Controllers | None = None) -> None:
    """Make the pods that each workload lacks, and put them in `store.made`, in the order of the input."""
    controllers = controllers or Controllers(store)
    controllers.count_finished_pods()
    shortfalls = _count_missing(store, findings, controllers)
    for problem, subjects in controllers.idle.items():
        warn(f"{problem}: {listing(subjects)}")
    if store.is_live and shortfalls:
        # A plan for `vsched bind` must give no room to a pod that does not exist.
        lacking = [
            f"{describe(kind.__name__, key)} ({each.pods:,})" for (kind, key), each in shortfalls.items()
        ]
        warn(f"a snapshot by itself adds no pods, though some workloads lack them: {listing(lacking)}")
        return
    made = {}
    # A StatefulSet's pods have no other names to take, so they choose first.
    for kind, key in sorted(shortfalls, key=lambda each: each[0] is not StatefulSet):
        try:
            made[kind, key] = shortfalls[kind, key].make()
        except FieldError as error:
            findings.error(str(store.invalid(kind, key, error)))
    store.made = {each: made[each] for each in shortfalls if made.get(each)}


def _count_missing(store: Store, findings: Findings, controllers: Controllers) -> dict[Reference, Shortfall]:
    """Return what each workload lacks, in the order of the input, or nothing if that is too much in all."""
    shortfalls = {}
    total = volumes = 0
    for kind, key in store.workload_positions:
        workload = store[kind].get(key)
        if workload is None:
            continue
        try:
            shortfall = controllers.shortfall(key, cast(Workload, workload))
        except FieldError as error:
            findings.error(str(store.invalid(kind, key, error)))
            continue
        own_volumes = max(0, shortfall.pods) * _volumes_per_pod(cast(Workload, workload))
        total += shortfall.pods
        volumes += own_volumes
        try:
            check_pod_limit(shortfall.pods, total)
            _check_volumes(own_volumes, volumes)
        except FieldError as error:
            findings.error(str(store.invalid(kind, key, error)))
            return {}
        if shortfall.pods > 0:
            shortfalls[kind, key] = shortfall
    return shortfalls


def _volumes_per_pod(workload: Workload) -> int:
    """Count the claims and disks of a workload's pod. A ConfigMap, say, is read with no source."""
    volumes = workload.spec.template.spec.volumes or ()
    count = sum(any(astuple(replace(volume, name=None))) for volume in volumes)
    if isinstance(workload, StatefulSet):
        count += len(workload.spec.volume_claim_templates or ())
    return count


def _check_volumes(count: int, total: int) -> None:
    """Raise FieldError if a workload's `count` volumes bring those of all workloads to too many."""
    if total > MOST_VOLUMES:
        limit = f"all workloads together may have {MOST_VOLUMES:,}"
        raise FieldError("spec", f"its new pods have {count:,} claims and disks; {limit}")
