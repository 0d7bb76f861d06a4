"""Measures both schedulers end to end, in the same way, each on a control plane of its own."""

import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from vsched.benchmark.cases import Case
from vsched.benchmark.client import TIMEOUT, LoopbackClient, Object, collection_path
from vsched.benchmark.metrics import MetricsReading
from vsched.benchmark.peer import populate
from vsched.benchmark.plane import QPS, ControlPlane, RunningScheduler
from vsched.benchmark.process import ComponentError, Process, free_ports
from vsched.benchmark.results import EndToEnd, Live
from vsched.config.schema import API_VERSION, KIND
from vsched.synthetic.parts import pod, pod_spec
from vsched_kernels.compiler.cache import build_folder

_FIRST_INTERVAL, _LAST_INTERVAL = 0.02, 0.25  # seconds between readings, which thin out in a long run
_QUIET_SECONDS = 2  # after this long without a binding, or an event, the scheduler is taken to be done
_RETRY_SECONDS = 15  # the same, if a pod may be waiting for victims or backing off
_IDLE_PODS = 41  # how many pods are timed on an idle scheduler
_IDLE_GAP = 0.05  # seconds between them
_EVENTS = "/apis/events.k8s.io/v1/events"


def measure_live(case: Case, binaries: Path) -> Live:
    """Have vsched and then kube-scheduler bind a case's pods. The kernels must be compiled already."""
    try:
        own = _measure(case, binaries.absolute(), own=True)
        peer = _measure(case, binaries.absolute(), own=False)
    except OSError as error:
        raise ComponentError(f"{case}: the control plane failed: {error}") from error
    ratio = own.binding_rate / peer.binding_rate if own.binding_rate and peer.binding_rate else None
    return Live(case.pods, own, peer, ratio)


def _measure(case: Case, binaries: Path, *, own: bool) -> EndToEnd:
    """Measure vsched, if `own`, or else kube-scheduler, on a new control plane."""
    with ControlPlane(binaries) as plane:
        populate(plane, case)
        config = case.config or {}
        with _vsched(plane, config) if own else plane.scheduler(config) as scheduler:
            bound, rate = _wait_for_bindings(scheduler.client)
            written = _scheduled_events(plane.api)
            latency = _idle_latency(plane)
    return EndToEnd(bound, rate, written, max(bound - written, 0), latency)


@contextmanager
def _vsched(plane: ControlPlane, config: Object) -> Iterator[RunningScheduler]:
    """Run `vsched run` against a control plane. The block starts once it has read the cluster."""
    (port,) = free_ports(1)
    path = plane.folder / "vsched.json"
    path.write_bytes(msgspec.json.encode({"apiVersion": API_VERSION, "kind": KIND, **config}))
    flags = [
        f"--kubeconfig={plane.kubeconfig}",
        f"--config={path}",
        f"--listen=127.0.0.1:{port}",
        f"--qps={QPS}",
        "--scheduler-name=default-scheduler",
        "--no-leader-elect",
    ]
    # The child gets a home of its own, but shares this process's compiled kernels.
    settings = {"HOME": str(plane.folder), "VSCHED_CACHE_DIR": str((build_folder() or path).parent)}
    log = plane.folder / "vsched.log"
    process = Process(Path(sys.executable), ["-m", "vsched", "run", *flags], log, settings)
    try:
        with closing(LoopbackClient(port)) as client:
            process.wait_until(lambda: client.text("/readyz"))
            yield RunningScheduler(process, client)
    finally:
        process.stop()


def _wait_for_bindings(metrics: LoopbackClient) -> tuple[int, float | None]:
    """Wait until a scheduler binds no more pods, and return their number and their rate.

    The rate runs from the first reading to the one that shows the last binding.
    """
    interval = _FIRST_INTERVAL
    readings: list[MetricsReading] = []  # the first, and each that shows more pods bound
    while True:
        at = time.monotonic()
        now = MetricsReading.parse(metrics.text("/metrics"), at)
        if not readings or now.bound > readings[-1].bound:
            readings.append(now)
        if at > readings[-1].at + _patience(now):
            break
        time.sleep(interval)
        interval = min(1.2 * interval, _LAST_INTERVAL)
    first, last = readings[0], readings[-1]
    rate = None if last is first else (last.bound - first.bound) / (last.at - first.at)
    return int(last.bound), rate


def _patience(now: MetricsReading) -> float:
    """Return how many seconds to wait for another binding."""
    if now.queued or now.binding:
        return TIMEOUT
    return _RETRY_SECONDS if now.failures else _QUIET_SECONDS


def _scheduled_events(api: LoopbackClient) -> int:
    """Wait until no more Events reach the API server, and count those with the reason Scheduled."""
    previous = None
    while True:
        count = api.request("GET", f"{_EVENTS}?limit=1")["metadata"].get("remainingItemCount", 0)
        if count == previous:
            return len(api.request("GET", f"{_EVENTS}?fieldSelector=reason=Scheduled")["items"])
        previous = count
        time.sleep(_QUIET_SECONDS)


def _idle_latency(plane: ControlPlane) -> float | None:
    """Return the median seconds from creating a small pod to seeing it bound, or None if it fits nowhere."""
    version = plane.api.request("GET", f"{collection_path('Pod')}?limit=1")["metadata"]["resourceVersion"]
    samples = []
    with closing(plane.api.watch("Pod", version)) as changes:
        for index in range(_IDLE_PODS):
            time.sleep(_IDLE_GAP)
            name = f"probe-{index}"
            started = time.perf_counter()
            plane.create(pod(name, "probe", pod_spec("probe", 1, 1)))
            decided = next(
                each
                for _, each in changes
                if each["metadata"]["name"] == name and each["status"].get("conditions")
            )
            if not decided["spec"].get("nodeName"):
                return None
            samples.append(time.perf_counter() - started)
    # The first also waited for the watch to open.
    return statistics.median(samples[1:])
