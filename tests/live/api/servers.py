"""Servers on loopback that note who reaches them and with what: an API server, an issuer and proxies."""

import base64
import contextlib
import json
import select
import socket
import threading
import time
from functools import partial
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qsl, urlsplit


class Server(ThreadingTCPServer):
    """Serves in a thread. Its handlers add what they see to `seen`, which several servers share."""

    daemon_threads = True

    def __init__(self, handler, name, seen, tls=None, **settings):
        super().__init__(("127.0.0.1", 0), handler)
        vars(self).update(settings)
        self.name, self.seen, self.tls = name, seen, tls
        self.port = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def finish_request(self, request, address):
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        wrap = partial(self.tls.wrap_socket, server_side=True) if self.tls else contextlib.nullcontext
        with contextlib.suppress(OSError), wrap(request) as connection:
            super().finish_request(connection, address)

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def note(self, **fields):
        self.server.seen.append({"server": self.server.name} | {k: v for k, v in fields.items() if v})

    def answer(self, status, body, **headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Api(_Handler):
    """Answers with a version, or with 401 to an Authorization header that is in the server's `refused`."""

    def do_GET(self):
        certificate = self.server.tls and self.connection.getpeercert()
        headers = [(name.lower(), value) for name, value in self.headers.items()]
        self.note(
            path=urlsplit(self.path).path.removesuffix("/version"),
            authorization=self.headers["Authorization"],
            proxy_authorization=self.headers["Proxy-Authorization"],
            certificate=certificate and certificate["subject"][0][0][1],
            impersonates=sorted(each for each in headers if each[0].startswith("impersonate-")),
        )
        if self.headers["Authorization"] in self.server.refused:
            self.answer(401, {})
        else:
            self.answer(200, {"major": "1", "minor": "34", "gitVersion": "v1.34.3"})


class Issuer(_Handler):
    """An OIDC issuer. The server's `grant(form)` returns the status and the body for a request for tokens."""

    def do_GET(self):
        if self.path.startswith("/moved"):
            self.answer(302, {}, Location=self.path.removeprefix("/moved"))
        else:
            self.answer(200, {"token_endpoint": self.server.endpoint or f"{self.server.url}/token"})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.note(form=form, authorization=self.headers["Authorization"])
        self.answer(*self.server.grant(form))


class Tunnel(_Handler):
    """An HTTP proxy. Whatever it is asked for, it connects to the server's `target`, a port on loopback."""

    def do_CONNECT(self):
        self.note(
            to=self.path, authorization=self.headers["Proxy-Authorization"] or self.headers["Authorization"]
        )
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = True
        _relay(self.connection, self.server.target)


class Socks(StreamRequestHandler):
    """The same, for SOCKS5."""

    def handle(self):
        read = self.rfile.read
        seen = {"server": self.server.name}
        has_password = 2 in read(read(2)[1])
        self.wfile.write(b"\5\2" if has_password else b"\5\0")
        if has_password:
            seen["authorization"] = read(read(2)[1]).decode(), read(read(1)[0]).decode()
            self.wfile.write(b"\1\0")
        host = socket.inet_ntoa(read(4)) if read(4)[3] == 1 else read(read(1)[0]).decode()
        self.server.seen.append(seen | {"to": f"{host}:{int.from_bytes(read(2))}"})
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        _relay(self.connection, self.server.target)


def _relay(client, port):
    """Pass bytes both ways until one side hangs up."""
    with socket.create_connection(("127.0.0.1", port)) as server:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            for source in select.select([client, server], [], [])[0]:
                if not (data := source.recv(1 << 16)):
                    return
                (server if source is client else client).sendall(data)


def jwt(seconds):
    """Make an ID token that expires in so many seconds. It has both `-` and `_`, and needs padding."""
    claims = json.dumps({"sub": "???>>>~~~x", "exp": int(time.time()) + seconds})
    return f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.a-b_"
