"""Sends requests to the API server.

Replies stay bytes, because decoding them into a client library's generated models would be far slower.
"""

import asyncio
import contextlib
import math
import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from http import HTTPStatus
from pathlib import Path

import aiohttp
import msgspec

from vsched.live.api.credentials import Credentials
from vsched.live.api.errors import ClusterError, NoReplyError, StatusError
from vsched.live.api.limiter import RateLimiter, Throttle

_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=70, connect=10)  # the server gives up after 60 s
_MOST_TRIES = 10
_LONGEST_PAUSE_SECONDS = 60


class ApiStatus(msgspec.Struct):
    """The Status object in which the API server describes an error."""

    code: int = 0
    message: str = ""


class ApiClient:
    """Sends requests to one API server, within a rate limit, and writes only while it is allowed to."""

    def __init__(self, credentials: Credentials, session: aiohttp.ClientSession, qps: float) -> None:
        self.credentials = credentials
        self._session = session
        self.limiter = RateLimiter(qps)
        # When the right to write ends, on the monotonic clock. It is checked just before each write, so a
        # leader that was frozen past its lease stops too.
        self.writable_until = -math.inf
        self.replies: Counter[tuple[str, str]] = Counter()  # how many came, by method and status code

    def check_writable(self) -> None:
        """Raise ClusterError unless this client may write now."""
        if time.monotonic() >= self.writable_until:
            raise ClusterError("not writing: this is a dry run, or not the leader")

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        throttle: Throttle = Throttle.NORMAL,
        has_token: bool = False,
    ) -> bytes:
        """Send a request and return the body of its reply, or raise ClusterError.

        A PATCH is a strategic merge patch. `has_token` says that the caller has already waited for the rate
        limiter, so that only a retry waits again.
        """
        data = None if body is None else msgspec.json.encode(body)
        with self._translating_errors(method):
            reply = await self._send(method, path, query, data, throttle, has_token, _REQUEST_TIMEOUT)
            async with reply:
                return await reply.read()

    async def stream_lines(
        self, path: str, query: Mapping[str, str], seconds: float
    ) -> AsyncIterator[list[bytes]]:
        """Yield the lines of a streamed reply, as many at a time as have arrived, for at most `seconds`."""
        timeout = aiohttp.ClientTimeout(total=seconds, connect=_REQUEST_TIMEOUT.connect)
        chunks = []  # of the line that is not complete yet
        with self._translating_errors("GET"):
            async with await self._send("GET", path, query, None, Throttle.EXEMPT, False, timeout) as reply:
                async for chunk in reply.content.iter_any():
                    chunks.append(chunk)
                    if b"\n" in chunk:
                        *lines, rest = b"".join(chunks).split(b"\n")
                        chunks = [rest]
                        yield lines

    async def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        data: bytes | None,
        throttle: Throttle,
        has_token: bool,
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        """Send a request and return its successful reply, unread.

        A request is repeated only if the server has certainly not acted on it: once after a 401, with new
        credentials, and whenever the server asks for a pause.
        """
        credentials = self.credentials
        media_type = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        tries = 0
        while True:
            if tries or not has_token:
                await self.limiter.acquire(throttle)
            if method != "GET" and throttle is not Throttle.EXEMPT:
                self.check_writable()
            headers = {"Content-Type": media_type}
            if credentials.authorization:
                headers["Authorization"] = credentials.authorization
            reply = await self._session.request(
                method,
                credentials.url + path,
                params=query,
                data=data,
                headers=headers,
                ssl=credentials.tls,
                server_hostname=credentials.server_name,
                proxy=credentials.proxy,
                timeout=timeout,
                allow_redirects=False,
            )
            self.replies[method, str(reply.status)] += 1
            if reply.status < 300:
                return reply
            async with reply:
                error = self._status_error(reply.status, await reply.read())
            tries += 1
            if reply.status == 401 and tries == 1:
                await credentials.renew()
                continue
            pause = _retry_after(reply)
            if pause is None:
                raise error
            if throttle is not Throttle.EXEMPT:
                self.limiter.pause(pause)
            if tries == _MOST_TRIES:
                raise error
            await asyncio.sleep(pause)

    def _status_error(self, status: int, body: bytes) -> StatusError:
        """Make the error for a refused request, with the server's message if that adds anything."""
        try:
            message = msgspec.json.decode(body, type=ApiStatus).message
        except msgspec.DecodeError:
            message = ""
        phrase = next((each.phrase for each in HTTPStatus if each == status), "")
        detail = f": {message}" if message not in ("", phrase) else ""
        return StatusError(status, f"{self.credentials.server} answered {status} {phrase}{detail}")

    @contextlib.contextmanager
    def _translating_errors(self, method: str) -> Iterator[None]:
        """Count a network error in the block, and raise it as NoReplyError."""
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:
            self.replies[method, "<error>"] += 1
            raise NoReplyError(f"cannot reach {self.credentials.server}: {_describe(error)}") from None


@contextlib.asynccontextmanager
async def connect(kubeconfig: Path | None, context: str | None, qps: float) -> AsyncIterator[ApiClient]:
    """Yield a client whose credentials are kept fresh. It only reads until `writable_until` is set."""
    credentials = Credentials(kubeconfig, context)
    await credentials.load()
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
        headers={"Accept": "application/json", "User-Agent": "vsched"},
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=1 << 20,
    ) as session:
        refreshing = asyncio.create_task(credentials.keep_fresh())
        try:
            yield ApiClient(credentials, session, qps)
        finally:
            refreshing.cancel()


def _retry_after(reply: aiohttp.ClientResponse) -> float | None:
    """Return the seconds to wait before repeating a refused request, or None if it is not to be repeated."""
    asked = reply.headers.get("Retry-After", "")
    if reply.status in (429, 503) and asked.isdecimal():
        return min(int(asked), _LONGEST_PAUSE_SECONDS)
    return 1 if reply.status == 429 else None


def _describe(error: Exception) -> str:
    """Describe a network error without its own text, which can quote the request and its credentials."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted ({getattr(error.certificate_error, 'verify_message', '')})"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return "the connection broke"
