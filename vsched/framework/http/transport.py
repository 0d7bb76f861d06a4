"""Sends an extender its requests, through urllib3. No proxy is used and no redirect is followed."""

import http.client
import os
import ssl
import time
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

import urllib3
from urllib3.exceptions import HTTPError, ReadTimeoutError

from vsched.framework.extender import ExtenderError
from vsched.framework.http.deadline import DeadlineConnection, DeadlineTLSConnection, seconds_until
from vsched.framework.http.settings import TLSConfig
from vsched.framework.http.tls import client_context

_LARGEST_REPLY = 1 << 30
_KEPT_CONNECTIONS = 64  # more threads than this can call at once, but their connections are not kept


class Transport:
    """POSTs to one server. Threads may share it. The constructor and `post` raise ExtenderError."""

    def __init__(self, prefix: str, seconds: float, tls: TLSConfig) -> None:
        self._url = _parse_prefix(prefix)
        self._seconds = seconds  # for the whole of a call
        self._tls = _tls_context(tls) if self._url.scheme == "https" else None
        self._server_name = tls.server_name or None
        # By process ID, since a fork must not share its parent's connections.
        self._pools: dict[int, urllib3.HTTPConnectionPool] = {}

    def post(self, verb: str, body: bytes, *, repeatable: bool = True) -> bytes:
        """Send JSON to the URL of a verb, and return the body of the reply.

        A server may close a kept connection just as a request is sent on it. So a repeatable request is sent
        once more if the server hangs up, and any other is sent once, on a connection of its own.
        """
        deadline = time.monotonic() + self._seconds
        try:
            if not repeatable:
                with self._new_pool() as pool:
                    return self._exchange(pool, verb, body, deadline)
            try:
                return self._exchange(self._kept_pool(), verb, body, deadline)
            except HTTPError as error:
                if not isinstance(_cause(error), ConnectionResetError | BrokenPipeError | ssl.SSLEOFError):
                    raise
            return self._exchange(self._kept_pool(), verb, body, deadline)
        except (HTTPError, OSError, ValueError) as error:
            raise ExtenderError(f"{verb}: {self._describe(_cause(error))}") from None

    def _kept_pool(self) -> urllib3.HTTPConnectionPool:
        process = os.getpid()
        if process not in self._pools:
            self._pools[process] = self._new_pool()
        return self._pools[process]

    def _new_pool(self) -> urllib3.HTTPConnectionPool:
        """Return a pool for the server. It connects only when a request is made."""
        host = self._url.hostname or ""
        if self._tls is None:
            pool = urllib3.HTTPConnectionPool(host, self._url.port, maxsize=_KEPT_CONNECTIONS)
            pool.ConnectionCls = DeadlineConnection
        else:
            pool = urllib3.HTTPSConnectionPool(
                host,
                self._url.port,
                maxsize=_KEPT_CONNECTIONS,
                ssl_context=self._tls,
                server_hostname=self._server_name,
            )
            pool.ConnectionCls = DeadlineTLSConnection
        return pool

    def _exchange(self, pool: urllib3.HTTPConnectionPool, verb: str, body: bytes, deadline: float) -> bytes:
        """Make one request, and read its reply by the deadline."""
        response = pool.urlopen(
            "POST",
            f"{self._url.path.rstrip('/')}/{verb}",
            body,
            {"Content-Type": "application/json"},
            timeout=urllib3.Timeout(total=seconds_until(deadline)),
            retries=False,
            redirect=False,
            preload_content=False,
            decode_content=False,
            enforce_content_length=False,  # a reply that is cut short is reported as not being JSON
        )
        # A connection goes back to the pool when its reply has been read whole. Otherwise this closes it.
        with response:
            if response.status != 200:
                raise ExtenderError(f"{verb}: status {response.status}")
            reply = bytearray()
            while part := response.read(1 << 20):
                reply += part
                if len(reply) > _LARGEST_REPLY:
                    raise ExtenderError(f"{verb}: the reply is larger than 1 GiB")
        return bytes(reply)

    def _describe(self, error: BaseException) -> str:
        """Say in a few words why a call failed."""
        if isinstance(error, TimeoutError | ReadTimeoutError):
            return f"no answer within {self._seconds:g}s"
        if isinstance(error, OSError):
            return error.strerror or str(error)
        if isinstance(error, http.client.HTTPException):
            return f"the reply is not valid HTTP ({type(error).__name__})"
        return str(error)


def _cause(error: Exception) -> BaseException:
    """Return the error of the socket, of ssl or of http.client that one of urllib3's wraps, if any."""
    if not isinstance(error, HTTPError):
        return error
    wrapped = [argument for argument in error.args if isinstance(argument, Exception)]
    return wrapped[0] if wrapped else error.__cause__ or error


def _parse_prefix(prefix: str) -> SplitResult:
    """Split a urlPrefix, which may have only a scheme, a host, a port and a path."""
    try:
        url = urlsplit(prefix)
        _ = url.port  # which is checked only when it is read
    except ValueError as error:
        raise ExtenderError(f"urlPrefix: {error}") from None
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ExtenderError(f"urlPrefix must be an http:// or https:// URL, not {prefix!r}")
    if "@" in url.netloc or url.query or url.fragment:
        raise ExtenderError("urlPrefix cannot have a user, a query or a fragment")
    return url


def _tls_context(tls: TLSConfig) -> ssl.SSLContext:
    """Read the certificates of a tlsConfig into a context."""
    if tls.insecure and (tls.ca_file or tls.ca_data):
        raise ExtenderError("tlsConfig cannot be insecure and have a CA")
    try:
        authority = _pem(tls.ca_data, tls.ca_file)
        key_pair = _pem(tls.cert_data, tls.cert_file), _pem(tls.key_data, tls.key_file)
        return client_context(verify=not tls.insecure, authority=authority, key_pair=key_pair)
    except (OSError, ValueError, TypeError) as error:
        raise ExtenderError(f"tlsConfig: {error}") from None


def _pem(data: bytes, file: str) -> bytes:
    """Return the data if there is any, or else what the file holds, or else nothing."""
    if data or not file:
        return data
    text = Path(file).read_bytes()
    if not text:
        raise ValueError(f"{file} is empty")
    return text
