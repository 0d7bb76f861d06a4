"""Lists a cluster once, and keeps only the fields that scheduling reads."""

from functools import partial
from typing import Any, NamedTuple

import msgspec

from vsched.cluster.volumes.binding import BIND_COMPLETED
from vsched.controlplane.releases import TEMPLATE_DIGESTS, template_digests
from vsched.live import logs
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import StatusError
from vsched.live.api.pager import list_objects
from vsched.live.api.resources import (
    IF_SERVED,
    OPTIONAL,
    OPTIONAL_IF_SERVED,
    PODS,
    RESOURCE_CLAIMS,
    SUCCEEDED_PODS,
    WATCHED,
    Resource,
    key_of,
    name_of,
    outline,
    succeeded_member,
)
from vsched.live.api.version import server_version
from vsched.objects.fields import field_error
from vsched.objects.kinds import KINDS
from vsched.objects.meta import Annotations
from vsched.objects.migration import MIGRATED_PLUGINS
from vsched.objects.node import Node
from vsched.objects.owners import DaemonSet, Deployment, ReplicaSet, StatefulSet
from vsched.objects.pod import Pod
from vsched.objects.storage import BETA_CLASS, SELECTED_NODE
from vsched.objects.store import Provenance

# Other annotations are dropped, because they can hold anything, such as a whole manifest.
_KEPT_ANNOTATIONS = (
    BETA_CLASS,
    BIND_COMPLETED,
    MIGRATED_PLUGINS,
    SELECTED_NODE,
    "scheduler.alpha.kubernetes.io/node-selector",  # of a namespace, for PodNodeSelector
    "resource.kubernetes.io/pod-claim-name",
    "resource.kubernetes.io/extended-resource-claim",
    *Annotations.__struct_encode_fields__,
)
_DEFAULT_CLASS_SUFFIX = "kubernetes.io/is-default-class"
# Where each kind has the settings for a device's driver, which can hold anything too.
_DRIVER_CONFIG = {
    "DeviceClass": ("spec",),
    "ResourceClaim": ("spec", "devices"),
    "ResourceClaimTemplate": ("spec", "spec", "devices"),
}


class Snapshot(NamedTuple):
    """The manifests of all objects that scheduling reads, and the kinds that are missing from them."""

    manifests: list[dict[str, Any]]
    provenance: Provenance


async def take_snapshot(client: ApiClient) -> Snapshot:
    """List a cluster. Each object passes through vsched's own type, which has no env, commands or secrets.

    A kind other than nodes and pods that is forbidden or not served is left out with a warning. A kind
    that a cluster need not serve gets none for that, unless it is that of devices and a pod has claims.
    """
    manifests: list[dict[str, Any]] = []
    left_out = []
    unreadable: list[str] = []
    served = set()  # by API group and plural, since each version of a group has the same objects
    for resource in WATCHED + IF_SERVED + OPTIONAL + OPTIONAL_IF_SERVED:
        collection = resource.api_version.rpartition("/")[0], resource.plural
        if collection in served:
            continue
        try:
            listed, _ = await list_objects(
                client, resource, partial(_reduce, resource, unreadable=unreadable)
            )
            manifests += filter(None, listed)
            served.add(collection)
        except StatusError as error:
            if error.status not in (403, 404) or resource.kind in (Node, Pod):
                raise
            if _is_needed(resource, manifests) or (
                error.status == 403 and await _is_served(client, resource)
            ):
                served.add(collection)
                left_out.append(resource.kind.__name__)
                logs.warning("left out a kind that cannot be listed", kind=left_out[-1], error=error)
    if any(each["kind"] in ("PodGroup", "Workload") for each in manifests):
        manifests += await _succeeded_members(client, manifests)
    return Snapshot(
        manifests,
        Provenance(
            live=True,
            left_out=tuple(dict.fromkeys(left_out)),
            server_version=await server_version(client),
            unreadable=tuple(dict.fromkeys(unreadable)),
        ),
    )


async def _succeeded_members(client: ApiClient, manifests: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """List the pods of gangs that have succeeded, but for those that `manifests` has from before they did."""

    def reduce(raw: msgspec.Raw) -> dict[str, Any] | None:
        return _reduce(PODS, raw, []) if succeeded_member(raw) else None

    def key(manifest: dict[str, Any]) -> tuple[str, str]:
        return manifest["metadata"].get("namespace"), manifest["metadata"].get("name")

    listed, _ = await list_objects(client, SUCCEEDED_PODS, reduce)
    taken = {key(each) for each in manifests if each["kind"] == "Pod"}
    return [each for each in listed if each and key(each) not in taken]


def _is_needed(resource: Resource, manifests: list[dict[str, Any]]) -> bool:
    """Return whether a kind is missed even if the server does not serve it, given the pods' manifests."""
    if resource.api_version == RESOURCE_CLAIMS.api_version:
        # Such a pod shows that the server has these kinds in a beta version.
        return any(each["kind"] == "Pod" and "resourceClaims" in each["spec"] for each in manifests)
    return resource not in IF_SERVED + OPTIONAL_IF_SERVED


async def _is_served(client: ApiClient, resource: Resource) -> bool:
    """Return whether the server may have a resource's API group. It forbids a list before it looks."""
    try:
        await client.request("GET", f"/apis/{resource.api_version}")
    except StatusError as error:
        return error.status != 404
    return True


def _reduce(resource: Resource, raw: msgspec.Raw, unreadable: list[str]) -> dict[str, Any] | None:
    """Return the fields of an object that scheduling reads, or else add its name to `unreadable`."""
    kind = resource.kind.__name__
    try:
        obj = msgspec.json.decode(raw, type=resource.kind)
    except msgspec.ValidationError as error:
        name = name_of(key_of(outline(raw).metadata))
        logs.warning(
            "left out an object that cannot be read", kind=kind, object=name, error=field_error(error)
        )
        unreadable.append(f"{kind} {name}")
        return None
    manifest = msgspec.json.decode(msgspec.json.encode(obj), type=dict[str, Any])
    _drop_annotations(manifest)
    if kind in _DRIVER_CONFIG:
        parent = manifest
        for field in _DRIVER_CONFIG[kind]:
            parent = parent.get(field, {})
        parent.pop("config", None)
    if resource.kind in (Deployment, ReplicaSet, StatefulSet, DaemonSet):
        # With these, a later manifest can be compared with the whole template.
        digests = ",".join(template_digests(msgspec.json.decode(raw)))
        manifest["metadata"].setdefault("annotations", {})[TEMPLATE_DIGESTS] = digests
    return manifest | {"apiVersion": resource.api_version, "kind": KINDS[kind].name}


def _drop_annotations(value: object) -> None:
    """Remove the annotations that scheduling does not read, at any depth: claim templates have them too."""
    if isinstance(value, dict):
        annotations = value.get("annotations")
        if isinstance(annotations, dict):
            value["annotations"] = {
                key: text
                for key, text in annotations.items()
                if key in _KEPT_ANNOTATIONS or key.endswith(_DEFAULT_CLASS_SUFFIX)
            }
        for item in value.values():
            _drop_annotations(item)
    elif isinstance(value, list):
        for item in value:
            _drop_annotations(item)
