"""Write Kubernetes objects as one List, an item at a time, with keys sorted as kubectl sorts them."""

from collections.abc import Iterable
from typing import Any, BinaryIO

import msgspec

from vsched.io.yaml import dump_yaml
from vsched.objects.store import Provenance


def write_json_list(
    objects: Iterable[dict[str, Any]], stream: BinaryIO, provenance: Provenance | None = None
) -> None:
    """Write a List in JSON, with each object on a line of its own. `provenance` goes under the key vsched."""
    encoder = msgspec.json.Encoder(order="sorted")
    stream.write(b'{"apiVersion":"v1","items":[')
    for index, obj in enumerate(objects):
        stream.write((b",\n" if index else b"\n") + encoder.encode(obj))
    extra = b',"vsched":' + encoder.encode(provenance) if provenance else b""
    stream.write(b'\n],"kind":"List"%b}\n' % extra)


def write_yaml_list(objects: Iterable[dict[str, Any]], stream: BinaryIO) -> None:
    """Write a List in block-style YAML."""
    stream.write(b"apiVersion: v1\nitems:")
    empty = True
    for obj in objects:
        if empty:
            stream.write(b"\n")
            empty = False
        stream.write(dump_yaml([msgspec.to_builtins(obj, order="sorted")]))
    stream.write(b" []\nkind: List\n" if empty else b"kind: List\n")
