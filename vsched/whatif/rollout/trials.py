"""Plays a rollout again and again from its start, with other timings or other plans, within a budget."""

from collections.abc import Iterator

from vsched.engine.batch import Progress
from vsched.whatif.rollout.bystanders import Victims, replacing
from vsched.whatif.rollout.plan import Plan
from vsched.whatif.rollout.play import Play, Timing
from vsched.whatif.rollout.supply import Supply
from vsched.whatif.simulator import Simulator

_MOST_WORK = 600_000  # for all replays, counted in attempts to schedule a pod
_MOST_WORK_OF_ONE = 120_000
_SHARE_FOR_TIMINGS = 0.5  # the rest is for remedies
_STEP_WORK = 100  # what a step costs beside its attempts
_MOST_TURNS = 8
_RANDOM_TIMINGS = 16


class Trials:
    """Runs plays that all start from the state in which the simulator is now.

    The engine stays as a play leaves it, until another is run.
    """

    def __init__(self, simulator: Simulator, supply: Supply, plan: Plan) -> None:
        self._simulator, self._supply, self._plan = simulator, supply, plan
        self._replacing = replacing(simulator)
        self._start = simulator.engine.mark()
        self._work = 0  # of the first play
        self._work_left = _MOST_WORK

    def first(self, progress: Progress | None) -> Play:
        """Play the release with the usual timing."""
        play = self._run(self._plan, Timing(), progress)
        self._work = _work_of(play)
        return play

    def affordable(self, share: float) -> int:
        """Return about how many replays a share of the work that is left pays for."""
        if self._work > _MOST_WORK_OF_ONE:
            return 0
        return max(int(self._work_left * share) // self._work, 0)

    def affordable_timings(self, first: Play) -> int:
        """Return how many other timings can be played.

        Where pods have competed, that is at least one for any number of steps, but not of pods.
        """
        attempts = sum(len(each.pods) for each in first.batches)
        return max(self.affordable(_SHARE_FOR_TIMINGS), first.is_contested and attempts <= _MOST_WORK_OF_ONE)

    def replay(self, plan: Plan, timing: Timing, progress: Progress | None = None) -> Play:
        """Play from the start again."""
        self._simulator.engine.undo(self._start)
        self._supply.restart_names()
        play = self._run(plan, timing, progress)
        self._work_left -= _work_of(play)
        return play

    def vary_timing(self, first: Play, most: int | None, progress: Progress | None = None) -> Iterator[Play]:
        """Replay a plan with `other_timings`, or with at most so many of them."""
        is_contested = first.is_contested
        for timing in other_timings(first.plan, is_contested=True)[:most]:
            if timing.seed is not None and not is_contested:
                return
            play = self.replay(first.plan, timing, progress)
            is_contested |= play.is_contested
            yield play

    def _run(self, plan: Plan, timing: Timing, progress: Progress | None = None) -> Play:
        play = Play(self._simulator, self._supply, plan, Victims(self._simulator, *self._replacing), timing)
        play.run(progress)
        return play


def other_timings(plan: Plan, is_contested: bool) -> list[Timing]:
    """Return the timings to try beside the usual one, from the one that is least like it.

    Random ones are for a release in which, under some timing, a pod had to wait or has preempted.
    """
    timings = [Timing(backwards=True, ends_at_once=True), Timing(ends_at_once=True), Timing(backwards=True)]
    if (turns := min(len(plan.subjects), _MOST_TURNS)) > 1:
        timings += [Timing(turns=turns), Timing(backwards=True, turns=turns)]
    return timings + [Timing(seed=seed) for seed in range(_RANDOM_TIMINGS if is_contested else 0)]


def _work_of(play: Play) -> int:
    """Return about how long a play has taken. Each step also goes through all pods of the release."""
    per_step = _STEP_WORK + sum(len(each.row) for each in play.pods.values()) // 10
    return sum(len(each.pods) + per_step for each in play.batches) + per_step
