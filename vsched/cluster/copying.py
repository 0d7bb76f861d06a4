"""Copies a packer, with its store and its catalog, so that a what-if question can change the copy."""

import copy
import enum
import threading
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_LOCK = type(threading.RLock())
_CONTAINERS = dict, list, set, bytearray, np.ndarray, _LOCK


def structural_copy(value: T) -> T:
    """Copy every container and every mutable vsched object that `value` reaches, and share the rest.

    What is shared is never changed in place: strings, tuples, and the decoded Kubernetes objects. Skipping
    those makes this many times faster than `copy.deepcopy`, which visits every item of every list.
    """
    copied: T = _copy(value, {})
    return copied


def _is_copied(cls: type) -> bool:
    """Return whether the instances of a class are copied, and not shared."""
    # The decoded objects have slots, and so no __dict__.
    is_own_object = cls.__module__.startswith("vsched.") and cls.__dictoffset__ != 0
    return issubclass(cls, _CONTAINERS) or (is_own_object and not issubclass(cls, enum.Enum))


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    """Copy one value. `copies` has those made so far, so that what two objects share stays shared."""
    if not _is_copied(type(value)):
        return value
    if id(value) in copies:
        return copies[id(value)]
    new: Any = threading.RLock() if isinstance(value, _LOCK) else copy.copy(value)
    copies[id(value)] = new
    # Looking at the set of the items' types first spares a visit to each item of a long list of strings.
    if isinstance(value, list):
        if any(map(_is_copied, set(map(type, value)))):
            new[:] = [_copy(item, copies) for item in value]
    elif isinstance(value, dict) or not isinstance(value, _CONTAINERS):
        items = new if isinstance(new, dict) else vars(new)
        if any(map(_is_copied, set(map(type, items.values())))):
            for key, item in items.items():
                items[key] = _copy(item, copies)
    return new
