"""With the same kubeconfigs, vsched and the real kubectl reach the same servers with the same credentials."""

import base64
import json
import os
import pty
import textwrap

import pytest
import yaml

from tests.live.api.servers import Socks, Tunnel, jwt
from vsched.live.api.auth.entries import EXEC_V1, EXEC_V1BETA1

REFUSED = False, []
NO_CA = {"certificate-authority-data": None}


def reaches(server="a", token="secret", **fields):
    """Return the outcome in which one server sees one request."""
    return True, [{"server": server, **({"authorization": f"Bearer {token}"} if token else {}), **fields}]


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


@pytest.fixture
def both(world, kubectl):
    """Return a function that runs kubectl and vsched, checks that they do alike, and returns the outcome."""

    def run(**flags):
        theirs = kubectl(**flags)
        assert world.vsched(**flags) == theirs, world.error
        return theirs

    return run


@pytest.mark.parametrize(
    ("files", "context", "outcome"),
    [
        ("staging:prod", None, reaches("a", "staging")),
        ("prod:staging", None, reaches("b", "prod")),
        ("staging:prod", "prod", reaches("b", "prod")),
        ("staging:prod", "other", REFUSED),
        (":missing:empty:comment:nulls::prod:staging:prod", None, reaches("b", "prod")),
        ("unset:prod", None, reaches("b", "prod")),
        ("unset", "staging", reaches("a", "staging")),
        ("unset", None, REFUSED),
        ("missing", None, REFUSED),
        ("pointer:staging:prod", None, reaches("b", "staging")),
        ("user:staging", None, reaches("a", None, certificate="alice")),
        ("staging:user", None, reaches("a", "staging")),
        ("cluster:staging", None, REFUSED),
        ("staging:broken", None, REFUSED),
        ("staging:pod", None, REFUSED),
        ("staging:.kube", None, REFUSED),
        ("twice", None, REFUSED),
        ("two-documents", None, reaches("b", "prod")),
        ("", None, reaches("a", "secret")),
    ],
)
def test_merging(world, both, monkeypatch, files, context, outcome):
    b = world.api("b")
    staging = world.config({"token": "staging"}, name="staging")
    prod = world.config({"token": "prod"}, {"server": b.url}, "prod")
    alice = {"client-certificate": str(world.pki.alice.path), "client-key": str(world.pki.alice.key)}
    contents = {
        "staging": staging,
        "prod": yaml.safe_dump(prod),
        "empty": "",
        "comment": "# nothing yet\n",
        "nulls": "clusters: null\ncontexts:\nusers: ~\npreferences: {}\n",
        "unset": staging | {"current-context": ""},
        "pointer": {
            "current-context": "mixed",
            "contexts": [{"name": "mixed", "context": {"cluster": "prod", "user": "staging"}}],
        },
        "user": {"users": [{"name": "staging", "user": alice}]},
        "cluster": {"clusters": [{"name": "staging", "cluster": {"server": b.url}}]},  # with no CA
        "broken": "users:\n- user: {token: secret\n",
        "pod": {"apiVersion": "v1", "kind": "Pod"},
        "twice": staging | {"users": staging["users"] * 2},
        "two-documents": yaml.safe_dump_all([prod, staging]),
    }
    for name, content in contents.items():
        world.write(name, content)
    world.use()
    monkeypatch.setenv("KUBECONFIG", files)
    assert both(context=context) == outcome


def test_the_flag_names_one_file_which_must_exist(world, both, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(world.use()))
    assert both(kubeconfig=world.write("arn:aws:eks", world.config({"token": "own"}))) == reaches(token="own")
    assert both(kubeconfig="missing") == REFUSED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(world, both, encoding):
    world.use().write_text(yaml.safe_dump(world.config()), encoding, newline="\r\n")
    assert both() == reaches()


def test_a_path_is_relative_to_the_file_that_holds_it(world, both, monkeypatch):
    user = {"tokenFile": "token", "client-certificate": "../users/crt", "client-key": "./key"}
    config = world.config(user, NO_CA | {"certificate-authority": "crt"})
    world.write("clusters/config", config | {"users": []})
    world.write("clusters/crt", world.pki.ca.path.read_text())
    (world.folder / "users").mkdir()
    (world.folder / "users/config").symlink_to(world.write("elsewhere/config", config))
    world.write("users/crt", world.pki.alice.path.read_text())
    world.write("users/key", world.pki.alice.key.read_text())
    world.write("users/token", "secret\n")
    monkeypatch.setenv("KUBECONFIG", "clusters/config:users/config")
    assert both() == reaches(certificate="alice")


@pytest.mark.parametrize(
    ("parts", "outcome"),
    [
        ("file", reaches(token="from-file")),
        ("token file", reaches(token="from-file")),
        ("token lost-file", reaches()),
        ("token empty-file", reaches()),
        ("lost-file", REFUSED),
        ("empty-file", REFUSED),
        ("password", reaches(token=None, authorization=basic("me:sécret"))),
        ("token password", REFUSED),
        ("file password", REFUSED),
        ("token certificate", reaches(certificate="alice")),
        ("certificate wrong-key", REFUSED),
        ("certificate no-key", REFUSED),
        ("certificate key-file", REFUSED),
        ("token key-file", reaches()),
        ("exec", reaches(token="from-plugin")),
        ("exec token", reaches()),
        ("exec file", reaches(token="from-file")),
        ("exec password", reaches(token=None, authorization=basic("me:sécret"))),
        ("exec certificate", reaches(token=None, certificate="alice")),
        ("exec oidc", REFUSED),
        ("oidc token", reaches()),
        ("gcp token", REFUSED),
        ("two-lines", REFUSED),
        ("number", REFUSED),
        ("token groups", REFUSED),
    ],
)
def test_precedence(world, both, parts, outcome):
    alice = world.pki.alice
    fields = {
        "token": {"token": "secret"},
        "two-lines": {"token": "secret\nsecret"},
        "number": {"token": 123},
        "file": {"tokenFile": str(world.write("token", " from-file\n"))},
        "lost-file": {"tokenFile": "missing"},
        "empty-file": {"tokenFile": str(world.write("empty", "\n"))},
        "password": {"username": "me", "password": "sécret"},
        "certificate": {"client-certificate-data": alice.data, "client-key-data": alice.key_data},
        "wrong-key": {"client-key-data": world.pki.bob.key_data},
        "no-key": {"client-key-data": ""},
        "key-file": {"client-key": str(alice.key)},
        "exec": {"exec": world.plugin({"token": "from-plugin"})},
        "oidc": world.oidc(),
        "gcp": {"auth-provider": {"name": "gcp"}},
        "groups": {"as-groups": ["admins"]},
    }
    world.use({key: value for part in parts.split() for key, value in fields[part].items()})
    assert both() == outcome
    assert world.runs() == (2 if parts == "exec" else 0)


def test_impersonation(world, both):
    extra = {"example.com/a b%": ["1", "2"]}
    world.use(
        {"token": "secret", "as": "zoë", "as-uid": "7", "as-groups": ["g", "h"], "as-user-extra": extra}
    )
    headers = [
        *(("impersonate-extra-example.com%2fa%20b%25", value) for value in "12"),
        *(("impersonate-group", group) for group in "gh"),
        ("impersonate-uid", "7"),
        ("impersonate-user", "zoë".encode().decode("latin-1")),
    ]
    assert both() == reaches(impersonates=headers)


@pytest.mark.parametrize(
    ("server", "outcome"),
    [
        ("https://127.0.0.1:{a}/k8s/clusters/c-1", reaches(path="/k8s/clusters/c-1")),
        ("https://127.0.0.1:{a}/k8s/?x=1", reaches(path="/k8s")),
        ("HTTPS://localhost:{a}/", reaches()),
        ("https://me:secret@127.0.0.1:{a}", reaches(token=None, authorization=basic("me:secret"))),
        ("http://127.0.0.1:{plain}", reaches("plain", None)),
        ("127.0.0.1:{plain}", reaches("plain", None)),
        ("ftp://me:secret@127.0.0.1:{a}", REFUSED),
    ],
)
def test_server_urls(world, both, server, outcome):
    world.use(cluster={"server": server.format(a=world.a.port, plain=world.api("plain", None).port)})
    assert both() == outcome


@pytest.mark.parametrize(
    ("certificate", "trusted", "settings", "works"),
    [
        ("server", "ca", {}, True),  # an intermediate CA, without its root
        ("server", "server", {}, True),
        ("server", "stranger text ca", {}, True),
        ("server", "stranger", {}, False),
        ("server", "text", {}, False),
        ("server", "", {}, False),
        ("server", "", {"insecure-skip-tls-verify": True}, True),
        ("server", "ca", {"insecure-skip-tls-verify": True}, False),
        ("server", "ca", {"certificate-authority": "config"}, False),
        ("server", "ca", {"tls-server-name": "cluster.test"}, False),
        ("named", "ca", {"tls-server-name": "cluster.test"}, True),
        ("named", "ca", {}, False),
        ("common_name_only", "ca", {"tls-server-name": "localhost"}, False),
    ],
)
def test_verifying_the_server(world, both, certificate, trusted, settings, works):
    text = "# Société\n-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    bundle = "".join(
        text if name == "text" else getattr(world.pki, name).path.read_text() for name in trusted.split()
    )
    data = textwrap.fill(base64.b64encode(bundle.encode()).decode())
    world.use(
        cluster={"server": world.api("b", certificate).url, "certificate-authority-data": data, **settings}
    )
    assert both() == (reaches("b") if works else REFUSED)


def test_without_a_ca_the_systems_are_trusted(world, both, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(world.pki.ca.path))
    world.use(cluster=NO_CA)
    assert both() == reaches()
    world.use(cluster={"certificate-authority-data": world.pki.stranger.data})
    assert both() == REFUSED


@pytest.mark.parametrize(
    ("status", "settings", "outcome"),
    [
        ({"token": "secret", "expirationTimestamp": None}, {}, reaches()),
        ({"token": "secret", "expirationTimestamp": "2999-01-01T00:00:00.123456789+02:00"}, {}, reaches()),
        ({"token": "secret", "expirationTimestamp": "2001-01-01T00:00:00Z"}, {}, reaches()),
        ({"token": "secret", "expirationTimestamp": "secret"}, {}, REFUSED),
        ({"token": "secret"}, {"version": EXEC_V1BETA1, "interactiveMode": None, "env": None}, reaches()),
        ({"token": "secret"}, {"interactiveMode": None}, REFUSED),
        ({"token": "secret"}, {"interactiveMode": "Always"}, REFUSED),
        ({"token": "secret"}, {"version": "client.authentication.k8s.io/v1alpha1"}, REFUSED),
        ({"token": "secret"}, {"apiVersion": EXEC_V1BETA1}, REFUSED),
        ({"token": "secret"}, {"before": "cat ~/answer; exit 3"}, REFUSED),
        ({"token": "secret"}, {"before": "echo secret"}, REFUSED),
        ({"token": "secret"}, {"command": "plugin"}, REFUSED),
        ({"token": "secret"}, {"command": "../.kube/plugin"}, reaches()),
        ({"token": "secret"}, {"command": "sh", "args": [".kube/plugin"]}, reaches()),
        ({"token": "secret", "pair": True}, {}, reaches(certificate="alice")),
        ({"pair": True}, {}, reaches(token=None, certificate="alice")),
        ({"pair": True, "clientKeyData": ""}, {}, REFUSED),
        ({}, {}, REFUSED),
        (None, {}, REFUSED),
    ],
)
def test_exec_plugins(world, both, status, settings, outcome):
    if status and "pair" in status:
        alice = world.pki.alice
        status = {
            "clientCertificateData": alice.path.read_text(),
            "clientKeyData": alice.key.read_text(),
        } | status
    world.use({"exec": world.plugin(status, **settings)})
    assert both() == outcome


@pytest.mark.parametrize("informed", [False, True])
def test_what_a_plugin_is_given(world, both, monkeypatch, informed):
    monkeypatch.setenv("KEPT", "kept")
    monkeypatch.setenv("SET", "old")
    record = 'echo "$KUBERNETES_EXEC_INFO" >>~/info; echo "$#|$1|$KEPT|$SET|$PWD" >>~/given'
    settings = {
        "args": ["a $b", ""],
        "env": [{"name": "SET", "value": "new"}],
        "provideClusterInfo": informed,
    }
    extension = {
        "name": "client.authentication.k8s.io/exec",
        "extension": {"audience": [1, "x"], "none": None},
    }
    cluster = NO_CA | {
        "certificate-authority": str(world.pki.ca.path),
        "tls-server-name": "localhost",
        "proxy-url": world.serve(Tunnel, "proxy", target=world.a.port).url,
        "disable-compression": True,
        "extensions": [{"name": "other", "extension": {"a": 1}}, extension],
    }
    world.use({"exec": world.plugin({"token": "secret"}, record, **settings)}, cluster)
    assert both()[0]
    theirs, ours = (json.loads(line) for line in (world.folder / "info").read_text().splitlines() if line)
    assert ours == theirs
    assert (ours["apiVersion"], "cluster" in ours["spec"]) == (EXEC_V1, informed)
    assert (world.folder / "given").read_text() == f"2|a $b|kept|new|{world.folder}\n" * 2


@pytest.mark.parametrize("mode", ["Always", "IfAvailable", "Never"])
def test_a_plugin_can_prompt_on_a_terminal(world, both, capfd, mode):
    prompt = 'echo "Your code?" >&2; read code; echo "$code $KUBERNETES_EXEC_INFO" >>~/typed'
    world.use({"exec": world.plugin({"token": "secret"}, prompt, interactiveMode=mode)})
    keyboard, terminal = pty.openpty()
    stdin = os.dup(0)
    os.write(keyboard, b"1234\n1234\n")
    os.dup2(terminal, 0)
    try:
        assert both() == reaches()
    finally:
        os.dup2(stdin, 0)
        for descriptor in (keyboard, terminal, stdin):
            os.close(descriptor)
    assert capfd.readouterr().err.count("Your code?") == 2
    theirs, ours = filter(None, (world.folder / "typed").read_text().splitlines())
    assert ours == theirs
    assert ours.startswith("1234") == ('"interactive":true' in ours) == (mode != "Never")


def test_a_missing_plugin_shows_its_install_hint(world, both, capfd):
    world.use({"exec": world.plugin({}, command="not-installed", installHint="Ask for\nthe login tool.")})
    assert both() == REFUSED
    assert "the login tool." in capfd.readouterr().err
    assert world.error.endswith("not-installed is not installed, or cannot be run: Ask for the login tool.")


def test_an_id_token_is_used_until_it_expires(world, both):
    token = jwt(3600)
    assert {"-", "_"} <= set(token.split(".")[1])
    user = world.oidc(id_token=token)
    world.use(
        user | {"client-certificate-data": world.pki.bob.data, "client-key-data": world.pki.bob.key_data}
    )
    assert both() == reaches(token=token, certificate="bob")


@pytest.mark.parametrize(
    "config",
    [
        {"idp_certificate_authority_data": ""},
        {"idp_certificate_authority_data": None, "client_secret": "s", "id_token": "e30.eyJleHAiOjF9.e30"},
        {"idp_certificate_authority_data": "", "idp_certificate_authority": "stranger.crt"},
        {"idp_certificate_authority_data": "not base64"},
        {"refresh_token": ""},
        {"client_id": ""},
        {"id_token": "secret"},
    ],
    ids=str,
)
def test_no_refresh_token_is_sent(world, both, config):
    world.write("stranger.crt", world.pki.stranger.path.read_text())
    world.use(world.oidc(**config), NO_CA | {"insecure-skip-tls-verify": True})
    assert both() == REFUSED


@pytest.mark.parametrize("case", ["header", "form", "no rotation", "CA file", "redirect", "refused"])
def test_new_tokens_are_saved_in_the_file_of_their_user(world, kubectl, monkeypatch, case):
    user = world.oidc(client_secret="s&cr t")
    config, grant = user["auth-provider"]["config"], world.issuer.grant
    if case == "form":
        world.issuer.grant = lambda form: grant(form) if "client_secret" in form else (401, {})
    elif case == "no rotation":
        world.issuer.grant = lambda _: (200, {"access_token": "unused", "id_token": world.fresh})
    elif case == "refused":
        world.issuer.grant = lambda _: (400, {"error": "invalid_grant"})
    elif case == "redirect":
        config["idp-issuer-url"] += "/moved/"
    elif case == "CA file":
        del config["idp-certificate-authority-data"]
        config["idp-certificate-authority"] = world.write("ca.crt", world.pki.ca.path.read_text()).name
    whole = world.config(user)
    first = world.write("first", whole | {"users": []})
    monkeypatch.setenv("KUBECONFIG", "first:users/config")
    outcomes = []
    for client in (kubectl, world.vsched):
        path = world.write(
            "users/config", {"users": [{"name": "other", "user": {"token": "007"}}, *whole["users"]]}
        )
        path.chmod(0o600)
        outcomes.append((client(), yaml.safe_load(path.read_text())["users"]))
        assert (os.listdir(path.parent), path.stat().st_mode & 0o777) == (["config"], 0o600)
        assert json.loads(first.read_text()) == whole | {"users": []}
    assert outcomes[1] == outcomes[0]
    (works, seen), users = outcomes[1]
    assert seen[0]["form"] == {"grant_type": "refresh_token", "refresh_token": "first"}
    if case == "refused":
        assert not works
        assert "(invalid_grant); log in again" in world.error
    else:
        new = {"id-token": world.fresh, "refresh-token": "first" if case == "no rotation" else "second"}
        assert users[1]["user"]["auth-provider"]["config"] == config | new
        assert kubectl() == reaches(token=world.fresh)


@pytest.mark.parametrize("user", ["", "me:p%40ss@"])
@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_proxy_url(world, both, scheme, user):
    certificate = world.pki.server if scheme == "https" else None
    proxy = world.serve(Socks if scheme == "socks5" else Tunnel, "proxy", certificate, target=world.a.port)
    address = f"localhost:{world.a.port}"
    world.use(
        cluster={"server": f"https://{address}", "proxy-url": f"{scheme}://{user}127.0.0.1:{proxy.port}"}
    )
    login = {"authorization": ("me", "p@ss") if scheme == "socks5" else basic("me:p@ss")} if user else {}
    assert both() == (True, [{"server": "proxy", "to": address, **login}, *reaches()[1]])


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_the_server_is_verified_through_a_proxy(world, both, scheme):
    named = world.api("b", "named")
    proxy = world.serve(Socks if scheme == "socks5" else Tunnel, "proxy", target=named.port)
    cluster = {"server": named.url, "proxy-url": f"{scheme}://127.0.0.1:{proxy.port}"}
    asked = {"server": "proxy", "to": f"127.0.0.1:{named.port}"}
    world.use(cluster=cluster)
    assert both() == (False, [asked])
    assert "its certificate is not trusted" in world.error
    world.use(cluster=cluster | {"tls-server-name": "cluster.test"})
    assert both() == (True, [asked, *reaches("b")[1]])


def test_a_proxy_that_cannot_be_used_is_not_bypassed(world, both):
    untrusted = world.serve(Tunnel, "proxy", world.pki.named, target=world.a.port)
    for scheme in ("https", "socks4"):
        world.use(cluster={"proxy-url": f"{scheme}://me:secret@127.0.0.1:{untrusted.port}"})
        assert both() == REFUSED


@pytest.mark.parametrize(
    ("host", "variables", "first"),
    [
        ("0.0.0.0", "HTTPS_PROXY={proxy}", "proxy"),
        ("0.0.0.0", "https_proxy=127.0.0.1:{proxy_port}", "proxy"),
        ("0.0.0.0", "HTTPS_PROXY={socks} https_proxy={proxy}", "socks"),
        ("0.0.0.0", "HTTP_PROXY={proxy} ALL_PROXY={proxy}", "a"),
        ("127.0.0.1", "HTTPS_PROXY={proxy}", "a"),
        ("localhost", "HTTPS_PROXY={proxy}", "a"),
        ("0.0.0.0", "HTTPS_PROXY={proxy} NO_PROXY=*", "a"),
        ("0.0.0.0", "HTTPS_PROXY={proxy} no_proxy=x,,0.0.0.0", "a"),
        ("0.0.0.0", "HTTPS_PROXY={proxy} NO_PROXY=0.0.0.1/8", "a"),
        ("0.0.0.0", "HTTPS_PROXY={proxy} NO_PROXY=0.0.0.0:{port}", "a"),
        ("0.0.0.0", "HTTPS_PROXY={proxy} NO_PROXY=0.0.0.0:1,10.0.0.0/8,::/0 no_proxy=*", "proxy"),
    ],
)
def test_proxies_in_the_environment(world, both, monkeypatch, host, variables, first):
    """A connection to 0.0.0.0 stays on loopback, though Go does not exempt that address from proxies."""
    port = world.a.port
    proxy, socks = world.serve(Tunnel, "proxy", target=port), world.serve(Socks, "socks", target=port)
    values = {"proxy": proxy.url, "proxy_port": proxy.port, "socks": f"socks5://127.0.0.1:{socks.port}"}
    for setting in variables.format(port=port, **values).split():
        monkeypatch.setenv(*setting.split("="))
    world.use(cluster={"server": f"https://{host}:{port}"})
    works, seen = both()
    assert (works, seen[0]["server"]) == (True, first)
    world.use(cluster={"server": f"https://{host}:{port}", "proxy-url": proxy.url})
    assert both()[1][0]["server"] == "proxy"


def test_the_issuer_is_reached_through_the_environments_proxy(world, kubectl, monkeypatch):
    user = world.oidc()
    user["auth-provider"]["config"]["idp-issuer-url"] = f"https://0.0.0.0:{world.issuer.port}"
    monkeypatch.setenv("HTTPS_PROXY", world.serve(Tunnel, "proxy", target=world.issuer.port).url)
    for client in (kubectl, world.vsched):
        world.use(user)
        assert [each["server"] for each in client()[1]] == ["proxy", "issuer", "a"]
