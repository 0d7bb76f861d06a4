"""Which cluster to talk to and as whom, kept fresh for as long as a command runs."""

import asyncio
import ssl
import time
from dataclasses import replace
from pathlib import Path

from yarl import URL

from vsched.framework.http.tls import client_context
from vsched.live import logs
from vsched.live.api.auth.entries import User
from vsched.live.api.auth.exec_plugin import run_plugin
from vsched.live.api.auth.identity import Identity, basic, headers, stored_identity
from vsched.live.api.auth.kubeconfig import Choice, Kubeconfig, service_account
from vsched.live.api.auth.oidc import OidcProvider
from vsched.live.api.errors import ClusterError
from vsched.live.api.network import Route, parse_url

_REFRESH_SECONDS = 60
_PAUSE_SECONDS = 1  # between renewals, however many requests ask for one


class Credentials:
    """The address of the API server, and what authenticates to it. Call `load` first.

    They are those that kubectl would use. Every method raises ClusterError if it cannot get them.
    """

    url: str  # without a user or a password
    route: Route
    tls: ssl.SSLContext
    server_name: str | None  # the name to expect in the server's certificate, if not the URL's host
    _server: URL
    _choice: Choice

    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self.context = context  # the name of the kubeconfig's context, or None for the pod's service account
        self.headers: list[tuple[str, str]] = []  # for every request
        self._kubeconfig = Kubeconfig(kubeconfig)
        self._shown = Identity()  # what `headers` and `tls` were made from
        self._from_plugin: Identity | None = None
        self._oidc: OidcProvider | None = None
        self._tls_inputs: object = None
        self._lock = asyncio.Lock()
        self._renewal: asyncio.Task[None] | None = None
        self._renewed = 0.0  # when that ended, on the monotonic clock

    @property
    def server(self) -> str:
        """The address, for messages."""
        return self.url

    @property
    def namespace(self) -> str:
        """The namespace of the context, in which kubectl puts the objects that name none."""
        return self._choice.namespace or "default"

    async def load(self) -> None:
        """Choose the cluster, and get the first credentials."""
        self._choice = self._kubeconfig.choose(self.context)
        # Pinned, so that `kubectl config use-context` cannot move a running scheduler.
        self.context = self._choice.context
        cluster, user = self._choice.cluster, self._choice.user
        try:
            # kubectl takes a bare host and port as plain HTTP.
            text = cluster.server if "://" in cluster.server else f"http://{cluster.server}"
            self._server = parse_url("the cluster's server", text)
            self.url = str(self._server.origin()) + self._server.raw_path.rstrip("/")
            self.route = Route(self._server, cluster.proxy_url)
            await self._authenticate()
        except ClusterError as error:
            source = f"context {self.context}" if self.context else "service account"
            raise ClusterError(f"{source}: {error}") from None
        if self._server.scheme == "http":
            if user != User():
                logs.warning("the server has no TLS, so the user's credentials are not sent to it")
        elif cluster.insecure_skip_tls_verify:
            logs.warning("the kubeconfig turns off TLS verification")

    async def renew_if_expired(self) -> None:
        """Get new credentials if their time is up."""
        if time.time() >= self._shown.expires:
            await self.renew()

    async def renew(self) -> None:
        """Get new credentials, even if the old ones have not expired.

        Many requests are refused together, so they share one renewal and its outcome. It goes on if one of
        them is cancelled, since a refresh token may be good for only one use.
        """
        if self._renewal is None or (
            self._renewal.done() and time.monotonic() - self._renewed > _PAUSE_SECONDS
        ):
            self._renewal = asyncio.create_task(self._renew(self._shown))
        await asyncio.shield(self._renewal)

    async def keep_fresh(self) -> None:
        """Read the files again every minute, until cancelled. A failure keeps the old credentials."""
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            try:
                async with self._lock:
                    self._read_again()
                    await self._authenticate()
            except ClusterError as error:
                logs.warning("cannot refresh the credentials", error=error)

    async def _renew(self, spent: Identity) -> None:
        try:
            async with self._lock:
                if self._from_plugin is spent:  # `keep_fresh` may have run the plugin meanwhile
                    self._from_plugin = None
                self._read_again()
                await self._authenticate()
        finally:
            self._renewed = time.monotonic()

    def _read_again(self) -> None:
        """Take over changes to the kubeconfig, such as a new login, unless they lead to another server."""
        old = self._choice
        try:
            new = self._kubeconfig.choose(self.context) if self.context else service_account() or old
            if (new.cluster.server, new.cluster.proxy_url) != (old.cluster.server, old.cluster.proxy_url):
                raise ClusterError("the context names another server or proxy now")
        except ClusterError as error:
            logs.warning("keeping the kubeconfig as it was last read", error=error)
            return
        if new != old:
            self._choice, self._from_plugin = new, None
        if new.user != old.user:
            self._oidc = None

    async def _authenticate(self) -> None:
        """Set `headers` and `tls`. If that fails, neither changes."""
        cluster, user = self._choice.cluster, self._choice.user
        user.check()
        is_secure = self._server.scheme == "https"
        authority = cluster.authority() if is_secure else b""
        identity = await self._identify() if is_secure else Identity()
        authorization = identity.authorization
        if self._server.user or self._server.password:
            authorization = basic(self._server.user or "", self._server.password or "")
        new_headers = headers(authorization, user)
        if cluster.disable_compression:
            new_headers.append(("Accept-Encoding", "identity"))
        verify = not (is_secure and cluster.insecure_skip_tls_verify)
        # A new context takes new connections, so it is made only for new certificates.
        if (inputs := (verify, authority, identity.key_pair)) != self._tls_inputs:
            try:
                self.tls = client_context(verify=verify, authority=authority, key_pair=identity.key_pair)
            except (ValueError, OSError) as error:
                raise ClusterError(str(error)) from None
            self._tls_inputs = inputs
        self.server_name = (cluster.tls_server_name or None) if is_secure else None
        self.headers, self._shown = new_headers, identity

    async def _identify(self) -> Identity:
        """Return the user's credentials, by kubectl's order of precedence.

        A token or a password goes before both OIDC and a plugin. A certificate goes before a plugin, and is
        shown together with any of the others.
        """
        user = self._choice.user
        stored = stored_identity(user)
        if user.auth_provider and not stored.authorization:
            self._oidc = self._oidc or OidcProvider(self._choice)
            return replace(await self._oidc.identity(), key_pair=stored.key_pair)
        if user.exec and stored == Identity():
            if self._from_plugin is None or self._from_plugin.expires <= time.time():
                self._from_plugin = await run_plugin(user.exec, self._choice.cluster)
            return self._from_plugin
        return stored
