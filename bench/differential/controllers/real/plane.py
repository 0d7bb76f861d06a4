"""A control plane with the real controllers, whose contents can be saved and put back."""

import base64
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

import msgspec
import yaml

from bench.differential.controllers.real.api import DUMPED
from bench.differential.controllers.real.webhook import serve_webhook
from bench.differential.oracle import APISERVER_FLAGS
from bench.differential.oracle.settings import scale_weights
from bench.differential.oracle.ties import TieBreaker
from bench.plane import ReusableControlPlane
from vsched.benchmark.client import LoopbackClient, Object
from vsched.benchmark.plane import QPS, SYSTEM_NAMESPACES
from vsched.benchmark.process import free_ports

_CONTROLLERS = (
    "deployment,replicaset,statefulset,daemonset,job,horizontalpodautoscaling,disruption,resourcequota,"
    "nodelifecycle,taint-eviction-controller,podgc,persistentvolume-binder"
)
# Only periods and the client's rate differ from the defaults, so that a scenario takes seconds.
_MANAGER_FLAGS = (
    f"--controllers={_CONTROLLERS}",
    "--leader-elect=false",
    f"--kube-api-qps={QPS}",
    f"--kube-api-burst={QPS}",
    "--horizontal-pod-autoscaler-sync-period=500ms",
    "--pvclaimbinder-sync-period=2s",
    "--node-monitor-period=1s",
)
# A controller tells of a refusal only in events, which are merged and dropped. The audit log has each one.
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {
            "level": "Request",
            "verbs": ["create"],
            "resources": [{"resources": ["pods", "persistentvolumeclaims"]}],
        }
    ],
}
_ETCD_FOLDERS = (
    *("minions" if kind == "Node" else plural for kind, (_, plural) in DUMPED.items()),
    "controllerrevisions",
    "leases/kube-node-lease",
)
_KEPT_KEYS = (
    *(f"/registry/namespaces/{name}" for name in SYSTEM_NAMESPACES),
    "/registry/priorityclasses/system-",
)
_QUEUE_METRIC = re.compile(r'^workqueue_(adds_total|work_duration_seconds_count)\{name="(\w+)"\} (\S+)', re.M)
_SCHEDULER_QUEUE_METRIC = re.compile(r'^scheduler_pending_pods\{queue="(?:active|backoff)"\} (\S+)', re.M)

Contents = dict[bytes, bytes]  # etcd's values, by key


class FullControlPlane(ReusableControlPlane):
    """etcd, an API server with a webhook, and on demand kube-controller-manager and kube-scheduler."""

    def __init__(self, binaries: Path) -> None:
        super().__init__(binaries, apiserver_flags=APISERVER_FLAGS)
        self._plugins: Sequence[str] = ()
        self._controllers = ExitStack()
        self._audit_position = 0

    def __enter__(self) -> Self:
        super().__enter__()
        try:
            self.webhook = self._cleanup.enter_context(serve_webhook(self._certificate, self._key))
            extender = self._cleanup.enter_context(TieBreaker().serve())
            del extender["preemptVerb"]  # pods have distinct start times, so preemption has no ties
            config = yaml.safe_load(self.complete_scheduler_config({}))
            scale_weights(config["profiles"][0]["plugins"])
            self._scheduler_config = config | {"extenders": [extender], "podMaxBackoffSeconds": 1}
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_controllers()
        super().__exit__()

    def _apiserver_flags(self, port: int) -> list[str]:
        policy = self.folder / "audit-policy.json"
        policy.write_bytes(msgspec.json.encode(_AUDIT_POLICY))
        return [
            *super()._apiserver_flags(port),
            f"--enable-admission-plugins={','.join(self._plugins)}",
            "--default-unreachable-toleration-seconds=1",
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self.folder / 'audit.log'}",
            "--audit-log-maxsize=100000",  # megabytes, so that the file is never rotated
        ]

    def use_admission_plugins(self, plugins: Sequence[str]) -> None:
        """Restart the API server with these optional admission plugins, unless it has just those."""
        if list(plugins) != list(self._plugins):
            self._plugins = plugins
            self.restart_apiserver()

    def start_controllers(self, node_grace: str = "24h") -> None:
        """Start kube-controller-manager and kube-scheduler. A node may be silent for `node_grace`."""
        (port,) = free_ports(1)
        process = self.spawn(
            "kube-controller-manager",
            *_MANAGER_FLAGS,
            f"--node-monitor-grace-period={node_grace}",
            f"--kubeconfig={self.kubeconfig}",
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={self._certificate}",
            f"--tls-private-key-file={self._key}",
            "--authorization-always-allow-paths=/metrics",
        )
        self._controllers.callback(process.stop)
        self._manager = self._controllers.enter_context(closing(LoopbackClient(port, self._tls)))
        self._scheduler = self._controllers.enter_context(self.scheduler(self._scheduler_config)).client
        # Informers start after all controllers, and the nodes are then queued for this one.
        process.wait_until(lambda: self._queue_counts("adds_total").get("node_lifecycle_controller"), 0.1)

    def stop_controllers(self) -> None:
        """Stop kube-controller-manager and kube-scheduler, if they run."""
        self._controllers.close()

    def is_idle(self) -> bool:
        """Return whether no controller has work queued or in hand, and kube-scheduler has no pod to try."""
        counts = _QUEUE_METRIC.findall(self._manager.text("/metrics"))
        added = sum(float(count) for metric, _, count in counts if metric == "adds_total")
        done = sum(float(count) for metric, _, count in counts if metric != "adds_total")
        return added == done and not any(
            map(float, _SCHEDULER_QUEUE_METRIC.findall(self._scheduler.text("/metrics")))
        )

    def revision(self) -> int:
        """Return etcd's revision, which every write raises."""
        return int(self._etcd.request("POST", "/v3/kv/range", {"key": b"none"})["header"]["revision"])

    def refused_creations(self) -> list[tuple[Object, str]]:
        """Return each pod and claim that the API server has refused since the last call, with its message."""
        with (self.folder / "audit.log").open("rb") as log:
            log.seek(self._audit_position)
            text, newline, _ = log.read().rpartition(b"\n")
        self._audit_position += len(text + newline)
        entries = map(msgspec.json.decode, text.splitlines())
        return [
            (entry["requestObject"], entry["responseStatus"]["message"])
            for entry in entries
            if entry["responseStatus"]["code"] in (403, 422)
        ]

    def contents(self) -> Contents:
        """Return what etcd holds of a scenario."""
        found = {}
        for folder in _ETCD_FOLDERS:
            query = {"key": f"/registry/{folder}/".encode(), "range_end": f"/registry/{folder}/~".encode()}
            for entry in self._etcd.request("POST", "/v3/kv/range", query).get("kvs", []):
                found[base64.b64decode(entry["key"])] = base64.b64decode(entry["value"])
        return {key: value for key, value in found.items() if not key.decode().startswith(_KEPT_KEYS)}

    def restore(self, contents: Contents) -> None:
        """Stop the controllers, and make etcd hold these objects again, with their names and UIDs."""
        self.stop_controllers()
        current = self.contents()
        for key in current.keys() - contents.keys():
            self._delete_key(key.decode())
        for key, value in contents.items():
            if current.get(key) != value:
                self._etcd.request("POST", "/v3/kv/put", {"key": key, "value": value})

    def _queue_counts(self, metric: str) -> dict[str, float]:
        """Return a metric of each of kube-controller-manager's work queues."""
        counts = _QUEUE_METRIC.findall(self._manager.text("/metrics"))
        return {queue: float(count) for name, queue, count in counts if name == metric}
