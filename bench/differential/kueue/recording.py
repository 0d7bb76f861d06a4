"""A recording is one compressed file, with a line of JSON for each trial of a scenario."""

import gzip
from pathlib import Path

import msgspec

from vsched.benchmark.client import Object


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    """What Kueue did with a waiting Workload."""

    flavors: dict[str, dict[str, str]] | None = None  # if it is admitted: by pod set and resource
    # If not, these are of its condition QuotaReserved.
    reason: str = ""
    message: str = ""


class Trial(msgspec.Struct):
    """One scenario, as Kueue decided it."""

    seed: int
    all_at_once: bool  # whether Kueue found all jobs waiting, or got them one at a time in queue order
    objects: list[Object]  # as they were before any waiting job was decided
    verdicts: dict[str, Verdict]  # by the Workload's name


def read(path: Path) -> list[Trial]:
    """Read a recording."""
    return msgspec.json.Decoder(Trial).decode_lines(gzip.decompress(path.read_bytes()))


def write(path: Path, trials: list[Trial]) -> None:
    """Write a recording."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(msgspec.json.Encoder().encode_lines(trials), mtime=0))
