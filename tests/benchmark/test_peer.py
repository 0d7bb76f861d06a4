"""kube-scheduler's rates are worked out from its metrics, without its idle time."""

from vsched.benchmark.cases import Case
from vsched.benchmark.metrics import MetricsReading
from vsched.benchmark.peer import PeerOptions, binding_rate, decision_rate
from vsched.benchmark.run import run_benchmark

PAGE = """\
# HELP scheduler_pending_pods [STABLE] Number of pending pods, by the queue type.
scheduler_goroutines{operation="Filter"} 16
scheduler_goroutines{operation="binding"} 4
scheduler_pending_pods{queue="active"} 30
scheduler_pending_pods{queue="backoff"} 2
scheduler_pending_pods{queue="gated"} 500
scheduler_schedule_attempts_total{profile="a",result="scheduled"} 1e+06
scheduler_schedule_attempts_total{profile="a",result="unschedulable"} 5
scheduler_schedule_attempts_total{profile="b",result="error"} 1
scheduler_scheduling_algorithm_duration_seconds_bucket{le="+Inf"} 70
scheduler_scheduling_algorithm_duration_seconds_sum 0.25
scheduler_scheduling_algorithm_duration_seconds_count 70
"""


def reading(at, attempts, queued, *, failures=0, bound=0, binding=0):
    return MetricsReading(at, attempts, attempts / 1000, failures, bound, queued, binding)


def test_metrics_are_summed_over_their_labels():
    assert MetricsReading.parse(PAGE, 9) == MetricsReading(
        at=9, attempts=70, algorithm_seconds=0.25, failures=6, bound=1e6, queued=32, binding=4
    )


def test_idle_time_before_and_after_is_not_counted():
    readings = [reading(0, 0, 500), reading(10, 50, 450), reading(12, 450, 50), reading(20, 500, 0)]
    assert decision_rate(readings) == 200


def test_a_run_too_quick_to_watch_is_timed_by_the_scheduler():
    assert decision_rate([reading(0, 10, 490), reading(1, 500, 0)]) == 1000


def test_a_stalled_loop_has_no_decision_rate():
    assert decision_rate([reading(0, 10, 490), reading(1, 20, 480, failures=1)]) is None


def test_nothing_pending_has_no_rate():
    assert decision_rate([reading(0, 0, 0)]) is None
    assert binding_rate([reading(0, 0, 0)]) is None


def test_binding_goes_on_after_the_queue_is_empty():
    readings = [
        reading(0, 100, 400, bound=20, binding=80),
        reading(2, 500, 0, bound=220, binding=280),
        reading(9, 500, 0, bound=500),
    ]
    assert binding_rate(readings) == 100


def test_gangs_are_measured_without_kube_scheduler(kubernetes_bin):
    options = PeerOptions(kubernetes_bin, 8, 1)
    said = []
    report = run_benchmark(
        [Case("gangs-8", 2, 8)], repeats=1, threads=1, peer_options=options, announce=said.append
    )
    assert (report.results[0].vsched.pending, report.results[0].kube_scheduler) == (8, None)
    assert said[-1].endswith("it has no gangs")
