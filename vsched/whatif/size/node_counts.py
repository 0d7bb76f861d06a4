"""Searches for the fewest new nodes of one type that do as well as any number that it tries."""

import itertools
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from vsched.whatif.size.scale_up import Counts, ScaleUp, Shortfall, Trial

# Some trials can only help by chance: those of more nodes than the backlog uses, and those just below the
# total that bisection finds. There are as many of each as so many decisions pay for, within bounds.
_SPARE_DECISIONS = 50_000
_SHORTEST_SCAN, _LONGEST_SCAN = 2, 128
# Where every node helps, a few nodes fewer than the limit can do as well by chance: up to this share of it.
_NEAR_LIMIT = 0.01


class NodeCounts(NamedTuple):
    """The answer of a search."""

    counts: Counts
    exhaustive: bool  # every smaller total was ruled out
    limit_reached: bool  # pods remain, and more nodes than the limit might help them
    erratic: bool  # pods remain, and a larger total left more, so one that was not tried may do better


class NodeCountSearch:
    """Doubles, bisects, scans downwards and trims zones.

    Scheduling is greedy, so more nodes can place fewer pods, and bisection alone could miss the answer.
    Spare cores try the counts that may be asked for next, which changes no answer.
    """

    def __init__(self, scale_up: ScaleUp, zone_count: int, cores: int) -> None:
        self._scale_up = scale_up
        self._zone_count = zone_count
        self._cores = cores
        # Of all that were asked for, the counts with the least shortfall, and then with the fewest nodes.
        self._best = self._spread(0)
        # No spare core works beside this trial, so that no node is packed unless one is needed.
        self._trials: dict[Counts, Trial] = {self._best: scale_up.trials([self._best])[0]}

    def run(self, pending: int, placed: int, limit: int) -> NodeCounts:
        """Search for a cluster with so many pods."""
        # A trial costs a decision for each pending pod, and about a quarter of one for each running pod.
        affordable = _SPARE_DECISIONS // (pending + placed // 4 + 1)
        # With a node for each pod in every zone, no more can help.
        totals = self._double(min(limit, pending * self._zone_count), affordable)
        cut_off = totals[-1] == limit and not self._is_ample(self._spread(limit))
        larger = (self._trials[self._spread(each)] for each in totals if each > sum(self._best))
        erratic = any(trial.shortfall[0] > self._goal[0] for trial in larger)
        if erratic:  # so the totals that doubling skipped may do better too
            totals += self._halve(totals[1])

        total = sum(self._best)
        if cut_off and total == limit:  # most likely each node helps, so the answer is near
            self._gallop(self._spread, total)
        elif total:
            fell_short = max(each for each in totals if each < total)
            self._bisect(self._spread, max(fell_short, self._fewest_nodes(self._goal, total) - 1), total)

        exhaustive = self._scan_below(min(_LONGEST_SCAN, max(_SHORTEST_SCAN, affordable)))

        is_near = sum(self._best) > limit * (1 - _NEAR_LIMIT) - self._zone_count
        limit_reached = cut_off and is_near and any(self._goal)

        self._trim_zones()
        return NodeCounts(self._best, exhaustive, limit_reached, erratic and any(self._goal))

    @property
    def _goal(self) -> Shortfall:
        """The least shortfall so far."""
        return self._trials[self._best].shortfall

    def _double(self, most: int, affordable: int) -> list[int]:
        """Double the total until it is ample or is `most`. Return the totals that were tried, from 0 up.

        After 0 comes the least total that has room for the whole backlog, and a node for each zone. Nodes
        that stay empty end the doubling only after the `affordable` trials.
        """
        totals = [0]
        if not any(self._goal):
            return totals
        totals.append(min(most, max(self._zone_count, self._fewest_nodes((0, 0), most))))
        while totals[-1] < most:
            totals.append(min(most, 2 * totals[-1]))
        for at in range(1, len(totals)):
            counts = self._spread(totals[at])
            self._is_enough(counts, map(self._spread, totals[at + 1 :]))
            if not any(self._goal) or (at >= affordable and self._is_ample(counts)):
                return totals[: at + 1]
        return totals

    def _halve(self, total: int) -> list[int]:
        """Try half of a total, a quarter and so on, down to a node for each zone. Return those totals."""
        halves = [total >> times for times in range(1, (total // self._zone_count).bit_length())]
        for at, half in enumerate(halves):
            self._is_enough(self._spread(half), map(self._spread, halves[at + 1 :]))
        return halves

    def _bisect(self, counts_for: Callable[[int], Counts], low: int, high: int) -> None:
        """Find a number in (low, high] that is enough while one fewer is not, given that of these two."""
        was_enough = False
        while high - low > 1:
            # An answer near either end gives a run of equal outcomes, so the last one is the best guess.
            middle, *later = itertools.islice(_middles(low, high, was_enough), 2 * self._cores)
            was_enough = self._is_enough(counts_for(middle), map(counts_for, later))
            low, high = (low, middle) if was_enough else (middle, high)

    def _gallop(self, counts_for: Callable[[int], Counts], high: int, later: Iterable[Counts] = ()) -> None:
        """Go down from a number that is enough by steps that double, and bisect the one that fails."""
        step = 1
        while high and self._is_enough(counts_for(max(0, high - step)), later):
            high, step, later = max(0, high - step), 2 * step, ()
        self._bisect(counts_for, max(0, high - step), high)

    def _scan_below(self, length: int) -> bool:
        """Try each smaller total until `length` in a row fall short. Return whether that went down to 0."""
        total = sum(self._best) - 1
        while total >= (lowest := max(0, sum(self._best) - length)):
            self._is_enough(self._spread(total), map(self._spread, range(total - 1, lowest - 1, -1)))
            total -= 1
        # The search began with 0, and the other totals that are left may all lack the room.
        return total <= 0 or not self._has_room(total)

    def _trim_zones(self) -> None:
        """Trim each zone until none can lose a node. One zone's loss can let another do with fewer."""
        untrimmed = None
        while self._best != untrimmed:
            untrimmed = self._best
            for zone in reversed(range(self._zone_count)):
                self._trim(zone)

    def _trim(self, zone: int) -> None:
        """Take away the nodes that one zone does not need, as when the pods are tied to other zones."""

        def with_count(count: int, zone: int = zone) -> Counts:
            return (*self._best[:zone], count, *self._best[zone + 1 :])

        self._is_enough(with_count(self._trials[self._best].used[zone]))
        later = [with_count(self._best[other] - 1, other) for other in range(zone) if self._best[other]]
        self._gallop(with_count, self._best[zone], reversed(later))

    def _spread(self, total: int) -> Counts:
        """Deal out a total to the zones in turn."""
        return tuple(len(range(zone, total, self._zone_count)) for zone in range(self._zone_count))

    def _is_enough(self, counts: Counts, later: Iterable[Counts] = ()) -> bool:
        """Tell whether some counts are the best so far, and keep them if so.

        Spare cores meanwhile try those that may come `later`.
        """
        if not self._has_room(sum(counts)):
            return False
        if counts not in self._trials:
            untried = (each for each in later if each not in self._trials and self._has_room(sum(each)))
            tried = [counts, *itertools.islice(untried, self._cores - 1)]
            self._trials.update(zip(tried, self._scale_up.trials(tried), strict=True))
        self._best = min(self._best, counts, key=lambda each: (self._trials[each].shortfall, sum(each)))
        return self._best == counts

    def _is_ample(self, counts: Counts) -> bool:
        """Tell whether the trial of some counts shows that more nodes would help only by chance."""
        return not any(self._trials[counts].shortfall) or self._trials[counts].has_spares

    def _has_room(self, total: int) -> bool:
        """Tell whether so many nodes have the CPU, the memory and the devices to meet the goal."""
        return self._scale_up.least_shortfall(total) <= self._goal

    def _fewest_nodes(self, goal: Shortfall, most: int) -> int:
        """Return the least total that has the room to meet a goal, or else `most`."""
        return bisect_left(range(most), True, key=lambda total: self._scale_up.least_shortfall(total) <= goal)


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
