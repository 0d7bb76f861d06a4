"""Which cluster to talk to, and as whom. kubernetes_asyncio reads kubeconfigs and runs their plugins."""

import asyncio
import os
import re
import ssl
import time
from pathlib import Path

import aiohttp
import yaml
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger
from yarl import URL

from vsched.framework.http.tls import client_context
from vsched.live import logs
from vsched.live.api.errors import ClusterError

_REFRESH_SECONDS = 60
_PLUGIN_SECONDS = 120  # how long a credential plugin may take
# What a malformed kubeconfig, or a plugin that fails, makes the library raise.
_FAILURES = (ConfigException, yaml.YAMLError, aiohttp.ClientError, OSError)
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, AssertionError)


class Credentials:
    """The address of the API server, and what authenticates to it. Call `load` first.

    They come from the given kubeconfig, or else from KUBECONFIG, the pod's service account or ~/.kube/config.
    """

    url: str
    tls: ssl.SSLContext
    server_name: str | None  # the name to expect in the server's certificate, if not the URL's host
    proxy: str | None

    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self.context = context  # the name of the kubeconfig's context
        self.authorization = ""  # the value of the Authorization header, if there is a token
        # The kubeconfig files, joined as in KUBECONFIG. Without any, the service account is used.
        self._paths = os.fspath(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
        if not self._paths and (context or "KUBERNETES_SERVICE_HOST" not in os.environ):
            self._paths = os.path.expanduser("~/.kube/config")
        self._loader: KubeConfigLoader | None = None
        self._certificates: list[bytes] | None = None  # those that `tls` was made from
        self._lock = asyncio.Lock()
        self._renewed = 0.0  # when `renew` last loaded them, on the monotonic clock

    @property
    def server(self) -> str:
        """The address, without any password in it."""
        return str(URL(self.url).with_user(None))

    async def load(self) -> None:
        """Read the credentials, running their plugin if they have expired. Failure is a ClusterError."""
        try:
            async with asyncio.timeout(_PLUGIN_SECONDS):
                self._adopt(await self._read())
        except (*_FAILURES, *_MALFORMED) as error:
            raise ClusterError(f"{self._paths or 'service account'}: {_without_secrets(error)}") from None

    async def renew(self) -> None:
        """Get new credentials after the server has refused them, even if they have not expired.

        Many requests are refused together, so this does nothing within a second of the last renewal.
        """
        async with self._lock:
            if time.monotonic() - self._renewed > 1:
                self._loader = None
                await self.load()
                self._renewed = time.monotonic()

    async def keep_fresh(self) -> None:
        """Load the credentials again every minute, until cancelled. A failure keeps the old ones."""
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            try:
                async with self._lock:
                    await self.load()
            except ClusterError as error:
                logs.warning("cannot refresh the credentials", error=error)

    async def _read(self) -> Configuration:
        """Have the library read the kubeconfig or the service account."""
        settings = Configuration()
        if self._paths:
            if self._loader is None:
                self._loader = self._open(self._paths)
            await self._loader.load_and_set(settings)
        else:
            load_incluster_config(settings, try_refresh_token=False)
        return settings

    def _open(self, paths: str) -> KubeConfigLoader:
        """Merge the kubeconfig files, and choose the context."""
        merged = KubeConfigMerger(paths).config
        if merged is None:
            raise ConfigException("no such kubeconfig; name one with --kubeconfig")
        loader = KubeConfigLoader(merged, self.context, config_base_path=None)
        chosen = loader.current_context
        assert chosen is not None
        # Pinned, so that `kubectl config use-context` cannot move a running scheduler.
        self.context = chosen["name"]
        for user in merged.value["users"]:
            if user["name"] == chosen["context"].get("user") and "as" in (user.value.get("user") or ()):
                raise ConfigException("impersonation (`as`) is not supported")
        return loader

    def _adopt(self, settings: Configuration) -> None:
        """Take over what the library has read. The server may not change once it is known."""
        if not settings.host or URL(settings.host).scheme not in ("http", "https"):
            raise ConfigException("the server must start with https://")
        if self._certificates is not None and settings.host != self.url:
            raise ConfigException("the context names another server now")
        self.url = settings.host
        self.server_name = settings.tls_server_name
        self.proxy = settings.proxy
        self.authorization = settings.api_key.get("BearerToken", "").strip()
        files = settings.ssl_ca_cert, settings.cert_file
        certificates = [Path(name).read_bytes() for name in files if name]
        # A new context takes new connections, so it is made only for new certificates.
        if certificates != self._certificates:
            self.tls = client_context(
                verify=settings.verify_ssl,
                ca_file=settings.ssl_ca_cert,
                cert_file=settings.cert_file,
                key_file=settings.key_file,
            )
            self._certificates = certificates
            if not settings.verify_ssl:
                logs.warning("the kubeconfig turns off TLS verification")


def _without_secrets(error: Exception) -> str:
    """Describe a failure without the kubeconfig entries and plugin output that the library's errors quote."""
    if isinstance(error, TimeoutError):
        return "the credential plugin did not answer"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror)
    if not isinstance(error, ConfigException):
        return "not a valid kubeconfig, or its credential plugin gave no valid answer"
    if status := re.match(r"exec: process returned (-?\d+)", str(error)):
        return f"the credential plugin exited with status {status[1]}; run it yourself to see why"
    return re.split(r"[{\[\n]", str(error))[0].rstrip("/ ")
