"""Puts the answer of `capacity` into sentences and tables, for the terminal and the HTML page."""

import polars as pl

from vsched.report.jobs import worded_requests
from vsched.report.sections import Section
from vsched.report.text import counted
from vsched.whatif.capacity.count import Capacity


def of_capacity(found: Capacity) -> list[Section]:
    """Say how many copies fit, what one consists of, what stops the next, and where they go."""
    subject = found.templates["template"][0] if found.templates["template"].n_unique() == 1 else "the mix"
    noun, verb = ("copy", "fits") if found.copies == 1 else ("copies", "fit")
    headline = f"{found.copies:,} more {noun} of {subject} {verb}"
    if found.copies:
        nodes = counted(found.hosts["node"].n_unique(), "node")
        headline += f": {counted(len(found.placements), 'pod')} on {nodes}"
    headline += ". The count stopped at the limit." if found.limit_reached else "."
    if found.jobs == 0:
        headline += " No whole job fits."
    elif found.jobs and found.jobs != found.copies:
        headline += f" That is {counted(found.jobs, 'whole job')}."
    if found.next_starts:
        headline += " One more would start with its minimum, but not get all its pods placed."

    requests = list(map(worded_requests, found.templates["requests"].to_list()))
    templates = found.templates.drop("claims").with_columns(requests=pl.Series(requests).replace("", None))
    claims = [
        ", ".join(
            f"{each['claim']}/{each['request']}: {each['count'] or 'all'} {each['class']}" for each in own
        )
        for own in found.templates["claims"]
    ]
    if any(claims):
        templates = templates.with_columns(claims=pl.Series(claims).replace("", None))
    sections = [Section(headline), Section("One copy:", templates)]
    first_refusals = found.next.unique("template", keep="first", maintain_order=True)
    for template, status, message, nearest in first_refusals[
        "template", "status", "message", "nearest"
    ].rows():
        miss = f" The nearest miss is {nearest}." if nearest else ""
        sections.append(Section(f"The next copy stops at {template}, {status}: {message}{miss}"))
    hosts = found.hosts.with_columns(pl.col("devices").list.len())
    if not hosts["devices"].sum():
        hosts = hosts.drop("devices")
    sections.append(Section("Where they go:", hosts.sort("pods", descending=True, maintain_order=True)))
    return sections
