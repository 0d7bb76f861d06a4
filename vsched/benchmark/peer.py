"""Measures the peer, which is the real kube-scheduler, on a throwaway control plane."""

import itertools
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from vsched.benchmark.cases import Case
from vsched.benchmark.claims import with_claims
from vsched.benchmark.client import TIMEOUT, Object
from vsched.benchmark.metrics import MetricsReading
from vsched.benchmark.plane import ControlPlane, creation_order
from vsched.benchmark.process import ComponentError, find_binary
from vsched.benchmark.results import Peer
from vsched.errors import InputError

_CONNECTIONS = 8  # how many objects are created at once
# Serving its metrics takes time from kube-scheduler, so readings thin out once a run proves long.
_FIRST_INTERVAL, _LAST_INTERVAL = 0.05, 0.5


@dataclass(frozen=True)
class PeerOptions:
    """What to measure of kube-scheduler, and with which binaries."""

    binaries: Path
    pods: int  # the most pods to give it
    seconds: float  # the longest to observe it for one rate
    all_nodes: bool = False  # also measure it scoring every node
    bind: bool = False  # also measure it binding
    live: bool = False  # also measure both schedulers end to end

    def __post_init__(self) -> None:
        for name in ("kube-scheduler", "kube-apiserver", "etcd"):
            find_binary(self.binaries, name)


def peer_version(binaries: Path) -> str:
    """Ask kube-scheduler for its version, such as "v1.34.3"."""
    scheduler = find_binary(binaries, "kube-scheduler")
    try:
        output = subprocess.check_output(
            [scheduler.absolute(), "--version"], stderr=subprocess.DEVNULL, text=True, timeout=TIMEOUT
        )
    except (OSError, subprocess.SubprocessError):
        raise InputError(f"{scheduler} does not run on this machine") from None
    return output.strip().removeprefix("Kubernetes ")


def measure_peer(case: Case, options: PeerOptions) -> Peer:
    """Put a case on a new control plane, and measure kube-scheduler on it."""
    try:
        with ControlPlane(options.binaries.absolute()) as plane:
            populate(plane, case)
            return _measure(plane, case, options)
    except OSError as error:
        raise ComponentError(f"{case}: the control plane failed: {error}") from error


def populate(plane: ControlPlane, case: Case) -> None:
    """Create a case's objects, and return once a scheduler that starts would list them all."""
    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        in_order = creation_order(with_claims(case.objects()))
        for _, objects in itertools.groupby(in_order, key=lambda obj: obj["kind"]):
            stored = pool.map(plane.create, objects)
            # kube-scheduler lists from a cache.
            plane.api.wait_until_cached(max(stored, key=lambda obj: int(obj["metadata"]["resourceVersion"])))
    finally:
        pool.shutdown(cancel_futures=True)


def _measure(plane: ControlPlane, case: Case, options: PeerOptions) -> Peer:
    """Run kube-scheduler once for each rate that is wanted."""
    peer = Peer(case.pods)
    config = case.config or {}
    readings = _observe(plane, config, options.seconds, throttled=True)
    # The loop itself reports a pod that fits nowhere to the API server. Throttled, it then stands still, and
    # unthrottled it waits for the write, so neither way gives a decision rate.
    stalled = bool(readings[-1].failures)
    if not stalled:
        peer.decision_rate = decision_rate(readings)
        if peer.decision_rate:
            peer.timed_by = "clock" if _attempt_rate(readings) else "algorithm"
        if options.all_nodes:
            every_node = {**config, "percentageOfNodesToScore": 100}
            readings = _observe(plane, every_node, options.seconds, throttled=True)
            peer.all_nodes_decision_rate = decision_rate(readings)
    # This run comes last, since it uses up the pending pods.
    if stalled or options.bind:
        readings = _observe(plane, config, options.seconds, throttled=False)
        peer.attempt_rate = _attempt_rate(readings) if stalled else None
        peer.binding_rate = binding_rate(readings) if options.bind else None
    return peer


def _observe(plane: ControlPlane, config: Object, seconds: float, *, throttled: bool) -> list[MetricsReading]:
    """Run kube-scheduler until it has nothing left to do or the time is up, and read its progress."""
    readings: list[MetricsReading] = []
    with plane.scheduler(config, throttled=throttled) as scheduler:
        interval = _FIRST_INTERVAL
        while True:
            # The page is a snapshot from the start of the request.
            at = time.monotonic()
            now = MetricsReading.parse(scheduler.client.text("/metrics"), at)
            readings.append(now)
            # A throttled scheduler never finishes its bindings, and stands still after a failure.
            done = (now.failures or not now.queued) if throttled else not (now.queued or now.binding)
            if done or at - readings[0].at >= seconds:
                return readings
            time.sleep(interval)
            interval = min(1.5 * interval, _LAST_INTERVAL)


def decision_rate(readings: Sequence[MetricsReading]) -> float | None:
    """Return the pods that a throttled kube-scheduler decided per second, or None if one failed."""
    last = readings[-1]
    if last.failures or not last.algorithm_seconds:
        return None
    # Its own timer leaves out part of the loop, so it errs in kube-scheduler's favour.
    return _attempt_rate(readings) or last.attempts / last.algorithm_seconds


def binding_rate(readings: Sequence[MetricsReading]) -> float | None:
    """Return the pods bound per second while any were queued or being bound."""
    return _slope([each for each in readings if each.queued or each.binding], lambda each: each.bound)


def _attempt_rate(readings: Sequence[MetricsReading]) -> float | None:
    """Return the attempts per second while pods were queued."""
    return _slope([each for each in readings if each.queued], lambda each: each.attempts)


def _slope(busy: Sequence[MetricsReading], count: Callable[[MetricsReading], float]) -> float | None:
    """Return a counter's growth per second, from the first reading at which it had started to the last."""
    started = [each for each in busy if count(each)]
    if len(started) < 2 or count(started[0]) == count(started[-1]):
        return None
    return (count(started[-1]) - count(started[0])) / (started[-1].at - started[0].at)
