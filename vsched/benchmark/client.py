"""A small blocking client for the servers of a throwaway control plane."""

import ssl
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import urllib3

from vsched.errors import InputError, VschedError
from vsched.objects.kinds import BUILT_IN_KINDS, KINDS, url_path

Object = dict[str, Any]

TIMEOUT = 120.0  # seconds; generous, since the machine may be busy
_KEPT_CONNECTIONS = 32
# The kinds that a control plane holds. Those of devices need Kubernetes 1.34 or later.
SERVED_KINDS = BUILT_IN_KINDS | {
    name: kind for name, kind in KINDS.items() if "resource.k8s.io" in kind.groups
}


class ApiError(VschedError):
    """A server answered with an error status."""

    def __init__(self, request: str, status: int, message: str) -> None:
        super().__init__(f"{request}: {status} {message}")
        self.status = status
        self.message = message


def collection_path(kind: str, namespace: str | None = None) -> str:
    """Return the URL path of a kind's objects: those of one namespace, or all."""
    if kind not in SERVED_KINDS:
        raise InputError(f"the control plane does not hold objects of kind {kind}")
    known = SERVED_KINDS[kind]
    return url_path(known.api_versions[0], known.plural, namespace if known.namespaced and namespace else "")


def object_path(obj: Object) -> str:
    """Return the URL path of an object, given its manifest."""
    metadata = obj["metadata"]
    return f"{collection_path(obj['kind'], metadata.get('namespace', 'default'))}/{metadata['name']}"


class LoopbackClient:
    """Talks to one port on 127.0.0.1. Threads may share it.

    An error status raises ApiError, and a request that gets no whole reply raises ConnectionError.
    """

    def __init__(self, port: int, tls: ssl.SSLContext | None = None, token: str | None = None) -> None:
        self.port = port
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        options: dict[str, Any] = {"timeout": TIMEOUT, "maxsize": _KEPT_CONNECTIONS, "retries": False}
        if tls is None:
            self._pool = urllib3.HTTPConnectionPool("127.0.0.1", port, **options)
        else:
            self._pool = urllib3.HTTPSConnectionPool("127.0.0.1", port, ssl_context=tls, **options)

    def close(self) -> None:
        """Close the connections. The client cannot be used again."""
        self._pool.close()

    def text(self, path: str) -> str:
        """Get a page as text."""
        with self._open("GET", path) as reply:
            return reply.read().decode()

    def request(self, method: str, path: str, body: Object | None = None) -> Object:
        """Send and receive JSON. The body of a PATCH is a merge patch."""
        with self._open(method, path, None if body is None else msgspec.json.encode(body)) as reply:
            return msgspec.json.decode(reply.read(), type=Object)

    def patch(self, obj: Object, changes: Object, subresource: str = "") -> Object:
        """Merge changes into an object, or into a subresource such as "/status", and return the result."""
        return self.request("PATCH", object_path(obj) + subresource, changes)

    def patch_status(self, obj: Object, status: Object) -> Object:
        """Merge fields into an object's status, and return the object."""
        return self.patch(obj, {"status": status}, "/status")

    def delete(self, obj: Object, grace_seconds: int = 0) -> Object:
        """Delete an object. A grace period leaves a pod terminating, since no kubelet ends it."""
        return self.request("DELETE", f"{object_path(obj)}?gracePeriodSeconds={grace_seconds}")

    def wait_until_cached(self, stored: Object) -> None:
        """Return once the cache that feeds informers has this version, and all of its kind before it."""
        self.text(f"{object_path(stored)}?resourceVersion={stored['metadata']['resourceVersion']}")

    def watch(self, kind: str, resource_version: str) -> Generator[tuple[str, Object], None, None]:
        """Yield (event type, object) for each change after a resourceVersion, until closed."""
        path = f"{collection_path(kind)}?watch=true&resourceVersion={resource_version}"
        with self._open("GET", path) as reply:
            for line in reply:
                event = msgspec.json.decode(line)
                if event["type"] == "ERROR":
                    raise ApiError(f"GET {path}", event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]

    @contextmanager
    def _open(self, method: str, path: str, body: bytes | None = None) -> Iterator[urllib3.BaseHTTPResponse]:
        """Send a request, and give its reply for reading. A reply left unread closes its connection."""
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {**self._headers, "Content-Type": content_type}
        try:
            with self._pool.urlopen(
                method, path, body, headers, redirect=False, preload_content=False
            ) as reply:
                if reply.status >= 300:
                    raise ApiError(f"{method} {path}", reply.status, _error_text(reply.read()))
                yield reply
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"{method} {path}: {error}") from error


def _error_text(reply: bytes) -> str:
    """Return the message of a Status object, or else the reply on one line."""
    try:
        return str(msgspec.json.decode(reply)["message"])
    except (msgspec.DecodeError, KeyError, TypeError):
        return " ".join(reply.decode(errors="replace").split())
