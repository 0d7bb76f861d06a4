"""Every vsched here runs under the ServiceAccount of deploy/, so all these tests check its permissions."""

import contextlib
import logging
import os
import subprocess
from pathlib import Path

import pytest
import yaml

import vsched
from bench.proxy import Proxy
from tests.live.harness import Cluster, Replica, until, write_kubeconfig
from tests.live.podgroups import Groups
from vsched.benchmark.client import ApiError
from vsched.cli.main import main
from vsched.report.formats import write_json
from vsched_kernels.compiler.cache import build_folder

DEPLOY = Path(__file__).parents[2] / "deploy"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/vsched"


@pytest.fixture(scope="session")
def token(_running_control_plane):
    return deploy(_running_control_plane.api)


def deploy(api):
    """Apply the manifests of deploy/, and return a token of their ServiceAccount."""
    vsched.warmup()
    for name in ("rbac.yaml", "deployment.yaml"):
        for obj in yaml.safe_load_all((DEPLOY / name).read_text()):
            root = "/api/v1" if obj["apiVersion"] == "v1" else f"/apis/{obj['apiVersion']}"
            scope = "/namespaces/kube-system" if "namespace" in obj["metadata"] else ""
            api.request("POST", f"{root}{scope}/{obj['kind'].lower()}s?fieldValidation=Strict", obj)

    def allowed(**attributes):
        spec = {"user": "system:serviceaccount:kube-system:vsched", "resourceAttributes": attributes}
        review = api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
        return review["status"]["allowed"]

    # The Role and the ClusterRole each take effect in their own time.
    until(
        lambda: allowed(
            verb="create", group="coordination.k8s.io", resource="leases", namespace="kube-system"
        )
    )
    until(lambda: allowed(verb="list", resource="nodes"))
    request = {"spec": {"expirationSeconds": 7200}}
    reply = api.request("POST", "/api/v1/namespaces/kube-system/serviceaccounts/vsched/token", request)
    return reply["status"]["token"]


@pytest.fixture
def cluster(control_plane):
    """Return the control plane, without the Lease of any earlier test."""
    with contextlib.suppress(ApiError):
        control_plane.api.request("DELETE", LEASE)
    return Cluster(control_plane)


@pytest.fixture
def groups(cluster):
    with contextlib.closing(Groups(cluster.api)) as groups:
        yield groups


@pytest.fixture
def kubeconfig(control_plane, token, tmp_path):
    """Write a kubeconfig for vsched's ServiceAccount."""
    server = f"https://127.0.0.1:{control_plane.api.port}"
    authority = control_plane.folder / "apiserver.crt"
    return write_kubeconfig(tmp_path / "kubeconfig", server, {"token": token}, authority)


@pytest.fixture
def proxy(control_plane, token, tmp_path):
    """Start a proxy to the control plane. Its `kubeconfig` leads through it."""
    with contextlib.closing(Proxy(control_plane, token)) as proxy:
        proxy.kubeconfig = write_kubeconfig(tmp_path / "proxied", proxy.url, {})
        yield proxy


@pytest.fixture
def start(kubeconfig, token, tmp_path):
    """Return a function that starts `vsched run`, without leader election unless it is asked for."""
    replicas = []

    def start(*flags, via=kubeconfig):
        replicas.append(
            Replica(via, ["--no-leader-elect", *flags], tmp_path / f"replica-{len(replicas)}.log")
        )
        return replicas[-1]

    yield start
    for replica in replicas:
        replica.kill()
        print(replica.log.read_text())
    for replica in replicas:
        assert "Traceback" not in replica.log.read_text()
        assert token not in replica.log.read_text()


@pytest.fixture(autouse=True)
def _no_other_cluster(monkeypatch, tmp_path):
    """Clear the environment, so that no default can lead to a real cluster."""
    build_folder()  # it is found through HOME, once
    for name in [name for name in os.environ if name.startswith("KUBE")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def call(capsys, monkeypatch):
    """Return a function that runs a command to its end, in this process."""
    monkeypatch.setattr(logging.getLogger("vsched"), "handlers", [])

    def call(name, kubeconfig, *flags):
        with pytest.raises(SystemExit) as ended:
            main([name, "--kubeconfig", *map(str, (kubeconfig, *flags))])
        return subprocess.CompletedProcess(name, ended.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def make_plan(cluster, call, tmp_path):
    """Return a function that takes a snapshot, schedules it, and returns the plan's path."""

    def make():
        assert call("snapshot", cluster.plane.kubeconfig, "--out", tmp_path / "now.json.gz").returncode == 0
        with (tmp_path / "plan.json").open("wb") as stream:
            write_json(vsched.schedule(vsched.load(tmp_path / "now.json.gz")), stream)
        return tmp_path / "plan.json"

    return make
