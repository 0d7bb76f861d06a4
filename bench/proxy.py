"""A loopback proxy in front of a control plane, which fails as it is told to."""

import contextlib
import http.client
import json
import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from vsched.benchmark.plane import ControlPlane

LOSE_REQUEST, LOSE_REPLY = "lose the request", "lose the reply"
GO_SILENT = "go silent"  # the request is not passed on, and its connection stays open


@dataclass
class Request:
    """A request that the proxy has received."""

    method: str
    path: str
    body: bytes

    @property
    def binds(self) -> str | None:
        """The name of the pod, if this is a binding."""
        return self.path.split("/")[-2] if self.path.endswith("/binding") else None

    @property
    def watches(self) -> str | None:
        """The plural of the kind, if this is a watch."""
        return self.path.partition("?")[0].rpartition("/")[2] if "watch=true" in self.path else None

    @property
    def watches_pods(self) -> bool:
        """Whether this is a watch of pods."""
        return self.watches == "pods"


@dataclass
class Reply:
    """An answer that the proxy gives in place of the API server."""

    status: int
    body: Mapping[str, object] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)


class Proxy(ThreadingHTTPServer):
    """Relays requests to the API server, and records them.

    `fault` takes a Request, and returns None to pass it on, a Reply, LOSE_REQUEST, LOSE_REPLY or GO_SILENT.
    `rewrite` can change the body of each reply, and each line of a watch.
    """

    request_queue_size = 256

    def __init__(self, plane: ControlPlane, token: str | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.target = plane.api.port
        # No client sends a token without TLS, so the proxy adds one. By default it is the administrator's.
        self.token = token or json.loads(plane.kubeconfig.read_text())["users"][0]["user"]["token"]
        self.tls = ssl.create_default_context(cafile=plane.folder / "apiserver.crt")
        self.fault: Callable[[Request], Reply | str | None] = lambda request: None
        self.rewrite: Callable[[bytes], bytes] = lambda body: body
        self.requests: list[Request] = []
        self.connections: set[_Handler] = set()  # those that are open
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def cut_watches(self) -> None:
        """Break the connections of all open watches."""
        for connection in self.connections.copy():
            if connection.watches:
                connection.cut()

    def silence(self, watch: str | None = None) -> None:
        """Let nothing more through the open connections, or through those that watch one kind.

        They stay open, as when a firewall has forgotten them. New connections work, unless `fault` says no.
        """
        for connection in self.connections.copy():
            if watch in (None, connection.watches):
                connection.silent = True

    def close(self) -> None:
        """Stop serving."""
        self.shutdown()
        self.cut_watches()
        self.server_close()

    def writes(self) -> list[Request]:
        """Return the requests so far that are not reads."""
        return [each for each in self.requests if each.method != "GET"]


class _Handler(BaseHTTPRequestHandler):
    """Relays one connection's requests."""

    server: Proxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    silent = False
    watches: str | None = None  # the plural of the kind, while a watch is streamed

    def handle(self) -> None:
        self.upstream = http.client.HTTPSConnection("127.0.0.1", self.server.target, context=self.server.tls)
        self.server.connections.add(self)
        with contextlib.closing(self.upstream), contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()
        self.server.connections.discard(self)

    def cut(self) -> None:
        """Break the connection at both ends."""
        for end in filter(None, (self.connection, self.upstream.sock)):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(end, socket.SHUT_RDWR)  # not that of TLS, which a reader is using

    def _relay(self) -> None:
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self._hang_if_silent()
        request = Request(self.command, self.path, sent)
        self.server.requests.append(request)
        fault = self.server.fault(request)
        if isinstance(fault, Reply):
            self._answer(fault.status, json.dumps(fault.body).encode() + b"\n", fault.headers)
            return
        self.silent |= fault == GO_SILENT
        self._hang_if_silent()
        self.close_connection = fault is not None
        if fault == LOSE_REQUEST:
            return
        headers = {name: self.headers[name] for name in ("Content-Type",) if name in self.headers}
        headers["Authorization"] = f"Bearer {self.server.token}"
        self.upstream.request(request.method, request.path, request.body, headers)
        reply = self.upstream.getresponse()
        if request.watches and reply.status == 200:
            self._stream(request.watches, reply)
            return
        body = self.server.rewrite(reply.read())
        if fault != LOSE_REPLY:
            pause = reply.getheader("Retry-After")
            self._answer(reply.status, body, {"Retry-After": pause} if pause else {})

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _relay

    def _hang_if_silent(self) -> None:
        """On a silent connection, wait until the client gives up, and then end."""
        if self.silent:
            self.rfile.read()
            raise ConnectionAbortedError

    def _answer(self, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        self._hang_if_silent()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, plural: str, reply: http.client.HTTPResponse) -> None:
        self.watches = plural
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while data := self.server.rewrite(reply.readline()):
            self._hang_if_silent()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self._hang_if_silent()
        self.watches = None
        self.upstream.close()  # `rewrite` may have ended the watch early
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_: object) -> None:
        pass
