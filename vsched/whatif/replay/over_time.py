"""Use and queue length over time, as exact means over equal intervals."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from vsched.columns.arrays import Ints
from vsched.engine.replay.times import Timeline
from vsched.objects.times import NEVER, PER_SECOND
from vsched.whatif.replay.reading import TimedPods

Floats = NDArray[np.float64]

MOST_INTERVALS = 1000
# The lengths that an interval can have, in seconds. A longer one is a number of days.
_STEPS = 0.001, 0.01, 0.1, 1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600
_DAY = 86400 * PER_SECOND
_USE_SCHEMA = {"time": pl.Float64, "resource": pl.String} | dict.fromkeys(
    ("allocatable", "requested", "lost"), pl.Float64
)


@dataclass(frozen=True)
class Intervals:
    """Equal intervals that cover a replay. The last holds its last event."""

    begin: int
    step: int
    count: int

    @classmethod
    def of(cls, timed: TimedPods, timeline: Timeline) -> "Intervals":
        """Choose the shortest round length that gives no more than MOST_INTERVALS."""
        pods = timed.membership.pods
        events = np.concatenate([timed.arrival, timeline.start[pods], timeline.end[pods]])
        span = int(events[events != NEVER].max(initial=timed.begin)) - timed.begin
        least = span // MOST_INTERVALS + 1
        steps = (round(each * PER_SECOND) for each in _STEPS)
        step = next((each for each in steps if each >= least), -(-least // _DAY) * _DAY)
        return cls(timed.begin, step, span // step + 1)

    @property
    def starts(self) -> Floats:
        """When each begins, in seconds."""
        return (self.begin + self.step * np.arange(self.count)) / PER_SECOND

    def mean(self, starts: Ints, ends: Ints, weights: Floats) -> Floats:
        """Return, for each interval, the mean sum of the weights of the spans that are open."""
        return (self._mean_after(starts, weights) - self._mean_after(ends, weights)).round(6).clip(0)

    def _mean_after(self, times: Ints, weights: Floats) -> Floats:
        """Do `mean` for spans that never end."""
        offsets = times.clip(self.begin, self.begin + self.step * self.count) - self.begin
        interval, into = np.divmod(offsets, self.step)
        opened, early = (
            np.bincount(interval, each, self.count + 1) for each in (weights, weights * (into / self.step))
        )
        return np.asarray(np.cumsum(opened) - early, np.float64)[:-1]


def utilisation(
    intervals: Intervals,
    timed: TimedPods,
    timeline: Timeline,
    requests: Mapping[str, Floats],
    allocatable: Mapping[str, float],
) -> pl.DataFrame:
    """Return `Replay.utilisation`. `requests` run beside `membership.pods`."""
    pods, lost = timed.membership.pods, timeline.lost_runs
    position = _positions(timed, timeline)
    start, end = timeline.start[pods], timeline.end[pods]
    frames = [pl.DataFrame(schema=_USE_SCHEMA)]
    for resource, amounts in requests.items():
        in_vain = intervals.mean(lost["start"], lost["end"], amounts[position[lost["pod"]]])
        columns = {
            "time": intervals.starts,
            "resource": resource,
            "allocatable": allocatable.get(resource, 0.0),
            "requested": intervals.mean(start, end, amounts) + in_vain,
            "lost": in_vain,
        }
        frames.append(pl.DataFrame(columns, _USE_SCHEMA))
    return pl.concat(frames)


def mean_use(
    timed: TimedPods, timeline: Timeline, requests: Mapping[str, Floats], allocatable: Mapping[str, float]
) -> dict[str, float]:
    """Return `ReplaySummary.mean_use`. `requests` run beside `membership.pods`."""
    pods, lost = timed.membership.pods, timeline.lost_runs
    begin, end = timed.begin, last_end(timed, timeline)
    if end == begin:
        return {}
    held = (timeline.end[pods].clip(begin, end) - timeline.start[pods].clip(begin, end)).astype(np.float64)
    in_vain = lost["end"].clip(begin, end) - lost["start"].clip(begin, end)
    held += np.bincount(_positions(timed, timeline)[lost["pod"]], in_vain, len(pods))
    return {
        resource: float((held * amounts).sum() / (end - begin) / allocatable[resource])
        for resource, amounts in requests.items()
        if allocatable.get(resource)
    }


def last_end(timed: TimedPods, timeline: Timeline) -> int:
    """Return when the last pod that ends does so, or else when the clock begins."""
    ends = timeline.end[timed.membership.pods]
    return int(ends[ends != NEVER].max(initial=timed.begin))


def queue_length(intervals: Intervals, timed: TimedPods, timeline: Timeline, leaders: Ints) -> pl.DataFrame:
    """Return `Replay.queue_length`. A job waits or runs while its first pod, which is in `leaders`, does."""
    pods, ones = timed.membership.pods[leaders], np.ones(len(leaders))
    lost = timeline.lost_runs[np.isin(timeline.lost_runs["pod"], pods)]
    in_vain = intervals.mean(lost["start"], lost["end"], np.ones(len(lost)))
    start = timeline.start[pods]
    waiting = intervals.mean(np.minimum(timed.arrival[leaders], start), start, ones) - in_vain
    running = intervals.mean(start, timeline.end[pods], ones) + in_vain
    return pl.DataFrame({"time": intervals.starts, "waiting": waiting.round(6).clip(0), "running": running})


def _positions(timed: TimedPods, timeline: Timeline) -> Ints:
    """Return, by row of the catalog, each pod's position in `membership.pods`."""
    pods = timed.membership.pods
    position = np.zeros(len(timeline.start), np.int64)
    position[pods] = np.arange(len(pods))
    return position
