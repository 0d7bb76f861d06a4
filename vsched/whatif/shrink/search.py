"""Grows a set of nodes whose drain passes, until no further node can join it.

Only a drain of the whole set adds nodes to it. That costs as much as all of its pods do, so nodes are first
tried one by one in the cluster that the set leaves, which costs only their own pods.

That does not prove that a node cannot join: with one more node, the scheduler places all of the set's pods
otherwise. So each node is then drained together with the set, for as long as the work allows.
"""

import math
from collections.abc import Iterator

from vsched.engine.batch import Progress
from vsched.whatif.bisection import bisect_count
from vsched.whatif.drain.simulation import DrainEffects
from vsched.whatif.shrink.trials import ShrinkSimulation, can_go

# Work is counted in pods that are evicted, so that the answer is the same on any machine.
_WORK_OF_A_DRAIN = 100  # beside its pods
_MOST_WORK = 9_000_000  # after which the search ends
_MOST_WORK_FOR_ALL = 5_000_000  # after which a node is tried with the set only if it can go by itself
_LONG_RUN = 16  # nodes; after a shorter run, they are added one at a time


class ShrinkSearch:
    """Searches among some prepared nodes, which are in the order in which they are to be tried."""

    def __init__(
        self, simulation: ShrinkSimulation, candidates: list[str], is_limited: bool, progress: Progress | None
    ) -> None:
        self._simulation = simulation
        self._candidates = candidates
        self._most_work = _MOST_WORK if is_limited else math.inf
        self._most_work_for_all = _MOST_WORK_FOR_ALL if is_limited else math.inf
        self._progress = progress
        self._work = 0
        self._work_of_set = _WORK_OF_A_DRAIN  # of draining `removed`
        self._refused_with: dict[str, int] = {}  # by node: how large the set was that it last failed to join
        self._held: set[str] = set()  # the nodes that can go with no set at all
        self.removed: list[str] = []
        self.reasons: dict[str, str] = {}  # by node: what held it back when it was last tried
        self.limit_reached = False

    @property
    def exhaustive(self) -> bool:
        """Whether the drain of the set and one more node is known to fail, for each node."""
        return not self._untried()

    def run(self) -> None:
        """Fill in `removed`."""
        for name in filter(self._simulation.can_never_go, self._candidates):
            self._held.add(name)
            self.reasons[name] = self._reason(self._simulation.effects_of([name]))
        while self._add_longest_run(self._drainable(self._untried(), in_a_row=True)) >= _LONG_RUN:
            pass
        while True:
            count = len(self.removed)
            self._try_with_set(self._untried())
            if self._work > self._most_work_for_all:
                self._add_from(self._drainable(self._untried(), in_a_row=False))
            if len(self.removed) == count:
                return

    def _try_with_set(self, names: list[str]) -> None:
        """Drain each node together with the set. While that passes, take twice as many at a time."""
        at, step = 0, 1
        while at < len(names) and self._work <= self._most_work_for_all:
            some = names[at : at + step]
            if self._add(some):
                at, step = at + step, 2 * step
            elif len(some) > 1:
                step = len(some) // 2
            else:
                at, step = at + 1, 1
            self._tell(len(self._candidates) - max(len(names) - at, 0))

    def _add_from(self, names: list[str]) -> None:
        """Add nodes that can each be drained after the set. After each gain, fewer still can."""
        while names:
            count = len(self.removed)
            self._add_longest_run(self._drainable(names, in_a_row=True))
            for name in self._while_allowed(self._untried(names)):
                if len(self.removed) > count:
                    break
                self._add([name])
            if len(self.removed) == count:
                return
            names = self._drainable(self._untried(names), in_a_row=False)

    def _untried(self, among: list[str] | None = None) -> list[str]:
        """Return the nodes that may yet join the set: they have not failed to join it as it is now."""
        settled = self._held.union(self.removed)
        return [
            name
            for name in among or self._candidates
            if name not in settled and self._refused_with.get(name) != len(self.removed)
        ]

    def _is_at_limit(self) -> bool:
        """Tell whether the work is used up. Ask only when there is more to do."""
        self.limit_reached = self._work > self._most_work
        return self.limit_reached

    def _while_allowed(self, names: list[str]) -> Iterator[str]:
        """Yield nodes until the work is used up."""
        for done, name in enumerate(names, len(self._candidates) - len(names) + 1):
            if self._is_at_limit():
                return
            yield name
            self._tell(done)

    def _drainable(self, names: list[str], in_a_row: bool) -> list[str]:
        """Return the nodes that can be drained after the set: one after another, or each by itself."""
        if not names or self._is_at_limit():
            return []
        found = []
        self._work += self._work_of_set
        trials = self._simulation.drain_after(sorted(self.removed), names, in_a_row)
        for number, effects in enumerate(trials):
            self._work += _WORK_OF_A_DRAIN + len(effects.leaving)
            if can_go(effects):
                found.append(names[number])
            else:
                self.reasons[names[number]] = self._reason(effects)
            self._tell(len(self._candidates) - len(names) + number + 1)
        return found

    def _add_longest_run(self, names: list[str]) -> int:
        """Add as many of these nodes as can go, from the first on, and return their number."""
        if not names or self._add(names):
            return len(names)
        before = len(self.removed)
        # The bisection only goes on to larger counts after one that passes.
        bisect_count(lambda count: not self._add(names[len(self.removed) - before : count]), 0, len(names))
        return len(self.removed) - before

    def _add(self, names: list[str]) -> bool:
        """Drain the set with these nodes, and add them to it if they can go. Return whether they can."""
        effects = self._simulation.effects_of(sorted(self.removed + names))
        work = _WORK_OF_A_DRAIN + len(effects.leaving)
        self._work += work
        if can_go(effects):
            self.removed += names
            self._work_of_set = work
        elif len(names) == 1:
            self._refused_with[names[0]] = len(self.removed)
            self.reasons[names[0]] = self._reason(effects)
        return can_go(effects)

    def _reason(self, effects: DrainEffects) -> str:
        """Say what is first in the way of a drain after which its nodes cannot go."""
        name_of, rescheduling = self._simulation.simulator.catalog.pod_name, effects.rescheduling
        for pod, reason in rescheduling.lost.items():
            return f"{name_of(pod)} would be lost: {reason}"
        for pinned in effects.pinned:
            return f"{name_of(pinned.pod)} has a volume that no other node reaches"
        for pod, why in rescheduling.withheld.items():
            return f"{name_of(pod)} would not be replaced: {why.message}"
        for pod in rescheduling.unplaced:
            return f"{name_of(pod)} would get no node"
        for budget in effects.budgets:
            if budget.blocks:
                return f"the disruption budget {budget.budget} would block the drain: {budget.reason}"
        return f"{name_of(effects.returned[0])} would be put back on a drained node"

    def _tell(self, done: int) -> None:
        if self._progress:
            self._progress(done, len(self._candidates))
