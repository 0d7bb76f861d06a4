"""Processor instructions that Numba has no spelling for. A block is 64 items: one word of a bitset."""

# mypy: allow-untyped-calls

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

BLOCK = 64
_WORD = ir.IntType(64)
_intrinsic: Any = intrinsic


def _block(context: Any, builder: Any, kind: Any, array: Any, block: Any) -> Any:
    column = context.make_array(kind)(context, builder, array)
    start = builder.mul(block, _WORD(BLOCK))
    if context.enable_boundscheck:
        for index in (start, builder.add(start, _WORD(BLOCK - 1))):
            cgutils.do_boundscheck(context, builder, index, column.nitems)
    vector = ir.VectorType(context.get_value_type(kind.dtype), BLOCK)
    address = builder.bitcast(builder.gep(column.data, [start]), vector.as_pointer())
    return builder.load(address, align=kind.dtype.bitwidth // 8)


def _popcount(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


def _lowest_bit(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(
        args[0], cgutils.false_bit
    )


def _highest_bit(context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(_WORD(63), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), generate


def _high_product(context: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Written as a widening product, it would be vectorized in lanes of 32 bits.
        half, scale = ir.IntType(16), ir.IntType(32)
        kind = ir.FunctionType(half, [half, half, scale])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.umul.fix.i16"), [*args, scale(16)]
        )

    return types.uint16(types.uint16, types.uint16), generate


def _at_least(context: Any, column: Any, block: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = _block(context, builder, column, args[0], args[1])
        first = builder.insert_element(items.type(None), args[2], _WORD(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), BLOCK)(None))
        return builder.bitcast(builder.icmp_signed(">=", items, spread), _WORD)

    return types.int64(column, types.int64, column.dtype), generate


def _block_max(context: Any, column: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = _block(context, builder, column, args[0], args[1])
        name = f"llvm.vector.reduce.smax.v{BLOCK}i{column.dtype.bitwidth}"
        reduce = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(items.type.element, [items.type]), name
        )
        return builder.call(reduce, [items])

    return column.dtype(column, types.int64), generate


popcount = cast(Callable[[int], int], intrinsic(_popcount))
# The position of the lowest, and of the highest, set bit of a word.
lowest_bit = cast(Callable[[int], int], intrinsic(_lowest_bit))
highest_bit: Callable[[int], int] = _intrinsic(_highest_bit)
# The upper half of the product of two 16-bit numbers.
high_product: Callable[[int, int], int] = _intrinsic(_high_product)
# (column, block, value): a word with a bit for each item of the block that is at least the value.
at_least = cast(Callable[[Any, int, Any], int], intrinsic(_at_least))
# (column, block): the largest integer in the block.
block_max = cast(Callable[[Any, int], int], intrinsic(_block_max))
