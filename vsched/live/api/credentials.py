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

from vsched.live import logs
from vsched.live.api.errors import ClusterError

_REFRESH_SECONDS = 60
_PLUGIN_SECONDS = 120
# What a malformed kubeconfig, or a plugin that fails, makes the library raise.
_FAILURES = (ConfigException, yaml.YAMLError, aiohttp.ClientError, OSError)
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, AssertionError)


class Credentials:
    """From the given kubeconfig, or else from KUBECONFIG, the pod's service account or ~/.kube/config."""

    url: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None

    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self.context, self.authorization = context, ""
        self._paths = os.fspath(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG")
        if not self._paths and (context or "KUBERNETES_SERVICE_HOST" not in os.environ):
            self._paths = os.path.expanduser("~/.kube/config")
        self._loader: KubeConfigLoader | None = None
        self._certificates: list[bytes] | None = None
        self._lock, self._renewed = asyncio.Lock(), 0.0

    @property
    def server(self) -> str:
        """The address, without any password in it."""
        return str(URL(self.url).with_user(None))

    async def load(self) -> None:
        try:
            async with asyncio.timeout(_PLUGIN_SECONDS):
                self._adopt(await self._read())
        except (*_FAILURES, *_MALFORMED) as error:
            raise ClusterError(f"{self._paths or 'service account'}: {_without_secrets(error)}") from None

    async def renew(self) -> None:
        """The server has refused them, so ask for new ones even if they have not expired."""
        async with self._lock:
            if time.monotonic() - self._renewed > 1:
                self._loader = None
                await self.load()
                self._renewed = time.monotonic()

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            try:
                async with self._lock:
                    await self.load()
            except ClusterError as error:
                logs.warning("cannot refresh the credentials", error=error)

    async def _read(self) -> Configuration:
        settings = Configuration()
        if self._paths:
            loader = self._loader = self._loader or self._open(self._paths)
            await loader.load_and_set(settings)
        else:
            load_incluster_config(settings, try_refresh_token=False)
        return settings

    def _open(self, paths: str) -> KubeConfigLoader:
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
        if not settings.host or URL(settings.host).scheme not in ("http", "https"):
            raise ConfigException("the server must start with https://")
        if self._certificates is not None and settings.host != self.url:
            raise ConfigException("the context names another server now")
        self.url, self.server_name, self.proxy = settings.host, settings.tls_server_name, settings.proxy
        self.authorization = settings.api_key.get("BearerToken", "").strip()
        files = settings.ssl_ca_cert, settings.cert_file
        certificates = [Path(name).read_bytes() for name in files if name]
        # A new context takes new connections, so it is made only for new certificates.
        if certificates != self._certificates:
            self.tls, self._certificates = _tls(settings), certificates


def _tls(settings: Configuration) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    # Many clusters' authorities lack extensions that Python 3.13 demands and kubectl does not.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file)
    if not settings.verify_ssl:
        logs.warning("the kubeconfig turns off TLS verification")
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _without_secrets(error: Exception) -> str:
    """The library's errors quote entries of the kubeconfig, and the output of plugins."""
    if isinstance(error, TimeoutError):
        return "the credential plugin did not answer"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror)
    if not isinstance(error, ConfigException):
        return "not a valid kubeconfig, or its credential plugin gave no valid answer"
    if status := re.match(r"exec: process returned (-?\d+)", str(error)):
        return f"the credential plugin exited with status {status[1]}; run it yourself to see why"
    return re.split(r"[{\[\n]", str(error))[0].rstrip("/ ")
