"""A loopback proxy in front of a control plane, which fails as a test tells it to."""

import contextlib
import http.client
import json
import socket
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LOSE_REQUEST, LOSE_REPLY = "lose the request", "lose the reply"


@dataclass
class Request:
    """A request that the proxy has received."""

    method: str
    path: str
    body: bytes
    authorization: str

    @property
    def binds(self):
        """The name of the pod, if this is a binding."""
        return self.path.split("/")[-2] if self.path.endswith("/binding") else None

    @property
    def watches_pods(self):
        return self.path.startswith("/api/v1/pods?") and "watch=true" in self.path


@dataclass
class Reply:
    """An answer that the proxy gives in place of the API server."""

    status: int
    body: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)


class Proxy(ThreadingHTTPServer):
    """Relays requests to the API server, and records them.

    `fault` takes a Request, and returns None to pass it on, a Reply, LOSE_REQUEST or LOSE_REPLY. `rewrite`
    can change the body of each reply, and each line of a watch.
    """

    request_queue_size = 256

    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.target = plane.api.port
        self.tls = ssl.create_default_context(cafile=plane.folder / "apiserver.crt")
        self.fault = lambda request: None
        self.rewrite = lambda body: body
        self.requests = []
        self.watches = []  # their sockets
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def cut_watches(self):
        """Break the connections of all open watches."""
        while self.watches:
            with contextlib.suppress(OSError):
                self.watches.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        self.shutdown()
        self.cut_watches()
        self.server_close()

    def writes(self):
        return [each for each in self.requests if each.method != "GET"]


class _Handler(BaseHTTPRequestHandler):
    """Relays one connection's requests."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.upstream = http.client.HTTPSConnection("127.0.0.1", self.server.target, context=self.server.tls)
        with contextlib.closing(self.upstream), contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()

    def relay(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, sent, self.headers.get("Authorization", ""))
        self.server.requests.append(request)
        fault = self.server.fault(request)
        if isinstance(fault, Reply):
            return self.answer(fault.status, json.dumps(fault.body).encode() + b"\n", fault.headers)
        self.close_connection = fault is not None
        if fault == LOSE_REQUEST:
            return None
        headers = {
            name: self.headers[name] for name in ("Authorization", "Content-Type") if name in self.headers
        }
        self.upstream.request(request.method, request.path, request.body, headers)
        reply = self.upstream.getresponse()
        if "watch=true" in request.path and reply.status == 200:
            return self.stream(reply)
        body = self.server.rewrite(reply.read())
        return None if fault == LOSE_REPLY else self.answer(reply.status, body, {})

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def stream(self, reply):
        self.close_connection = True
        self.server.watches += [self.connection, self.upstream.sock]
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while data := self.server.rewrite(reply.readline()):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
