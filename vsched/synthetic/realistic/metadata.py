"""What the API server and the controllers add to an object's metadata."""

import uuid
from random import Random
from typing import Any

from vsched.synthetic.parts import timestamp
from vsched.synthetic.workload import Object

# The lists that are merged by key, and not replaced whole.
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
    return "".join(rng.choices("bcdfghjklmnpqrstvwxz2456789", k=length))


def digest(rng: Random) -> str:
    return f"{rng.getrandbits(256):064x}"


def uid(rng: Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))


def stamp(rng: Random, obj: Object, created: int = 0) -> Object:
    """Mark an object as stored, and return it."""
    version = str(1_000_000 + 10 * created + rng.randrange(10))
    obj["metadata"].update(creationTimestamp=timestamp(created), resourceVersion=version, uid=uid(rng))
    return obj


def owner(api_version: str, kind: str, name: str, owner_uid: str) -> list[Object]:
    reference = {"apiVersion": api_version, "kind": kind, "name": name, "uid": owner_uid}
    return [{**reference, "blockOwnerDeletion": True, "controller": True}]


def field_set(value: Any, name: str = "") -> Object:
    """The fields of a value, in the form that managedFields lists them."""
    if isinstance(value, dict):
        return {f"f:{key}": field_set(item, key) for key, item in value.items()}
    if isinstance(value, list) and name in _LIST_KEYS:
        return {_item_key(item, _LIST_KEYS[name]): {".": {}, **field_set(item)} for item in value}
    return {}


def _item_key(item: Object, keys: tuple[str, ...]) -> str:
    pairs = (
        f'"{key}":"{item[key]}"' if isinstance(item[key], str) else f'"{key}":{item[key]}' for key in keys
    )
    return "k:{" + ",".join(pairs) + "}"


def managed(manager: str, time: str, fields: Object) -> Object:
    entry = {"apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields, "manager": manager}
    subresource = {"subresource": "status"} if "f:status" in fields else {}
    return {**entry, "operation": "Update", "time": time, **subresource}
