"""Writes out the pods that vsched made, with the fields of their templates that it does not read."""

import functools
from typing import Any, get_args, get_origin

import msgspec
from msgspec.structs import replace

from vsched.cluster.saving.changes import Json
from vsched.cluster.saving.dump import Dump, manifest_of, part
from vsched.objects.owners import WORKLOADS
from vsched.objects.pod import Pod, PodSpec
from vsched.validation.fields import is_model, without_none

_WORKLOAD_KINDS = {kind.__name__: kind for kind in WORKLOADS}
_WORKLOAD_ANNOTATION = "kueue.x-k8s.io/workload"


class MadePods:
    """Gives each made pod a manifest. The dump must have the workloads as they are after the changes."""

    def __init__(self, dump: Dump) -> None:
        self._dump = dump
        self._texts: dict[tuple[str, int], bytes] = {}  # by the identity of a pod, which its replicas share

    def text(self, namespace: str, pod: Pod) -> bytes:
        """Return a pod as JSON, without a name."""
        key = namespace, id(pod)
        if key not in self._texts:
            self._texts[key] = msgspec.json.encode(self._manifest(namespace, pod))
        return self._texts[key]

    def _manifest(self, namespace: str, pod: Pod) -> Json:
        manifest, owner = manifest_of(replace(pod, status=None)), pod.metadata.controller
        if owner is None:
            return manifest
        if owner.kind == "Workload":  # which stood in for a job of a kind that is not read
            part(manifest, "metadata", "annotations")[_WORKLOAD_ANNOTATION] = owner.name
        kind, key = _WORKLOAD_KINDS.get(owner.kind or ""), (namespace, owner.name or "")
        if kind and self._dump.has(kind, key):
            template = part(self._dump.read(kind, key), "spec", "template")
            manifest["spec"] = _with_unread(manifest["spec"], template.get("spec"), PodSpec)
            if annotations := part(template, "metadata", "annotations"):
                own = part(manifest, "metadata", "annotations")
                own |= annotations | own
        return manifest


def _with_unread(own: Any, template: Any, annotation: Any) -> Any:
    """Add to a part of a pod the fields of its template that the model of that part does not have."""
    annotation = without_none(annotation)
    if isinstance(own, dict) and isinstance(template, dict) and is_model(annotation):
        read = _field_types(annotation)
        unread = {name: value for name, value in template.items() if name not in read}
        return {
            name: _with_unread(value, template.get(name), read[name]) for name, value in own.items()
        } | unread
    if isinstance(own, list) and isinstance(template, list) and get_origin(annotation) is tuple:
        item = get_args(annotation)[0]
        if len(own) != len(template):  # a StatefulSet has added volumes
            by_name = {each.get("name"): each for each in template if isinstance(each, dict)}
            template = [by_name.get(each.get("name")) if isinstance(each, dict) else None for each in own]
        return [_with_unread(mine, theirs, item) for mine, theirs in zip(own, template, strict=True)]
    return own


@functools.cache
def _field_types(model: Any) -> dict[str, Any]:
    return {each.encode_name: each.type for each in msgspec.structs.fields(model)}
