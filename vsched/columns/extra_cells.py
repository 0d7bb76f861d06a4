"""Reads the extra columns of tables as text, and turns them into the annotations that a manifest can hold."""

import re

import polars as pl

from vsched.objects.podtable import as_text, plain_header

NodeTables = list[tuple[pl.Series, pl.Series | None]]  # as `Store.extra_node_columns`


def annotation_for(header: str) -> str:
    """Return the key of the annotation that stands for an extra column, once a row has become a manifest."""
    return f"vsched/column.{plain_header(header)}"


def cells_of(structs: pl.Series, key: str) -> pl.Series | None:
    """Return one of a table's extra columns as text, with null for an empty cell, or None if it has none."""
    headers = structs.struct.fields
    alike = (each for each in headers if plain_header(each) == plain_header(key))
    header = key if key in headers else next(alike, None)
    return None if header is None else as_text(structs.struct.field(header))


def annotations_of(structs: pl.Series) -> list[dict[str, str]]:
    """Return each row's extra cells as annotations, without the columns whose headers make no valid key."""
    columns = {
        annotation_for(each.name): as_text(each)
        for each in structs.struct.unnest()
        if re.fullmatch("[a-z0-9]{1,56}", plain_header(each.name))
    }
    rows = pl.DataFrame(columns).to_dicts() if columns else [{}] * len(structs)
    return [{key: cell for key, cell in row.items() if cell} for row in rows]


def node_annotations(tables: NodeTables) -> dict[str, dict[str, str]]:
    """Return `annotations_of` each node that was a row, by name. A later table's row replaces an earlier."""
    found: dict[str, dict[str, str]] = {}
    for names, structs in tables:
        found |= zip(names, [{}] * len(names) if structs is None else annotations_of(structs), strict=True)
    return found
