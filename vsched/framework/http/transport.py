"""POSTs to one server over kept connections. It uses no proxy and follows no redirect."""

import http.client
import io
import os
import socket
import ssl
import tempfile
import time
import weakref
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from vsched.framework.extender import ExtenderError
from vsched.framework.http.settings import TLSConfig

_LARGEST_REPLY = 1 << 30


class Transport:
    """Threads may share it. The constructor and `post` raise ExtenderError."""

    def __init__(self, prefix: str, seconds: float, tls: TLSConfig) -> None:
        try:
            url = urlsplit(prefix)
            port = url.port
        except ValueError as error:
            raise ExtenderError(f"urlPrefix: {error}") from None
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ExtenderError(f"urlPrefix must be an http:// or https:// URL, not {prefix!r}")
        if "@" in url.netloc or url.query or url.fragment:
            raise ExtenderError("urlPrefix cannot have a user, a query or a fragment")
        self._tls = _context(tls) if url.scheme == "https" else None
        self._address = url.hostname, (443 if self._tls else 80) if port is None else port
        self._server_name, self._path = tls.server_name or url.hostname, url.path.rstrip("/")
        self._seconds = seconds
        self._idle: dict[int, list[http.client.HTTPConnection]] = {}  # by process: a fork must not share them
        weakref.finalize(self, _close, self._idle)

    def post(self, verb: str, body: bytes, *, repeatable: bool = True) -> bytes:
        deadline, idle = time.monotonic() + self._seconds, self._idle.setdefault(os.getpid(), [])
        try:
            # The server may have closed a kept connection, which shows only once the request is sent.
            if repeatable and (kept := _take(idle)):
                try:
                    return self._exchange(kept, verb, body, deadline, idle)
                except (ConnectionError, ssl.SSLEOFError):
                    pass
            return self._exchange(self._connect(deadline), verb, body, deadline, idle if repeatable else None)
        except TimeoutError:
            raise ExtenderError(f"{verb}: no answer within {self._seconds:g}s") from None
        except (OSError, ValueError) as error:
            raise ExtenderError(f"{verb}: {getattr(error, 'strerror', None) or error}") from None
        except http.client.HTTPException as error:
            raise ExtenderError(f"{verb}: the reply is not valid HTTP ({type(error).__name__})") from None

    def _connect(self, deadline: float) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(*self._address)
        sock = socket.create_connection(self._address, _left(deadline))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sock = (
            self._tls.wrap_socket(sock, server_hostname=self._server_name) if self._tls else sock
        )
        connection.auto_open = 0  # it would reconnect without TLS
        return connection

    def _exchange(
        self,
        connection: http.client.HTTPConnection,
        verb: str,
        body: bytes,
        deadline: float,
        idle: list[http.client.HTTPConnection] | None,
    ) -> bytes:
        reusable = False
        try:
            connection.sock.settimeout(_left(deadline))
            connection.response_class = _response_by(deadline)
            connection.request("POST", f"{self._path}/{verb}", body, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                if response.status != 200:
                    raise ExtenderError(f"{verb}: status {response.status}")
                reply = bytearray()
                while part := response.read(1 << 20):
                    reply += part
                    if len(reply) > _LARGEST_REPLY:
                        raise ExtenderError(f"{verb}: the reply is larger than 1 GiB")
                reusable = not response.will_close and not response.length
            return bytes(reply)
        finally:
            if reusable and idle is not None:
                idle.append(connection)
            else:
                connection.close()


def _take(idle: list[http.client.HTTPConnection]) -> http.client.HTTPConnection | None:
    try:
        return idle.pop()
    except IndexError:
        return None


def _close(idle: dict[int, list[http.client.HTTPConnection]]) -> None:
    for connection in idle.get(os.getpid(), ()):
        connection.close()


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


class _Reader(io.RawIOBase):
    """A socket's timeout is for each read, so a reply that trickles in would never meet it."""

    def __init__(self, sock: socket.socket, deadline: float) -> None:
        self._sock, self._file, self._deadline = sock, sock.makefile("rb", buffering=0), deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._sock.settimeout(_left(self._deadline))
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


def _response_by(deadline: float) -> type[http.client.HTTPResponse]:
    class Response(http.client.HTTPResponse):
        def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
            super().__init__(sock, *args, **options)
            plain, self.fp = self.fp, io.BufferedReader(_Reader(sock, deadline))
            plain.close()

    return Response


def _context(tls: TLSConfig) -> ssl.SSLContext:
    if tls.insecure and (tls.ca_file or tls.ca_data):
        raise ExtenderError("tlsConfig cannot be insecure and have a CA")
    try:
        authority = _pem(tls.ca_data, tls.ca_file)
        context = ssl.create_default_context(
            cadata=authority.decode("ascii", "replace").replace("\ufffd", "?") or None
        )
        # Python 3.13 turns this on, and it refuses certificates that Kubernetes accepts.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if tls.insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if (pair := (_pem(tls.cert_data, tls.cert_file), _pem(tls.key_data, tls.key_file))) != (b"", b""):
            # The ssl module reads a key only from a file.
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "client.pem")
                path.write_bytes(b"\n".join(pair))
                context.load_cert_chain(path, password="")
    except (OSError, ValueError, TypeError) as error:
        raise ExtenderError(f"tlsConfig: {error}") from None
    return context


def _pem(data: bytes, file: str) -> bytes:
    if data or not file:
        return data
    if not (text := Path(file).read_bytes()):
        raise ValueError(f"{file} is empty")
    return text
