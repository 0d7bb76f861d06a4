"""A case is timed in turns with `mixed`, and with itself at ten times the size."""

from types import SimpleNamespace

import pytest

from vsched.benchmark.cases import Case
from vsched.benchmark.own import CaseFiles
from vsched.benchmark.relative import measure_relative


def test_a_change_in_the_speed_of_the_machine_cancels(monkeypatch):
    costs = {("racks", 2, 5): 3, ("mixed", 2, 5): 2, ("racks", 20, 50): 120}
    slowdowns = iter([1, 1, 1, 8, 8, 8, 8, 2, 2])  # the last falls within a turn

    def schedule(files):
        case = files.case
        seconds = SimpleNamespace(
            load=1, schedule=costs[case.workload, case.nodes, case.pods] * next(slowdowns)
        )
        return SimpleNamespace(pending=case.pods, scheduled=0, unschedulable=0, preempted=0, seconds=seconds)

    monkeypatch.setattr(CaseFiles, "schedule", schedule)
    monkeypatch.setattr("vsched.benchmark.relative._peak_bytes", lambda files: None)
    own, relative = measure_relative(Case("racks", 2, 5), repeats=3, tenfold=True)
    assert own.decide.samples == [3, 24, 24]
    assert (relative.multiple, relative.growth) == pytest.approx((1.5, 4))
