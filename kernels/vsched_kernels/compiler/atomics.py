"""Words that threads share."""

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.extending import intrinsic

_intrinsic: Any = intrinsic


def _address(context: Any, builder: Any, column: Any, args: Any) -> Any:
    return builder.gep(context.make_array(column)(context, builder, args[0]).data, [args[1]])


def _peek(context: Any, column: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_address(context, builder, column, args), "acquire", 8)

    return types.int64(column, types.int64), generate


def _exchange(context: Any, column: Any, index: Any, expected: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        outcome = builder.cmpxchg(_address(context, builder, column, args), *args[2:], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(column, types.int64, types.int64, types.int64), generate


# (column, index): the word, and with it all that its writer wrote before.
peek: Callable[[Any, int], int] = _intrinsic(_peek)
# (column, index, expected, value): whether the word was as expected, and so now has the value.
exchange: Callable[[Any, int, int, int], bool] = _intrinsic(_exchange)
