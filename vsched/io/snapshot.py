"""A store as one Parquet file: what scheduling reads of each object, with what pods share written once."""

import io
from datetime import datetime
from typing import Any

import msgspec
import polars as pl
from msgspec.structs import replace

from vsched.errors import InputError
from vsched.io.decoders import plain
from vsched.io.reader import Reader, note_replaced
from vsched.objects import podtable
from vsched.objects.meta import Object
from vsched.objects.owners import WORKLOADS
from vsched.objects.pod import Pod, PodSpec, Volume
from vsched.objects.podtable import KEY, SOME_NODE, PodTable
from vsched.objects.rules import read_rules
from vsched.objects.selectors import only_node
from vsched.objects.store import FILE_KINDS, ByKind, Store

FORMAT_VERSION = 1
METADATA_KEY = "vsched.snapshot"

# `object` is JSON. Of the pods of one template, only the first has it.
_SCHEMA = pl.Schema({"kind": pl.String(), **podtable.SCHEMA, "object": pl.String()})
_encode = msgspec.json.Encoder().encode


class _Metadata(msgspec.Struct, rename="camel"):
    format_version: int


def encode_snapshot(store: Store) -> bytes:
    """For a store as it was read, before workloads have added to it."""
    texts: dict[tuple[str, str], int] = {}

    def template(namespace: str, pod: Pod) -> int:
        return texts.setdefault((namespace, _text(_template(pod), Pod)), len(texts))

    listed = [
        (template(key[0], pod), *key, pod.metadata.uid, pod.spec.node_name or None, *_times(pod), position)
        for (key, pod), position in zip(store[Pod].items(), store.pod_positions, strict=True)
    ]
    parts = [pl.DataFrame(listed, schema=podtable.SCHEMA, orient="row")]
    for table in store.tables:
        firsts = table.firsts().select("template", "namespace").rows()
        numbers = {number: template(namespace, table.templates[number]) for number, namespace in firsts}
        parts.append(table.rows.with_columns(pl.col("template").replace(numbers)))
    pods = pl.concat(parts).sort("position")
    objects = pl.Series([text for _, text in texts], dtype=pl.String).gather(pods["template"])
    others = [
        {
            "kind": name,
            "namespace": key[0],
            "name": key[1],
            "position": store.workload_positions.get((kind.type, key)),
            "object": _text(store[kind.type][key], kind.type),
        }
        for name, kind, key in (
            *((kind.__name__, FILE_KINDS[kind.__name__], key) for kind, key in store.workload_positions),
            *(
                (name, kind, key)
                for name, kind in FILE_KINDS.items()
                for key in (store[kind.type] if kind.type is not Pod else ())
                if (kind.type, key) not in store.workload_positions
            ),
        )
        if key in store[kind.type]
    ]
    pods = pods.with_columns(
        kind=pl.lit("Pod"), object=pl.when(pl.col("template").is_first_distinct()).then(objects)
    )
    data = io.BytesIO()
    pl.concat([pl.DataFrame(others, schema=_SCHEMA), pods.select(_SCHEMA.names())]).write_parquet(
        data, metadata={METADATA_KEY: _encode(_Metadata(FORMAT_VERSION)).decode()}
    )
    return data.getvalue()


def _text(obj: Object, model: type[Object]) -> str:
    """Decoding again drops the fields that a wary decoder kept."""
    return _encode(plain(model).decode(_encode(obj))).decode()


def _template(pod: Pod) -> Pod:
    meta, spec = pod.metadata, pod.spec
    version = meta.resource_version and "1"
    # Each node's pod of a DaemonSet would be a template, for an affinity that says no more than its nodeName.
    if spec.node_name and meta.controller and meta.controller.kind == "DaemonSet":
        spec = replace(spec, affinity=_unpinned(spec))
    volumes = plain(tuple[Volume, ...]).decode(_encode(spec.volumes or ()))
    return Pod(
        metadata=replace(
            meta,
            name=None,
            generate_name=None,
            annotations=meta.annotations
            and replace(meta.annotations, mirror=meta.annotations.mirror and "true"),
            namespace=None,
            uid=None,
            resource_version=version,
            creation_timestamp=None,
        ),
        spec=replace(
            spec,
            node_name=spec.node_name and SOME_NODE,
            volumes=tuple(each for each in volumes if each != Volume(name=each.name)) or None,
        ),
        status=pod.status and replace(pod.status, start_time=None),
    )


def _unpinned(spec: PodSpec) -> msgspec.Raw:
    affinity = read_rules(spec).affinity
    nodes = affinity.node_affinity
    if nodes is None or nodes.required != only_node(spec.node_name or ""):
        return spec.affinity
    return msgspec.Raw(_encode(replace(affinity, node_affinity=replace(nodes, required=None))))


def _times(pod: Pod) -> list[int | None]:
    times: list[datetime | None] = [
        pod.metadata.creation_timestamp,
        pod.status.start_time if pod.status else None,
    ]
    return [None if time is None else int(time.timestamp()) for time in times]


def check_version(name: str, metadata: str) -> None:
    version = msgspec.json.decode(metadata, type=_Metadata).format_version
    if version > FORMAT_VERSION:
        raise InputError(
            f"{name}: the snapshot has format version {version}, and this vsched reads up to "
            f"{FORMAT_VERSION}; upgrade vsched, or convert the dump again"
        )


def read_snapshot(name: str, frame: pl.DataFrame, reader: Reader) -> None:
    store, before = reader.store, reader.store.pods_read
    try:
        if any(frame.schema.get(column) != kind for column, kind in _SCHEMA.items()):
            raise ValueError("its columns are not a snapshot's")
        if (
            frame.select(
                pl.any_horizontal(pl.col("kind", *KEY).is_null()) | pl.struct("kind", *KEY).is_duplicated()
            )
            .to_series()
            .any()
        ):
            raise ValueError("a name is missing or appears twice")
        others = frame.filter(pl.col("kind") != "Pod").select("kind", *KEY, "position", "object").rows()
        objects: ByKind = {}
        for kind, namespace, own, position, text in others:
            model = FILE_KINDS[kind].type
            objects.setdefault(model, {})[namespace, own] = plain(model).decode(text)
            if position is not None and model in WORKLOADS:
                store.workload_positions[model, (namespace, own)] = before + position
        table = _pods(name, frame.filter(kind="Pod"))
    except (ValueError, KeyError, TypeError, RecursionError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{name}: the snapshot is damaged: {error}") from None
    store.manifests.snapshots.append(name)
    note_replaced(name, store.merge(name, objects) + store.merge_table(table))


def _pods(name: str, rows: pl.DataFrame) -> PodTable:
    firsts = rows.filter(pl.col("object").is_not_null())
    templates: list[Any] = list(map(plain(Pod).decode, firsts["object"].to_list()))
    numbers = pl.int_range(len(firsts), eager=True)
    rows = rows.with_columns(
        pl.col("template").replace_strict(firsts["template"], numbers, return_dtype=pl.Int64)
    )
    placed = pl.Series([bool(pod.spec.node_name) for pod in templates], dtype=pl.Boolean)
    if (
        rows["template"].has_nulls()
        or rows["position"].has_nulls()
        or (
            (placed.gather(rows["template"]) != rows["node"].is_not_null())
            | (firsts["namespace"].gather(rows["template"]) != rows["namespace"])
        ).any()
    ):
        raise ValueError("a pod does not agree with its template")
    return PodTable(name, templates, rows.select(podtable.SCHEMA.names()))
