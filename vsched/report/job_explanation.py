"""Writes what `vsched explain` found out about a job."""

import polars as pl

from vsched.explanation import JobChange, JobExplanation
from vsched.report.formats import camel
from vsched.report.layout import items, paragraph, some
from vsched.report.sections import Section, section_lines
from vsched.report.text import counted


def job_document(found: JobExplanation) -> dict[str, object]:
    """Return the explanation of a job as a part of a document."""
    fields = vars(found).items()
    return {camel(name): each.to_dicts() if isinstance(each, pl.DataFrame) else each for name, each in fields}


def job_blocks(found: JobExplanation, most_victims: int | None) -> list[list[str]]:
    """Return the blocks that say what became of a job, how much of it fits, and what would help."""
    minimum = f", and it needs {found.minimum:,}" if found.minimum else ""
    title = f"{found.job}: {found.status}. {found.placed:,} of {counted(found.pods, 'pod')} placed{minimum}."
    blocks = [paragraph(title) + paragraph(found.message or "", "    ")]
    if found.fitting is not None and found.placed < found.pods:
        text = f"{found.fitting:,} of {counted(found.pods, 'pod')} would fit together"
        by_set = found.pod_sets.rename({"name": "pod set"}) if len(found.pod_sets) > 1 else None
        blocks.append(section_lines(Section(f"{text}{'.' if by_set is None else ':'}", by_set), True))
    if len(found.domains):
        blocks.append(section_lines(Section("The best topology domains:", found.domains), True))
    blocks += map(paragraph, found.hints)
    if found.changes:
        texts = [_change(each, found.pods, most_victims) for each in found.changes]
        blocks.append(paragraph("Each of these changes helps the job:") + items(texts))
    return blocks


def _change(change: JobChange, pods: int, most_victims: int | None) -> str:
    if change.placed is None:
        return f"{change.description}: its queue admits it"
    placed = f"{change.placed:,} of {pods:,} placed"
    victims = f", and it preempts {some(change.victims, most=most_victims)}" if change.victims else ""
    return f"{change.description}: {placed}{victims}"
