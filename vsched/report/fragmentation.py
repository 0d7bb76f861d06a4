"""Puts the fragmentation of GPUs into sentences, and into the form that JSON has."""

from typing import Any

import polars as pl

from vsched.engine.fragmentation import Fragmentation
from vsched.report.layout import paragraph
from vsched.report.text import counted

_MOST_SIZES = 8
_SHARED_NOTE = "The table above counts every card that is in use, however little."


def fragmentation_lines(found: Fragmentation) -> list[str]:
    """Return a paragraph for each GPU resource, to go below the table of utilisation."""
    lines = []
    for text, is_shared in zip(fragmentation_sentences(found), found.totals["shared"], strict=True):
        lines += paragraph(f"{text} {_SHARED_NOTE}" if is_shared else text)
    return lines


def fragmentation_sentences(found: Fragmentation) -> list[str]:
    """Say of each GPU resource what is free, the largest pod that fits, and the sizes."""
    texts = []
    for total in found.totals.rows(named=True):
        free = f"{_gpus(total['free'])} of {total['allocatable']:,} {total['resource']} free"
        if total["stranded"]:
            free += f", {_gpus(total['stranded'])} of them on nodes that can take no pod"
        sentences = [f"{free}."]
        if total["largest"]:
            sizes = _sizes(found.sizes.filter(resource=total["resource"]))
            sentences.append(f"The largest pod that still fits has {_gpus(total['largest'])}. Free: {sizes}.")
        texts.append(" ".join(sentences))
    return texts


def fragmentation_fields(found: Fragmentation) -> dict[str, Any]:
    """Return the value of a document's key `fragmentation`."""
    return {"totals": found.totals.to_dicts(), "sizes": found.sizes.to_dicts()}


def _sizes(sizes: pl.DataFrame) -> str:
    """List the nodes by their idle cards, and sum up the cards that are partly in use."""
    whole, parts = sizes.filter(pl.col("size") >= 1), sizes.filter(pl.col("size") < 1)
    texts = [f"{_gpus(size)} on {counted(count, 'node')}" for size, count in whole["size", "count"].rows()]
    if len(texts) > _MOST_SIZES:
        texts[_MOST_SIZES:] = [f"fewer on {counted(int(whole['count'][_MOST_SIZES:].sum()), 'node')}"]
    if len(parts):
        texts.append(
            f"up to {_gpus(parts['size'][0])} on {counted(int(parts['count'].sum()), 'card')} in use"
        )
    return ", ".join(texts)


def _gpus(amount: float) -> str:
    return f"{amount:,.3f}".rstrip("0").rstrip(".")
