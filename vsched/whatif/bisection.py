"""Finds the count at which an answer turns from no to yes."""

from bisect import bisect_left
from collections.abc import Callable


def bisect_count(holds: Callable[[int], bool], low: int, high: int) -> int:
    """Return a count in (low, high] for which `holds` is true, while it is false for one fewer.

    It must be false for `low` and true for `high`; neither is tried. Scheduling is greedy, so there may be
    several such counts, and the one returned need not be the smallest.
    """
    return low + 1 + bisect_left(range(low + 1, high), True, key=holds)
