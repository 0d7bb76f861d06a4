"""A recording is a folder: cluster.json.gz, perhaps config.yaml, and the decisions in expected.json.

A file `version` names the release of Kubernetes. Without one it is 1.34.3.
"""

import gzip
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import yaml

from vsched.benchmark.client import Object

GATED = "Scheduling is blocked due to non-empty scheduling gates"


class RecordedDecision(msgspec.Struct, omit_defaults=True):
    """What became of one pending pod."""

    pod: str  # namespace/name
    node: str | None
    step: int | None  # its place in the order of placements
    victims: list[str]  # the running pods that it evicted
    message: str | None
    status: str | None = None  # only where the other fields do not tell
    volumes: dict[str, str | None] | None = None  # claim name: its volume, or None if to be provisioned
    displaced: int = 0  # how often a later preemption of the batch took its node
    devices: list[dict[str, str]] = []  # each has the pod's own name for a claim, and one of its results
    gated: str | None = None  # why it was never tried, if for want of a claim; that is only logged

    @property
    def outcome(self) -> str:
        """The status that vsched must give the pod."""
        if self.node:
            return "Scheduled"
        return self.status or ("Gated" if self.message == GATED or self.gated else "Unschedulable")


class _Expected(msgspec.Struct):
    """The contents of expected.json."""

    pods: list[RecordedDecision]


@dataclass(frozen=True)
class Recording:
    """A cluster, its configuration, and what kube-scheduler decided for it."""

    objects: list[Object]
    config: Object
    decisions: list[RecordedDecision]  # in queue order
    version: str  # of Kubernetes, as `--kubernetes-version` takes it

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the recording in a folder."""
        cluster = msgspec.json.decode(gzip.decompress((folder / "cluster.json.gz").read_bytes()))
        config = folder / "config.yaml"
        expected = msgspec.json.decode((folder / "expected.json").read_bytes(), type=_Expected)
        settings = yaml.safe_load(config.read_text()) if config.exists() else {}
        return cls(cluster["items"], settings, expected.pods, recorded_version(folder))

    def write(self, folder: Path) -> None:
        """Write the recording to a folder, in files that depend on nothing but its contents."""
        folder.mkdir(parents=True, exist_ok=True)
        cluster = b'{"apiVersion":"v1","kind":"List","items":[\n%b\n]}\n' % _lines(self.objects)
        (folder / "cluster.json.gz").write_bytes(gzip.compress(cluster, mtime=0))
        if self.config:
            (folder / "config.yaml").write_text(yaml.safe_dump(self.config, sort_keys=False))
        else:
            (folder / "config.yaml").unlink(missing_ok=True)
        (folder / "version").write_text(f"{self.version}\n")
        # Written last: a folder that has it is complete.
        (folder / "expected.json").write_bytes(b'{"pods":[\n%b\n]}\n' % _lines(self.decisions))


def recorded_version(folder: Path) -> str:
    """Return the version of Kubernetes that made the recording in a folder."""
    file = folder / "version"
    return file.read_text().strip() if file.exists() else "1.34.3"


def find_recordings(folder: Path) -> list[Path]:
    """Return the recordings in or below a folder, with seed-2 before seed-10."""
    found = [path.parent for path in folder.rglob("expected.json")]
    return sorted(found, key=lambda path: (path.parent, len(path.name), path.name))


def _lines(items: list[Object] | list[RecordedDecision]) -> bytes:
    return b",\n".join(map(msgspec.json.encode, items))
