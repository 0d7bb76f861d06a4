"""Lists a cluster once, and keeps only the fields that scheduling reads."""

from typing import Any

import msgspec

from vsched.cluster.volumes.binding import BIND_COMPLETED, SELECTED_NODE
from vsched.live import logs
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import StatusError
from vsched.live.api.pager import list_pages
from vsched.live.api.resources import OPTIONAL, POD_GROUPS, WATCHED, Resource, key_of, name_of, outline
from vsched.objects.fields import field_error
from vsched.objects.migration import MIGRATED_PLUGINS
from vsched.objects.storage import BETA_CLASS

# Other annotations are dropped, because they can hold anything, such as a whole manifest.
_KEPT_ANNOTATIONS = (
    BETA_CLASS,
    BIND_COMPLETED,
    MIGRATED_PLUGINS,
    SELECTED_NODE,
    "scheduling.k8s.io/group-name",
)
_DEFAULT_CLASS_SUFFIX = "kubernetes.io/is-default-class"


async def take_snapshot(client: ApiClient) -> list[dict[str, Any]]:
    """Return the manifests of all objects that scheduling reads.

    Each passes through vsched's own type, which has no field for env, commands or secrets. PodGroups that are
    not served are left out, and so, with a warning, is a forbidden kind that a scheduler can do without.
    """
    manifests = []
    for resource in WATCHED + POD_GROUPS + OPTIONAL:
        try:
            async for page in list_pages(client, resource):
                for raw in page.items or ():
                    if manifest := _reduce(resource, raw):
                        manifests.append(manifest)
        except StatusError as error:
            if error.status == 404 and resource in POD_GROUPS:
                continue
            if error.status != 403 or resource in WATCHED:
                raise
            users = "gangs" if resource in POD_GROUPS else "what-ifs"
            logs.warning(f"left out a kind that only {users} need", kind=resource.kind.__name__, error=error)
    return manifests


def _reduce(resource: Resource, raw: msgspec.Raw) -> dict[str, Any] | None:
    """Return the fields of an object that scheduling reads, or None with a warning if it is unreadable."""
    kind = resource.kind.__name__
    try:
        obj = msgspec.json.decode(raw, type=resource.kind)
    except msgspec.ValidationError as error:
        name = name_of(key_of(outline(raw).metadata))
        logs.warning(
            "left out an object that cannot be read", kind=kind, object=name, error=field_error(error)
        )
        return None
    manifest = msgspec.json.decode(msgspec.json.encode(obj), type=dict[str, Any])
    _drop_annotations(manifest)
    return manifest | {"apiVersion": resource.api_version, "kind": kind}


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
