"""The decorators that turn annotated functions into machine code.

An `@entry` is called from Python and cached on disk. A `@kernel` is called only from compiled code. Both
compile for the types in their annotations, without reference counts: they never allocate.
"""

import ctypes
import functools
import logging
import os
import pickle
import threading
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, Generic, ParamSpec, TypeVar

from vsched_kernels.compiler import cache, machine, processors, shipped
from vsched_kernels.compiler.callees import Broadcast, FieldGetter, Kernel, SharedKernel, Switch
from vsched_kernels.compiler.layout import Struct, converter, declare_field, word_count

P = ParamSpec("P")
R = TypeVar("R")
Owner = TypeVar("Owner", bound=Struct)
Part = TypeVar("Part", bound=Struct)

_log = logging.getLogger("vsched.kernels")
_loading = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child would inherit the lock without the thread that holds it.
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Declare a function for other kernels to call. LLVM decides whether to inline it."""
    return Kernel(function)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Declare a kernel that is always inlined, as the body of a loop must be for the loop to vectorize."""
    return Kernel(function, "alwaysinline")


def outline(function: Callable[P, R]) -> Callable[P, R]:
    """Declare a kernel that is never inlined. Copies of a large or much-called one would slow compiling."""
    return Kernel(function, "noinline")


def also_python(function: Callable[P, R]) -> Callable[P, R]:
    """Declare an inlined kernel that Python can call too, for a formula that both need."""
    return SharedKernel(function, "alwaysinline")


def add_field(owner: type[Owner], position: int, kind: type[Part]) -> Callable[[Owner], Part]:
    """Give a struct one more field, itself a struct, and return a function that reads it.

    So a module can keep state in a struct that is declared below it. `position` numbers the added fields, so
    that the layout does not depend on the order of imports. Call this before any `owner` is made.
    """
    return FieldGetter(owner, declare_field(owner, position, kind))


def switch(modules: Sequence[ModuleType], hook: Callable[..., R]) -> Callable[..., R]:
    """Return a kernel `(index, *args)` that calls the function named like `hook` in `modules[index]`.

    `hook` gives the signature, and is what runs for a module without such a function.
    """
    return Switch(Kernel(hook), modules)


def every(modules: Sequence[ModuleType], hook: Callable[P, None]) -> Callable[P, None]:
    """Return a kernel that calls the function named like `hook` in each of the modules that has one."""
    return Broadcast(Kernel(hook), modules)


class _Raised(ctypes.Structure):
    """The start of Numba's record of an exception."""

    _fields_ = (("pickled", ctypes.c_void_p), ("size", ctypes.c_int32))


class Entry(Generic[P, R]):
    """A kernel that Python calls. It releases the GIL while it runs.

    It is called as a plain C function, so cached or shipped code runs without Numba being imported.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self._name = function.__name__
        self._kernel = Kernel(function)
        self.symbol = f"{self._kernel.symbol}.entry"  # the name of its C function
        *self._parameters, (_, self._result) = function.__annotations__.items()
        if self._result not in (int, bool, None):
            raise TypeError(f"{self._name} must return an int, a bool or None")
        if any(kind in (float, bool) for _, kind in self._parameters):
            raise TypeError(f"{self._name} can take only ints, arrays and structs")
        self._converters = [converter(f"{self._name}.{name}", kind) for name, kind in self._parameters]
        self._run: Callable[..., int] | None = None  # the machine code, once it is loaded

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if kwargs:
            raise TypeError(f"{self._name} takes its arguments by position")
        given: list[int] = []
        for convert, value in zip(self._converters, args, strict=True):
            given += convert(value)
        raised = ctypes.c_void_p()
        result = (self._run or self.load())(ctypes.byref(raised), *given)
        if raised.value:
            record = _Raised.from_address(raised.value)
            error, arguments, _ = pickle.loads(ctypes.string_at(record.pickled, record.size))
            raise error(*arguments or ())
        return None if self._result is None else self._result(result)  # type: ignore[return-value]

    @property
    def stored(self) -> bool:
        """Whether native code is in the cache on disk."""
        return cache.read(self._file_name()) is not None

    @property
    def cached(self) -> bool:
        """Whether the entry can be called without compiling it."""
        return self._run is not None or self._read() is not None

    def load(self) -> Callable[..., int]:
        """Read the machine code from disk, or compile and store it. Return it as a C function."""
        with _loading:
            if self._run is None:
                self._run = self._as_function(self._read() or self._native_code)
            return self._run

    def warm_up(self) -> None:
        """Put native code into the cache, and load it. An entry that is loaded already stays as it is."""
        with _loading:
            code = self._native_code
            if self._run is None:
                self._run = self._as_function(code)

    def lower(self) -> Any:
        """Return the LLVM module of the entry and all that it calls, before it is optimized."""
        from vsched_kernels.compiler.backend import lowering

        _log.debug("compiling %s", self._name)
        return machine.link(lowering.call_tree(self._kernel, self.symbol), self.symbol)

    def compile(self) -> Any:
        """Return that module optimized for this machine. Its `str` is the code."""
        return machine.optimize(self.lower(), self.symbol, processors.native())

    def _read(self) -> bytes | None:
        """Return the cache's native code, or else the wheel's code, or None if there is neither."""
        return cache.read(self._file_name()) or shipped.read(self.symbol)

    @functools.cached_property
    def _native_code(self) -> bytes:
        """The code for this very processor, which is compiled and stored unless the cache has it."""
        code = cache.read(self._file_name())
        if code is None:
            code = machine.emit(self.compile(), processors.native())
            cache.write(self._file_name(), code)
        return code

    def _as_function(self, code: bytes) -> Callable[..., int]:
        """Load machine code, and return it as a C function."""
        given = [ctypes.c_int64] * sum(word_count(kind) for _, kind in self._parameters)
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, *given)
        return prototype(machine.load(code, self.symbol))

    def _file_name(self) -> str:
        return f"{self._kernel.symbol}-{processors.native_digest()}"


def entry(function: Callable[P, R]) -> Entry[P, R]:
    """Declare a kernel for Python to call. It may return an int, a bool or None."""
    return Entry(function)
