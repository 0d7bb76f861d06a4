"""Credentials, and what is said when a cluster cannot be used."""

import asyncio
import json
import socket
import sys

import pytest

from tests.live.harness import write_kubeconfig
from vsched.live.api.client import connect
from vsched.live.api.limiter import Throttle


def one_line(done):
    """Check that a command failed with status 2 and one line of error, and return that line."""
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    return line


async def user(client):
    """Return the name by which the API server knows a client."""
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    reply = await client.request("POST", path, {}, throttle=Throttle.EXEMPT)
    return json.loads(reply)["status"]["userInfo"]["username"]


@pytest.fixture
def as_user(cluster, tmp_path):
    """Return a function that writes a kubeconfig for a user of the test cluster."""
    server = f"https://127.0.0.1:{cluster.api.port}"
    authority = cluster.plane.folder / "apiserver.crt"
    return lambda user, trusted=True: write_kubeconfig(tmp_path / "own", server, user, trusted and authority)


def test_an_unreachable_cluster(call, tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{unheard.getsockname()[1]}"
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
    failing = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "false", "args": ["hunter2"]}
    line = one_line(call("snapshot", as_user({"exec": failing})))
    assert line == "error: context test: the credential plugin false exited with status 1"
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
        "interactiveMode": "Never",
        "command": sys.executable,
        "args": ["-c", script, str(tmp_path / "answers")],
    }
    assert call("snapshot", as_user({"exec": plugin})).returncode == 0
    assert (tmp_path / "answers").read_text() == ""


def test_a_token_that_rotates_is_read_again(as_user, token, tmp_path):
    kubeconfig = as_user({"tokenFile": "token"})

    async def rotate():
        (tmp_path / "token").write_text("expired")
        async with connect(kubeconfig, None, 100) as client:
            (tmp_path / "token").write_text(token + "\n")
            assert await user(client) == "system:serviceaccount:kube-system:vsched"
            assert client.replies["POST", "401"] == 1

    asyncio.run(rotate())


def test_the_api_server_accepts_impersonation(cluster, as_user):
    admin = json.loads(cluster.plane.kubeconfig.read_text())["users"][0]["user"]
    kubeconfig = as_user(admin | {"as": "someone", "as-groups": ["system:masters"]})

    async def ask():
        async with connect(kubeconfig, None, 100) as client:
            return await user(client)

    assert asyncio.run(ask()) == "someone"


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
