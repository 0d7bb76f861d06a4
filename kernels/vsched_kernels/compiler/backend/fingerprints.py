"""Digests all that shapes one kernel's lowered code, so that after an edit elsewhere the code is reused."""

import functools
import hashlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any, get_args

import numpy as np

from vsched_kernels.compiler.cache import toolchain
from vsched_kernels.compiler.callees import FieldGetter, Intrinsic, Kernel, Switch
from vsched_kernels.compiler.layout import Record, Struct

# What these do is settled by the toolchain.
_FIXED_MODULES = ("math", "numpy")


class _OpaqueError(Exception):
    """A kernel refers to something that could change unnoticed."""


def fingerprint(kernel: Kernel) -> bytes | None:
    """Return a digest of a kernel's bytecode and of all that it refers to, or None if that cannot be told."""
    code = kernel.py_func.__code__
    if code.co_freevars:
        return None
    try:
        used = list(_globals(kernel.py_func.__globals__, code.co_names, set()))
        own = _describe(kernel), kernel.inlining
    except _OpaqueError:
        return None
    body = code.co_code, code.co_consts, code.co_names
    return hashlib.sha256(repr((toolchain(), own, body, used)).encode()).digest()


def _globals(scope: dict[str, Any], names: tuple[str, ...], seen: set[ModuleType]) -> Iterator[Any]:
    """Describe whatever a chain of these names can reach from a scope: more than is used, never less."""
    for name in filter(scope.__contains__, names):
        value = scope[name]
        if not isinstance(value, ModuleType):
            yield scope["__name__"], name, _describe(value)
            continue
        yield scope["__name__"], name, value.__name__
        if value not in seen and value.__name__ not in _FIXED_MODULES:
            seen.add(value)
            yield from _globals(vars(value), names, seen)


def _describe(value: Any) -> Any:
    """Return what matters of a global to the code of a kernel that uses it. Raise _OpaqueError if unsure."""
    if value is None or isinstance(value, int | float | str | np.number):
        return repr(value)
    if type(value) is tuple:
        return [_describe(item) for item in value]
    if isinstance(value, Kernel):
        return value.symbol, [_layout(kind) for kind in value.py_func.__annotations__.values()]
    if isinstance(value, FieldGetter):
        offset, kind = value.owner._fields[value.name]
        return value.symbol, offset, _layout(kind)
    if isinstance(value, Intrinsic):
        return value.symbol
    if isinstance(value, Switch):
        return _describe(value.default), {index: _describe(case) for index, case in value.cases.items()}
    if getattr(value, "__module__", None) in _FIXED_MODULES:
        return value.__module__, value.__name__
    raise _OpaqueError


@functools.cache
def _layout(kind: Any) -> str:
    """Return a digest of a type, with the fields of every record and struct within it."""
    parts = [_layout(part) for part in get_args(kind)]
    if isinstance(kind, type) and issubclass(kind, Record | Struct):
        parts += [name + _layout(field) for name, field in kind.__annotations__.items()]
    return hashlib.sha256(repr((kind, parts)).encode()).hexdigest()
