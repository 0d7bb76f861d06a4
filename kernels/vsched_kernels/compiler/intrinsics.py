"""Processor instructions that Numba has no spelling for. A block is 64 items: one word of a bitset."""

from collections.abc import Callable
from typing import Any

from vsched_kernels.compiler.callees import Intrinsic

popcount: Callable[[int], int] = Intrinsic("popcount")
# The position of the lowest, and of the highest, set bit of a word.
lowest_bit: Callable[[int], int] = Intrinsic("lowest_bit")
highest_bit: Callable[[int], int] = Intrinsic("highest_bit")
# The upper half of the product of two 16-bit numbers.
high_product: Callable[[int, int], int] = Intrinsic("high_product")
# (column, block, value): a word with a bit for each item of the block that is at least the value.
at_least: Callable[[Any, int, Any], int] = Intrinsic("at_least")
# (column, block): the largest integer in the block.
block_max: Callable[[Any, int], int] = Intrinsic("block_max")

# (column, index): a word that threads share, and with it all that its writer wrote before.
peek: Callable[[Any, int], int] = Intrinsic("peek")
# (column, index, expected, value): whether the shared word was as expected, and so now has the value.
exchange: Callable[[Any, int, int, int], bool] = Intrinsic("exchange")

# (address, first, second): the result of the C function `int64_t f(int64_t, int64_t)` there. So a kernel can
# call what was not known when it was compiled, and its cache stays valid.
call_address: Callable[[int, int, int], int] = Intrinsic("call_address")
