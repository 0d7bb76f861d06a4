"""Servers, certificates and kubeconfigs for the tests of credentials."""

import asyncio
import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.certificates import issue
from tests.live.api.servers import Api, Issuer, Server, jwt
from vsched.live.api.auth.entries import EXEC_V1
from vsched.live.api.client import connect
from vsched.live.api.errors import ClusterError


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    """Make a root CA with two clients, an intermediate CA with servers, and a CA that signs nothing."""
    folder = tmp_path_factory.mktemp("pki")
    root = issue(folder, "root", is_ca=True)
    ca = issue(folder, "intermediate", root, is_ca=True)
    return SimpleNamespace(
        root=root,
        ca=ca,
        stranger=issue(folder, "stranger", is_ca=True),
        server=issue(folder, "server", ca, hosts="IP:127.0.0.1,IP:0.0.0.0,DNS:localhost"),
        named=issue(folder, "named", ca, hosts="DNS:cluster.test"),
        common_name_only=issue(folder, "localhost", ca),
        alice=issue(folder, "alice", root),
        bob=issue(folder, "bob", root),
    )


class World:
    """A working directory, the API server `a`, and whatever else a test adds. `seen` is what they saw."""

    def __init__(self, pki, folder):
        self.pki, self.folder = pki, folder
        self.seen = []
        self.servers = []
        self.a = self.api("a")
        self.error = None  # of the last call of `vsched`

    def serve(self, handler, name, certificate=None, **settings):
        tls = certificate and certificate.serving(self.pki.root)
        self.servers.append(Server(handler, name, self.seen, tls, **settings))
        return self.servers[-1]

    def api(self, name, certificate="server"):
        return self.serve(Api, name, certificate and getattr(self.pki, certificate), refused=set())

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def config(self, user=None, cluster=None, name="x"):
        """Return a kubeconfig in which the context, its user and its cluster have one name."""
        cluster = {"server": self.a.url, "certificate-authority-data": self.pki.ca.data} | (cluster or {})
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": "secret"} if user is None else user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }

    def use(self, user=None, cluster=None):
        """Write ~/.kube/config."""
        return self.write(".kube/config", self.config(user, cluster))

    def plugin(self, status, before="", version=EXEC_V1, **settings):
        """Write an exec plugin that runs some shell commands and prints a status. Return a user's `exec`."""
        self.write("answer", {"kind": "ExecCredential", "apiVersion": version, "status": status})
        (self.folder / "runs").touch()
        script = self.write(".kube/plugin", f"#!/bin/sh\necho >>~/runs\n{before}\ncat ~/answer\n")
        script.chmod(0o755)
        return {"apiVersion": version, "command": "./plugin", "interactiveMode": "Never"} | settings

    def runs(self):
        """Return how often the plugin has run."""
        return len((self.folder / "runs").read_text())

    def oidc(self, **config):
        """Start `issuer`, which gives out `fresh`. Return a user whose ID token has expired."""
        self.fresh = jwt(3600)
        tokens = {"access_token": "unused", "id_token": self.fresh, "refresh_token": "second"}
        self.issuer = self.serve(
            Issuer, "issuer", self.pki.server, endpoint=None, grant=lambda _: (200, tokens)
        )
        usual = {
            "idp-issuer-url": self.issuer.url,
            "idp-certificate-authority-data": self.pki.ca.data,
            "client-id": "cli",
            "id-token": jwt(5),
            "refresh-token": "first",
        }
        given = {key.replace("_", "-"): value for key, value in config.items()}
        config = {key: value for key, value in (usual | given).items() if value is not None}
        return {"auth-provider": {"name": "oidc", "config": config}}

    def vsched(self, kubeconfig=None, context=None):
        """Ask for the version as vsched does. Return whether that worked, and what the servers saw."""

        async def ask():
            async with connect(kubeconfig and Path(kubeconfig), context, 100) as client:
                await client.request("GET", "/version")

        self.error = None
        try:
            asyncio.run(ask())
        except ClusterError as error:
            self.error = str(error)
            assert "secret" not in self.error.replace(str(self.folder), "")
        return self.error is None, self.take()

    def take(self):
        seen, self.seen[:] = self.seen[:], []
        return seen


@pytest.fixture
def world(pki, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    world = World(pki, tmp_path)
    yield world
    for server in world.servers:
        server.close()


@pytest.fixture
def kubectl(kubectl_path, world):
    """Return a function like `World.vsched`, which runs kubectl."""
    # Without a server, kubectl would try localhost:8080. It tries this one instead, and does not trust it.
    default = world.api("default")

    def run(kubeconfig=None, context=None):
        flags = [f"--{k}={v}" for k, v in (("kubeconfig", kubeconfig), ("context", context)) if v]
        environment = os.environ | {"KUBERNETES_MASTER": default.url}
        done = subprocess.run([kubectl_path, "version", *flags], env=environment, timeout=120)
        return done.returncode == 0, world.take()

    return run
