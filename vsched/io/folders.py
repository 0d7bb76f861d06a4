"""Read a folder in which manifests lie among other files, as in a must-gather or a support bundle.

A file that holds no Kubernetes object is passed over. One that looks like a manifest, or like a table of
nodes or pods, is read as if it had been named, so that damage to it is an error.
"""

import contextlib
import gzip
import os
import re
import zlib
from pathlib import Path

import msgspec
from msgspec import Raw

from vsched.errors import InputError
from vsched.io.decoders import plain
from vsched.io.documents import Run, documents, is_list
from vsched.io.reader import Reader
from vsched.io.sources import Source, as_source, folder_files, read_file
from vsched.objects.findings import listing, warn
from vsched.objects.kinds import KINDS
from vsched.objects.unmodelled import CONTAINERS

# An object has at least two of these keys, whose values start so. Chart.yaml and Helm's values may have one.
_SIGNS = {"apiVersion": b'"', "kind": b'"', "metadata": b"{", "spec": b"{"}
# The same keys in text that cannot be parsed: anywhere in quotes, or where YAML starts a key.
_WRITTEN_SIGN = re.compile(rb"""(?:["']|^[\s-]*|[{,]\s*)(apiVersion|kind|metadata|spec)["']?\s*:""", re.M)
_STARTS_AS_OBJECT = re.compile(rb"""[\s{\[-]*"?apiVersion"?\s*:\s*"?(?:[\w.]+/)?v1\b""")
_OWN_KIND = re.compile(rb"^(?:- |  )?kind: *(\w+)", re.M)  # of a document, or of an item of its list
_REDACTED = b"***HIDDEN***"  # support bundles put this in place of a value, and YAML reads it as an alias
_SAMPLE_BYTES = 1 << 20
# What a file or a folder of one kind is called, without punctuation: storage-classes.json, or pvcs/.
_KIND_BY_NAME = {
    name: model
    for model, kind in reversed(KINDS.items())  # so that batch/v1 has the name jobs
    for name in (kind.plural, model.lower(), f"{kind.short or kind.plural}s")
}


def read_folder(folder: str, kind: str | None, reader: Reader, with_tables: bool = True) -> None:
    """Read the files under a folder in sorted order. `kind` is that of its tables' rows, if known.

    Unless `with_tables`, a table of nodes or pods is an error.
    """
    files = folder_files(folder)
    passed_over = []
    with reader.one_warning_for(folder):
        for file in files:
            with reader.findings.collecting():
                if not _read_if_relevant(file, kind, reader, with_tables):
                    passed_over.append(os.path.relpath(file, folder))
    if len(passed_over) == len(files):
        raise InputError(f"{folder}: no file holds a Kubernetes object: {listing(passed_over, 3)}")
    if passed_over:
        count = len(passed_over)
        counted = "1 file that holds" if count == 1 else f"{count:,} files that hold"
        warn(f"{folder}: passed over {counted} no Kubernetes object: {listing(passed_over, 3)}")


def not_manifests(source: Source) -> InputError:
    """Return the error for a table where only manifests will do."""
    return InputError(f"{source.name}: expected manifests in YAML or JSON, not a table")


def _read_if_relevant(file: str, kind: str | None, reader: Reader, with_tables: bool) -> bool:
    """Read a file and return True, or return False if it is to be passed over."""
    try:
        source = as_source(file, read_file(file))
        runs = documents(source) if source.format == "json" else None
    except InputError:
        if _may_be_manifest(file):
            raise
        return False
    if runs is not None:
        if not any(map(_has_objects, runs)):
            return False
        reader.read(source, runs, _kind_by_path(source))
        return True
    return _read_if_table(source, kind, reader, with_tables)


def _kind_by_path(source: Source) -> str | None:
    """Guess the kind of a file's objects. Support bundles have arrays of them that do not say it.

    Objects that have containers may matter, so they get no kind, and give an error, unless the path tells.
    """
    path = Path(source.name)
    for name in (path.name.partition(".")[0], path.parent.name):
        if kind := _KIND_BY_NAME.get(re.sub("[-_]", "", name.lower())):
            return kind
    return None if CONTAINERS.search(source.data) else "without a kind"


def _read_if_table(source: Source, kind: str | None, reader: Reader, with_tables: bool) -> bool:
    from vsched.io.tables import holds_nodes_or_pods, read_table  # this imports Polars

    if not kind and not holds_nodes_or_pods(source, reader.mappings):
        return False
    if not with_tables:
        raise not_manifests(source)
    read_table(source, kind, reader)
    return True


def _has_objects(run: Run) -> bool:
    """Return whether a run is a Kubernetes list, which may be empty, or has an object in it."""
    return run.kind is not None or any(map(_is_object, run.items))


def _is_object(item: Raw) -> bool:
    """Return whether a JSON value is meant as a Kubernetes object, or is a list that has one."""
    with contextlib.suppress(msgspec.ValidationError, RecursionError):
        value = plain(dict[str, Raw] | list[Raw]).decode(item)
        if isinstance(value, list):
            return any(map(_is_object, value))
        signs = [key for key, start in _SIGNS.items() if bytes(memoryview(value.get(key, b""))[:1]) == start]
        if "items" in value:
            return "kind" in signs or "apiVersion" in signs or _is_object(value["items"])
        metadata = plain(dict[str, Raw]).decode(value["metadata"]) if "metadata" in signs else {}
        return len(signs) >= 2 or (
            "name" in metadata and ("status" in value or "resourceVersion" in metadata)
        )
    return False


def _may_be_manifest(file: str) -> bool:
    """Return whether a file that cannot be read or parsed may be a damaged manifest or table."""
    if file.lower().removesuffix(".gz").endswith(".parquet"):
        return True
    try:
        with gzip.open(file) if file.lower().endswith(".gz") else open(file, "rb") as stream:
            text = stream.read(_SAMPLE_BYTES)
    except (OSError, EOFError, zlib.error):
        return True
    if text.startswith(b"\x1f\x8b") or re.search(r"(?i)\b(nodes?|pods?)\.\w+(\.gz)?$", file):
        return True
    text = text.replace(b"\0", b"")  # which makes ASCII of UTF-16
    if re.search(r"(?i)\.[ct]sv(\.gz)?$", file):
        from vsched.io.tables import holds_nodes_or_pods  # this imports Polars

        return holds_nodes_or_pods(Source(file, text, "csv"))
    if _REDACTED in text and (kinds := {each.decode() for each in _OWN_KIND.findall(text)}):
        return any(each.removesuffix("List") in KINDS for each in kinds) or all(map(is_list, kinds))
    return len(set(_WRITTEN_SIGN.findall(text))) >= 2 or bool(_STARTS_AS_OBJECT.match(text))
