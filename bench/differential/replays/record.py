"""Takes kube-scheduler through a sequence, on a virtual clock.

At each instant the pods that finish are deleted, and then every pod that has arrived and has no node is
offered, in rounds. kube-scheduler keeps its cache from the first instant to the last.
"""

import dataclasses
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from bench.differential.oracle.batch import BatchRecorder
from bench.differential.oracle.log import SchedulerLog
from bench.differential.oracle.record import running_scheduler
from bench.differential.oracle.stage import StagedCluster
from bench.differential.oracle.ties import TieBreaker
from bench.differential.recording import RecordedDecision
from bench.differential.replays.recording import Recording, Run
from bench.plane import ReusableControlPlane
from vsched.benchmark.client import LoopbackClient, Object

_EPOCH = datetime(2021, 1, 1, tzinfo=UTC)


def record(plane: ReusableControlPlane, sequence: Recording) -> Recording:
    """Clear the control plane, and fill in a sequence's runs."""
    with running_scheduler(plane, sequence.objects, sequence.config) as parts:
        _SequenceRecorder(sequence, plane.api, *parts).play()
    return sequence


class _SequenceRecorder(BatchRecorder):
    """Runs a batch at each instant, of the pods that wait then."""

    def __init__(
        self,
        sequence: Recording,
        api: LoopbackClient,
        stage: StagedCluster,
        log: SchedulerLog,
        ties: TieBreaker,
        events: Iterator[tuple[str, Object]],
    ) -> None:
        super().__init__(api, stage, log, ties, events)
        self._sequence = sequence
        self._now = 0
        self._running: dict[str, Run] = {}
        self._displaced: set[str] = set()  # in this round

    def play(self) -> None:
        """Go from instant to instant, until no pod is left to arrive or to finish."""
        times = self._sequence.times
        queue = [each for each in self._decisions.values() if self._is_attempted(each)]
        queue.sort(key=lambda each: (-self._stage.pods[each.pod]["spec"]["priority"], times[each.pod][0]))
        arrivals = {arrival for arrival, _ in times.values()}
        while instants := arrivals | {run.end for run in self._running.values()}:
            self._now = min(instants)
            arrivals.discard(self._now)
            self._finish()
            while self._go_round([each for each in queue if times[each.pod][0] <= self._now]):
                pass

    def _finish(self) -> None:
        ending = [key for key, run in self._running.items() if run.end == self._now]
        self._sequence.runs += map(self._running.pop, ending)
        self._kubelet.remove([self._stage.pods[key] for key in ending])
        self._claims.release([self._stage.pods[key] for key in ending])

    def _go_round(self, arrived: list[RecordedDecision]) -> bool:
        """Offer each pod that waits. Return whether any was placed, or any claim was freed."""
        progress = self._steps + self._claims.deallocations
        self._displaced.clear()
        for decision in arrived:
            if not decision.node and decision.pod not in self._displaced:
                self._sequence.attempts += 1
                self._decide(decision)
                if decision.node:
                    self._start(decision.pod, decision.node)
        return self._steps + self._claims.deallocations > progress

    def _start(self, key: str, node: str) -> None:
        """Begin a run. Pods of one instant get start times in the order of their names, to settle ties."""
        self._running[key] = Run(key, self._now, self._now + self._sequence.times[key][1], node)
        names = sorted(self._stage.pods, key=lambda each: each.split("/"))
        started = _EPOCH + timedelta(hours=self._now, seconds=names.index(key))
        pod = self._stage.pods[key]
        self._api.patch_status(pod, {"startTime": f"{started:%Y-%m-%dT%H:%M:%SZ}"})
        uid = pod["metadata"]["uid"]
        self._stage.ranks[uid] = dataclasses.replace(
            self._stage.ranks[uid], started=(False, f"{self._now:09}")
        )
        self._kubelet.remove([])  # which waits until kube-scheduler has the start time

    def _evict(self, preemptor: RecordedDecision, keys: list[str]) -> None:
        """Remove a preemptor's victims, and create them again."""
        super()._evict(preemptor, keys)
        for run in map(self._running.pop, keys):
            if run.start == self._now:
                self._displaced.add(run.pod)
            else:
                self._sequence.lost_runs.append(Run(run.pod, run.start, self._now, run.node))
