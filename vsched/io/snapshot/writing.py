"""Write a store as a snapshot."""

import io
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
import polars as pl
from msgspec.structs import replace

from vsched.io.decoders import plain
from vsched.io.snapshot.format import (
    EXTRA_PREFIX,
    FORMAT_VERSION,
    IMAGE,
    MANIFEST,
    METADATA_KEY,
    MODELS_VERSION,
    SCHEMA,
    FileMetadata,
)
from vsched.objects import podtable
from vsched.objects.kinds import KINDS
from vsched.objects.manifests import Manifests
from vsched.objects.meta import Object
from vsched.objects.node import Image, Node
from vsched.objects.pod import Pod, PodSpec, Volume
from vsched.objects.podtable import KEY, SOME_NODE, as_text, plain_header
from vsched.objects.rules import read_rules
from vsched.objects.selectors import only_node
from vsched.objects.store import Store

_CHUNK = 4096  # rows
_encode = msgspec.json.Encoder().encode


def encode_snapshot(store: Store) -> bytes:
    """Return a store as the bytes of a Parquet file. Call this before workloads add their pods to it."""
    others = _with_extra_node_columns(pl.DataFrame(list(_others(store)), schema=SCHEMA), store)
    frame = pl.concat([others, _pods(store)], how="diagonal")
    # The manifests are copied a chunk at a time, so that Python never holds the dump twice.
    whole = [_manifests(store.manifests, chunk) for chunk in frame.iter_slices(_CHUNK)]
    metadata = FileMetadata(FORMAT_VERSION, MODELS_VERSION, store.provenance)
    data = io.BytesIO()
    frame.with_columns(pl.concat([pl.Series(MANIFEST, dtype=pl.String), *whole])).write_parquet(
        data, statistics=False, metadata={METADATA_KEY: _encode(metadata).decode()}
    )
    return data.getvalue()


def _others(store: Store) -> Iterator[dict[str, Any]]:
    """Yield a row for each object that is not a pod, and then one for each distinct image.

    Workloads come first, in the order in which they make their pods.
    """
    images: dict[Image, int] = {}
    every = ((kind.type, key) for kind in KINDS.values() if kind.type is not Pod for key in store[kind.type])
    for model, key in dict.fromkeys([*store.workload_positions, *every]):
        obj = store[model].get(key)
        if obj is None:
            continue
        numbers = None
        if isinstance(obj, Node) and obj.status and obj.status.images:
            numbers = [images.setdefault(image, len(images)) for image in obj.status.images]
            obj = replace(obj, status=replace(obj.status, images=None))
        yield {
            "kind": model.__name__,
            "namespace": key[0],
            "name": key[1],
            "position": store.workload_positions.get((model, key)),
            "object": _text(obj, model),
            "images": numbers,
        }
    for image, number in images.items():
        yield {"kind": IMAGE, "namespace": "", "name": str(number), "object": _encode(image).decode()}


def _extra_columns(structs: pl.Series | None) -> list[pl.Series]:
    """Return a table's extra columns as a snapshot has them."""
    columns = () if structs is None else structs.struct.unnest()
    by_header = {plain_header(each.name): as_text(each) for each in columns}
    return [cells.alias(EXTRA_PREFIX + header) for header, cells in by_header.items()]


def _with_extra_node_columns(frame: pl.DataFrame, store: Store) -> pl.DataFrame:
    """Return the rows of objects with the extra columns of the nodes that came from tables."""
    tables = [pl.DataFrame([names, *_extra_columns(structs)]) for names, structs in store.extra_node_columns]
    if not tables:
        return frame
    cells = pl.concat(tables, how="diagonal").unique("name", keep="last").with_columns(kind=pl.lit("Node"))
    return frame.join(cells, ["kind", "name"], "left", maintain_order="left")


def _pods(store: Store) -> pl.DataFrame:
    """Return a row for each pod, in input order. The first row of each template has the template's JSON."""
    texts: dict[tuple[str, str], int] = {}  # each template's number, by its namespace and its JSON

    def template(namespace: str, pod: Pod) -> int:
        return texts.setdefault((namespace, _text(pod_template(pod), Pod)), len(texts))

    listed = [
        (template(key[0], pod), *key, pod.metadata.uid, pod.spec.node_name or None, *_times(pod), position)
        for (key, pod), position in zip(store[Pod].items(), store.pod_positions, strict=True)
    ]
    parts = [pl.DataFrame(listed, schema=podtable.SCHEMA, orient="row")]
    for table in store.tables:
        firsts = table.firsts().select("template", "namespace").rows()
        numbers = {number: template(namespace, table.templates[number]) for number, namespace in firsts}
        rows = table.rows.select(*podtable.SCHEMA, *table.trace_columns())
        rows = rows.with_columns(_extra_columns(table.rows.get_column(podtable.EXTRA, default=None)))
        parts.append(rows.with_columns(pl.col("template").replace(numbers)))
    pods = pl.concat(parts, how="diagonal").sort("position")
    objects = pl.Series([text for _, text in texts], dtype=pl.String).gather(pods["template"])
    return pods.with_columns(
        kind=pl.lit("Pod"), object=pl.when(pl.col("template").is_first_distinct()).then(objects)
    )


def _manifests(manifests: Manifests, rows: pl.DataFrame) -> pl.Series:
    """Return the whole object of each row, as compact JSON."""
    texts = (
        manifests.text(kind, (namespace, name)) for kind, namespace, name in rows.select("kind", *KEY).rows()
    )
    compact = [text and msgspec.json.format(text, indent=-1) for text in texts]
    return pl.Series(MANIFEST, compact, dtype=pl.Binary).cast(pl.String)


def _text(obj: Object, model: type[Object]) -> str:
    """Return an object's JSON. Decoding it again drops the fields that the reader's decoders learned."""
    return _encode(plain(model).decode(_encode(obj))).decode()


def pod_template(pod: Pod) -> Pod:
    """Return a pod without what is its own, such as its name and node, so that replicas become equal."""
    meta, spec = pod.metadata, pod.spec
    # Of these two, only the presence matters.
    version = meta.resource_version and "1"
    annotations = meta.annotations and replace(meta.annotations, mirror=meta.annotations.mirror and "true")
    # A DaemonSet pod's affinity names its own node, so each such pod would need a template of its own.
    if spec.node_name and meta.controller and meta.controller.kind == "DaemonSet":
        spec = replace(spec, affinity=_unpinned(spec))
    volumes = plain(tuple[Volume, ...]).decode(_encode(spec.volumes or ()))
    # A volume of which only the name was read, such as a ConfigMap, bears on nothing.
    volumes = tuple(each for each in volumes if each != Volume(name=each.name))
    return Pod(
        metadata=replace(
            meta,
            name=None,
            generate_name=None,
            annotations=annotations,
            namespace=None,
            uid=None,
            resource_version=version,
            creation_timestamp=None,
        ),
        spec=replace(
            spec,
            node_name=spec.node_name and SOME_NODE,
            volumes=volumes or None,
        ),
        status=pod.status and replace(pod.status, start_time=None),
    )


def _unpinned(spec: PodSpec) -> msgspec.Raw:
    """Return a placed pod's affinity without the required term that only names the pod's node."""
    affinity = read_rules(spec).affinity
    nodes = affinity.node_affinity
    if nodes is None or nodes.required != only_node(spec.node_name or ""):
        return spec.affinity
    return msgspec.Raw(_encode(replace(affinity, node_affinity=replace(nodes, required=None))))


def _times(pod: Pod) -> list[int | None]:
    """Return when a pod was created and when it started, in seconds since 1970."""
    times: list[datetime | None] = [
        pod.metadata.creation_timestamp,
        pod.status.start_time if pod.status else None,
    ]
    return [None if time is None else int(time.timestamp()) for time in times]
