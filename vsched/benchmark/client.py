"""A small blocking client for the servers of a throwaway control plane."""

import http.client
import ssl
from collections import deque
from collections.abc import Generator
from typing import Any

import msgspec

from vsched.errors import InputError, VschedError

Object = dict[str, Any]

TIMEOUT = 120.0  # seconds; generous, since the machine may be busy

# kind: (apiVersion, resource, namespaced). An object refers by UID or by admission only to kinds above it.
KINDS = {
    "Namespace": ("v1", "namespaces", False),
    "PriorityClass": ("scheduling.k8s.io/v1", "priorityclasses", False),
    "RuntimeClass": ("node.k8s.io/v1", "runtimeclasses", False),
    "LimitRange": ("v1", "limitranges", True),
    "StorageClass": ("storage.k8s.io/v1", "storageclasses", False),
    "Node": ("v1", "nodes", False),
    "CSINode": ("storage.k8s.io/v1", "csinodes", False),
    "CSIDriver": ("storage.k8s.io/v1", "csidrivers", False),
    "CSIStorageCapacity": ("storage.k8s.io/v1", "csistoragecapacities", True),
    "VolumeAttachment": ("storage.k8s.io/v1", "volumeattachments", False),
    "Service": ("v1", "services", True),
    "ReplicationController": ("v1", "replicationcontrollers", True),
    "ReplicaSet": ("apps/v1", "replicasets", True),
    "StatefulSet": ("apps/v1", "statefulsets", True),
    "PodDisruptionBudget": ("policy/v1", "poddisruptionbudgets", True),
    "Pod": ("v1", "pods", True),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims", True),
    "PersistentVolume": ("v1", "persistentvolumes", False),
}


class ApiError(VschedError):
    """A server answered with an error status."""

    def __init__(self, request: str, status: int, message: str) -> None:
        super().__init__(f"{request}: {status} {message}")
        self.status = status
        self.message = message


def collection_path(kind: str, namespace: str | None = None) -> str:
    """The URL path of a kind's objects: those of one namespace, or all."""
    if kind not in KINDS:
        raise InputError(f"the control plane does not hold objects of kind {kind}")
    version, resource, namespaced = KINDS[kind]
    scope = f"/namespaces/{namespace}" if namespaced and namespace else ""
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{resource}"


def object_path(obj: Object) -> str:
    metadata = obj["metadata"]
    return f"{collection_path(obj['kind'], metadata.get('namespace', 'default'))}/{metadata['name']}"


class Client:
    """Talks to one port on 127.0.0.1. Threads may share it: each request borrows a connection."""

    def __init__(self, port: int, tls: ssl.SSLContext | None = None, token: str | None = None) -> None:
        self.port = port
        self._tls = tls
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._idle: deque[http.client.HTTPConnection] = deque()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def text(self, path: str) -> str:
        return self._exchange("GET", path, None).decode()

    def request(self, method: str, path: str, body: Object | None = None) -> Object:
        """Send and receive JSON. The body of a PATCH is a merge patch."""
        reply = self._exchange(method, path, None if body is None else msgspec.json.encode(body))
        return msgspec.json.decode(reply, type=Object)

    def patch(self, obj: Object, changes: Object) -> Object:
        return self.request("PATCH", object_path(obj), changes)

    def patch_status(self, obj: Object, status: Object) -> Object:
        return self.request("PATCH", f"{object_path(obj)}/status", {"status": status})

    def delete(self, obj: Object, grace_seconds: int = 0) -> Object:
        return self.request("DELETE", f"{object_path(obj)}?gracePeriodSeconds={grace_seconds}")

    def wait_until_cached(self, stored: Object) -> None:
        """Return once the cache that feeds informers has this version, and all of its kind before it."""
        self.text(f"{object_path(stored)}?resourceVersion={stored['metadata']['resourceVersion']}")

    def watch(self, kind: str, resource_version: str) -> Generator[tuple[str, Object], None, None]:
        """Yield (event type, object) for each change after a resourceVersion, until closed."""
        path = f"{collection_path(kind)}?watch=true&resourceVersion={resource_version}"
        connection = self._connect()
        try:
            connection.request("GET", path, headers=self._headers)
            with connection.getresponse() as reply:
                if reply.status != 200:
                    raise ApiError(f"GET {path}", reply.status, _error_text(reply.read()))
                for line in reply:
                    event = msgspec.json.decode(line)
                    if event["type"] == "ERROR":
                        raise ApiError(f"GET {path}", event["object"]["code"], event["object"]["message"])
                    yield event["type"], event["object"]
        finally:
            connection.close()

    def _connect(self) -> http.client.HTTPConnection:
        if self._tls is None:
            return http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=TIMEOUT, context=self._tls)

    def _exchange(self, method: str, path: str, body: bytes | None) -> bytes:
        try:
            connection, reused = self._idle.pop(), True
        except IndexError:
            connection, reused = self._connect(), False
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            connection.request(method, path, body, {**self._headers, "Content-Type": content_type})
            reply = connection.getresponse()
            data = reply.read()
        except BaseException as error:
            connection.close()
            # The server hangs up on connections that were idle for long.
            if reused and isinstance(error, ConnectionError | ssl.SSLEOFError):
                return self._exchange(method, path, body)
            raise
        self._idle.append(connection)
        if reply.status >= 300:
            raise ApiError(f"{method} {path}", reply.status, _error_text(data))
        return data


def _error_text(reply: bytes) -> str:
    try:
        return str(msgspec.json.decode(reply)["message"])
    except (msgspec.DecodeError, KeyError, TypeError):
        return " ".join(reply.decode(errors="replace").split())
