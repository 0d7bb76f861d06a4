"""`--live`: asking about a cluster in one command, with the read-only role."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import vsched
from tests.live.harness import node, pod, until, write_kubeconfig
from tests.whatif.builders import write
from vsched.cli.main import main
from vsched_kernels.compiler.cache import build_folder

pytestmark = pytest.mark.filterwarnings("ignore::vsched.InputWarning")

RBAC = "/apis/rbac.authorization.k8s.io/v1"
ACCOUNTS = "/api/v1/namespaces/kube-system/serviceaccounts"
DEFAULT = {"schedulerName": "default-scheduler"}


@pytest.fixture(scope="module")
def reader_token(_running_control_plane):
    """Return the token of a ServiceAccount that has only the role of deploy/reader.yaml."""
    api = _running_control_plane.api
    role = yaml.safe_load((Path(__file__).parents[2] / "deploy" / "reader.yaml").read_text())
    api.request("POST", f"{RBAC}/clusterroles?fieldValidation=Strict", role)
    api.request("POST", ACCOUNTS, {"metadata": {"name": "reader"}})
    binding = {
        "metadata": {"name": "reader"},
        "roleRef": {"kind": "ClusterRole", "name": role["metadata"]["name"]},
        "subjects": [{"kind": "ServiceAccount", "name": "reader", "namespace": "kube-system"}],
    }
    api.request("POST", f"{RBAC}/clusterrolebindings", binding)
    review = {
        "user": "system:serviceaccount:kube-system:reader",
        "resourceAttributes": {"verb": "list", "resource": "nodes"},
    }
    reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    until(lambda: api.request("POST", reviews, {"spec": review})["status"]["allowed"])
    return api.request("POST", f"{ACCOUNTS}/reader/token", {"spec": {}})["status"]["token"]


@pytest.fixture
def reader(cluster, reader_token, tmp_path):
    """Fill the cluster, and return the reader's kubeconfig."""
    cluster.add(
        node("a"), node("b", 2), pod("resident", 3, nodeName="a", **DEFAULT), pod("waiting", 2, **DEFAULT)
    )
    server = f"https://127.0.0.1:{cluster.api.port}"
    return write_kubeconfig(
        tmp_path / "reader", server, {"token": reader_token}, cluster.plane.folder / "apiserver.crt"
    )


def test_every_command_reads_the_cluster(reader, call, tmp_path):
    def answer(command, *flags):
        done = call(command, reader, *flags, "-o", "json")
        assert done.returncode == 0, done.stderr
        found = json.loads(done.stdout)
        assert (found["summary"]["kubernetesVersion"], found["summary"]["kubernetesVersionSource"]) == (
            "1.34",
            "server",
        )
        assert not any("could not list" in each for each in found["warnings"])
        return found

    copy = write(tmp_path / "copy.json", [pod("copy", 1, **DEFAULT)])
    assert [(row["name"], row["node"]) for row in answer("schedule", copy)["pods"]] == [
        ("waiting", "b"),
        ("copy", "a"),
    ]
    assert answer("explain", "default/waiting")["node"] == "b"
    assert answer("capacity", "--pod", copy)["copies"] == 1
    assert [row["name"] for row in answer("drain", "--node", "a")["lost"]] == ["resident"]
    assert answer("size", "--like", "a")["types"][0]["nodes"] == 0
    assert {row["cluster"] for row in answer("compare", "--seed", 1, "--seed", 2)["variants"]} == {"live"}
    assert call("convert", reader, "--out", tmp_path / "now.parquet").returncode == 0
    assert len(vsched.load(tmp_path / "now.parquet").placed) == 1


def test_python_reads_it_too_and_within_a_running_loop(reader, monkeypatch):
    async def in_a_notebook():
        return vsched.load(kubeconfig=str(reader))

    assert len(asyncio.run(in_a_notebook()).pending) == 1
    monkeypatch.setenv("KUBECONFIG", str(reader))
    assert len(vsched.load(live=True).nodes) == 2
    with pytest.raises(vsched.VschedError, match="elsewhere"):
        vsched.load(context="elsewhere")


def test_it_only_reads(cluster, proxy, call):
    cluster.add(node("a"), pod("waiting", **DEFAULT))
    assert call("schedule", proxy.kubeconfig).returncode == 0
    assert {request.method for request in proxy.requests} == {"GET"}


def test_without_files_only_the_kubectl_plugin_reads_the_cluster(reader, monkeypatch, capsys):
    monkeypatch.setenv("KUBECONFIG", str(reader))
    with pytest.raises(SystemExit) as ended:
        main(["schedule"])
    assert (ended.value.code, "--live" in capsys.readouterr().err) == (2, True)
    monkeypatch.setenv("VSCHED_CACHE_DIR", str(build_folder().parent))
    script = "import sys; from vsched.cli.main import main; sys.argv[0] = 'bin/kubectl-vsched'; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "explain", "waiting", "-o", "json"], capture_output=True, check=True
    )
    assert json.loads(done.stdout)["node"] == "b"


def test_names_without_a_namespace_are_in_the_context_s(reader, call, tmp_path):
    config = json.loads(reader.read_text())
    config["contexts"][0]["context"]["namespace"] = "kube-public"
    reader.write_text(json.dumps(config))
    new = pod("new", 1, **DEFAULT)
    del new["metadata"]["namespace"]
    path = write(tmp_path / "new.json", [new])

    def explained(*flags):
        return json.loads(call("explain", reader, "new", path, *flags, "-o", "json").stdout)["pod"]

    assert (explained(), explained("-n", "default")) == ("kube-public/new", "default/new")
