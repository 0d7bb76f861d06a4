"""A throwaway Kubernetes control plane on loopback: etcd, kube-apiserver and, on demand, kube-scheduler.

No kubelet or controller runs, so objects stay exactly as they were created.
"""

import secrets
import ssl
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import msgspec

from vsched.benchmark.client import ApiError, LoopbackClient, Object, collection_path, object_path
from vsched.benchmark.process import Process, find_binary, free_ports
from vsched.objects.kinds import KINDS
from vsched.synthetic.parts import pod, pod_spec

# The requests a second that a scheduler may make. At kube-scheduler's default of 50, only that is measured.
QPS = 5000
# These plugins add tokens, taints and finalizers that only a controller would complete or take away.
_DISABLED_ADMISSION = "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection"
SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
# Admission reads these kinds when other objects are created.
CREATED_FIRST = ("Namespace", "PriorityClass", "RuntimeClass", "LimitRange", "StorageClass")
# Each of these may refer by UID to an object before it: a pod to its owner, a claim to a pod, and so on.
_CREATED_LAST = ("Pod", "ResourceClaim", "PersistentVolumeClaim", "PersistentVolume")


def creation_order(objects: Iterable[Object]) -> list[Object]:
    """Sort objects by kind, so that each comes after those that it needs."""
    between = [kind for kind in KINDS if kind not in CREATED_FIRST + _CREATED_LAST]
    positions = {kind: position for position, kind in enumerate([*CREATED_FIRST, *between, *_CREATED_LAST])}
    return sorted(objects, key=lambda obj: positions.get(obj["kind"], -1))


@dataclass(frozen=True)
class RunningScheduler:
    """The process of a scheduler that is ready."""

    process: Process
    client: LoopbackClient  # for its /metrics


class ControlPlane:
    """etcd and an API server. They start on entering a `with` block, and leave no process or file behind."""

    folder: Path  # a temporary one, for data, keys and logs
    kubeconfig: Path  # an administrator's
    api: LoopbackClient
    _apiserver: Process

    def __init__(self, binaries: Path) -> None:
        for name in ("etcd", "kube-apiserver"):
            find_binary(binaries, name)
        self.binaries = binaries
        self._cleanup = ExitStack()
        self._uids: dict[str, str] = {}  # the UID that the server assigned, by the one that a manifest gave

    def __enter__(self) -> Self:
        try:
            self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="vsched-")))
            etcd_port, peer_port, api_port = free_ports(3)
            self._start_etcd(etcd_port, peer_port)
            self._start_apiserver(api_port)
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def spawn(self, program: str, *flags: str) -> Process:
        """Start one of the binaries. It is stopped with the control plane, if not before."""
        process = Process(find_binary(self.binaries, program), flags, self.folder / f"{program}.log")
        self._cleanup.callback(process.stop)
        return process

    def create(self, obj: Object) -> Object:
        """Create an object with its status, and return it as the server stores it.

        An object with a deletionTimestamp is left terminating. The server assigns new UIDs, so references
        to owners, claims and consumers that were created earlier are rewritten to match.
        """
        kind = obj["kind"]
        metadata = obj["metadata"]
        path = collection_path(kind, metadata.get("namespace", "default"))
        body = self._request_body(obj)
        try:
            stored = self.api.request("POST", path, body)
        except ApiError as error:
            if kind != "Namespace" or error.status != 409:
                raise
            stored = self.api.request("PUT", object_path(obj), body)  # one that the server made itself
        if "uid" in metadata:
            self._uids[metadata["uid"]] = stored["metadata"]["uid"]
        if kind == "PriorityClass":
            self._apiserver.wait_until(partial(self._admits, stored))
        # Only a node's status survives creation.
        if obj.get("status") and kind not in ("Node", "Namespace"):
            stored = self.api.patch_status(obj, body["status"])
        if metadata.get("deletionTimestamp"):
            stored = self.api.delete(obj, grace_seconds=metadata.get("deletionGracePeriodSeconds") or 30)
        return stored

    @contextmanager
    def scheduler(self, config: Object, *flags: str, throttled: bool = False) -> Iterator[RunningScheduler]:
        """Run kube-scheduler with a configuration. The block starts once it has read the cluster.

        A throttled scheduler may make few more requests than that reading takes, so its bindings wait.
        """
        (port,) = free_ports(1)
        process = self.spawn(
            "kube-scheduler",
            f"--config={self._write_scheduler_config(config, throttled)}",
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--tls-cert-file={self._certificate}",
            f"--tls-private-key-file={self._key}",
            "--authorization-always-allow-paths=/readyz,/metrics",
            *flags,
        )
        try:
            with closing(LoopbackClient(port, self._tls)) as client:
                process.wait_until(lambda: client.text("/readyz"))
                yield RunningScheduler(process, client)
        finally:
            process.stop()

    def _admits(self, priority_class: Object) -> bool:
        """Return whether admission knows a PriorityClass yet. Only a dry run of a pod can ask its cache."""
        spec = pod_spec("probe", priorityClassName=priority_class["metadata"]["name"])
        path = f"{collection_path('Pod', 'kube-node-lease')}?dryRun=All"
        admitted = self.api.request("POST", path, pod("probe", "probe", spec, "kube-node-lease"))
        return bool(admitted["spec"]["priority"] == priority_class["value"])

    def _start_etcd(self, port: int, peer_port: int) -> None:
        """Start etcd, and wait until it is healthy."""
        url = f"http://127.0.0.1:{port}"
        peer_url = f"http://127.0.0.1:{peer_port}"
        process = self.spawn(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8000000000",
        )
        self._etcd = self._cleanup.enter_context(closing(LoopbackClient(port)))
        process.wait_until(lambda: self._etcd.text("/health"))

    def _apiserver_flags(self, port: int) -> list[str]:
        """Return the flags of an API server that listens on loopback alone."""
        return [
            f"--etcd-servers=http://127.0.0.1:{self._etcd.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            f"--cert-dir={self.folder}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=vsched",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
            f"--disable-admission-plugins={_DISABLED_ADMISSION}",
        ]

    def _start_apiserver(self, port: int) -> None:
        """Start the API server, wait until it has made its namespaces, and write a kubeconfig for it."""
        # The server makes this pair before it reads any key, so the key can sign service accounts too.
        self._certificate = self.folder / "apiserver.crt"
        self._key = self.folder / "apiserver.key"
        token = secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        process = self._apiserver = self.spawn("kube-apiserver", *self._apiserver_flags(port))
        process.wait_until(self._key.exists)  # written after the certificate
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(self._certificate)
        self.api = self._cleanup.enter_context(closing(LoopbackClient(port, self._tls, token)))
        for path in ("/readyz", *(f"/api/v1/namespaces/{name}" for name in SYSTEM_NAMESPACES)):
            process.wait_until(partial(self.api.text, path), interval=0.1)
        self._write_kubeconfig(port, token)

    def _write_kubeconfig(self, port: int, token: str) -> None:
        """Write the kubeconfig that the schedulers use."""
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(self._certificate)}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "current-context": "local",
        }
        self.kubeconfig = self.folder / "kubeconfig"
        self.kubeconfig.write_bytes(msgspec.json.encode(kubeconfig))

    def _write_scheduler_config(self, config: Object, throttled: bool = False) -> Path:
        """Write a configuration that points kube-scheduler at this control plane, and return its path."""
        qps, burst = (0.01, 25) if throttled else (QPS, QPS)
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            **config,
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": qps, "burst": burst},
        }
        path = self.folder / "scheduler.json"
        path.write_bytes(msgspec.json.encode(config))
        return path

    def _request_body(self, obj: Object) -> Object:
        """Return a manifest without the fields that the server assigns, and with its references updated."""
        metadata = {
            field: value
            for field, value in obj["metadata"].items()
            if field not in ("uid", "resourceVersion", "managedFields")
        }
        body = {**obj, "metadata": metadata}
        if owners := metadata.get("ownerReferences"):
            metadata["ownerReferences"] = [self._with_assigned_uid(owner) for owner in owners]
        if claim := obj.get("spec", {}).get("claimRef"):
            body["spec"] = {**obj["spec"], "claimRef": self._with_assigned_uid(claim)}
        if consumers := (obj.get("status") or {}).get("reservedFor"):
            body["status"] = {**obj["status"], "reservedFor": list(map(self._with_assigned_uid, consumers))}
        # Only a pod on a node outlives its deletion without a finalizer.
        if metadata.get("deletionTimestamp") and not obj.get("spec", {}).get("nodeName"):
            metadata["finalizers"] = metadata.get("finalizers") or ["vsched.example/terminating"]
        return body

    def _with_assigned_uid(self, reference: Object) -> Object:
        uid = self._uids.get(reference.get("uid", ""))
        return {**reference, "uid": uid} if uid else reference
