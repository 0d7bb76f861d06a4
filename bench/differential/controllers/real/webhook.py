"""A mutating admission webhook on loopback. It gives a labelled pod a sidecar or a node selector."""

import base64
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import msgspec

from bench.differential.controllers.real.api import manifest
from vsched.benchmark.client import Object

INJECT = "example.com/inject"  # the label, whose value is sidecar or selector

_AMOUNTS = {"cpu": "300m", "memory": "128Mi"}
_SIDECAR = {"name": "proxy", "image": "proxy:1", "resources": {"requests": _AMOUNTS, "limits": _AMOUNTS}}


@contextmanager
def serve_webhook(certificate: Path, key: Path) -> Iterator[Object]:
    """Listen on loopback, and give the MutatingWebhookConfiguration that calls it."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        webhook = {
            "name": "inject.example.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}/",
                "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
            },
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
            ],
            "objectSelector": {"matchExpressions": [{"key": INJECT, "operator": "Exists"}]},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        try:
            yield manifest("MutatingWebhookConfiguration", "inject", webhooks=[webhook])
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    """Answers an AdmissionReview."""

    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        review = msgspec.json.decode(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        # msgspec writes bytes as base64, which is how a patch travels.
        patch = msgspec.json.encode([_mutation(request["object"])])
        response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch}
        reply = msgspec.json.encode(review | {"response": response})
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(reply)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply)


def _mutation(pod: Object) -> Object:
    """Return the JSON patch operation that a pod's label asks for."""
    if pod["metadata"]["labels"][INJECT] == "sidecar":
        return {"op": "add", "path": "/spec/containers/-", "value": _SIDECAR}
    selector = pod["spec"].get("nodeSelector", {}) | {"disk": "ssd"}
    return {"op": "add", "path": "/spec/nodeSelector", "value": selector}
