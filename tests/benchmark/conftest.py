"""A report for the tests of tables and charts."""

import pytest

from vsched.benchmark.results import Machine, Measurement, Own, Peer, Report, Timing


@pytest.fixture
def report():
    """Return made-up figures: a workload with a ratio, and the same at a second size without one."""
    own = Own(2_000_000, 1000, 990, 10, 3, Timing(0.5, [0.5]), Timing(0.01, [0.01]), 100_000)
    results = [
        Measurement("mixed", 100, 1000, own, Peer(500, 400, timed_by="clock", binding_rate=150), 250),
        Measurement("mixed", 10, 1000, own, Peer(500, attempt_rate=20), None),
    ]
    machine = Machine("Some CPU", 4, 2**33, "Linux", {"vsched": "1", "kube-scheduler": "v1.34.3"})
    return Report(started="", machine=machine, seed=0, repeats=1, threads=1, results=results)
