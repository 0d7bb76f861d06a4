"""Runs Kueue's manager on a throwaway control plane, and records what it does with scenarios.

Many scenarios share the cluster and advance in step, since most of the time goes to waiting.
"""

import argparse
import itertools
import shutil
import time
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec
import yaml

from bench.differential.kueue.recording import Trial, Verdict
from bench.differential.kueue.scenario import API_VERSION, Scenario, kueue_object, random_scenario
from vsched.benchmark.client import LoopbackClient, Object
from vsched.benchmark.plane import ControlPlane
from vsched.benchmark.process import Process, free_ports
from vsched.objects.kinds import KINDS, url_path
from vsched.synthetic import parts

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_NAMESPACE = "kueue-system"
_CLOCK = "clock"  # the name of the queue that counts cycles, and of its flavor
_REQUEUE_SECONDS = 2.5  # Kueue gathers for a second the events that give jobs another turn
_CYCLES_TO_SETTLE = 40  # several for each job of a scenario


def add_kueue_flags(recorder: argparse.ArgumentParser, scenarios: int) -> None:
    """Add the flags that say where Kueue is, and how many scenarios to record."""
    recorder.add_argument("--manager", type=Path, required=True, metavar="FILE", help="Kueue's binary")
    recorder.add_argument(
        "--crds", type=Path, required=True, metavar="DIR", help="Kueue's config/components/crd/bases"
    )
    recorder.add_argument("--scenarios", type=int, default=scenarios, help="how many to record")


def record(binaries: Path, manager: Path, crds: Path, seeds: Iterable[int]) -> list[Trial]:
    """Return two trials for each seed: one with the jobs all at once, and one with them one at a time."""
    scenarios = {
        (seed, all_at_once): random_scenario(seed, f"s{seed}{'a' if all_at_once else 'o'}")
        for seed in seeds
        for all_at_once in (False, True)
    }
    with ControlPlane(binaries) as plane, closing(Kueue(plane, manager, crds)) as kueue:
        kueue.start()
        for scenario in scenarios.values():
            for obj in scenario.setup + scenario.running:
                kueue.create(obj)
        # Nothing in a scenario is admitted before its gate exists.
        kueue.open_gates(scenario for (_, all_at_once), scenario in scenarios.items() if not all_at_once)
        arrivals = [
            scenario.waiting
            if all_at_once
            else sorted(scenario.waiting, key=lambda job: -job["spec"]["priority"])
            for (_, all_at_once), scenario in scenarios.items()
        ]
        for jobs in itertools.zip_longest(*arrivals):
            for job in filter(None, jobs):
                job["metadata"]["creationTimestamp"] = kueue.create(job)["metadata"]["creationTimestamp"]
            time.sleep(1)  # so that no two jobs of a scenario have the same age
            kueue.wait_for_cycles(6)
        kueue.open_gates(scenario for (_, all_at_once), scenario in scenarios.items() if all_at_once)
        kueue.requeue(scenarios.values())
        verdicts = kueue.verdicts()
    return [
        Trial(
            seed,
            all_at_once,
            [*scenario.setup, scenario.gate, *scenario.running, *scenario.waiting],
            {job["metadata"]["name"]: verdicts[path_of(job)] for job in scenario.waiting},
        )
        for (seed, all_at_once), scenario in scenarios.items()
    ]


def path_of(obj: Object, with_name: bool = True) -> str:
    """Return the path of an object on the API server, or that of its collection."""
    metadata = obj["metadata"]
    plural = "workloads" if obj["kind"] == "Workload" else KINDS[obj["kind"]].plural
    return url_path(
        obj["apiVersion"], plural, metadata.get("namespace", ""), metadata["name"] if with_name else ""
    )


class Kueue:
    """Kueue's manager, with its CRDs and without its webhooks. All that it listens on is on loopback."""

    _process: Process | None = None

    def __init__(self, plane: ControlPlane, manager: Path, crds: Path) -> None:
        self._plane = plane
        self._api = plane.api
        self._manager = manager
        self._crds = crds
        self._ticks = 0

    def start(self) -> None:
        """Install the CRDs, start the manager, and wait until it admits jobs."""
        folder = self._plane.folder
        webhook_port, health_port = free_ports(2)
        for path in sorted(self._crds.glob("*.yaml")):
            crd = yaml.load(path.read_bytes(), yaml.CSafeLoader)
            crd["spec"]["versions"] = [each for each in crd["spec"]["versions"] if each["storage"]]
            # With one version this is never called, but the manager will not start without it.
            client = {"url": f"https://127.0.0.1:{webhook_port}/convert"}
            webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
            crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
            self._api.request("POST", _CRDS, crd)
        self.create(parts.namespace(_NAMESPACE, {}))
        secret = parts.manifest("v1", "Secret", {"name": "kueue-webhook-server-cert"})
        self._api.request("POST", url_path("v1", "secrets", _NAMESPACE), secret)
        for suffix in ("crt", "key"):  # a kubelet would mount these from that Secret
            shutil.copy(folder / f"apiserver.{suffix}", folder / f"tls.{suffix}")
        configuration = {
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "kind": "Configuration",
            "namespace": _NAMESPACE,
            "leaderElection": {"leaderElect": False},
            "webhook": {"host": "127.0.0.1", "port": webhook_port, "certDir": str(folder)},
            "health": {"healthProbeBindAddress": f"127.0.0.1:{health_port}"},
            "metrics": {"bindAddress": "0"},
            "integrations": {"frameworks": ["batch/job"]},
            "featureGates": {"VisibilityOnDemand": False, "FlavorFungibilityPreserveScanProgress": False},
        }
        (folder / "kueue.json").write_bytes(msgspec.json.encode(configuration))
        flags = [f"--config={folder / 'kueue.json'}", f"--kubeconfig={self._plane.kubeconfig}"]
        self._process = Process(self._manager, flags, folder / "kueue.log")
        with closing(LoopbackClient(health_port)) as health:
            self._process.wait_until(partial(health.text, "/readyz"), interval=0.2)
        quota = {"name": _CLOCK, "resources": [{"name": "pods", "nominalQuota": "1M"}]}
        group = {"coveredResources": ["pods"], "flavors": [quota]}
        self.create(kueue_object("ResourceFlavor", _CLOCK, {}))
        self.create(
            kueue_object("ClusterQueue", _CLOCK, {"namespaceSelector": {}, "resourceGroups": [group]})
        )
        self.create(kueue_object("LocalQueue", _CLOCK, {"clusterQueue": _CLOCK}, _NAMESPACE))
        self.wait_for_cycles(1)

    def close(self) -> None:
        """Stop the manager."""
        if self._process:
            self._process.stop()

    def create(self, obj: Object) -> Object:
        """Create an object with its status, and return it as the server first stored it."""
        stored = self._api.request("POST", path_of(obj, with_name=False), obj)
        if obj["kind"] == "Workload" and "status" in obj:
            now = {"message": "", "lastTransitionTime": stored["metadata"]["creationTimestamp"]}
            status = obj["status"] | {"conditions": [each | now for each in obj["status"]["conditions"]]}
            self._api.request("PATCH", f"{path_of(obj)}/status", {"status": status})
        return stored

    def finish(self, workload: Object) -> None:
        """Mark a Workload as finished, as the controller of its job would."""
        stored = self._api.request("GET", path_of(workload))
        done = {"type": "Finished", "status": "True", "reason": "Succeeded", "message": ""}
        done["lastTransitionTime"] = stored["metadata"]["creationTimestamp"]
        conditions = [*stored["status"]["conditions"], done]
        self._api.request("PATCH", f"{path_of(workload)}/status", {"status": {"conditions": conditions}})

    def wait_for_cycles(self, count: int) -> None:
        """Wait until Kueue has run some cycles after it saw all Workloads so far.

        A cycle admits at most one job of a queue, so this queues that many, and waits for them.
        """
        assert self._process
        spec = {"queueName": _CLOCK, "podSets": [{"template": {"spec": {"containers": [{"name": "main"}]}}}]}
        ticks = [kueue_object("Workload", f"tick{self._ticks + n}", spec, _NAMESPACE) for n in range(count)]
        self._ticks += count
        for tick in ticks:
            self.create(tick)
        for tick in ticks:
            self._process.wait_until(partial(self._is_admitted, tick), interval=0.1)

    def _is_admitted(self, workload: Object) -> bool:
        return "admission" in self._api.request("GET", path_of(workload)).get("status", {})

    def open_gates(self, scenarios: Iterable[Scenario]) -> None:
        """Let all queues of each scenario become active at one instant, and wait for what follows."""
        self.settle()
        for scenario in scenarios:
            self.create(scenario.gate)
        self.settle()

    def requeue(self, scenarios: Iterable[Scenario]) -> None:
        """Edit each queue, which gives its jobs another turn, and so messages of the final state."""
        for scenario in scenarios:
            for obj in scenario.setup:
                if obj["kind"] == "ClusterQueue":
                    self._api.request("PATCH", path_of(obj), {"spec": {"fairSharing": {"weight": "2"}}})
        self.settle()

    def settle(self) -> None:
        """Wait until Kueue has done all that follows from the changes so far."""
        self.wait_for_cycles(1)
        time.sleep(_REQUEUE_SECONDS)
        self.wait_for_cycles(_CYCLES_TO_SETTLE)
        time.sleep(_REQUEUE_SECONDS)

    def verdicts(self) -> dict[str, Verdict]:
        """Return what has become of each Workload, by its path."""
        verdicts = {}
        for workload in self._api.request("GET", url_path(API_VERSION, "workloads"))["items"]:
            status = workload.get("status", {})
            if "admission" in status:
                assignments = status["admission"]["podSetAssignments"]
                verdict = Verdict({each["name"]: each.get("flavors", {}) for each in assignments})
            else:
                conditions = {each["type"]: each for each in status.get("conditions", ())}
                condition = conditions.get("QuotaReserved", {})
                verdict = Verdict(None, condition.get("reason", ""), condition.get("message", ""))
            verdicts[path_of(workload)] = verdict
        return verdicts
