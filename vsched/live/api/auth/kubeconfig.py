"""Finds and merges kubeconfig files, chooses a context, and saves refreshed tokens."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from vsched.io.atomic import open_output
from vsched.io.yaml.writer import dump_yaml
from vsched.live.api.auth.entries import Cluster, Context, Entry, User, convert, parse
from vsched.live.api.errors import ClusterError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_LOCK_SECONDS = 2  # how long to wait for a kubectl that is writing the same file

E = TypeVar("E", bound=Entry)


class _Named(Entry, frozen=True):
    """An item of `clusters`, `users` or `contexts`, which has the one field of its list."""

    name: str = ""
    cluster: Cluster = Cluster()
    user: User = User()
    context: Context = Context()


class _File(Entry, frozen=True):
    """One kubeconfig file."""

    kind: str = ""
    api_version: str = msgspec.field(default="", name="apiVersion")
    current_context: str = ""
    clusters: tuple[_Named, ...] = ()
    users: tuple[_Named, ...] = ()
    contexts: tuple[_Named, ...] = ()


class Choice(NamedTuple):
    """The cluster and the user of one context. Their paths are absolute."""

    context: str | None  # None for the pod's service account
    cluster: Cluster
    user: User
    user_name: str = ""
    user_file: Path | None = None  # the kubeconfig that defines the user
    namespace: str = ""  # the context's, if it names one


class Kubeconfig:
    """The given file, or else those in KUBECONFIG, or else ~/.kube/config."""

    def __init__(self, path: Path | None) -> None:
        names = os.environ.get("KUBECONFIG", "").split(os.pathsep)
        default = [os.path.expanduser("~/.kube/config")] if names == [""] else filter(None, names)
        self._paths = [Path(os.path.abspath(name)) for name in ([path] if path else default)]
        self._must_exist = bool(path)
        self._piped: dict[Path, bytes] = {}  # what came from pipes, which can be read only once

    def choose(self, context: str | None) -> Choice:
        """Read the files, and return the named context, or else the current one, or else the pod's.

        The first file that sets the current context, or that has an entry of some name, decides it. Entries
        are taken whole, and never merged with those of later files.
        """
        files = dict(self._read())
        where = os.pathsep.join(map(str, files or self._paths))
        context = context or next(filter(None, (file.current_context for file in files.values())), None)
        if not context and (in_pod := service_account()):
            return in_pod
        if not files:
            raise ClusterError(f"{where}: no such kubeconfig; name one with --kubeconfig")
        if not context:
            raise ClusterError(f"{where}: no current-context is set; name one with --context")

        def find(kind: str, name: str) -> tuple[Path, _Named]:
            for path, file in files.items():
                for item in getattr(file, f"{kind}s"):
                    if item.name == name:
                        return path, item
            raise ClusterError(f"{where}: no {kind} has the name {name or repr(name)}")

        names = find("context", context)[1].context
        path, item = find("cluster", names.cluster)
        cluster = _with_absolute(item.cluster, path, "certificate_authority")
        try:
            path, item = find("user", names.user)
        except ClusterError:
            if names.user and cluster.server.lower().startswith("https://"):
                raise
            return Choice(context, cluster, User(), namespace=names.namespace)
        user = _with_absolute(item.user, path, "client_certificate", "client_key", "token_file")
        if user.exec and os.sep in user.exec.command:  # a bare name is looked up in PATH
            user = replace(user, exec=_with_absolute(user.exec, path, "command"))
        return Choice(context, cluster, user, names.user, path, names.namespace)

    def _read(self) -> Iterator[tuple[Path, _File]]:
        """Yield each file that exists."""
        for path in self._paths:
            try:
                data = self._piped[path] if path in self._piped else path.read_bytes()
                if not path.is_file():
                    self._piped[path] = data
                yield path, _decode(parse(data))
            except FileNotFoundError:
                if self._must_exist:
                    raise ClusterError(f"{path}: no such kubeconfig") from None
            except OSError as error:
                raise ClusterError(f"{path}: {error.strerror}") from None
            except ClusterError as error:
                raise ClusterError(f"{path}: not a valid kubeconfig: {error}") from None


def service_account() -> Choice | None:
    """Return the cluster that this process runs in, with its pod's token, or None outside a pod."""
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    token, authority = SERVICE_ACCOUNT / "token", SERVICE_ACCOUNT / "ca.crt"
    if not host or not port or not os.path.isfile(token):
        return None
    cluster = Cluster(
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        certificate_authority=str(authority) if authority.exists() else "",
    )
    return Choice(None, cluster, User(token_file=str(token)))


async def save_tokens(path: Path, user: str, tokens: dict[str, str]) -> None:
    """Set some keys in the config of a user's auth-provider. As with kubectl, comments are not kept."""
    if not path.is_file():
        raise ClusterError(f"{path} is not a file")
    try:
        async with _locked(path):
            document = parse(path.read_bytes())
            for index, item in enumerate(_decode(document).users):
                if item.name == user and item.user.auth_provider:
                    provider = document["users"][index]["user"]["auth-provider"]
                    provider["config"] = item.user.auth_provider.config | tokens
                    with open_output(path) as stream:
                        stream.write(dump_yaml(document))
                    return
    except OSError as error:
        raise ClusterError(f"{error.filename}: {error.strerror}") from None
    raise ClusterError(f"{path} no longer has the user {user}")


@contextlib.asynccontextmanager
async def _locked(path: Path) -> AsyncIterator[None]:
    """Hold the lock that kubectl takes to change a kubeconfig, which is a file beside it."""
    lock = path.with_name(f"{path.name}.lock")
    for _ in range(20):
        if not lock.exists():
            break
        await asyncio.sleep(_LOCK_SECONDS / 20)
    lock.touch(0, exist_ok=False)
    try:
        yield
    finally:
        lock.unlink()


def _decode(document: Any) -> _File:
    """Check a parsed kubeconfig."""
    file = convert(document, _File)
    if file.kind not in ("", "Config") or file.api_version not in ("", "v1"):
        raise ClusterError("its kind must be Config, and its apiVersion v1")
    for kind, items in (("clusters", file.clusters), ("users", file.users), ("contexts", file.contexts)):
        names = set()
        for item in items:
            if item.name in names:
                raise ClusterError(f"two {kind} have the name {item.name}")
            names.add(item.name)
    return file


def _with_absolute(entry: E, file: Path, *fields: str) -> E:
    """Return an entry in which some fields are resolved against the folder of the file that holds it."""
    paths = {field: path for field in fields if (path := getattr(entry, field)) and not os.path.isabs(path)}
    return replace(entry, **{field: os.path.normpath(file.parent / path) for field, path in paths.items()})
