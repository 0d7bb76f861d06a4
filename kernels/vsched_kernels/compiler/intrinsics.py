"""Processor instructions that Numba has no spelling for. A block is 64 items: one word of a bitset."""

from collections.abc import Callable
from typing import Any

from vsched_kernels.compiler.callees import Intrinsic

# popcount(word): how many bits of a word are set.
popcount: Callable[[int], int] = Intrinsic("popcount")
# lowest_bit(word) and highest_bit(word): the position of that set bit. The word must not be 0.
lowest_bit: Callable[[int], int] = Intrinsic("lowest_bit")
highest_bit: Callable[[int], int] = Intrinsic("highest_bit")
# high_product(a, b): the upper half of the product of two 16-bit numbers, which is a * b // 65536.
high_product: Callable[[int, int], int] = Intrinsic("high_product")
# at_least(column, block, value): a word with a bit set for each item of the block that is at least the value.
at_least: Callable[[Any, int, Any], int] = Intrinsic("at_least")
# equal_to(column, block, value): the same for each item that equals the value.
equal_to: Callable[[Any, int, Any], int] = Intrinsic("equal_to")
# block_max(column, block): the largest item of the block.
block_max: Callable[[Any, int], int] = Intrinsic("block_max")
# max_where(column, bitset, blocks, mask): the largest `item ^ mask` of the items whose bit is set, in so many
# blocks. If there is none, it is the least number of the items' type.
max_where: Callable[[Any, Any, int, int], int] = Intrinsic("max_where")
# add_where(column, block, word, value): adds the value to each of the block's items whose bit is set.
add_where: Callable[[Any, int, int, int], None] = Intrinsic("add_where")
# call_address(address, a, b): the result of the C function `int64_t f(int64_t, int64_t)` at that address. So
# a kernel can call code that did not exist when it was compiled, and its cached machine code stays valid.
call_address: Callable[[int, int, int], int] = Intrinsic("call_address")
