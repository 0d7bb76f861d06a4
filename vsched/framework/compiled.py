"""Plugin functions that the scheduling loop calls without going back to Python."""

import importlib
import inspect
import re
import time
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vsched.errors import ConfigError
from vsched.framework.plugin import CompiledPlugin

Kernel = Callable[..., Any]
KERNELS = ("filter_node", "score_node", "add_pod", "remove_pod")  # of a `CompiledPlugin`, by their numbers

_RECORDS = ("pod", "node", "shared")
_RESOURCES = 4  # CPU, memory, ephemeral storage and pods

_linking_seconds: list[float] = []  # how long each call of `_link` has taken


class Linked(Protocol):
    """Machine code, which lives as long as this object."""

    address: int


class Compiled:
    """A plugin's kernel, which is compiled when its address is first needed."""

    def __init__(self, function: Kernel) -> None:
        self.function = function

    def __reduce__(self) -> tuple[type["Compiled"], tuple[Kernel]]:
        """Pickle the function alone, since its address means nothing in another process."""
        return Compiled, (self.function,)

    @cached_property
    def address(self) -> int:
        """Compile the kernel, and return the address of a C function that calls it.

        The C function takes the address of the words that `arguments` returns. It returns 1 if the kernel
        raises an exception, and otherwise 0.
        """
        numba = _numba()

        from vsched_kernels.compiler.backend.instructions import pointer

        function = numba.njit(getattr(self.function, "py_func", self.function), error_model="numpy")
        carray = numba.carray
        int16, int64, float64 = numba.int16, numba.int64, numba.float64

        def call(address: int, _: int) -> int:
            words = carray(pointer(address), 7, int64)
            nodes, rows = words[5], words[6]
            requests = carray(pointer(words[0]), _RESOURCES, int64)
            allocatable = carray(pointer(words[1]), (_RESOURCES, nodes), int64)
            free = carray(pointer(words[2]), (_RESOURCES, nodes), int64)
            values = carray(pointer(words[3]), (rows, nodes), float64)
            out = carray(pointer(words[4]), nodes, int16)
            try:
                function(requests, allocatable, free, values, out)
            except Exception:
                return 1
            return 0

        # The machine code lives only as long as this object.
        self._compiled = numba.cfunc("int64(int64, int64)")(call)
        return int(self._compiled.address)


def compiled(function: Kernel) -> Compiled:
    """Mark a Numba function as a kernel. Those of a `CompiledPlugin` take `(pod, node, shared)`.

    A `filter_kernel` or a `score_kernel` takes `(requests, allocatable, free, values, out)`.
    The first three are indexed by resource (CPU, memory, ephemeral storage and pods), and `values` by the
    rows of the plugin's `node_values`. All but `requests` are then indexed by node, in no set order and
    padded with zeros. The function writes only to `out`: more than 0 for a node that passes, or a score from
    0 to 100. If Numba cannot compile it, the error is raised when scheduling starts.
    """
    return Compiled(function)


def arguments(*arrays: NDArray[Any]) -> list[int]:
    """Return the words that pass a kernel its five arrays: their addresses, then the nodes and the rows."""
    *_, values, out = arrays
    return [*(array.ctypes.data for array in arrays), len(out), len(values)]


def seconds_without_compiling() -> float:
    """Read a clock that stands still while `link` compiles, which it can do only once a run has begun."""
    return time.perf_counter() - sum(_linking_seconds)


def link(plugin: CompiledPlugin, *dtypes: np.dtype[Any]) -> Linked:
    """Compile a plugin's kernels for its records of a pod, a node and what is shared, or raise ConfigError.

    The result is a C function of two addresses: that of `Compiled.arguments` in the kernels' state, and that
    of the node's record. It returns the kernel's answer, or FAILED.
    """
    try:
        return _link(tuple(getattr(plugin, name) for name in KERNELS), dtypes)
    except RuntimeError as error:
        raise ConfigError(f"plugin {plugin.name}: {error}") from error.__cause__


@lru_cache(64)
def _link(kernels: tuple[Compiled | None, ...], dtypes: tuple[np.dtype[Any], ...]) -> Linked:
    started = time.perf_counter()
    numba = _numba()

    from vsched_kernels.compiler.backend.instructions import pointer
    from vsched_kernels.state.compiled import ADD_POD, FAILED, FILTER_NODE, SCORE_NODE

    pod_type, node_type, shared_type = dtypes
    types = tuple(map(numba.from_dtype, dtypes))
    filter_node, score_node, add_pod, remove_pod = (
        _compile(name, kernel or _NOTHING, types) for name, kernel in zip(KERNELS, kernels, strict=True)
    )
    carray, int64 = numba.carray, numba.int64

    def call(address: int, node_address: int) -> int:
        words = carray(pointer(address), 3, int64)
        pod = carray(pointer(words[1]), 1, pod_type)[0]
        node = carray(pointer(node_address), 1, node_type)[0]
        shared = carray(pointer(words[2]), 1, shared_type)[0]
        try:
            if words[0] == FILTER_NODE:
                return 1 if filter_node(pod, node, shared) else 0
            if words[0] == SCORE_NODE:
                score = score_node(pod, node, shared)
                return int(score) if 0 <= score < 101 else FAILED
            if words[0] == ADD_POD:
                add_pod(pod, node, shared)
            else:
                remove_pod(pod, node, shared)
        except Exception:
            return FAILED
        return 0

    linked: Linked = numba.cfunc("int64(int64, int64)")(call)
    _linking_seconds.append(time.perf_counter() - started)
    return linked


_NOTHING = Compiled(lambda pod, node, shared: 0)  # stands in for a kernel that a plugin lacks


def _compile(name: str, kernel: Compiled, types: tuple[Any, ...]) -> Any:
    """Compile one kernel of a `CompiledPlugin`. Raises RuntimeError with the cause on one line."""
    numba = _numba()
    function = getattr(kernel.function, "py_func", kernel.function)
    if len(inspect.signature(function).parameters) != len(types):
        raise RuntimeError(f"{name} must take (pod, node, shared), and no self")
    try:
        dispatcher = numba.njit(types, error_model="numpy", boundscheck=True)(function)
    except KeyError as error:  # which is all that Numba says of an unknown field
        fields = "; ".join(
            f"{record} has {_fields(each)}" for record, each in zip(_RECORDS, types, strict=True)
        )
        raise RuntimeError(f"{name} does not compile: it uses an unknown field {error}; {fields}") from error
    except Exception as error:
        raise RuntimeError(f"{name} does not compile: {_cause(error)}") from error
    answer = dispatcher.nopython_signatures[0].return_type
    if name in ("filter_node", "score_node") and not isinstance(
        answer, numba.types.Number | numba.types.Boolean
    ):
        raise RuntimeError(f"{name} must return a number or a bool on every path, not {answer}")
    return dispatcher


def _cause(error: Exception) -> str:
    """Cut one of Numba's long messages down to the innermost cause and its place."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))  # colours
    text = re.sub(r"Record\((.*?);\d+;\w+\)", "record", text)
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in")]
    if lines[0].startswith("No implementation"):  # the next line has the types of the arguments
        lines[0] = f"no implementation of {lines[1].removeprefix('>>> ')}"
    place = re.search(r'File "(.*?)", line (\d+)', text)
    return lines[0] + (f" ({place[1]}, line {place[2]})" if place else "")


def _fields(record: Any) -> str:
    return ", ".join(name for name in record.fields if name != "_") or "none"


def _numba() -> Any:
    """Import Numba, which takes a while, and which only plugins need once the kernels are cached."""
    numba: Any = importlib.import_module("numba")
    if numba.config.DISABLE_JIT:
        raise RuntimeError("a kernel has to be compiled; unset NUMBA_DISABLE_JIT")
    return numba
