"""Saves what scheduling reads of a cluster."""

from typing import Any

import msgspec

from vsched.live import logs
from vsched.live.api.client import Client
from vsched.live.api.errors import StatusError
from vsched.live.api.resources import OPTIONAL, POD_GROUPS, WATCHED, Resource, key_of, name_of, outline
from vsched.live.cache.informer import pages
from vsched.objects.fields import field_error
from vsched.objects.migration import MIGRATED_PLUGINS
from vsched.objects.storage import BETA_CLASS
from vsched.plugins.volumebinding import BIND_COMPLETED, SELECTED_NODE

# The others can hold anything, such as a whole manifest.
_ANNOTATIONS = BETA_CLASS, BIND_COMPLETED, MIGRATED_PLUGINS, SELECTED_NODE, "scheduling.k8s.io/group-name"
_DEFAULT_CLASS = "kubernetes.io/is-default-class"


async def take_snapshot(client: Client) -> list[dict[str, Any]]:
    """The objects pass through vsched's types, which have no field for env, commands or secrets."""
    objects = []
    for resource in WATCHED + POD_GROUPS + OPTIONAL:
        try:
            async for page in pages(client, resource):
                objects += [obj for raw in page.items or () if (obj := _reduced(resource, raw))]
        except StatusError as error:
            if error.status == 404 and resource in POD_GROUPS:
                continue
            if error.status != 403 or resource in WATCHED:
                raise
            users = "gangs" if resource in POD_GROUPS else "what-ifs"
            logs.warning(f"left out a kind that only {users} need", kind=resource.kind.__name__, error=error)
    return objects


def _reduced(resource: Resource, raw: msgspec.Raw) -> dict[str, Any] | None:
    kind = resource.kind.__name__
    try:
        typed = msgspec.json.decode(raw, type=resource.kind)
    except msgspec.ValidationError as error:
        name = name_of(key_of(outline(raw).metadata))
        logs.warning(
            "left out an object that cannot be read", kind=kind, object=name, error=field_error(error)
        )
        return None
    obj = msgspec.json.decode(msgspec.json.encode(typed), type=dict[str, Any])
    _drop_annotations(obj)
    return obj | {"apiVersion": resource.api_version, "kind": kind}


def _drop_annotations(value: object) -> None:
    """At any depth, since templates of claims have them too."""
    if isinstance(value, dict):
        if isinstance(found := value.get("annotations"), dict):
            read = [key for key in found if key in _ANNOTATIONS or key.endswith(_DEFAULT_CLASS)]
            value["annotations"] = {key: found[key] for key in read}
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        _drop_annotations(item)
