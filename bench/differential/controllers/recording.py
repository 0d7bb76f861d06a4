"""A recording is one compressed file: a dump, the questions asked of it, and what really happened."""

import gzip
from pathlib import Path
from typing import Self

import msgspec

from vsched.benchmark.client import Object


class Counts(msgspec.Struct, frozen=True, omit_defaults=True):
    """What became of one workload's pods. Names and nodes are left out, since they are partly chance."""

    bound: int = 0  # active pods on a node that works
    pending: int = 0  # active pods without a node
    refused: int = 0  # pods that a drain could not evict; they count as bound too
    preempted: int = 0  # pods of the dump that were victims


class Trial(msgspec.Struct, omit_defaults=True):
    """One run of a question on the real control plane, from the state of the dump."""

    method: str
    counts: dict[str, Counts]  # by workload, once the cluster has come to rest
    refusals: dict[str, list[str]] = {}  # by workload, every message with which admission refused a creation
    raced: bool = False  # the node controller emptied some lost nodes before its brake came on


class Recording(msgspec.Struct, omit_defaults=True):
    """A cluster at rest, and the trials of each question."""

    seed: int
    features: list[str]
    admission_plugins: list[str]  # besides the default ones
    dump: list[Object]
    manifests: list[Object]  # that the question "schedule" applies
    nodes: list[str]  # that the questions "drain", "lose" and "delete-nodes" are about
    trials: dict[str, list[Trial]]  # by question
    empty_dir: list[str] | None = (
        None  # the pods for which kubectl demanded --delete-emptydir-data, if it ran
    )

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a recording."""
        return msgspec.json.decode(gzip.decompress(path.read_bytes()), type=cls)

    def write(self, path: Path) -> None:
        """Write the recording."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(msgspec.json.encode(self), mtime=0))
