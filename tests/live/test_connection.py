"""Credentials, and what is said when a cluster cannot be used."""

import json
import sys

import pytest

from tests.live.harness import node, pod, write_kubeconfig
from tests.live.proxy import Reply
from vsched.benchmark.process import free_ports


def one_line(done):
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    return line


@pytest.fixture
def as_user(cluster, tmp_path):
    server, authority = f"https://127.0.0.1:{cluster.api.port}", cluster.plane.folder / "apiserver.crt"
    return lambda user, trusted=True: write_kubeconfig(tmp_path / "own", server, user, trusted and authority)


def test_an_unreachable_cluster(call, tmp_path):
    server = f"https://127.0.0.1:{free_ports(1)[0]}"
    done = call("run", write_kubeconfig(tmp_path / "own", server, {"token": "hunter2"}))
    assert one_line(done) == f"error: cannot reach {server}: Connection refused"


def test_a_forbidden_cluster(cluster, call, as_user):
    accounts = "/api/v1/namespaces/default/serviceaccounts"
    cluster.api.request("POST", accounts, {"metadata": {"name": "powerless"}})
    token = cluster.api.request("POST", f"{accounts}/powerless/token", {"spec": {}})["status"]["token"]
    line = one_line(call("run", as_user({"token": token})))
    assert "403 Forbidden: nodes is forbidden" in line


def test_an_unknown_token_or_certificate(call, as_user, token):
    assert one_line(call("snapshot", as_user({"token": "hunter2"}))).endswith("answered 401 Unauthorized")
    assert "its certificate is not trusted" in one_line(call("snapshot", as_user({"token": token}, False)))


def test_a_bad_kubeconfig_is_not_quoted(call, as_user, tmp_path):
    assert "no such kubeconfig" in one_line(call("snapshot", tmp_path / "missing"))
    assert "name other" in one_line(call("snapshot", as_user({}), "--context", "other"))
    assert "impersonation" in one_line(call("snapshot", as_user({"token": "hunter2", "as": "someone"})))
    failing = {"apiVersion": "v1", "command": sys.executable, "args": ["-c", "exit('hunter2')"]}
    line = one_line(call("snapshot", as_user({"exec": failing})))
    assert line.endswith("the credential plugin exited with status 1; run it yourself to see why")
    (tmp_path / "broken").write_text("users:\n- user: {token: hunter2\n")
    assert "hunter2" not in one_line(call("snapshot", tmp_path / "broken"))


def test_a_credential_plugin_is_asked_again_when_its_token_is_refused(call, as_user, token, tmp_path):
    version = "client.authentication.k8s.io/v1"
    status = {"expirationTimestamp": "2999-01-01T00:00:00Z"}
    answers = [
        {"apiVersion": version, "kind": "ExecCredential", "status": status | {"token": each}}
        for each in ("old", token)
    ]
    (tmp_path / "answers").write_text("\n".join(map(json.dumps, answers)))
    script = (
        "import pathlib, sys; path = pathlib.Path(sys.argv[1]);"
        "first, _, rest = path.read_text().partition('\\n'); print(first); path.write_text(rest)"
    )
    plugin = {
        "apiVersion": version,
        "command": sys.executable,
        "args": ["-c", script, str(tmp_path / "answers")],
    }
    assert call("snapshot", as_user({"exec": plugin})).returncode == 0
    assert (tmp_path / "answers").read_text() == ""


def test_a_token_that_rotates_is_read_again(cluster, start, proxy, token, tmp_path):
    admin = json.loads(cluster.plane.kubeconfig.read_text())["users"][0]["user"]["token"]
    (tmp_path / "token").write_text(admin)
    cluster.add(node("a"))
    replica = start(via=write_kubeconfig(tmp_path / "own", proxy.url, {"tokenFile": "token"}))
    replica.logged("scheduling")
    (tmp_path / "token").write_text(token + "\n")
    proxy.fault = lambda request: Reply(401) if admin in request.authorization else None
    cluster.add(pod("later"))
    assert cluster.host("later") == "a"
    assert not replica.records("cannot bind")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--qps", "0"], "--qps': must be a number above 0"),
        (["--nope"], "No such option"),
        (["--listen", "80"], "--listen takes a host and a port"),
        (["--node-selector", "a in b"], "--node-selector: cannot read 'a in b'"),
    ],
)
def test_bad_flags(call, kubeconfig, flags, message):
    assert message in one_line(call("run", kubeconfig, *flags))
