"""The entries of a kubeconfig, and the checks that kubectl makes of those that it uses."""

import base64
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from vsched.errors import InputError
from vsched.io.encoding import to_utf8
from vsched.live.api.errors import ClusterError

T = TypeVar("T")

EXEC_V1 = "client.authentication.k8s.io/v1"
EXEC_V1BETA1 = "client.authentication.k8s.io/v1beta1"


class Entry(msgspec.Struct, rename="kebab", frozen=True):
    """A part of a kubeconfig. A field that ends in `_data` is in base64."""


class Extension(Entry, frozen=True):
    """Settings that kubectl keeps for another program."""

    name: str = ""
    extension: Any = None


class Cluster(Entry, frozen=True):
    """An API server, and how to reach and verify it."""

    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()

    def authority(self) -> bytes:
        """Return the CAs to trust, as PEM. There are none if the system's are to be used."""
        pem = _pem("certificate-authority", self.certificate_authority, self.certificate_authority_data)
        if self.insecure_skip_tls_verify and (pem or self.certificate_authority):
            raise ClusterError("a cluster cannot have both a CA and insecure-skip-tls-verify")
        return pem


class Variable(Entry, frozen=True):
    """An environment variable of an exec plugin."""

    name: str = ""
    value: str = ""


class Exec(Entry, rename="camel", frozen=True):
    """A program that prints credentials."""

    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""

    def check(self) -> None:
        """Raise ClusterError if kubectl would refuse the entry."""
        if not self.command:
            raise ClusterError("exec needs a command")
        if self.api_version not in (EXEC_V1, EXEC_V1BETA1):
            raise ClusterError(f"the apiVersion of exec must be {EXEC_V1} or {EXEC_V1BETA1}")
        if not all(variable.name for variable in self.env):
            raise ClusterError("each env variable of exec needs a name")
        is_default = not self.interactive_mode and self.api_version == EXEC_V1BETA1
        if not is_default and self.interactive_mode not in ("Never", "IfAvailable", "Always"):
            raise ClusterError("the interactiveMode of exec must be Never, IfAvailable or Always")


class AuthProvider(Entry, frozen=True):
    """A way to get tokens that is built into kubectl. Only `oidc` is left."""

    name: str = ""
    config: dict[str, str] = {}

    def check(self) -> None:
        """Raise ClusterError if kubectl would refuse the entry."""
        if self.name != "oidc":
            raise ClusterError(f"there is no auth-provider {self.name!r}; use your provider's exec plugin")
        for key in ("idp-issuer-url", "client-id"):
            if not self.config.get(key):
                raise ClusterError(f"the auth-provider oidc needs {key}")


class User(Entry, frozen=True):
    """What authenticates to a cluster, and whom to impersonate there."""

    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}

    def check(self) -> None:
        """Raise ClusterError if kubectl would refuse the entry."""
        if (self.token and self.password) or ((self.token or self.token_file) and self.username):
            raise ClusterError("a user cannot have both a token and a username or password")
        if self.exec and self.auth_provider:
            raise ClusterError("a user cannot have both exec and an auth-provider")
        if (self.as_uid or self.as_groups or self.as_user_extra) and not self.as_user:
            raise ClusterError("as-uid, as-groups and as-user-extra need `as`")
        if source := self.exec or self.auth_provider:
            source.check()

    def key_pair(self) -> tuple[bytes, bytes]:
        """Return the client's certificate and key as PEM. Both are empty if there is no certificate."""
        if not self.client_certificate and not self.client_certificate_data:
            return b"", b""
        certificate = _pem("client-certificate", self.client_certificate, self.client_certificate_data)
        key = _pem("client-key", self.client_key, self.client_key_data)
        if not certificate or not key:
            raise ClusterError("the client-certificate or its client-key is missing or empty")
        return certificate, key


class Context(Entry, frozen=True):
    """The names of a cluster, of a user and of a namespace."""

    cluster: str = ""
    user: str = ""
    namespace: str = ""


def parse(data: bytes) -> Any:
    """Return the first document of JSON or YAML, or None if there is none. No error quotes the text."""
    # Most runs read only JSON, and need no YAML parser.
    from vsched.io.yaml import exact

    try:
        text = to_utf8("", iter([data]), table=False)
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:
            return next(iter(exact.load(text, "")), None)
    except (InputError, RecursionError) as error:
        line = re.search(r"\bline \d+", str(error))
        raise ClusterError(f"{line[0] + ': ' if line else ''}not valid YAML or JSON") from None


def convert(document: Any, kind: type[T]) -> T:
    """Check the types in a parsed document. As in Go, a field that is null counts as absent."""
    try:
        return msgspec.convert(_without_nulls({} if document is None else document), kind)
    except msgspec.ValidationError as error:
        raise ClusterError(str(error).replace("`", "")) from None


def _without_nulls(value: Any) -> Any:
    """Return a document without its null fields, except within extensions, which are passed on whole."""
    if isinstance(value, list):
        return list(map(_without_nulls, value))
    if isinstance(value, dict):
        present = ((key, item) for key, item in value.items() if item is not None)
        return {key: item if key == "extension" else _without_nulls(item) for key, item in present}
    return value


def read_file(field: str, path: str) -> bytes:
    """Return what is in the file that a field names."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        # People paste a key where its path belongs.
        shown = f" {path}" if len(path) < 200 and "\n" not in path else ""
        raise ClusterError(f"cannot read the {field}{shown}: {error.strerror}") from None
    except ValueError:
        raise ClusterError(f"the {field} is not a path") from None


def from_base64(field: str, text: str) -> bytes:
    """Decode a field, which may be broken into lines."""
    try:
        return base64.b64decode(re.sub("[\r\n]", "", text), validate=True)
    except ValueError:
        raise ClusterError(f"{field} is not base64") from None


def _pem(field: str, path: str, data: str) -> bytes:
    """Return what a field or its `-data` form holds, or nothing if neither is set."""
    if path and data:
        raise ClusterError(f"{field} and {field}-data cannot both be set")
    return read_file(field, path) if path else from_base64(f"{field}-data", data)
