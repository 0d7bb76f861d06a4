"""`vsched bench --live`."""

import msgspec

import vsched
from vsched.benchmark.cases import Case
from vsched.benchmark.live import measure_live
from vsched.benchmark.live_table import render_live
from vsched.benchmark.results import Measurement, Report


def test_both_schedulers_end_to_end(kubernetes_bin, monkeypatch):
    monkeypatch.setattr("vsched.benchmark.live._IDLE_PODS", 4)
    monkeypatch.setattr("vsched.benchmark.live._QUIET_SECONDS", 0.5)
    vsched.warmup()
    live = measure_live(Case("basic", 10, 60), kubernetes_bin)
    for run in (live.vsched, live.kube_scheduler):
        assert run.bound == run.events_written + run.events_dropped == 60
        assert run.idle_seconds > 0
    result = Measurement("basic", 10, 60, None, None, None, msgspec.structs.replace(live, ratio=2.5))
    table = render_live(Report(started="", machine=None, seed=0, repeats=1, threads=1, results=[result]))
    own, peer = (line.split() for line in table.splitlines()[2:4])
    assert (own[2], own[3], own[5], peer[2]) == ("vsched", "60", "2.50x", "kube-scheduler")
