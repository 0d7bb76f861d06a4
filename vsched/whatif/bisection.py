"""Finds where an answer turns from no to yes."""

from bisect import bisect_left
from collections.abc import Callable


def least(holds: Callable[[int], bool], low: int, high: int) -> int:
    """A number in (low, high] that holds while the one before does not. `high` holds, and `low` does not.

    Scheduling is greedy, so there may be several.
    """
    return low + 1 + bisect_left(range(low + 1, high), True, key=holds)
