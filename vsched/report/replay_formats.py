"""Writes the result of `vsched replay` in the formats that programs read."""

from collections.abc import Sequence
from typing import Any, BinaryIO

from vsched.report import formats
from vsched.report.formats import camel
from vsched.report.fragmentation import fragmentation_fields
from vsched.whatif.replay.results import Replay


def write(found: Replay, output: str, stream: BinaryIO, warnings: Sequence[str]) -> None:
    """Write a row for each job. All but CSV also have the summary, the waits, and the frames over time."""
    jobs = found.jobs.rename(camel)
    if output == "csv":
        formats.write_flat(jobs, stream)
    else:
        formats.DOCUMENT_WRITERS[output](_header(found, warnings), "jobs", jobs, stream)


def _header(found: Replay, warnings: Sequence[str]) -> dict[str, Any]:
    """Return all of the document but its jobs."""
    names = "waits_by_queue", "waits_by_size", "utilisation", "queue_length"
    rows: dict[str, Any] = {camel(name): getattr(found, name).rename(camel).to_dicts() for name in names}
    rows["fragmentation"] = fragmentation_fields(found.fragmentation)
    return formats.with_warnings({"summary": formats.summary_fields(found.summary), **rows}, warnings)
