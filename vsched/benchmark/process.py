"""One Kubernetes component as a child process."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from vsched.benchmark.client import TIMEOUT, ApiError
from vsched.errors import InputError, VschedError


class ComponentError(VschedError):
    """A component exited or did not become ready."""


def find_binary(folder: Path, name: str) -> Path:
    path = folder / name
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise InputError(f"{folder} has no {name}; conda-forge ships it in kubernetes-server or etcd")
    return path


def free_ports(count: int) -> list[int]:
    # Holding them all at once keeps them distinct.
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


class Process:
    def __init__(
        self, binary: Path, flags: Sequence[str], log: Path, settings: Mapping[str, str] | None = None
    ) -> None:
        self.name = binary.name
        self.log = log
        # The caller's own settings must not point a component at another cluster, or through a proxy.
        environment = {
            name: value
            for name, value in {**os.environ, **(settings or {})}.items()
            if not name.startswith(("KUBE", "ETCD_")) and not name.lower().endswith("_proxy")
        }
        with log.open("wb") as output:
            self._child = subprocess.Popen(
                [binary, *flags], stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
            )
        self.pid = self._child.pid

    def stop(self) -> None:
        # Its state is thrown away, so a graceful shutdown would only cost time.
        self._child.kill()
        self._child.wait()

    def wait(self) -> None:
        """Wait for a successful exit."""
        if self._child.wait(TIMEOUT):
            raise self._failure("failed")

    def wait_until(self, probe: Callable[[], object], interval: float = 0.02) -> None:
        """Call `probe` until it returns something true. Errors of a server still starting count as false."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            try:
                if probe():
                    return
            except (OSError, ApiError):
                pass
            if self._child.poll() is not None:
                raise self._failure("exited")
            if time.monotonic() > deadline:
                raise self._failure(f"kept us waiting for {TIMEOUT:.0f} s")
            time.sleep(interval)

    def _failure(self, what: str) -> ComponentError:
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return ComponentError(f"{self.name} {what}: {lines[-1] if lines else 'no output'}")
