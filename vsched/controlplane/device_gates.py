"""Drops the fields of devices and claims whose feature gates are off, as the API server does."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import fields, replace

from vsched.features import Features
from vsched.objects.base import Model, column
from vsched.objects.devices import DeviceClass, ResourceSlice
from vsched.objects.findings import and_more, warn
from vsched.objects.kinds import DEVICE_KINDS
from vsched.objects.meta import Object
from vsched.objects.resource_claims import ResourceClaim, ResourceClaimTemplate
from vsched.objects.store import Key, Store

Path = Sequence[str]  # of attributes. A step to a tuple or a dict goes on through each of its items.


class _Gated(NamedTuple):
    """Some fields of one model that are behind a gate."""

    switch: str  # of `Features`
    kind: type[Object]
    holder: str  # the path from an object to the model, with dots
    names: tuple[str, ...]


_TAINTS, _PARTITIONS = "has_device_taints", "has_partitionable_devices"
_SHARING, _BINDING = "has_consumable_capacity", "has_device_binding_conditions"
_CLAIM_SPECS: dict[type[Object], str] = {ResourceClaim: "spec", ResourceClaimTemplate: "spec.spec"}
_RESULTS = "status.allocation.devices.results"
_GATED = [
    _Gated("has_device_backed_resources", DeviceClass, "spec", ("extended_resource_name",)),
    _Gated(_TAINTS, ResourceSlice, "spec.devices", ("taints",)),
    _Gated(_PARTITIONS, ResourceSlice, "spec", ("shared_counters", "per_device_node_selection")),
    _Gated(
        _PARTITIONS,
        ResourceSlice,
        "spec.devices",
        ("consumes_counters", "node_name", "node_selector", "all_nodes"),
    ),
    _Gated(_SHARING, ResourceSlice, "spec.devices", ("allow_multiple_allocations",)),
    _Gated(_SHARING, ResourceSlice, "spec.devices.capacity", ("request_policy",)),
    _Gated(
        _BINDING,
        ResourceSlice,
        "spec.devices",
        ("binds_to_node", "binding_conditions", "binding_failure_conditions"),
    ),
    _Gated(_SHARING, ResourceClaim, _RESULTS, ("share_id", "consumed_capacity")),
    _Gated(_BINDING, ResourceClaim, _RESULTS, ("binding_conditions",)),
    # The API server of 1.34 keeps a claim's tolerations and distinctAttribute even with their gates off.
    *(
        _Gated(_SHARING, kind, f"{spec}.devices.requests{form}", ("capacity",))
        for kind, spec in _CLAIM_SPECS.items()
        for form in ("", ".exactly", ".first_available")
    ),
]


def drop_device_fields(store: Store, features: Features) -> None:
    """Drop from new objects the fields that the release has off, with a warning for each field.

    A gate is taken to be on if an object that an API server has stored has one of its fields.
    """
    new = {kind: _objects(store, kind, is_stored=False) for kind in DEVICE_KINDS}
    # Most inputs have none of these fields, so all objects are searched at once first.
    holders: dict[tuple[type[Object], str], list[Any]] = {}
    for switch, kind, holder, names in _GATED:
        if getattr(features, switch):
            continue
        if (kind, holder) not in holders:
            holders[kind, holder] = _reached(list(new[kind].values()), holder.split("."))
        for name in names:
            if any(column(holders[kind, holder], name)) and not _is_in_use(store, switch):
                keys = _drop(store[kind], new[kind], [*holder.split("."), name])
                warn(
                    f"{store.locate(kind, keys[0])}{and_more(len(keys))}: "
                    f"{_spelling(holders[kind, holder][0], name)} is dropped, "
                    f"since Kubernetes {features.version} has it off"
                )


def _objects(store: Store, kind: type[Object], is_stored: bool) -> dict[Key, Object]:
    """Return the objects of a kind that an API server has stored, or the others."""
    return {
        key: each for key, each in store[kind].items() if bool(each.metadata.resource_version) == is_stored
    }


def _is_in_use(store: Store, switch: str) -> bool:
    """Return whether a stored object has any field that is behind a gate."""
    return any(
        _reached(list(_objects(store, each.kind, is_stored=True).values()), [*each.holder.split("."), name])
        for each in _GATED
        if each.switch == switch
        for name in each.names
    )


def _drop(objects: dict[Key, Any], keys: Iterable[Key], path: Path) -> list[Key]:
    """Drop a field from some objects, and return those that had it."""
    changed = [key for key in keys if _reached([objects[key]], path)]
    objects.update({key: _without(objects[key], path) for key in changed})
    return changed


def _reached(values: list[Any], path: Path) -> list[Any]:
    """Return all that is set at the end of a path. The loops run in C."""
    for step in path:
        values = list(filter(None, column(values, step)))
        if values and isinstance(values[0], tuple | dict):
            values = list(
                chain.from_iterable(map(dict.values, values) if isinstance(values[0], dict) else values)
            )
    return values


def _without(value: Any, path: Path) -> Any:
    """Return a value without the field at the end of a path."""
    if value is None or not path:
        return None
    if isinstance(value, tuple):
        return tuple(_without(item, path) for item in value)
    if isinstance(value, dict):
        return {key: _without(item, path) for key, item in value.items()}
    return replace(value, **{path[0]: _without(getattr(value, path[0]), path[1:])})


def _spelling(model: Model, name: str) -> str:
    """Return a field's name in JSON."""
    return next(each.encode_name for each in fields(model) if each.name == name)
