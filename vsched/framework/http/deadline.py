"""urllib3 connections whose read timeout is a deadline for the whole reply.

urllib3 applies the timeout to each read from the socket, so a reply that trickles in would never time out.
"""

import http.client
import io
import socket
import time
from typing import Any

from urllib3.connection import HTTPConnection, HTTPSConnection


def seconds_until(deadline: float) -> float:
    """Return the time left until a reading of `time.monotonic`, or raise TimeoutError if there is none."""
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        raise TimeoutError
    return seconds


class _DeadlineReader(io.RawIOBase):
    """Reads from a socket, for as long in all as the socket's timeout is now."""

    def __init__(self, sock: socket.socket) -> None:
        self._sock = sock
        self._file = sock.makefile("rb", buffering=0)
        self._deadline = time.monotonic() + (sock.gettimeout() or 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._sock.settimeout(seconds_until(self._deadline))
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class _DeadlineResponse(http.client.HTTPResponse):
    """A reply whose status, headers and body are all read by the deadline."""

    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp.close()
        # urllib3 has just set the socket's timeout to what is left of the request's total.
        self.fp = io.BufferedReader(_DeadlineReader(sock))


class DeadlineConnection(HTTPConnection):
    """A plain connection, for requests that have a `Timeout(total=...)`."""

    response_class = _DeadlineResponse


class DeadlineTLSConnection(HTTPSConnection):
    """A TLS connection, for requests that have a `Timeout(total=...)`."""

    response_class = _DeadlineResponse

    def connect(self) -> None:
        """Connect, and keep urllib3 from warning at each request if the user has chosen not to verify."""
        super().connect()
        self.is_verified = True  # the handshake has already made whatever checks the context asks for
