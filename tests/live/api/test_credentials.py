"""Credentials as time passes, in a pod, and where vsched is more careful than kubectl."""

import asyncio
import os
import tempfile
import time
from pathlib import Path

import pytest
import yaml
from yarl import URL

from tests.live.api.servers import Issuer, jwt
from vsched.live.api import credentials
from vsched.live.api.auth import exec_plugin, kubeconfig
from vsched.live.api.client import connect
from vsched.live.api.errors import ClusterError
from vsched.live.api.network import Route


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    monkeypatch.setattr(credentials, "_PAUSE_SECONDS", 0)


@pytest.fixture
def session(world):
    """Return a function that connects, and runs a test's steps. They get a function that makes requests."""

    def run(steps, path=None):
        async def connected():
            async with connect(path, None, 1000) as client:

                async def ask(times=1):
                    await asyncio.gather(*(client.request("GET", "/version") for _ in range(times)))
                    last = world.take()[-1]
                    return last.get("certificate") or last["authorization"].removeprefix("Bearer ")

                await steps(ask)

        asyncio.run(asyncio.wait_for(connected(), 120))

    return run


def pair(certificate):
    return {
        "clientCertificateData": certificate.path.read_text(),
        "clientKeyData": certificate.key.read_text(),
    }


def skip_ahead(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def test_a_plugin_runs_again_only_when_its_answer_expires(world, session, monkeypatch):
    monkeypatch.setattr(credentials, "_REFRESH_SECONDS", 0.001)
    expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
    world.use({"exec": world.plugin(pair(world.pki.alice) | {"expirationTimestamp": expiry})})

    async def steps(ask):
        world.plugin(pair(world.pki.bob))
        await asyncio.sleep(0.02)
        assert (await ask(5), world.runs()) == ("alice", 1)
        skip_ahead(monkeypatch, 3601)
        assert (await ask(5), world.runs()) == ("bob", 2)
        skip_ahead(monkeypatch, 1e6)
        await asyncio.sleep(0.02)
        assert (await ask(), world.runs()) == ("bob", 2)

    session(steps)


def test_requests_that_are_refused_together_run_the_plugin_once(world, session, monkeypatch):
    monkeypatch.setattr(credentials, "_PAUSE_SECONDS", 120)
    world.use({"exec": world.plugin({"token": "old"})})

    async def steps(ask):
        world.plugin({"token": "new"})
        world.a.refused.add("Bearer old")
        await ask(5)
        assert (await ask(), world.runs()) == ("new", 2)

    session(steps)


def test_a_plugin_that_fails_once_is_tried_again(world, session):
    world.use({"exec": world.plugin({"token": "old"})})

    async def steps(ask):
        world.a.refused.add("Bearer old")
        world.plugin({}, "exit 3")
        with pytest.raises(ClusterError, match="exited with status 3"):
            await ask()
        world.plugin({"token": "new"})
        assert await ask() == "new"

    session(steps)


def test_a_plugin_that_hangs_is_ended(world, monkeypatch):
    monkeypatch.setattr(exec_plugin, "_PLUGIN_SECONDS", 0.05)
    world.use({"exec": world.plugin({}, "exec sleep 600")})
    assert world.vsched() == (False, [])
    assert "did not answer" in world.error


def test_no_key_is_written_and_no_descriptor_is_kept(world, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(world.folder / "missing"))
    world.use({"exec": world.plugin(pair(world.pki.alice))})
    files = set(world.folder.rglob("*"))

    async def renew():
        held = credentials.Credentials(None, None)
        await held.load()
        descriptors = len(os.listdir("/proc/self/fd"))
        for certificate in (world.pki.bob, world.pki.alice) * 3:
            world.plugin(pair(certificate))
            await held.renew()
        assert len(os.listdir("/proc/self/fd")) <= descriptors

    asyncio.run(renew())
    assert (world.runs(), set(world.folder.rglob("*"))) == (7, files)


def test_files_that_rotate_are_read_again(world, session, monkeypatch):
    monkeypatch.setattr(credentials, "_REFRESH_SECONDS", 0.001)

    def install(certificate):
        world.write(".kube/crt", certificate.path.read_text())
        world.write(".kube/key", certificate.key.read_text())

    async def steps(ask):
        world.write(".kube/key", "half written")
        await asyncio.sleep(0.02)
        assert await ask() == "alice"
        install(world.pki.bob)
        while await ask() != "bob":
            pass

    install(world.pki.alice)
    world.use({"client-certificate": "crt", "client-key": "key"})
    session(steps)


def test_a_new_login_is_taken_over_but_never_another_cluster(world, session):
    world.use({"token": "first"})
    elsewhere = {"server": world.api("b").url}

    async def steps(ask):
        world.a.refused.add("Bearer first")
        switched = world.config({"token": "other"}, elsewhere, "other")
        for key, items in world.config({"token": "second"}).items():
            switched[key] += items if isinstance(items, list) else ""
        world.write(".kube/config", switched)
        assert await ask() == "second"
        world.a.refused.add("Bearer second")
        world.use({"token": "other"}, elsewhere)
        with pytest.raises(ClusterError, match="401"):
            await ask()
        assert world.take() == [{"server": "a", "authorization": "Bearer second"}] * 2

    session(steps)


def test_a_kubeconfig_from_a_pipe(world, session):
    reading, writing = os.pipe()
    os.write(writing, world.use({"tokenFile": str(world.write("token", "old"))}).read_bytes())
    os.close(writing)

    async def steps(ask):
        world.write("token", "new")
        world.a.refused.add("Bearer old")
        assert await ask() == "new"

    session(steps, Path(f"/dev/fd/{reading}"))
    os.close(reading)


@pytest.mark.parametrize("case", ["saved", "locked", "refreshed by kubectl"])
def test_each_refresh_uses_the_latest_refresh_token(world, session, monkeypatch, case):
    monkeypatch.setattr(kubeconfig, "_LOCK_SECONDS", 0)
    user = world.oidc()
    path = world.use(user)
    if case == "locked":
        world.write(".kube/config.lock", "")

    async def steps(ask):
        assert await ask() == world.fresh
        saved = yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]
        assert saved["refresh-token"] == ("first" if case == "locked" else "second")
        if case == "refreshed by kubectl":
            user["auth-provider"]["config"]["refresh-token"] = "third"
            world.use(user)
        skip_ahead(monkeypatch, 3595)
        tokens = {"second": jwt(3600), "third": jwt(3601)}
        world.issuer.grant = lambda form: (200, {"id_token": tokens[form["refresh_token"]]})
        assert await ask(3) == tokens["third" if case == "refreshed by kubectl" else "second"]

    session(steps)
    assert path.with_name("config.lock").exists() == (case == "locked")


def test_an_https_issuer_cannot_send_the_refresh_token_over_http(world):
    world.use(world.oidc())
    world.issuer.endpoint = world.serve(Issuer, "plain", grant=world.issuer.grant).url
    assert world.vsched() == (False, [])
    assert world.error.endswith("which has no TLS")


def test_there_is_no_default_server(world):
    world.use(cluster={"server": ""})
    assert world.vsched() == (False, [])
    assert "the cluster's server must be a URL" in world.error


@pytest.fixture
def in_pod(world, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(world.a.port))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", world.write("account/token", "pod").parent)
    world.write("account/ca.crt", world.pki.ca.path.read_text())


@pytest.mark.usefixtures("in_pod")
def test_the_service_account_is_used_only_if_no_context_is_chosen(world, monkeypatch):
    def token(**flags):
        works, seen = world.vsched(**flags)
        return works and seen[0]["authorization"].removeprefix("Bearer ")

    assert (token(), token(context="x"), token(kubeconfig="missing")) == ("pod", False, False)
    world.use({"token": "home"})
    assert token() == "home"
    world.write(".kube/config", world.config() | {"clusters": []})
    assert not token()
    monkeypatch.setenv("KUBECONFIG", "missing")
    assert token() == "pod"
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    assert kubeconfig.service_account().cluster.server == f"https://[::1]:{world.a.port}"


@pytest.mark.usefixtures("in_pod")
def test_a_pods_token_is_read_again_when_refused_and_as_time_passes(world, session, monkeypatch):
    async def refused(ask):
        world.write("account/token", "second")
        world.a.refused.add("Bearer pod")
        assert await ask() == "second"

    async def later(ask):
        world.write("account/token", "third")
        while await ask() != "third":
            pass

    session(refused)
    monkeypatch.setattr(credentials, "_REFRESH_SECONDS", 0.001)
    session(later)


@pytest.mark.parametrize(
    ("rule", "exempt"),
    [
        ("Example.test", {"example.test", "api.example.test"}),
        (".example.test", {"api.example.test"}),
        ("*.example.test", {"api.example.test"}),
        ("x, api.example.test:443 ", {"api.example.test"}),
        ("example.test:6443,:443,/", set()),
        ("fd00::1", {"[fd00::1]"}),
        ("[fd00:0::1]:443", {"[fd00::1]"}),
        ("fd00::/8", {"[fd00::1]"}),
    ],
)
def test_no_proxy(monkeypatch, rule, exempt):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", rule)
    hosts = "example.test", "api.example.test", "myexample.test", "[fd00::1]"
    assert {host for host in hosts if Route(URL(f"https://{host}")).proxy is None} == exempt
