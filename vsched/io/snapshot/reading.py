"""Read a snapshot into a store."""

import contextlib
import functools
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import msgspec
import polars as pl
from msgspec.structs import force_setattr

from vsched.errors import InputError
from vsched.io.decoders import plain
from vsched.io.reader import Reader
from vsched.io.snapshot.format import EXTRA_PREFIX, IMAGE, MANIFEST, MODELS_VERSION, SCHEMA, FileMetadata
from vsched.io.snapshot.writing import pod_template
from vsched.io.sources import Source
from vsched.objects import podtable
from vsched.objects.kinds import CUSTOM_JOBS, KINDS
from vsched.objects.manifests import Texts
from vsched.objects.meta import Object
from vsched.objects.node import Image, Node
from vsched.objects.owners import WORKLOADS
from vsched.objects.pod import Pod
from vsched.objects.podtable import KEY, PodTable
from vsched.objects.store import ByKind, Key
from vsched.objects.times import NEVER

# What reading may raise when a file has a snapshot's metadata but not its content.
_DAMAGE = (ValueError, LookupError, TypeError, RecursionError, pl.exceptions.PolarsError)


def read_snapshot(source: Source, frame: pl.DataFrame, metadata: FileMetadata, reader: Reader) -> None:
    """Add a snapshot's objects to the reader's store.

    `frame` is the source without its manifests, which stay compressed until they are asked for.
    """
    store = reader.store
    try:
        _check(frame)
        if metadata.models_version < MODELS_VERSION:
            frame = _with_current_objects(source, frame)
        others = frame.filter(~pl.col("kind").is_in(["Pod", IMAGE]))
        objects: ByKind = {}
        for (kind,), rows in others.partition_by("kind", as_dict=True).items():
            model = KINDS[kind].type
            found = list(map(plain(model).decode, rows["object"].to_list()))
            objects[model] = dict(zip(rows.select(KEY).rows(), found, strict=True))
            if model is Node:
                _add_images(found, rows["images"], frame.filter(kind=IMAGE))
                if (extra := _extra_cells(rows)) is not None or store.extra_node_columns:
                    store.extra_node_columns.append((rows["name"], extra))
        workloads = others.filter(
            pl.col("kind").is_in([each.__name__ for each in (*WORKLOADS, *CUSTOM_JOBS)])
        )
        positions = {
            (KINDS[kind].type, (namespace, name)): store.pods_read + position
            for kind, namespace, name, position in workloads.select("kind", *KEY, "position").rows()
        }
        table = _pods(source.name, frame.filter(kind="Pod"))
    except _DAMAGE as error:
        raise _damaged(source, error) from None
    store.workload_positions |= positions
    models: list[type[Object]] = [Pod, *objects]
    texts: dict[type[Object], Texts] = {
        model: functools.partial(_manifests, source, model.__name__) for model in models
    }
    reader.merge(source.name, objects, texts, table, [metadata.provenance])


def _with_current_objects(source: Source, frame: pl.DataFrame) -> pl.DataFrame:
    """Return an older snapshot's frame with its objects decoded again, so that they have today's fields."""
    wanted = pl.col("object").is_not_null() & ~pl.col("kind").is_in(["Node", IMAGE])
    rows = pl.scan_parquet(source.data).with_row_index().filter(wanted & pl.col(MANIFEST).is_not_null())
    texts = frame["object"].to_list()
    for index, kind, manifest in rows.select("index", "kind", MANIFEST).collect().rows():
        # A manifest that needs the reader's cleaning, such as of a null label, keeps its old object.
        with contextlib.suppress(msgspec.ValidationError):
            obj = plain(KINDS[kind].type).decode(manifest)
            texts[index] = msgspec.json.encode(pod_template(obj) if kind == "Pod" else obj).decode()
    return frame.with_columns(object=pl.Series(texts, dtype=pl.String))


def _check(frame: pl.DataFrame) -> None:
    """Raise ValueError unless a frame has a snapshot's columns and a distinct name in each row."""
    optional = {column: kind for column, kind in podtable.TRACE.items() if column in frame}
    if any(frame.schema.get(column) != kind for column, kind in (SCHEMA | optional).items()):
        raise ValueError("its columns are not a snapshot's")
    for column, least in (("members", 1), ("micros", 0), ("duration", 0), *zip(podtable.TOTALS, repeat(0))):
        most = NEVER if column == "duration" else podtable.MOST_MEMBERS
        if column in frame and not frame[column].is_between(least, most).all():
            raise ValueError(f"a pod's {column} is out of range")
    keys = frame.select("kind", *KEY)
    # Comparing hashes is several times quicker than comparing names.
    repeated = keys.hash_rows().n_unique() < len(keys) and keys.is_duplicated().any()
    if repeated or any(each.has_nulls() for each in keys):
        raise ValueError("a name is missing or appears twice")


def _add_images(nodes: list[Node], numbers: pl.Series, rows: pl.DataFrame) -> None:
    """Give each node its images. `numbers` has a list for each node, of indices into `rows`."""
    images = list(map(plain(Image).decode, rows["object"].to_list()))
    for node, own in zip(nodes, numbers.to_list(), strict=True):
        if own and node.status:
            force_setattr(node.status, "images", tuple(map(images.__getitem__, own)))


def _pods(name: str, rows: pl.DataFrame) -> PodTable:
    """Return the pods' rows as a table, with their templates decoded and numbered from 0."""
    firsts = rows.filter(pl.col("object").is_not_null())
    templates: list[Any] = list(map(plain(Pod).decode, firsts["object"].to_list()))
    numbers = pl.int_range(len(firsts), eager=True)
    rows = rows.with_columns(
        pl.col("template").replace_strict(firsts["template"], numbers, return_dtype=pl.Int64)
    )
    placed = pl.Series([bool(pod.spec.node_name) for pod in templates], dtype=pl.Boolean)
    template = rows["template"]
    if (
        template.has_nulls()
        or rows["position"].has_nulls()
        or (placed.gather(template) != rows["node"].is_not_null()).any()
        or (firsts["namespace"].gather(template) != rows["namespace"]).any()
    ):
        raise ValueError("a pod does not agree with its template")
    extra = _extra_cells(rows)
    rows = rows.select(*podtable.SCHEMA, *(each for each in podtable.TRACE if each in rows))
    return PodTable(name, templates, rows if extra is None else rows.with_columns(extra))


def _extra_cells(rows: pl.DataFrame) -> pl.Series | None:
    """Return a struct of each row's extra columns, or None if the snapshot has none."""
    columns = [
        each.alias(each.name.removeprefix(EXTRA_PREFIX))
        for each in rows
        if each.name.startswith(EXTRA_PREFIX)
    ]
    return pl.DataFrame(columns).to_struct(podtable.EXTRA) if columns else None


def _manifests(source: Source, kind: str) -> Iterator[tuple[Key, bytes | None]]:
    """Read the whole objects of one kind from a snapshot."""
    try:
        rows = (
            pl.scan_parquet(source.data)
            .filter(kind=kind)
            .select(*KEY, pl.col(MANIFEST).cast(pl.Binary))
            .collect()
        )
    except _DAMAGE as error:
        raise _damaged(source, error) from None
    return (((namespace, name), text) for namespace, name, text in rows.iter_rows())


def _damaged(source: Source, error: Exception) -> InputError:
    return InputError(f"{source.name}: the snapshot is damaged: {error}")
