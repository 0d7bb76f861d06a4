"""Reads the objects that a question is about: pods to copy, or types of node."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from vsched.cluster.missing_kinds import note_unread
from vsched.controlplane.disabled_fields import drop_disabled_fields
from vsched.features import DEFAULT_FEATURES, Features
from vsched.io.folders import not_manifests, read_folder
from vsched.io.reader import Reader, encode_objects
from vsched.io.sources import read_sources
from vsched.objects.findings import Findings
from vsched.objects.store import Store
from vsched.validation.devices import check_devices

# A file or folder, an object, or a list of these.
_Source = str | os.PathLike[str] | Mapping[str, Any]
ManifestSources = _Source | Iterable[_Source]


def read_manifests(
    given: ManifestSources, name: str, namespace: str, strict: bool, features: Features = DEFAULT_FEATURES
) -> Store:
    """Read manifests into a new store, without the fields that the release has off.

    Errors call an object without a file `name`.
    """
    store = Store()
    findings = Findings(strict)
    reader = Reader(store, namespace, findings)
    listed = [given] if isinstance(given, str | os.PathLike | Mapping) else given
    for each in listed:
        if not isinstance(each, str | os.PathLike):
            reader.read(encode_objects(name, [each]))
            continue
        if each != "-" and os.path.isdir(each):
            read_folder(os.fspath(each), None, reader, with_tables=False)
            continue
        (source,) = read_sources(each)
        if source.format != "json":
            raise not_manifests(source)
        reader.read(source)
    drop_disabled_fields(store, features)
    check_devices(store, findings, features)
    findings.report()
    note_unread(store)
    return store
