"""The decorators that turn annotated functions into machine code.

An `@entry` is called from Python and cached on disk. A `@kernel` is called only from compiled code. Both
compile for the types in their annotations, without reference counts: they never allocate.
"""

import logging
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, ClassVar, Generic, ParamSpec, TypeVar, cast

from numba.core.compiler_lock import global_compiler_lock

from vsched_kernels.compiler import cache, lowering, machine
from vsched_kernels.compiler.calls import Broadcast, Kernel, Switch
from vsched_kernels.compiler.layout import check

P = ParamSpec("P")
R = TypeVar("R")

_log = logging.getLogger("vsched.kernels")


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A function for other kernels to call. LLVM decides whether to inline it."""
    return Kernel(function)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel that must be inlined, as the body of a loop must be for the loop to vectorize."""
    return Kernel(function, "alwaysinline")


def outline(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel that is never inlined: it is large or has many callers, and copies would slow compilation."""
    return Kernel(function, "noinline")


def switch(modules: Sequence[ModuleType], hook: Callable[..., R]) -> Callable[..., R]:
    """A kernel `(index, *args)` that calls the function named like `hook` in `modules[index]`.

    `hook` gives the signature, and the answer for a module without such a function.
    """
    return Switch(Kernel(hook), modules)


def every(modules: Sequence[ModuleType], hook: Callable[P, None]) -> Callable[P, None]:
    """A kernel that calls the function named like `hook` in each of the modules that has one."""
    return Broadcast(Kernel(hook), modules)


class Entry(Generic[P, R]):
    """A kernel that Python calls. It releases the GIL while it runs."""

    all: ClassVar[list["Entry[Any, Any]"]] = []

    def __init__(self, function: Callable[P, R]) -> None:
        self.py_func = function
        self._kernel = Kernel(function, from_python=True)
        self._run: Callable[P, R] | None = None
        Entry.all.append(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        for (name, kind), value in zip(self.py_func.__annotations__.items(), args, strict=False):
            check(self.py_func.__name__, name, value, kind)
        return (self._run or self.load())(*args, **kwargs)

    @property
    def cached(self) -> bool:
        return self._run is not None or cache.read(self._file_name()) is not None

    def load(self) -> Callable[P, R]:
        """Read the machine code from disk, or compile and store it."""
        with global_compiler_lock:
            if self._run is None:
                code = cache.read(self._file_name())
                if code is None:
                    code = machine.emit(self.compile())
                    cache.write(self._file_name(), code)
                self._run = cast("Callable[P, R]", machine.load(code, self._kernel.symbol, self.py_func))
            return self._run

    def compile(self) -> Any:
        """The optimized LLVM module of the entry and all that it calls. Its `str` is the code."""
        _log.debug("compiling %s", self.py_func.__qualname__)
        with global_compiler_lock:
            return machine.link(lowering.call_tree(self._kernel), self._kernel.symbol)

    def _file_name(self) -> str:
        return f"{self._kernel.symbol}-{machine.processor()}"


def entry(function: Callable[P, R]) -> Entry[P, R]:
    return Entry(function)
