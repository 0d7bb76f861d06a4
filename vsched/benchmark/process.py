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
    """Return the path of a program in a folder, or raise InputError with where to get it."""
    path = folder / name
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise InputError(f"{folder} has no {name}; conda-forge ships it in kubernetes-server or etcd")
    return path


def free_ports(count: int) -> list[int]:
    """Return distinct ports on loopback that nothing listens on now."""
    # Holding them all at once keeps them distinct.
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


class Process:
    """A program that runs with its output in a log file. `settings` are added to its environment."""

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
            self.child = subprocess.Popen(
                [binary, *flags], stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
            )

    def stop(self) -> None:
        """Kill the process. Its state is thrown away, so a graceful shutdown would only cost time."""
        self.child.kill()
        self.child.wait()

    def wait_until(self, condition: Callable[[], object], interval: float = 0.02) -> None:
        """Call `condition` until it is true. The errors of a server that is still starting count as false."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            try:
                if condition():
                    return
            except (OSError, ApiError):
                pass
            if self.child.poll() is not None:
                raise self.failure("exited")
            if time.monotonic() > deadline:
                raise self.failure(f"kept us waiting for {TIMEOUT:.0f} s")
            time.sleep(interval)

    def failure(self, what: str) -> ComponentError:
        """Return an error that says what the process did, with the last line of its log."""
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return ComponentError(f"{self.name} {what}: {lines[-1] if lines else 'no output'}")
