"""Runs a soak from start to end.

At first vsched holds a Lease, and faults of every kind strike. Then one process without a Lease takes the
rest of the pods and only the API's faults, so that its memory can be followed. Last the cluster is left alone
until vsched has bound all that has room.
"""

import math
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import vsched
from bench.plane import ReusableControlPlane
from bench.proxy import Proxy
from bench.soak.cluster import GANGS, URGENT, Cluster, wait_for
from bench.soak.faults import Faults
from bench.soak.ledger import Ledger
from bench.soak.scheduler import Deployment, service_account_token, write_kubeconfig
from bench.soak.workload import Workload
from vsched.benchmark.client import TIMEOUT
from vsched.synthetic import parts

_SHARE_WITH_RESTARTS = 0.25  # of the soak
_GAP_BETWEEN_FAULTS = 0.035  # as a share of the soak
_MEMORY_SAMPLES = 50
# Memory is judged once a process has seen so many pods. The last third may peak so far above the middle one.
_PODS_TO_JUDGE_MEMORY = 30_000
_MOST_GROWTH = 1.05
_SHORT_WATCHES = """
from vsched.live.cache import informer
informer._WATCH_SECONDS, informer._WATCH_GRACE_SECONDS, informer._LONGEST_DELAY = (1, 1), 2, 0.5
"""


@dataclass(frozen=True)
class Settings:
    """How a soak is run."""

    pods: int  # at least so many are created; more, if some kind of fault has not struck by then
    nodes: int
    seed: int
    quick: bool = False  # faults are brief and follow each other at once, and vsched's timeouts are short
    prelude: str = ""  # Python code that each vsched runs first
    seconds: float = math.inf  # after so long it goes on to its end, even with fewer pods


class MemorySample(NamedTuple):
    """The resident memory of the last process at one time."""

    pods: int  # created so far
    seconds: int
    mebibytes: int


@dataclass
class Report:
    """What a soak did and found."""

    counts: dict[str, int] = field(default_factory=dict)
    faults: Counter[str] = field(default_factory=Counter)  # only those that vsched ran into
    memory: list[MemorySample] = field(default_factory=list)
    violations: list[str] = field(default_factory=list)


def soak(settings: Settings, binaries: Path, logs: Path) -> Report:
    """Run a soak on a new control plane, with vsched's logs in a folder. A violation ends it early."""
    vsched.warmup()
    with ExitStack() as stack:
        threads = stack.enter_context(ThreadPoolExecutor())
        stop_watching = threading.Event()
        plane = stack.enter_context(ReusableControlPlane(binaries))
        stack.callback(stop_watching.set)
        cluster = Cluster(plane, Ledger())
        proxy = stack.enter_context(closing(Proxy(plane, service_account_token(cluster))))
        cluster.serve_pod_groups()
        plane.create_all([parts.priority_class(URGENT, 5), parts.priority_class(GANGS, 10)])
        kubeconfig = plane.folder / "proxied"
        write_kubeconfig(proxy.url, kubeconfig)
        prelude = (_SHORT_WATCHES if settings.quick else "") + settings.prelude
        deployment = stack.enter_context(closing(Deployment(kubeconfig, logs, prelude)))
        workload = stack.enter_context(closing(Workload(cluster, settings.seed, settings.nodes)))
        faults = Faults(plane, proxy, cluster, deployment, settings.seed, 0.3 if settings.quick else 3)
        watch = threads.submit(cluster.watch_pods, stop_watching)
        return _Soak(settings, cluster, proxy, deployment, workload, watch).run(faults, threads)


def memory_growth(samples: list[MemorySample]) -> float | None:
    """Return the peak of the last third of some samples over that of the middle third, if they are enough."""
    if len(samples) < 3 or samples[-1].pods - samples[0].pods < _PODS_TO_JUDGE_MEMORY:
        return None
    sizes = [sample.mebibytes for sample in samples]
    third = len(sizes) // 3
    return max(sizes[-third:]) / max(sizes[third:-third])


class _Soak:
    """One run, on parts that are set up already."""

    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        proxy: Proxy,
        deployment: Deployment,
        workload: Workload,
        watch: Future[None],
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._ledger = cluster.ledger
        self._proxy = proxy
        self._deployment = deployment
        self._workload = workload
        self._background = [watch]
        self._report = Report(violations=cluster.ledger.violations)
        self._random = random.Random(settings.seed)
        self._started = time.monotonic()
        self._stop_churn = threading.Event()
        self._last_process: int | None = None  # the number of the replica that must last to the end

    def run(self, faults: Faults, threads: ThreadPoolExecutor) -> Report:
        """Go through the three stages, and return the report."""
        settings = self._settings
        deployment = self._deployment
        churn = threads.submit(self._churn)
        self._background.append(churn)
        try:
            if settings.quick:
                # A Lease that is short enough to wait out is easily lost, so only one fault has it.
                self._replace_process("--no-leader-elect")
                self._inject(faults.of_signals, until=0)
                self._replace_process("--lease-seconds=4")
                self._inject(faults.of_lease, until=0)
            else:
                self._replace_process("--leader-elect")
                self._inject(faults.of_signals | faults.of_lease | faults.of_api, until=_SHARE_WITH_RESTARTS)
            self._replace_process("--no-leader-elect")
            self._last_process = len(deployment.replicas)
            self._inject(faults.of_api, until=1)
        finally:
            self._stop_churn.set()
        churn.result()
        if not self._report.violations:
            self._settle()
        self._check_processes()
        self._report.counts = {
            "seconds": self._seconds(),
            "pods": self._workload.pods_created,
            "gangs": self._workload.gangs_created,
            "node changes": self._workload.node_changes,
            "bindings": self._ledger.bindings,
            "watch events checked": self._ledger.events,
            "lists after an expired watch": self._cluster.lists - 1,
            "processes": len(deployment.replicas),
        }
        return self._report

    def _replace_process(self, *flags: str) -> None:
        """End the running vsched, if any, and start one with these flags."""
        for replica in self._deployment.replicas:
            replica.child.terminate()
            replica.child.wait(TIMEOUT)
        self._deployment.flags = list(flags)
        self._deployment.start()

    def _seconds(self) -> int:
        return round(time.monotonic() - self._started)

    def _progress(self) -> float:
        return max(
            self._workload.pods_created / self._settings.pods, self._seconds() / self._settings.seconds
        )

    def _churn(self) -> None:
        """Run the workload until told to stop, and sample the last process's memory on the way."""
        next_sample = 0
        while not self._stop_churn.is_set():
            self._workload.step()
            self._proxy.requests.clear()
            pods = self._workload.pods_created
            if self._last_process and pods >= next_sample:
                next_sample = pods + max(self._settings.pods // _MEMORY_SAMPLES, 100)
                replica = self._deployment.current
                if replica.times_logged("scheduling") and (size := replica.resident_mebibytes()):
                    self._report.memory.append(MemorySample(pods, self._seconds(), round(size)))
        self._workload.overfill()
        self._workload.finish()

    def _inject(self, faults: Mapping[str, Callable[[], bool]], until: float) -> None:
        """Inject each fault once, in random order, and go on so until this share of the soak is done."""
        names = self._random.sample(list(faults), len(faults))
        later: list[str] = []
        while self._recovers() and (names or self._progress() < until):
            later = later or self._random.sample(list(faults), len(faults))
            name = (names or later).pop()
            print(f"{self._seconds():5} s {self._workload.pods_created:8,} pods  {name}", file=sys.stderr)
            self._report.faults[name] += faults[name]()

    def _recovers(self) -> bool:
        """Wait until vsched binds pods again, and return whether the soak can go on."""
        wanted = self._ledger.bindings + 10
        next_fault_at = 0 if self._settings.quick else min(self._progress() + _GAP_BETWEEN_FAULTS, 1)
        while not self._report.violations:
            for task in self._background:
                if task.done():
                    task.result()  # raises what ended it
            if not self._binds_another():
                self._report.violations.append("vsched has stopped binding")
            elif self._ledger.bindings >= wanted and self._progress() >= next_fault_at:
                return True
            else:
                time.sleep(0.05 if self._settings.quick else 0.5)
        return False

    def _binds_another(self) -> bool:
        before = self._ledger.bindings
        return wait_for(lambda: self._deployment.is_scheduling() and self._ledger.bindings > before)

    def _settle(self) -> None:
        """Wait until nothing that has room is left waiting, and no gang is partly bound."""

        def is_settled() -> bool:
            self._workload.end_jobs_on_deleted_nodes()
            self._workload.finish()
            return self._cluster.is_watch_current() and not self._ledger.unfinished()

        if not wait_for(is_settled):
            self._report.violations += self._ledger.unfinished() or ["the soak's own watch is behind"]

    def _check_processes(self) -> None:
        """Check that no process has crashed, and that the last has lasted without growing."""
        violations = self._report.violations
        replicas = self._deployment.replicas
        violations += [
            f"{each.log.name} has a traceback" for each in replicas if "Traceback" in each.log.read_text()
        ]
        if len(replicas) != self._last_process or replicas[-1].child.poll() is not None:
            violations.append("vsched exited though it had no Lease to lose")
        growth = memory_growth(self._report.memory)
        if growth and growth > _MOST_GROWTH:
            violations.append(f"memory does not level off: it grew by {growth - 1:.0%} in the last third")
