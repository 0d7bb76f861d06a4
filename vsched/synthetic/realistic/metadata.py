"""What the API server and the controllers add to an object's metadata."""

import uuid
from random import Random
from typing import Any

from vsched.synthetic.parts import timestamp
from vsched.synthetic.workload import Object

# The lists that the API server merges by key and does not replace whole, with the fields of the key.
_LIST_KEYS = {
    "conditions": ("type",),
    "containers": ("name",),
    "env": ("name",),
    "hostIPs": ("ip",),
    "ownerReferences": ("uid",),
    "podIPs": ("ip",),
    "ports": ("containerPort", "protocol"),
    "topologySpreadConstraints": ("topologyKey", "whenUnsatisfiable"),
    "volumeMounts": ("mountPath",),
    "volumes": ("name",),
}


def suffix(rng: Random, length: int) -> str:
    """Return random characters, as Kubernetes appends to generated names."""
    return "".join(rng.choices("bcdfghjklmnpqrstvwxz2456789", k=length))


def digest(rng: Random) -> str:
    """Return a random SHA-256 digest."""
    return f"{rng.getrandbits(256):064x}"


def uid(rng: Random) -> str:
    """Return a random UID."""
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


def stamp(rng: Random, obj: Object, created: int = 0) -> Object:
    """Give an object the UID, version and creation time that storing it would, and return it."""
    version = str(1_000_000 + 10 * created + rng.randrange(10))
    obj["metadata"].update(creationTimestamp=timestamp(created), resourceVersion=version, uid=uid(rng))
    return obj


def owner(api_version: str, kind: str, name: str, owner_uid: str) -> list[Object]:
    """Return the ownerReferences of an object that has this controller."""
    reference = {"apiVersion": api_version, "kind": kind, "name": name, "uid": owner_uid}
    return [{**reference, "blockOwnerDeletion": True, "controller": True}]


def field_set(value: Any, name: str = "") -> Object:
    """Return the fields of a value as managedFields lists them. `name` is the field that holds it."""
    if isinstance(value, dict):
        return {f"f:{key}": field_set(item, key) for key, item in value.items()}
    if isinstance(value, list) and name in _LIST_KEYS:
        return {_item_key(item, _LIST_KEYS[name]): {".": {}, **field_set(item)} for item in value}
    return {}


def _item_key(item: Object, keys: tuple[str, ...]) -> str:
    """Return the key under which managedFields lists one item of a list."""
    pairs = (
        f'"{key}":"{item[key]}"' if isinstance(item[key], str) else f'"{key}":{item[key]}' for key in keys
    )
    return "k:{" + ",".join(pairs) + "}"


def managed(manager: str, time: str, fields: Object) -> Object:
    """Return the entry of managedFields for the fields that one manager has set."""
    entry = {"apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields, "manager": manager}
    subresource = {"subresource": "status"} if "f:status" in fields else {}
    return {**entry, "operation": "Update", "time": time, **subresource}
