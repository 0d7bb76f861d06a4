"""Tell an object that is given twice from one that is changed, and warn of those that are changed."""

from collections import Counter
from typing import Any

import msgspec
from msgspec import Raw

from vsched.objects.findings import warn
from vsched.objects.node import Node
from vsched.objects.owners import WORKLOADS
from vsched.objects.pod import Pod
from vsched.objects.store import Reference, describe

_FOREMOST = dict.fromkeys(WORKLOADS, 0) | {Node: 1, Pod: 2}  # other kinds are named after these
_MOST_NAMED = 3


def is_same_object(first: Raw | bytes, second: Raw | bytes) -> bool:
    """Return whether two manifests of one name are equal, but for what depends on how they were fetched."""
    try:
        return bytes(first) == bytes(second) or _content(first) == _content(second)
    except msgspec.DecodeError:  # a number out of range, in a field that is not read
        return False


def _content(text: Raw | bytes) -> dict[str, Any]:
    fields = msgspec.json.decode(text, type=dict[str, Any])
    metadata = fields.get("metadata") or {}
    return fields | {
        "kind": None,  # the items of a list such as PodList lack these two
        "apiVersion": None,
        "metadata": metadata | {"namespace": None, "managedFields": None, "selfLink": None},
    }


def note_replaced(source: str, replaced: list[Reference]) -> None:
    """Warn that a source has changed objects of earlier sources, if it has. Workloads are named first."""
    if not replaced:
        return
    ordered = sorted(dict.fromkeys(replaced), key=lambda each: _FOREMOST.get(each[0], len(_FOREMOST)))
    text = ", ".join(describe(kind.__name__, key) for kind, key in ordered[:_MOST_NAMED])
    if rest := Counter(kind.__name__ for kind, _ in ordered[_MOST_NAMED:]):
        text += f" and {rest.total():,} more ({', '.join(f'{n:,} {kind}' for kind, n in rest.items())})"
    warn(f"{source}: replaces the earlier {text}")
