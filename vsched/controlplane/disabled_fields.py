"""Drops from new objects the fields that an older API server would drop, since their feature gate is off."""

from itertools import compress
from typing import Any, TypeVar

from msgspec.structs import replace

from vsched.features import Features
from vsched.objects.base import column
from vsched.objects.findings import and_more, warn
from vsched.objects.owners import WORKLOADS, Template
from vsched.objects.pod import Pod
from vsched.objects.store import Reference, Store

T = TypeVar("T", Pod, Template)


def drop_disabled_fields(store: Store, features: Features) -> None:
    """Drop `spec.resources` from pods and templates, with a warning, where the release does not have it.

    An object that an API server has stored keeps the field, since that server had the gate on.
    """
    if features.has_pod_level_resources:
        return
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
