"""Turns the answer to each what-if question into the document that `-o json` and `-o yaml` write."""

from typing import Any

import polars as pl

from vsched.report.formats import FORMAT_VERSION, camel, summary_fields
from vsched.whatif.capacity.count import Capacity
from vsched.whatif.compare.variants import Comparison
from vsched.whatif.drain.ranking import Losses
from vsched.whatif.drain.results import Drain
from vsched.whatif.rollout.results import Rollout
from vsched.whatif.shrink.results import Shrink
from vsched.whatif.size.search import Sizing

Document = dict[str, Any]


def of_capacity(found: Capacity) -> Document:
    """Return the document of `vsched capacity`."""
    return _document(
        copies=found.copies,
        jobs=found.jobs,
        limit_reached=found.limit_reached,
        message=found.next["message"].first(),
        templates=found.templates,
        next=found.next,
        hosts=found.hosts,
    )


def of_drain(found: Drain) -> Document:
    """Return the document of `vsched drain`, which extends that of `vsched schedule`."""
    return _document(
        summary=summary_fields(found.summary)
        | {"lost": len(found.lost), "staying": len(found.staying), "waiting": len(found.waiting)},
        event=found.event,
        nodes=found.nodes,
        passes=found.passes,
        workloads=found.workloads,
        pods=found.placements,
        lost=found.lost,
        staying=found.staying,
        budgets=found.budgets,
        pinned=found.pinned,
        waiting=found.waiting,
        refused=found.refused,
        empty_dir=found.empty_dir,
        broken_gangs=found.broken_gangs,
        assumptions=found.assumptions,
    )


def of_losses(found: Losses) -> Document:
    """Return the document of `vsched drain --each`."""
    summary = {
        "domains": len(found.ranking),
        "stranding": (found.ranking["stranded"] > 0).sum(),
        "displaced": found.ranking["displaced"].sum(),
        "seconds": {"sweep": found.seconds},
    }
    return _document(
        summary=summary,
        event=found.event,
        each=found.each,
        waves=found.waves,
        ranking=found.ranking,
        assumptions=found.assumptions,
    )


def of_shrink(found: Shrink) -> Document:
    """Return the document of `vsched shrink`."""
    summary = {
        "removed": len(found.removed),
        "kept": len(found.kept),
        "moved": len(found.placements),
        "preempted": found.drain.summary.preempted,
        "seconds": {"load": found.drain.summary.seconds.load, "search": found.seconds},
    }
    return _document(
        summary=summary,
        removed=found.removed,
        saving=found.saving,
        exhaustive=found.exhaustive,
        limit_reached=found.limit_reached,
        nodes=found.nodes,
        kept=found.kept,
        pods=found.placements,
        budgets=found.drain.budgets,
        empty_dir=found.drain.empty_dir,
        assumptions=found.drain.assumptions,
    )


def of_rollout(found: Rollout) -> Document:
    """Return the document of `vsched rollout`, which extends that of `vsched schedule`."""
    statuses = found.workloads["status"].to_list()
    counts = {each.lower(): statuses.count(each) for each in ("Complete", "Stuck", "Unchanged")}
    return _document(
        summary=summary_fields(found.summary) | counts,
        passes=found.passes,
        workloads=found.workloads,
        remedies=found.remedies,
        victims=found.victims,
        assumptions=found.assumptions,
        pods=found.placements,
    )


def of_sizing(found: Sizing) -> Document:
    """Return the document of `vsched size`."""
    return _document(
        types=found.types, added=found.added, unplaced=found.unplaced, jobs_left_out=found.jobs_left_out
    )


def of_comparison(found: Comparison) -> Document:
    """Return the document of `vsched compare`."""
    return _document(
        variants=found.variants, zones=found.zones, differences=found.differences, devices=found.devices
    )


def _document(**fields: object) -> Document:
    """Put fields in a versioned document with camel-case keys. A frame becomes a list of its rows."""
    document: Document = {"formatVersion": FORMAT_VERSION}
    for name, value in fields.items():
        document[camel(name)] = value.rename(camel).to_dicts() if isinstance(value, pl.DataFrame) else value
    return document
