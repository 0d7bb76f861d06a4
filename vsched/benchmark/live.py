"""Measure both schedulers end to end, in the same way, each on a control plane of its own."""

import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPException
from pathlib import Path

import msgspec

from vsched.benchmark.cases import Case
from vsched.benchmark.client import TIMEOUT, Client, Object, collection_path
from vsched.benchmark.metrics import Progress
from vsched.benchmark.peer import populate
from vsched.benchmark.plane import QPS, ControlPlane, Scheduler
from vsched.benchmark.process import ComponentError, Process, free_ports
from vsched.benchmark.results import EndToEnd, Live
from vsched.config.schema import API_VERSION, KIND
from vsched.synthetic.parts import pod, pod_spec
from vsched_kernels.compiler.cache import build_folder

_FIRST_INTERVAL, _LAST_INTERVAL = 0.02, 0.25
_QUIET_SECONDS = 2  # without a binding, or an event, the scheduler is taken to be done
_RETRY_SECONDS = 15  # the same, if a pod may be waiting for victims or backing off
_PROBES, _PROBE_GAP = 41, 0.05
_EVENTS = "/apis/events.k8s.io/v1/events"


def measure_live(case: Case, binaries: Path) -> Live:
    """The kernels must be warm."""
    try:
        own, peer = (_measure(case, binaries.absolute(), each) for each in (True, False))
    except (OSError, HTTPException) as error:
        raise ComponentError(f"{case}: the control plane failed: {error}") from error
    ratio = own.binding_rate / peer.binding_rate if own.binding_rate and peer.binding_rate else None
    return Live(case.pods, own, peer, ratio)


def _measure(case: Case, binaries: Path, own: bool) -> EndToEnd:
    with ControlPlane(binaries) as plane:
        populate(plane, case)
        config = case.config or {}
        with _vsched(plane, config) if own else plane.scheduler(config) as scheduler:
            bound, rate = _drain(scheduler.client)
            written = _scheduled_events(plane.api)
            latency = _idle_latency(plane)
    return EndToEnd(bound, rate, written, max(bound - written, 0), latency)


@contextmanager
def _vsched(plane: ControlPlane, config: Object) -> Iterator[Scheduler]:
    """The block starts once it has read the cluster."""
    (port,), path = free_ports(1), plane.folder / "vsched.json"
    path.write_bytes(msgspec.json.encode({"apiVersion": API_VERSION, "kind": KIND, **config}))
    flags = [
        f"--kubeconfig={plane.kubeconfig}",
        f"--config={path}",
        f"--listen=127.0.0.1:{port}",
        f"--qps={QPS}",
    ]
    flags += ["--scheduler-name=default-scheduler", "--no-leader-elect"]
    settings = {"HOME": str(plane.folder), "VSCHED_CACHE_DIR": str((build_folder() or path).parent)}
    process = Process(
        Path(sys.executable), ["-m", "vsched", "run", *flags], plane.folder / "vsched.log", settings
    )
    try:
        with closing(Client(port)) as client:
            process.wait_until(lambda: client.text("/readyz"))
            yield Scheduler(process, client)
    finally:
        process.stop()


def _drain(metrics: Client) -> tuple[int, float | None]:
    """The pods bound, and their rate from the first reading to the one that shows the last binding."""
    interval, readings = _FIRST_INTERVAL, list[Progress]()
    while True:
        at = time.monotonic()
        now = Progress.parse(metrics.text("/metrics"), at)
        if not readings or now.bound > readings[-1].bound:
            readings.append(now)
        quiet = _RETRY_SECONDS if now.failures else _QUIET_SECONDS
        if at > readings[-1].at + (TIMEOUT if now.queued or now.binding else quiet):
            break
        time.sleep(interval)
        interval = min(1.2 * interval, _LAST_INTERVAL)
    first, last = readings[0], readings[-1]
    return int(last.bound), (last.bound - first.bound) / (last.at - first.at) if last is not first else None


def _scheduled_events(api: Client) -> int:
    """As the API server has them, once no more are coming."""
    count = None
    while count != (
        count := api.request("GET", f"{_EVENTS}?limit=1")["metadata"].get("remainingItemCount", 0)
    ):
        time.sleep(_QUIET_SECONDS)
    return len(api.request("GET", f"{_EVENTS}?fieldSelector=reason=Scheduled")["items"])


def _idle_latency(plane: ControlPlane) -> float | None:
    """The median seconds from creating a small pod until a watch shows it bound. None if it fits nowhere."""
    version = plane.api.request("GET", f"{collection_path('Pod')}?limit=1")["metadata"]["resourceVersion"]
    samples = []
    with closing(plane.api.watch("Pod", version)) as changes:
        for index in range(_PROBES):
            time.sleep(_PROBE_GAP)
            name, started = f"probe-{index}", time.perf_counter()
            plane.create(pod(name, "probe", pod_spec("probe", 1, 1)))
            seen = next(
                each
                for _, each in changes
                if each["metadata"]["name"] == name and each["status"].get("conditions")
            )
            if not seen["spec"].get("nodeName"):
                return None
            samples.append(time.perf_counter() - started)
    # The first also waited for the watch to open.
    return statistics.median(samples[1:])
