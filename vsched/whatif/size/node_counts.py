"""Searches for the fewest new nodes of one type that do as well as any number."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from vsched.whatif.size.scale_up import ScaleUp, Shortfall

# After bisection, smaller counts are tried one by one: as many as so many decisions pay for, within bounds.
_SCAN_DECISIONS = 500_000
_SHORTEST_SCAN, _LONGEST_SCAN = 2, 128

Counts = tuple[int, ...]  # new nodes, by zone


class NodeCounts(NamedTuple):
    """The answer of a search."""

    counts: Counts
    exhaustive: bool  # every smaller total was ruled out
    limit_reached: bool  # pods remain, and more nodes than the limit might help them


class NodeCountSearch:
    """Doubles, bisects, scans downwards and trims zones.

    Scheduling is greedy, so more nodes can place fewer pods, and bisection alone could miss the answer.
    Spare cores try the counts that may be asked for next, which changes no answer.
    """

    def __init__(self, scale_up: ScaleUp, zone_count: int, cores: int) -> None:
        self._scale_up = scale_up
        self._zone_count = zone_count
        self._cores = cores
        self._shortfalls: dict[Counts, Shortfall] = {}  # of the counts that were simulated
        self._goal = (0, 0)  # the least shortfall that doubling found

    def run(self, pending: int, placed: int, limit: int) -> NodeCounts:
        """Search for a cluster with so many pods."""
        # With a node for each pod in every zone, no more can help.
        most = min(limit, pending * self._zone_count)
        best = self._double(most)

        total = 0
        if best:
            # The total that was tried before `best` fell short. That is half of it, unless `most` cut it off.
            total = self._bisect(self._spread, best // 2 if best < most else -1, best)

        # A simulation costs a decision for each pending pod, and about a quarter of one for each running pod.
        affordable = _SCAN_DECISIONS // (pending + placed // 4 + 1)
        total, exhaustive = self._scan_below(total, min(_LONGEST_SCAN, max(_SHORTEST_SCAN, affordable)))

        counts = self._spread(total)
        if self._zone_count > 1:
            for zone in reversed(range(self._zone_count)):
                counts = self._trim(counts, zone)
        limit_reached = any(self._goal) and best == limit and total > limit - self._zone_count
        return NodeCounts(counts, exhaustive, limit_reached)

    def _double(self, most: int) -> int:
        """Try 0, 1, 2, 4 and so on up to `most`, until nothing falls short.

        Return the first best total, and make its shortfall the goal.
        """
        if self._is_enough(self._spread(0)):  # alone, so that no node is packed unless one is needed
            return 0
        totals = [0]
        while totals[-1] < most:
            totals.append(min(most, max(1, 2 * totals[-1])))
        tried = list(map(self._spread, totals))
        for at, counts in enumerate(tried):
            if self._is_enough(counts, tried[at + 1 :]):
                return totals[at]
        # Some pods remain. A total that was skipped, for lack of room, might still do as well as the best.
        self._goal = min(self._shortfalls.values())
        for at, counts in reversed(list(enumerate(tried))):
            if self._is_enough(counts, reversed(tried[:at])):
                best, self._goal = totals[at], self._shortfalls[counts]
        return best

    def _bisect(self, counts_for: Callable[[int], Counts], low: int, high: int) -> int:
        """Return a number in (low, high] that is enough while one fewer is not, given that of these two."""
        was_enough = False
        while high - low > 1:
            # An answer near either end gives a run of equal outcomes, so the last one is the best guess.
            middle, *later = itertools.islice(_middles(low, high, was_enough), 2 * self._cores)
            was_enough = self._is_enough(counts_for(middle), map(counts_for, later))
            low, high = (low, middle) if was_enough else (middle, high)
        return high

    def _scan_below(self, total: int, length: int) -> tuple[int, bool]:
        """Try each smaller total until `length` in a row fall short.

        Return the smallest total that is enough, and whether the scan went all the way down to 0.
        """
        candidate = total - 1
        while candidate >= max(0, total - length):
            later = range(candidate - 1, max(0, total - length) - 1, -1)
            if self._is_enough(self._spread(candidate), map(self._spread, later)):
                total = candidate
            candidate -= 1
        return total, candidate < 0

    def _trim(self, counts: Counts, zone: int) -> Counts:
        """Take away the nodes that one zone does not need, as when the pods are tied to other zones."""

        def with_count(count: int, zone: int = zone) -> Counts:
            return (*counts[:zone], count, *counts[zone + 1 :])

        fewer = counts[zone] - 1
        later = (with_count(counts[other] - 1, other) for other in reversed(range(zone)) if counts[other])
        if fewer < 0 or not self._is_enough(with_count(fewer), later):
            return counts
        return with_count(self._bisect(with_count, -1, fewer))

    def _spread(self, total: int) -> Counts:
        """Deal out a total to the zones in turn."""
        return tuple(len(range(zone, total, self._zone_count)) for zone in range(self._zone_count))

    def _is_enough(self, counts: Counts, later: Iterable[Counts] = ()) -> bool:
        """Tell whether some counts meet the goal. Spare cores meanwhile try those that may come `later`."""
        if self._is_open(counts):
            tried = [counts, *itertools.islice(filter(self._is_open, later), self._cores - 1)]
            self._shortfalls.update(zip(tried, self._scale_up.shortfalls(tried), strict=True))
        return counts in self._shortfalls and self._shortfalls[counts] <= self._goal

    def _is_open(self, counts: Counts) -> bool:
        """Tell whether it takes a simulation to know if some counts meet the goal."""
        return counts not in self._shortfalls and self._scale_up.least_shortfall(sum(counts)) <= self._goal


def _middles(low: int, high: int, lower_first: bool) -> Iterator[int]:
    """Yield the numbers that a bisection of (low, high] can try: its first, then the two next, and so on."""
    ranges = deque([(low, high)])
    while ranges:
        low, high = ranges.popleft()
        if high - low > 1:
            middle = (low + high + 1) // 2
            yield middle
            halves = [(low, middle), (middle, high)]
            ranges += halves if lower_first else halves[::-1]
