"""Plays a release with several timings, and keeps the worst that becomes of it and of each workload."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from vsched.cluster.saving.resulting import ResultingCluster
from vsched.engine.batch import Progress
from vsched.engine.result import Summary
from vsched.whatif.rollout.messages import Account
from vsched.whatif.rollout.play import Play
from vsched.whatif.rollout.trials import Trials, other_timings
from vsched.whatif.rollout.verdicts import Verdicts, judge


class Ending(NamedTuple):
    """A play that has come to rest, with all that has to be read from the engine before the next one."""

    play: Play
    verdicts: Verdicts
    accounts: list[Account]  # by workload
    summary: Summary
    placements: pl.DataFrame
    utilisation: pl.DataFrame
    victims: pl.DataFrame
    resulting: ResultingCluster


class Survey:
    """What the timings that were played make of a release. Each array has an item for each workload."""

    def __init__(
        self,
        trials: Trials,
        describe: Callable[[Play, Verdicts], Ending],
        all_timings: bool,
        progress: Progress | None,
    ) -> None:
        """Play the usual timing, and then all others or as many as the budget allows."""
        self._describe = describe
        first = trials.first(progress)
        self._first = judge(first)
        self.worst = describe(first, self._first)  # the first with the most stuck workloads
        # By workload: the first ending in which it is stuck.
        self._stuck_in = dict.fromkeys(np.flatnonzero(self._first.is_stuck).tolist(), self.worst)
        self.is_stuck = self._first.is_stuck.copy()  # under any timing
        self.most_unreplaced = self._first.unreplaced
        self.status_varies = np.zeros_like(self.is_stuck)  # it is stuck under some timings only
        self.counts_vary = np.zeros_like(self.is_stuck)  # that, or its final counts of pods differ
        self.victims_vary = False  # all are replaced under some timings only
        self.is_contested = first.is_contested
        self.played = self.wanted = 1  # how many timings
        if not first.has_moved.any() and not first.is_contested:
            return

        most = None if all_timings else trials.affordable_timings(first)
        is_long = most in (None, 1)  # or else the budget keeps the replays short
        for play in trials.vary_timing(first, most, progress if is_long else None):
            self._add(play)
        self.wanted += len(other_timings(first.plan, self.is_contested))

    def ending_of(self, workload: int) -> Ending:
        """Return the worst ending, or another if a workload is stuck only there."""
        return (
            self.worst if self.worst.verdicts.is_stuck[workload] else self._stuck_in.get(workload, self.worst)
        )

    def _add(self, play: Play) -> None:
        """Take in a play that has just come to rest."""
        verdicts, first = judge(play), self._first
        newly_stuck = np.flatnonzero(verdicts.is_stuck & ~self.is_stuck).tolist()
        is_worst = _harm(verdicts) > _harm(self.worst.verdicts)
        if newly_stuck or is_worst:
            ending = self._describe(play, verdicts)
            self._stuck_in |= dict.fromkeys(newly_stuck, ending)
            if is_worst:
                self.worst = ending
        self.is_stuck |= verdicts.is_stuck
        self.most_unreplaced = max(self.most_unreplaced, verdicts.unreplaced)
        self.status_varies |= verdicts.is_stuck != first.is_stuck
        self.counts_vary |= self.status_varies
        for field in ("replicas", "updated", "available"):
            self.counts_vary |= getattr(verdicts, field) != getattr(first, field)
        self.victims_vary |= bool(verdicts.unreplaced) != bool(first.unreplaced)
        self.is_contested |= play.is_contested
        self.played += 1


def _harm(verdicts: Verdicts) -> tuple[int, bool]:
    return int(verdicts.is_stuck.sum()), verdicts.unreplaced > 0
