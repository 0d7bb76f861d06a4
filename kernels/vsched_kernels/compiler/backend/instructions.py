"""Generates the instructions behind `compiler/intrinsics.py`, which says what each of them does."""

# mypy: allow-untyped-calls, allow-untyped-decorators

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from vsched_kernels.compiler.backend.structs import WORD

_BLOCK = 64
_intrinsic: Any = intrinsic


def _block_address(context: Any, builder: Any, kind: Any, array: Any, block: Any) -> Any:
    """Generate a pointer to one block of a column, as a vector."""
    column = context.make_array(kind)(context, builder, array)
    start = builder.mul(block, WORD(_BLOCK))
    if context.enable_boundscheck:
        for index in (start, builder.add(start, WORD(_BLOCK - 1))):
            cgutils.do_boundscheck(context, builder, index, column.nitems)
    vector = ir.VectorType(context.get_value_type(kind.dtype), _BLOCK)
    return builder.bitcast(builder.gep(column.data, [start]), vector.as_pointer())


def _block(context: Any, builder: Any, kind: Any, array: Any, block: Any) -> Any:
    """Generate a load of one block of a column as a vector."""
    return builder.load(_block_address(context, builder, kind, array, block), align=kind.dtype.bitwidth // 8)


def _spread(builder: Any, value: Any) -> Any:
    """Generate a block's vector with one value in every item."""
    first = builder.insert_element(ir.VectorType(value.type, _BLOCK)(None), value, WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _BLOCK)(None))


def _where(builder: Any, word: Any, if_set: Any, otherwise: Any) -> Any:
    """Generate a choice between two vectors, item by item, by the bits of a word."""
    return builder.select(builder.bitcast(word, ir.VectorType(ir.IntType(1), _BLOCK)), if_set, otherwise)


@_intrinsic
def popcount(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@_intrinsic
def lowest_bit(context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), generate


@_intrinsic
def highest_bit(context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(WORD(63), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@_intrinsic
def high_product(context: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Written as a widening product, it would be vectorized in lanes of 32 bits.
        half, scale = ir.IntType(16), ir.IntType(32)
        kind = ir.FunctionType(half, [half, half, scale])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.umul.fix.i16"), [*args, scale(16)]
        )

    return types.uint16(types.uint16, types.uint16), generate


def _comparison(operator: str, column: Any) -> Any:
    """Return an intrinsic's signature and generator, for comparing a block with a value, item by item."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = _block(context, builder, column, args[0], args[1])
        return builder.bitcast(builder.icmp_signed(operator, items, _spread(builder, args[2])), WORD)

    return types.int64(column, types.int64, column.dtype), generate


@_intrinsic
def at_least(context: Any, column: Any, block: Any, value: Any) -> Any:
    return _comparison(">=", column)


@_intrinsic
def equal_to(context: Any, column: Any, block: Any, value: Any) -> Any:
    return _comparison("==", column)


def _largest_item(builder: Any, items: Any) -> Any:
    """Generate the largest item of a block's vector."""
    item = items.type.element
    name = f"llvm.vector.reduce.smax.v{_BLOCK}i{item.width}"
    reduce = cgutils.get_or_insert_function(builder.module, ir.FunctionType(item, [items.type]), name)
    return builder.call(reduce, [items])


@_intrinsic
def block_max(context: Any, column: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _largest_item(builder, _block(context, builder, column, args[0], args[1]))

    return column.dtype(column, types.int64), generate


@_intrinsic
def max_where(context: Any, column: Any, bitset: Any, blocks: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = context.make_array(bitset)(context, builder, args[1]).data
        masks = _spread(builder, args[3])
        largest = cgutils.alloca_once_value(builder, _spread(builder, args[3].type(column.dtype.minval)))
        with cgutils.for_range(builder, args[2]) as loop:
            items = builder.xor(_block(context, builder, column, args[0], loop.index), masks)
            so_far = builder.load(largest)
            larger = builder.select(builder.icmp_signed(">", items, so_far), items, so_far)
            word = builder.load(builder.gep(words, [loop.index]))
            builder.store(_where(builder, word, larger, so_far), largest)
        return builder.sext(_largest_item(builder, builder.load(largest)), WORD)

    return types.int64(column, bitset, types.int64, column.dtype), generate


@_intrinsic
def add_where(context: Any, column: Any, block: Any, word: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = _block(context, builder, column, args[0], args[1])
        values = _spread(builder, args[3])
        sums = builder.add(items, _where(builder, args[2], values, values.type(None)))
        address = _block_address(context, builder, column, args[0], args[1])
        builder.store(sums, address, align=column.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(column, types.int64, types.int64, column.dtype), generate


@_intrinsic
def call_address(context: Any, address: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = builder.inttoptr(args[0], ir.FunctionType(WORD, [WORD, WORD]).as_pointer())
        return builder.call(function, args[1:])

    return types.int64(types.int64, types.int64, types.int64), generate


@_intrinsic
def pointer(context: Any, address: Any) -> Any:
    """Turn an address into a pointer, for the wrappers of users' functions, which Numba compiles as usual."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], ir.IntType(8).as_pointer())

    return types.voidptr(types.int64), generate
