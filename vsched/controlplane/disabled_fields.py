"""Drops from new objects the fields that an older API server would drop, since their feature gate is off."""

from itertools import compress
from typing import Any, TypeVar

from msgspec.structs import replace

from vsched.controlplane.device_gates import drop_device_fields
from vsched.features import Features
from vsched.objects.base import column
from vsched.objects.findings import and_more, warn
from vsched.objects.owners import WORKLOADS, Template
from vsched.objects.pod import Pod
from vsched.objects.storage import CSIDriver
from vsched.objects.store import Reference, Store

T = TypeVar("T", Pod, Template)


def drop_disabled_fields(store: Store, features: Features) -> None:
    """Drop each field that the release does not have, with a warning.

    An object that an API server has stored keeps the field, since that server had the gate on.
    """
    if not features.has_pod_level_resources:
        _drop_pod_level_resources(store, features)
    if not features.requires_installed_csi_driver:
        _drop_driver_requirements(store, features)
    drop_device_fields(store, features)


def _drop_driver_requirements(store: Store, features: Features) -> None:
    """Drop `spec.preventPodSchedulingIfMissing` from new CSIDrivers."""
    drivers = store[CSIDriver]
    dropped = []
    for key, driver in drivers.items():
        if (
            driver.spec
            and driver.spec.prevent_pod_scheduling_if_missing
            and not driver.metadata.resource_version
        ):
            drivers[key] = replace(driver, spec=replace(driver.spec, prevent_pod_scheduling_if_missing=None))
            dropped.append(key)
    if dropped:
        warn(
            f"{store.locate(CSIDriver, dropped[0])}{and_more(len(dropped))}: "
            f"spec.preventPodSchedulingIfMissing is dropped, since Kubernetes {features.version} has it off"
        )


def _drop_pod_level_resources(store: Store, features: Features) -> None:
    """Drop `spec.resources` from new pods and templates."""
    dropped: list[Reference] = []
    pods = store[Pod]
    for key in list(compress(pods, column(column(pods.values(), "spec"), "resources"))):
        if not pods[key].metadata.resource_version:
            pods[key] = _without_resources(pods[key])
            dropped.append((Pod, key))
    for table in store.tables:
        for number, namespace, name in table.firsts().select("template", "namespace", "name").rows():
            pod = table.templates[number]
            if pod.spec.resources and not pod.metadata.resource_version:
                table.templates[number] = _without_resources(pod)
                dropped.append((Pod, (namespace, name)))
    for kind in WORKLOADS:
        workloads: dict[Any, Any] = store[kind]
        for key, workload in workloads.items():
            if workload.spec.template.spec.resources and not workload.metadata.resource_version:
                spec = replace(workload.spec, template=_without_resources(workload.spec.template))
                workloads[key] = replace(workload, spec=spec)
                dropped.append((kind, key))
    if dropped:
        warn(
            f"{store.locate(*dropped[0])}{and_more(len(dropped))}: spec.resources is dropped, "
            f"since Kubernetes {features.version} has no pod-level resources"
        )


def _without_resources(holder: T) -> T:
    return replace(holder, spec=replace(holder.spec, resources=None))
