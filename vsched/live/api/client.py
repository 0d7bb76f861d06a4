"""Sends requests to the API server.

Replies stay bytes, because decoding them into a client library's generated models would be far slower.
"""

import asyncio
import contextlib
import math
import random
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path

import aiohttp
import msgspec

from vsched.live.api.credentials import Credentials
from vsched.live.api.errors import ClusterError, NoReplyError, ReconnectedError, StatusError
from vsched.live.api.freshness import Freshness
from vsched.live.api.limiter import ConcurrencyLimiter, RateLimiter, Throttle
from vsched.live.api.network import describe

WRITE_SECONDS = 35  # the server gives up on a write after 34 s
_LIST_SECONDS = 70  # and on a list after 60 s
_CONNECT_TIMEOUT = aiohttp.ClientTimeout(connect=10)
_MOST_TRIES = 10
_LONGEST_PAUSE_SECONDS = 60
# Flow control asks for up to 32 s, which would cost the Lease or the view. These requests are few.
_LONGEST_URGENT_PAUSE_SECONDS = 1


class ApiStatus(msgspec.Struct):
    """The Status object in which the API server describes an error."""

    code: int = 0
    message: str = ""


@dataclass(slots=True)
class _Request:
    """A request, and how to send it."""

    method: str
    path: str
    query: Mapping[str, str] | None
    data: bytes | None
    throttle: Throttle
    seconds: float | None  # the timeout of each try, if it is urgent
    check: Callable[[], None] | None = None
    on_lines: Callable[[list[bytes]], None] | None = None  # takes the reply, if that is streamed
    media_type: str = "application/json"  # of the data
    sent_at: float = 0.0  # when the last try began, on the monotonic clock

    @property
    def timeout(self) -> float:
        """The seconds that one try may take."""
        return self.seconds or (_LIST_SECONDS if self.throttle is Throttle.EXEMPT else WRITE_SECONDS)


class ApiClient:
    """Sends requests to one API server, within a rate limit, and writes only while it is allowed to."""

    def __init__(
        self, credentials: Credentials, new_session: Callable[[], aiohttp.ClientSession], qps: float
    ) -> None:
        self.credentials = credentials
        self._new_session = new_session
        self._session: aiohttp.ClientSession | None = None  # made for the first request that needs it
        self._timeouts: set[asyncio.Timeout] = set()  # of the requests in flight
        self._closing: set[asyncio.Task[None]] = set()  # earlier sessions
        self.freshness = Freshness()
        self.concurrency = ConcurrencyLimiter()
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
        seconds: float | None = None,
        check: Callable[[], None] | None = None,
        merge_patch: bool = False,
    ) -> bytes:
        """Send a request and return the body of its reply, or raise ClusterError.

        `has_token` says that the caller has already waited for the rate limiter, so that only a retry waits
        again. `seconds` is the timeout of an urgent request. `check` is called just before each try, and can
        raise to prevent it. A NORMAL write needs a current view. A PATCH is a JSON patch if its body is a
        list. Otherwise it is a strategic merge patch or, for custom resources, a plain `merge_patch`.
        """
        data = None if body is None else msgspec.json.encode(body)
        request = _Request(method, path, query, data, throttle, seconds, check)
        if method == "PATCH" and isinstance(body, list):
            request.media_type = "application/json-patch+json"
        elif method == "PATCH":
            request.media_type = f"application/{'' if merge_patch else 'strategic-'}merge-patch+json"
        return await self._send(request, has_token)

    async def stream_lines(
        self, path: str, query: Mapping[str, str], seconds: float, on_lines: Callable[[list[bytes]], None]
    ) -> float:
        """Pass on the lines of a streamed reply as they arrive. Raise ClusterError unless it ends in time.

        Return when it was asked for, on the monotonic clock.
        """
        request = _Request("GET", path, query, None, Throttle.EXEMPT, seconds, on_lines=on_lines)
        await self._send(request, has_token=False)
        return request.sent_at

    def reconnect(self) -> None:
        """Close all connections, and give up the requests in flight.

        HTTP/1.1 has no ping. If one connection has gone silent, each of the others would otherwise cost a
        timeout to find out, and a silent watch would be trusted meanwhile.
        """
        for timeout in self._timeouts:
            if not timeout.expired():
                timeout.reschedule(0)
        if self._session:
            closing = asyncio.create_task(self._session.close())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)
            self._session = None

    async def close(self) -> None:
        """Close all connections, and wait for that."""
        self.reconnect()
        await asyncio.gather(*self._closing)

    async def _send(self, request: _Request, has_token: bool) -> bytes:
        """Send a request and return the body of its successful reply.

        A request is repeated only if the server has certainly not acted on it: once after a 401, with new
        credentials, and whenever the server asks for a pause.
        """
        limited = request.throttle is not Throttle.EXEMPT
        tries = 0
        while True:
            if tries or not has_token:
                await self.limiter.acquire(request.throttle)
            async with self.concurrency if limited else contextlib.nullcontext():
                await self.credentials.renew_if_expired()
                self._check(request)
                reply, body = await self._try(request)
                if reply.status < 300:
                    return body
                error = self._status_error(reply.status, body)
                pause = _retry_after(reply)
                if pause is not None and limited:
                    self.concurrency.rejected(error, pause)
            tries += 1
            if reply.status == 401 and tries == 1:
                await self.credentials.renew()
                continue
            if pause is None or tries == _MOST_TRIES:
                raise error
            if request.seconds:
                pause = min(pause, _LONGEST_URGENT_PAUSE_SECONDS)
            # Requests that were rejected together must not come back together.
            await asyncio.sleep(pause * random.uniform(1, 1.5))

    def _check(self, request: _Request) -> None:
        """Raise ClusterError unless a request may be sent now."""
        if request.method != "GET" and request.throttle is not Throttle.EXEMPT:
            self.check_writable()
            if request.throttle is Throttle.NORMAL:
                self.freshness.check()
        if request.check:
            request.check()

    async def _try(self, request: _Request) -> tuple[aiohttp.ClientResponse, bytes]:
        """Send a request once, and return the reply with its body. Raise NoReplyError if none comes."""
        session = self._session = self._session or self._new_session()
        request.sent_at = time.monotonic()
        timeout = asyncio.timeout(request.timeout)
        try:
            async with timeout:
                self._timeouts.add(timeout)
                return await self._exchange(session, request)
        except (aiohttp.ClientError, OSError) as error:
            self.replies[request.method, "<error>"] += 1
            cannot_reach = f"cannot reach {self.credentials.server}"
            if session is not self._session:
                raise ReconnectedError(f"{cannot_reach}: another request timed out") from None
            # An event or a condition that hangs must not disturb the bindings.
            if isinstance(error, TimeoutError) and request.throttle is not Throttle.SPARE:
                self._timeouts.discard(timeout)
                self.reconnect()
            raise NoReplyError(f"{cannot_reach}: {describe(error)}") from None
        finally:
            self._timeouts.discard(timeout)

    async def _exchange(
        self, session: aiohttp.ClientSession, request: _Request
    ) -> tuple[aiohttp.ClientResponse, bytes]:
        """Write a request and read its reply."""
        credentials = self.credentials
        method = request.method
        async with session.request(
            method,
            credentials.url + request.path,
            params=request.query,
            data=request.data,
            headers=[("Content-Type", request.media_type), *credentials.headers],
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            proxy=credentials.route.http_proxy,
            timeout=_CONNECT_TIMEOUT,
            allow_redirects=False,
        ) as reply:
            self.replies[method, str(reply.status)] += 1
            if request.on_lines and reply.status < 300:
                await _read_lines(reply, request.on_lines)
                return reply, b""
            return reply, await reply.read()

    def _status_error(self, status: int, body: bytes) -> StatusError:
        """Make the error for a refused request, with the server's message if that adds anything."""
        try:
            message = msgspec.json.decode(body, type=ApiStatus).message
        except msgspec.DecodeError:
            message = ""
        phrase = next((each.phrase for each in HTTPStatus if each == status), "")
        detail = f": {message}" if message not in ("", phrase) else ""
        return StatusError(status, f"{self.credentials.server} answered {status} {phrase}{detail}")


@contextlib.asynccontextmanager
async def connect(kubeconfig: Path | None, context: str | None, qps: float) -> AsyncIterator[ApiClient]:
    """Yield a client whose credentials are kept fresh. It only reads until `writable_until` is set."""
    credentials = Credentials(kubeconfig, context)
    await credentials.load()
    headers = {"Accept": "application/json", "User-Agent": "vsched"}
    new_session = partial(credentials.route.session, headers=headers, read_bufsize=1 << 20)
    client = ApiClient(credentials, new_session, qps)
    refreshing = asyncio.create_task(credentials.keep_fresh())
    try:
        yield client
    finally:
        refreshing.cancel()
        await client.close()


async def _read_lines(reply: aiohttp.ClientResponse, on_lines: Callable[[list[bytes]], None]) -> None:
    """Pass on the lines of a reply, as many at a time as have arrived."""
    chunks = []  # of the line that is not complete yet
    async for chunk in reply.content.iter_any():
        chunks.append(chunk)
        if b"\n" in chunk:
            *lines, rest = b"".join(chunks).split(b"\n")
            chunks = [rest]
            on_lines(lines)


def _retry_after(reply: aiohttp.ClientResponse) -> float | None:
    """Return the seconds to wait before repeating a refused request, or None if it is not to be repeated."""
    asked = reply.headers.get("Retry-After", "")
    if reply.status in (429, 503) and asked.isdecimal():
        return min(int(asked), _LONGEST_PAUSE_SECONDS)
    return 1 if reply.status == 429 else None
