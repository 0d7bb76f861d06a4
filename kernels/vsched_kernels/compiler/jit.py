"""The decorators that turn annotated functions into machine code.

An `@entry` is called from Python and cached on disk. A `@kernel` is called only from compiled code. Both
compile once, for the types in their annotations, without reference counts: they never allocate.
"""

import contextlib
import functools
import hashlib
import inspect
import logging
import os
import pickle
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Generic, ParamSpec, TypeVar, cast

import numba
from numba.core import codegen, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from vsched_kernels.compiler.cache import build_folder
from vsched_kernels.compiler.layout import numba_type

P = ParamSpec("P")
R = TypeVar("R")

_log = logging.getLogger("vsched.kernels")


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A function for other kernels to call. LLVM decides whether to inline it."""
    return _callable(function, None)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel that must be inlined, as the body of a loop must be for the loop to vectorize."""
    return _callable(function, "alwaysinline")


def outline(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel that is never inlined: it is large or has many callers, and copies would slow compilation."""
    return _callable(function, "noinline")


def switch(modules: Sequence[ModuleType], hook: Callable[..., R]) -> Callable[..., R]:
    """A kernel `(index, *args)` that calls the function named like `hook` in `modules[index]`.

    `hook` gives the signature, and the answer for a module without such a function.
    """

    def typer(context: Any, *_: Any) -> Any:
        called = _signature(hook)

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            default, end = builder.append_basic_block(), builder.append_basic_block()
            branch = builder.switch(args[0], default)
            cases = [(default, hook)]
            for index, module in enumerate(modules):
                if own := getattr(module, hook.__name__, None):
                    cases.append((builder.append_basic_block(), own.py_func))
                    branch.add_case(index, cases[-1][0])
            builder.position_at_end(end)
            result = builder.phi(context.get_value_type(called.return_type))
            for block, function in cases:
                if _signature(function) != called:
                    raise TypeError(f"{function.__module__}.{hook.__name__} does not follow the protocol")
                builder.position_at_end(block)
                result.add_incoming(_call(context, builder, function, args[1:]), builder.block)
                builder.branch(end)
            builder.position_at_end(end)
            return result

        return called.return_type(numba.int64, *called.args), generate

    return cast("Callable[..., R]", _intrinsic(typer, hook.__name__, 1 + hook.__code__.co_argcount))


class Entry(Generic[P, R]):
    """A kernel that Python calls. It releases the GIL while it runs."""

    all: ClassVar[list["Entry[Any, Any]"]] = []

    def __init__(self, function: Callable[P, R]) -> None:
        self.py_func = function
        self._run: Callable[P, R] | None = None
        Entry.all.append(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self._run or self.load())(*args, **kwargs)

    @property
    def cached(self) -> bool:
        return self._run is not None or bool((path := self._path()) and path.exists())

    def load(self) -> Callable[P, R]:
        """Read the machine code from disk, or compile and store it."""
        with global_compiler_lock:
            if self._run is None:
                self._compiled = self._read() or self._write(self.compile())
                self._run = self._compiled.entry_point
            return self._run

    def compile(self) -> Any:
        _log.debug("compiling %s", self.py_func.__qualname__)
        return _compile(self.py_func, None, release_gil=True)

    def _path(self) -> Path | None:
        folder = build_folder()
        processor = hashlib.sha256(repr(cpu_target.target_context.codegen().magic_tuple()).encode())
        return folder and folder / f"{self.py_func.__module__}.{self.py_func.__name__}-{processor.hexdigest()[:12]}"

    def _read(self) -> Any:
        path = self._path()
        if path is None:
            return None
        try:
            stored = pickle.loads(path.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return compiler.CompileResult._rebuild(cpu_target.target_context, *stored)

    def _write(self, compiled: Any) -> Any:
        if path := self._path():
            with contextlib.suppress(OSError):
                with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                    file.write(serialize.dumps(compiled._reduce()))
                os.chmod(file.name, 0o644)
                os.replace(file.name, path)
        return compiled


def entry(function: Callable[P, R]) -> Entry[P, R]:
    return Entry(function)


class _Unoptimized(codegen.JITCodeLibrary):
    """Holds one kernel's LLVM code as generated.

    Numba would optimize it and emit its machine code again at every level of the call tree. This way that
    happens once, in the entry.
    """

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _get_module_for_linking(self) -> Any:
        return self._final_module


def _signature(function: Callable[..., Any]) -> Any:
    *args, result = map(numba_type, function.__annotations__.values())
    return result(*args)


def _compile(function: Callable[..., Any], library: Any, **options: bool) -> Any:
    flags = compiler.Flags()
    flags.error_model, flags.no_cfunc_wrapper, flags.no_rewrites = "numpy", True, False
    for name, value in options.items():
        setattr(flags, name, value)
    if library is None:
        library = cpu_target.target_context.codegen().create_library(function.__name__)
        library.enable_object_caching()
    signature = _signature(function)
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(*contexts, function, signature.args, signature.return_type, flags, {}, library)


@functools.cache
def _lowered(function: Callable[..., Any]) -> Any:
    library = _Unoptimized(cpu_target.target_context.codegen(), function.__name__)
    compiled = _compile(function, library, no_compile=True, no_cpython_wrapper=True)
    definition = library._final_module.get_function(compiled.fndesc.llvm_func_name)
    definition.linkage = "weak_odr"
    if inlining := getattr(function, "inlining", None):
        definition.add_function_attribute(inlining)
    return compiled


def _call(context: Any, builder: Any, function: Callable[..., Any], args: Any) -> Any:
    compiled = _lowered(function)
    context.add_linking_libs(dict.fromkeys([compiled.library, *compiled.library._linking_libraries]))
    return context.call_internal(builder, compiled.fndesc, compiled.signature, args)


def _callable(function: Callable[P, R], inlining: str | None) -> Callable[P, R]:
    vars(function)["inlining"] = inlining

    def typer(context: Any, *_: Any) -> Any:
        return _signature(function), lambda context, builder, _, args: _call(context, builder, function, args)

    wrapper = _intrinsic(typer, function.__name__, function.__code__.co_argcount)
    wrapper.py_func = function
    return cast("Callable[P, R]", wrapper)


def _intrinsic(typer: Callable[..., Any], name: str, arity: int) -> Any:
    typer.__name__ = name
    vars(typer)["__signature__"] = _positional(1 + arity)
    return intrinsic(typer)


@functools.cache
def _positional(count: int) -> inspect.Signature:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(f"arg{index}", kind) for index in range(count)])
