"""A recording: a cluster whose pods arrive and finish, and the runs that kube-scheduler gave them."""

import lzma
from pathlib import Path

import msgspec

from vsched.benchmark.client import Object


class Run(msgspec.Struct, order=True, array_like=True):
    """One time that a pod was on a node."""

    pod: str
    start: int
    end: int  # for a victim, when it was preempted
    node: str


class Recording(msgspec.Struct):
    """One sequence. Times are seconds."""

    seed: int
    objects: list[Object]
    config: Object
    times: dict[str, tuple[int, int]]  # by pod: its arrival and its duration
    runs: list[Run] = []  # those that finished
    lost_runs: list[Run] = []
    attempts: int = 0  # how many kube-scheduler made


def read_recordings(path: Path) -> list[Recording]:
    """Read a file of recordings."""
    return msgspec.json.decode(lzma.decompress(path.read_bytes()), type=list[Recording])


def write_recordings(recordings: list[Recording], path: Path) -> None:
    """Write recordings to one file, in which they compress far better than apart."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lzma.compress(msgspec.json.encode(recordings)))
