"""Plugin functions that the scheduling loop calls without going back to Python."""

import importlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

Kernel = Callable[[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]], None]

_RESOURCES = 4  # CPU, memory, ephemeral storage and pods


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
        numba: Any = importlib.import_module("numba")

        from vsched_kernels.compiler.backend.instructions import pointer

        if numba.config.DISABLE_JIT:
            raise RuntimeError("a kernel has to be compiled; unset NUMBA_DISABLE_JIT")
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
    """Mark a Numba function `(requests, allocatable, free, values, out)` as a filter or score kernel.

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
