"""Adds the pods that a store's workloads lack, once it is known that they are within the limits."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from msgspec.structs import astuple, replace

from vsched.controlplane.workloads import Controllers, Shortfall, check_pod_limit
from vsched.objects.fields import FieldError
from vsched.objects.findings import Findings, listing, warn
from vsched.objects.owners import Job, StatefulSet, Workload
from vsched.objects.pod import PodSpec
from vsched.objects.store import Reference, Store, describe

MOST_VOLUMES = 2_000_000  # the claims and disks of all new pods, each of which is packed on its own


class Maker(NamedTuple):
    """An object that may lack pods."""

    reference: Reference
    shortfall: Callable[[], Shortfall]  # raises FieldError if the object is invalid
    volumes_per_pod: int


def expand_workloads(store: Store, findings: Findings, controllers: Controllers | None = None) -> None:
    """Make the pods that each workload lacks, and put them in `store.made`, in the order of the input."""
    controllers = controllers or Controllers(store)
    controllers.count_finished_pods()
    found = {(kind, key): store[kind].get(key) for kind, key in store.workload_positions}
    makers = [
        workload_maker(controllers, reference, workload)
        for reference, workload in found.items()
        if isinstance(workload, Workload) and not (isinstance(workload, Job) and workload.spec.suspend)
    ]
    shortfalls = count_missing(store, findings, makers)
    for problem, subjects in controllers.idle.items():
        warn(f"{problem}: {listing(subjects)}")
    make_missing(store, findings, unless_live(store, shortfalls))


def workload_maker(controllers: Controllers, reference: Reference, workload: Workload) -> Maker:
    """Return what counts and makes the pods that a workload lacks."""
    volumes = count_volumes(workload.spec.template.spec)
    if isinstance(workload, StatefulSet):
        volumes += len(workload.spec.volume_claim_templates or ())
    return Maker(reference, partial(controllers.shortfall, reference[1], workload), volumes)


def count_missing(store: Store, findings: Findings, makers: Iterable[Maker]) -> dict[Reference, Shortfall]:
    """Return what each object lacks, or nothing if that is too much, with the pods that are made already."""
    shortfalls = {}
    total = sum(map(len, store.made.values()))
    volumes = store.made_volumes
    for maker in makers:
        try:
            shortfall = maker.shortfall()
        except FieldError as error:
            findings.error(str(store.invalid(*maker.reference, error)))
            continue
        own_volumes = max(0, shortfall.pods) * maker.volumes_per_pod
        total += shortfall.pods
        volumes += own_volumes
        try:
            check_pod_limit(shortfall.pods, total)
            _check_volumes(own_volumes, volumes)
        except FieldError as error:
            findings.error(str(store.invalid(*maker.reference, error)))
            return {}
        if shortfall.pods > 0:
            shortfalls[maker.reference] = shortfall
    store.made_volumes = volumes
    return shortfalls


def unless_live(store: Store, shortfalls: dict[Reference, Shortfall]) -> dict[Reference, Shortfall]:
    """Return the shortfalls, or none and a warning if the input is a snapshot alone.

    A plan for `vsched bind` must give no room to a pod that does not exist.
    """
    if not (store.is_live and shortfalls):
        return shortfalls
    lacking = [f"{describe(kind.__name__, key)} ({each.pods:,})" for (kind, key), each in shortfalls.items()]
    warn(f"a snapshot by itself adds no pods, though some workloads lack them: {listing(lacking)}")
    return {}


def make_missing(store: Store, findings: Findings, shortfalls: dict[Reference, Shortfall]) -> None:
    """Make the pods that have been counted, and add them to `store.made`."""
    made = {}
    # A StatefulSet's pods have no other names to take, so they choose first.
    for kind, key in sorted(shortfalls, key=lambda each: each[0] is not StatefulSet):
        try:
            made[kind, key] = shortfalls[kind, key].make()
        except FieldError as error:
            findings.error(str(store.invalid(kind, key, error)))
    every = store.made | {each: pods for each, pods in made.items() if pods}
    store.made = {each: every[each] for each in store.workload_positions if each in every} if every else {}


def count_volumes(spec: PodSpec) -> int:
    """Count the claims and disks of a pod. A ConfigMap, say, is read with no source."""
    return sum(any(astuple(replace(volume, name=None))) for volume in spec.volumes) if spec.volumes else 0


def _check_volumes(count: int, total: int) -> None:
    """Raise FieldError if a workload's `count` volumes bring those of all workloads to too many."""
    if total > MOST_VOLUMES:
        limit = f"all workloads together may have {MOST_VOLUMES:,}"
        raise FieldError("spec", f"its new pods have {count:,} claims and disks; {limit}")
