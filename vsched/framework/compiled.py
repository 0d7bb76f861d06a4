"""Plugin functions that the loop calls without going back to Python."""

import importlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

Kernel = Callable[[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]], None]


class Compiled:
    def __init__(self, function: Kernel) -> None:
        self.function = function

    def __reduce__(self) -> tuple[type["Compiled"], tuple[Kernel]]:
        """An address means nothing in another process."""
        return Compiled, (self.function,)

    @cached_property
    def address(self) -> int:
        """Of a C function that takes the address of `arguments`, and returns 1 if the user's raises."""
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
            requests, out = carray(pointer(words[0]), 4, int64), carray(pointer(words[4]), nodes, int16)
            allocatable, free = (
                carray(pointer(words[1]), (4, nodes), int64),
                carray(pointer(words[2]), (4, nodes), int64),
            )
            try:
                function(requests, allocatable, free, carray(pointer(words[3]), (rows, nodes), float64), out)
            except Exception:
                return 1
            return 0

        self._compiled = numba.cfunc("int64(int64, int64)")(call)
        return int(self._compiled.address)


def compiled(function: Kernel) -> Compiled:
    """Marks a Numba function `(requests, allocatable, free, values, out)` as a filter or score kernel.

    The first three go by CPU, memory, ephemeral storage and pods, and `values` by the rows of the plugin's
    `node_values`. All but `requests` then go by node, in no set order and padded with zeros. The function
    writes to `out` alone: above 0 for a node that passes, or a score from 0 to 100. An error in typing it is
    raised when scheduling starts.
    """
    return Compiled(function)


def arguments(*arrays: NDArray[Any]) -> list[int]:
    """For the arrays that a kernel takes, in their order."""
    return [*(array.ctypes.data for array in arrays), len(arrays[4]), len(arrays[3])]
