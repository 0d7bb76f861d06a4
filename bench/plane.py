"""The control plane of `vsched bench`, with what the tests and the recorders need besides."""

import base64
import re
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path

from vsched.benchmark.client import SERVED_KINDS, TIMEOUT, Object, collection_path
from vsched.benchmark.peer import peer_version
from vsched.benchmark.plane import SYSTEM_NAMESPACES, ControlPlane, creation_order

# etcd keeps every other kind under its plural.
_ETCD_FOLDERS = {"Node": "minions", "Service": "services/specs", "ReplicationController": "controllers"}


class ReusableControlPlane(ControlPlane):
    """A control plane that can be filled, cleared and restarted, to serve one cluster after another."""

    def __init__(self, binaries: Path, *, apiserver_flags: Sequence[str] = ()) -> None:
        super().__init__(binaries)
        self._extra_flags = apiserver_flags

    def _apiserver_flags(self, port: int) -> list[str]:
        return [*super()._apiserver_flags(port), *self._extra_flags]

    @cached_property
    def version(self) -> str:
        """kube-scheduler's version, such as "1.34.3"."""
        return peer_version(self.binaries).removeprefix("v")

    @cached_property
    def feature_gates(self) -> set[str]:
        """The feature gates that kube-scheduler's release lets one set."""
        return set(re.findall(r"(\w+)=true\|false", self.run("kube-scheduler", "--help")))

    def run(self, program: str, *flags: str) -> str:
        """Run one of the binaries to its end, and return its output. Raises ComponentError if it fails."""
        process = self.spawn(program, *flags)
        if process.child.wait(TIMEOUT):
            raise process.failure("failed")
        return process.log.read_text(errors="replace")

    def restart_apiserver(self) -> None:
        """Kill the API server, and return once another serves the same objects on the same port."""
        self._apiserver.stop()
        self._apiserver = self.spawn("kube-apiserver", *self._apiserver_flags(self.api.port))
        self._apiserver.wait_until(partial(self.api.text, "/readyz"), interval=0.1)

    def create_all(self, objects: Iterable[Object]) -> list[Object]:
        """Create objects so that each comes after those it refers to, and return them in that order."""
        return [self.create(obj) for obj in creation_order(objects)]

    def complete_scheduler_config(self, config: Object, *flags: str) -> str:
        """Have kube-scheduler merge its defaults into a configuration, and return that as YAML."""
        result = self.folder / "scheduler-complete.yaml"
        given = self._write_scheduler_config(config)
        self.run(
            "kube-scheduler", f"--config={given}", "--secure-port=0", f"--write-config-to={result}", *flags
        )
        return result.read_text()

    def clear(self) -> None:
        """Remove all objects of the kinds that vsched reads, except Kubernetes' own.

        This goes straight to etcd: it is quicker, and no controller is there to clear finalizers.
        """
        for name in self._names("Namespace"):
            if name in SYSTEM_NAMESPACES:
                # Creating it again takes away any labels that it was given.
                self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
            else:
                self._delete_key(f"/registry/namespaces/{name}")
        for name in self._names("PriorityClass"):
            if not name.startswith("system-"):
                self._delete_key(f"/registry/priorityclasses/{name}")
        for name, kind in SERVED_KINDS.items():
            if name not in ("Namespace", "PriorityClass"):
                self._delete_folder(_ETCD_FOLDERS.get(name, kind.plural))
        self._delete_folder("ipaddresses")  # those of the Services
        self._uids.clear()

    def remove_pod(self, namespace: str, name: str) -> None:
        """Delete a pod straight from etcd, which is much quicker. Watches show that as any other deletion."""
        self._delete_key(f"/registry/pods/{namespace}/{name}")

    def _names(self, kind: str) -> list[str]:
        return [item["metadata"]["name"] for item in self.api.request("GET", collection_path(kind))["items"]]

    def _delete_key(self, key: str) -> None:
        self._delete_range(key, key + "\0")

    def _delete_folder(self, folder: str) -> None:
        self._delete_range(f"/registry/{folder}/", f"/registry/{folder}/~")

    def _delete_range(self, start: str, end: str) -> None:
        """Delete etcd's keys from `start` up to, but without, `end`."""
        key, range_end = (base64.b64encode(text.encode()).decode() for text in (start, end))
        self._etcd.request("POST", "/v3/kv/deleterange", {"key": key, "range_end": range_end})
