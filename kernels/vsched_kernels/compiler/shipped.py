"""Reads and writes the machine code that a wheel carries, which `vsched_kernels.prebuild` compiles.

The code calls nothing of Python's or Numba's, and its exceptions are built-in ones in pickle's protocol 4.
So one wheel serves every version of both.
"""

import sys
from pathlib import Path

from vsched_kernels.compiler import cache, processors
from vsched_kernels.compiler.processors import Processor

FOLDER = Path(__file__).parent.parent / "machine_code"  # a checkout has none


def read(name: str) -> bytes | None:
    """Return the fastest intact code for these sources that this machine can run, or None."""
    if cache.BOUNDS_CHECKED:  # shipped code checks no index
        return None
    for processor in processors.runnable():
        if code := cache.read_verified(FOLDER / _subfolder(processor) / name):
            return code
    return None


def write(folder: Path, processor: Processor, name: str, code: bytes) -> None:
    """Store code in a folder that is to be installed as `FOLDER`."""
    path = folder / _subfolder(processor) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    cache.write_verified(path, code)


def _subfolder(processor: Processor) -> str:
    """Return the name of one processor's folder. After an edit of any kernel, no folder has that name."""
    return f"{sys.platform}-{processors.architecture()}-{processor.name}-{cache.PACKAGE_DIGEST.hex()[:20]}"
