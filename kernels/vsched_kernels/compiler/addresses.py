"""Calls a function that was not known when the kernels were compiled, so that their cache stays valid."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

_WORD = ir.IntType(64)
_intrinsic: Any = intrinsic


def _call_address(context: Any, address: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = builder.inttoptr(args[0], ir.FunctionType(_WORD, [_WORD, _WORD]).as_pointer())
        return builder.call(function, args[1:])

    return types.int64(types.int64, types.int64, types.int64), generate


# (address, first, second): the result of the C function `int64_t f(int64_t, int64_t)` there.
call_address: Callable[[int, int, int], int] = _intrinsic(_call_address)


def _pointer(context: Any, address: Any) -> Any:
    return types.voidptr(types.int64), lambda context, builder, _, args: builder.inttoptr(
        args[0], ir.IntType(8).as_pointer()
    )


pointer: Callable[[int], Any] = _intrinsic(_pointer)
