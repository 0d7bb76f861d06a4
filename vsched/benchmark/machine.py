"""The hardware and the versions that figures were measured with."""

import contextlib
import os
import platform
from importlib import metadata
from pathlib import Path

from vsched.benchmark.results import Machine

_PACKAGES = ("vsched", "numba", "llvmlite", "numpy", "msgspec", "polars")


def describe_machine() -> Machine:
    """Describe this machine, and the packages that bear on speed."""
    return Machine(
        processor=_processor(),
        cores=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
        memory_bytes=_memory_bytes(),
        system=platform.platform(),
        versions={"python": platform.python_version(), **{name: _version(name) for name in _PACKAGES}},
    )


def _processor() -> str:
    """Return the processor's model, or its architecture where the model is not known."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _memory_bytes() -> int | None:
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return None


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"
