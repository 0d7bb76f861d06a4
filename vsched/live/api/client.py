"""Requests to the API server, as bytes: decoding into a library's generated models would be far slower."""

import asyncio
import contextlib
import math
import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from enum import Enum, auto
from http import HTTPStatus
from pathlib import Path

import aiohttp
import msgspec

from vsched.live.api.credentials import Credentials
from vsched.live.api.errors import ClusterError, NoReplyError, StatusError
from vsched.live.api.limiter import Limiter

_REQUEST = aiohttp.ClientTimeout(total=70, connect=10)  # the server gives up after 60 s
_MOST_TRIES = 10
_LONGEST_PAUSE = 60


class Pace(Enum):
    LIMITED = auto()
    SPARE = auto()  # only with what the limit has to spare
    FREE = auto()  # for lists, watches and the lease


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""


class Client:
    def __init__(self, credentials: Credentials, session: aiohttp.ClientSession, qps: float) -> None:
        self.credentials, self._session, self.limiter = credentials, session, Limiter(qps)
        # On the monotonic clock. Checked last before each write, so a process that was frozen stops too.
        self.writable_until = -math.inf
        self.replies: Counter[tuple[str, str]] = Counter()  # by method and status

    def check_writable(self) -> None:
        if time.monotonic() >= self.writable_until:
            raise ClusterError("not writing: this is a dry run, or not the leader")

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        pace: Pace = Pace.LIMITED,
        paid: bool = False,
    ) -> bytes:
        """Raises ClusterError. A PATCH is a strategic merge. `paid` callers have waited for the limit."""
        data = None if body is None else msgspec.json.encode(body)
        with self._replying(method):
            async with await self._send(method, path, query, data, pace, paid, _REQUEST) as reply:
                return await reply.read()

    async def lines(self, path: str, query: Mapping[str, str], seconds: float) -> AsyncIterator[list[bytes]]:
        """The lines of a stream, as many at a time as have come."""
        timeout, parts = aiohttp.ClientTimeout(total=seconds, connect=_REQUEST.connect), []
        with self._replying("GET"):
            async with await self._send("GET", path, query, None, Pace.FREE, False, timeout) as reply:
                async for chunk in reply.content.iter_any():
                    parts.append(chunk)
                    if b"\n" in chunk:
                        *whole, rest = b"".join(parts).split(b"\n")
                        parts = [rest]
                        yield whole

    async def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        data: bytes | None,
        pace: Pace,
        paid: bool,
        timeout: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        """Send again only what the server has certainly not acted on."""
        credentials, tries = self.credentials, 0
        media = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        while True:
            if pace is not Pace.FREE and (tries or not paid):
                await (self.limiter.acquire() if pace is Pace.LIMITED else self.limiter.acquire_spare())
            if method != "GET" and pace is not Pace.FREE:
                self.check_writable()
            headers = {"Content-Type": media}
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
                error = self._refusal(reply.status, await reply.read())
            tries += 1
            if reply.status == 401 and tries == 1:
                await credentials.renew()
                continue
            if (pause := _pause(reply)) is None:
                raise error
            if pace is not Pace.FREE:
                self.limiter.pause(pause)
            if tries == _MOST_TRIES:
                raise error
            await asyncio.sleep(pause)

    def _refusal(self, status: int, body: bytes) -> StatusError:
        try:
            message = msgspec.json.decode(body, type=Status).message
        except msgspec.DecodeError:
            message = ""
        phrase = next((each.phrase for each in HTTPStatus if each == status), "")
        detail = f": {message}" if message not in ("", phrase) else ""
        return StatusError(status, f"{self.credentials.server} answered {status} {phrase}{detail}")

    @contextlib.contextmanager
    def _replying(self, method: str) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:
            self.replies[method, "<error>"] += 1
            raise NoReplyError(f"cannot reach {self.credentials.server}: {_cause(error)}") from None


@contextlib.asynccontextmanager
async def connect(kubeconfig: Path | None, context: str | None, qps: float) -> AsyncIterator[Client]:
    """A client that only reads, until it is given a time for `writable_until`."""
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
            yield Client(credentials, session, qps)
        finally:
            refreshing.cancel()


def _pause(reply: aiohttp.ClientResponse) -> float | None:
    """How long the server asks for before the same request, if it does."""
    asked = reply.headers.get("Retry-After", "")
    if reply.status in (429, 503) and asked.isdecimal():
        return min(int(asked), _LONGEST_PAUSE)
    return 1 if reply.status == 429 else None


def _cause(error: Exception) -> str:
    """Not the error's own text, which can hold the request."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted ({getattr(error.certificate_error, 'verify_message', '')})"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return "the connection broke"
