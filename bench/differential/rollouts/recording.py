"""A recording: a dump, a release, and the status of each workload once the real cluster came to rest."""

import lzma
from pathlib import Path

import msgspec

from vsched.benchmark.client import Object


class Recording(msgspec.Struct):
    """One release on the real control plane."""

    seed: int
    features: list[str]
    dump: list[Object]
    release: list[Object]
    after: list[Object]  # the Deployments, ReplicaSets, StatefulSets, DaemonSets and pods that resulted


def read_recordings(path: Path) -> list[Recording]:
    """Read a file of recordings."""
    return msgspec.json.decode(lzma.decompress(path.read_bytes()), type=list[Recording])


def write_recordings(recordings: list[Recording], path: Path) -> None:
    """Write recordings to one file, in which they compress far better than apart."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lzma.compress(msgspec.json.encode(recordings)))
