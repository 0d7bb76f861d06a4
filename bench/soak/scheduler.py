"""Runs `vsched run` as a Deployment would: under the shipped role, and again whenever it exits."""

import json
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import yaml

from bench.soak.cluster import Cluster, wait_for
from vsched.benchmark.client import ApiError, LoopbackClient
from vsched.benchmark.process import Process, free_ports
from vsched_kernels.compiler.cache import build_folder

_ROLES = Path(__file__).parents[2] / "deploy" / "rbac.yaml"
_USER = "system:serviceaccount:kube-system:vsched"


def service_account_token(cluster: Cluster) -> str:
    """Apply deploy/rbac.yaml, and return a token of its ServiceAccount."""
    for obj in yaml.safe_load_all(_ROLES.read_text()):
        root = "/api/v1" if obj["apiVersion"] == "v1" else f"/apis/{obj['apiVersion']}"
        scope = "/namespaces/kube-system" if "namespace" in obj["metadata"] else ""
        cluster.send("POST", f"{root}{scope}/{obj['kind'].lower()}s", obj)

    def allowed(**attributes: str) -> bool:
        review = {"spec": {"user": _USER, "resourceAttributes": attributes}}
        answer = cluster.send("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return bool(answer["status"]["allowed"])

    leases = {"group": "coordination.k8s.io", "resource": "leases", "namespace": "kube-system"}
    wait_for(lambda: allowed(verb="list", resource="nodes") and allowed(verb="create", **leases))
    request = {"spec": {"expirationSeconds": 7 * 86400}}
    reply = cluster.send("POST", "/api/v1/namespaces/kube-system/serviceaccounts/vsched/token", request)
    return str(reply["status"]["token"])


def write_kubeconfig(server: str, path: Path) -> None:
    """Write a kubeconfig without credentials, for the proxy, which adds its own."""
    config = {
        "clusters": [{"name": "soak", "cluster": {"server": server}}],
        "contexts": [{"name": "soak", "context": {"cluster": "soak"}}],
        "current-context": "soak",
    }
    path.write_text(json.dumps(config))


class Replica(Process):
    """One `vsched run`. `prelude` is Python code that the process runs first."""

    def __init__(self, kubeconfig: Path, flags: list[str], log: Path, prelude: str) -> None:
        (self._port,) = free_ports(1)
        program = f"{prelude}\nfrom vsched.cli.main import main\nmain()"
        words = ["run", f"--kubeconfig={kubeconfig}", f"--listen=127.0.0.1:{self._port}", *flags]
        # The child gets a home of its own, but shares this process's compiled kernels.
        settings = {"HOME": str(kubeconfig.parent), "VSCHED_CACHE_DIR": str((build_folder() or log).parent)}
        super().__init__(Path(sys.executable), ["-c", program, *words], log, settings)

    def times_logged(self, text: str) -> int:
        """Count the records whose message begins with this text."""
        return self.log.read_text().count(f'"message":"{text}')

    def page(self, path: str) -> str:
        """Return the text of an endpoint, which is empty if it does not answer with success."""
        with closing(LoopbackClient(self._port)) as client, suppress(ApiError, ConnectionError):
            return client.text(path)
        return ""

    def resident_mebibytes(self) -> float | None:
        """Return the process's resident memory, or None if it has ended."""
        done = subprocess.run(["ps", "-o", "rss=", "-p", str(self.child.pid)], capture_output=True, text=True)
        return int(done.stdout or 0) / 1024 or None


class Deployment:
    """Keeps one replica running, and knows all that there have been."""

    def __init__(self, kubeconfig: Path, logs: Path, prelude: str) -> None:
        self.flags: list[str] = []  # for the replicas to come
        self.replicas: list[Replica] = []
        self._kubeconfig = kubeconfig
        self._logs = logs
        self._prelude = prelude

    @property
    def current(self) -> Replica:
        """The newest replica."""
        return self.replicas[-1]

    def start(self) -> Replica:
        """Start another replica."""
        log = self._logs / f"vsched-{len(self.replicas)}.log"
        self.replicas.append(Replica(self._kubeconfig, self.flags, log, self._prelude))
        return self.current

    def is_scheduling(self) -> bool:
        """Return whether the newest replica leads and is ready. If it has exited, start another."""
        if self.current.child.poll() is not None:
            self.start()
        return bool(self.current.times_logged("scheduling") and self.current.page("/readyz"))

    def close(self) -> None:
        """Kill all replicas."""
        for replica in self.replicas:
            replica.stop()
