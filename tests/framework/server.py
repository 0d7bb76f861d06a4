"""An extender on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """Notes each request on the server, and replies with the server's `answer`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        verb = self.path.removeprefix("/x/")
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((verb, request))
        self.server.clients.add(self.client_address)
        reply = self.server.answer(verb, request)
        if callable(reply):
            self.close_connection = True
            with contextlib.suppress(OSError):
                reply(self.wfile)
        else:
            self.wfile.write(response(json.dumps(reply).encode()))


def response(body, status=b"200 OK"):
    """Return the bytes of an HTTP reply."""
    return b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


@contextlib.contextmanager
def serving(answer, tls=None):
    """Run an extender for the length of a block.

    `answer(verb, request)` returns a reply, or a function that writes one, after which the server hangs up.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer = answer
        server.requests = []
        server.clients = set()
        server.handle_error = lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/x/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def offered(request):
    """Return the names of the nodes in a request, whichever form it has."""
    return request["NodeNames"] or [each["metadata"]["name"] for each in request["Nodes"]["items"]]
