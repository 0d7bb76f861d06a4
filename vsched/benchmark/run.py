"""One benchmark run: vsched on each case and, if asked, kube-scheduler beside it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from vsched.benchmark.cases import Case
from vsched.benchmark.live import measure_live
from vsched.benchmark.machine import describe_machine
from vsched.benchmark.own import measure_own
from vsched.benchmark.peer import PeerOptions, measure_peer, peer_version
from vsched.benchmark.relative import measure_relative
from vsched.benchmark.results import Measurement, Peer, Report
from vsched_kernels.all_entries import ALL_ENTRIES


def run_benchmark(
    cases: Sequence[Case],
    *,
    repeats: int,
    threads: int,
    peer_options: PeerOptions | None,
    announce: Callable[[str], None],
    relative: bool = False,
    tenfold: bool = False,
) -> Report:
    """Measure each case, and say through `announce` what is being measured.

    The two schedulers never run at once, so each has the whole machine. `threads` is only recorded.
    `relative` also measures each case against `mixed`. `tenfold` does that too, and at ten times the size.
    """
    started = datetime.now(UTC).isoformat(timespec="seconds")
    machine = describe_machine()
    if peer_options:
        machine.versions["kube-scheduler"] = peer_version(peer_options.binaries)
    for entry in ALL_ENTRIES:  # the code that any other command would run, native or from the wheel
        entry.load()

    results = []
    peers: dict[Case, Peer] = {}  # cases that differ only above --peer-pods share one measurement
    for case in cases:
        announce(f"Measuring vsched on {case}")
        if relative or tenfold:
            own, against = measure_relative(case, repeats=repeats, tenfold=tenfold)
        else:
            own, against = measure_own(case, repeats=repeats), None
        peer = ratio = live = None
        if peer_options and case.has_gangs:
            announce(f"Leaving out kube-scheduler on {case}: it has no gangs")
        elif peer_options:
            smaller = replace(case, pods=min(case.pods, peer_options.pods))
            if smaller not in peers:
                announce(f"Measuring kube-scheduler on {smaller}")
                peers[smaller] = measure_peer(smaller, peer_options)
            peer = peers[smaller]
            if own.decision_rate and peer.decision_rate:
                ratio = own.decision_rate / peer.decision_rate
            if peer_options.live:
                announce(f"Measuring both end to end on {smaller}")
                live = measure_live(smaller, peer_options.binaries)
        results.append(Measurement(case.workload, case.nodes, case.pods, own, peer, ratio, live, against))
    return Report(
        started=started,
        machine=machine,
        seed=cases[0].seed,
        repeats=repeats,
        threads=threads,
        results=results,
        kubernetes_version=cases[0].kubernetes_version,
    )
