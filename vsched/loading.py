"""Load a cluster from files, objects and tables, or from its API server."""

import dataclasses
import os
import pathlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from vsched.cluster.cluster import Cluster
from vsched.cluster.reconciling import reconcile_and_pack
from vsched.controlplane.optional_plugins import enabled_plugins
from vsched.controlplane.releases import keep_live_fields
from vsched.errors import InputError
from vsched.features import features_of
from vsched.io.folders import read_folder
from vsched.io.reader import Reader, encode_objects
from vsched.io.sources import Source, read_sources
from vsched.objects.findings import Findings
from vsched.objects.store import Store
from vsched_kernels.gc_pause import collector_paused


class Frame(Protocol):
    """A Polars, Arrow or pandas table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Path = str | os.PathLike[str]
ClusterSource = Path | Frame | Mapping[str, Any] | Iterable[Mapping[str, Any]] | Sequence[Path]
Columns = str | Mapping[str, str]


def load(
    *sources: ClusterSource,
    nodes: Path | Frame | None = None,
    pods: Path | Frame | None = None,
    namespace: str | None = "default",
    strict: bool = False,
    admission_plugins: str | Iterable[str] = (),
    kubernetes_version: str | None = None,
    live: bool = False,
    kubeconfig: Path | None = None,
    context: str | None = None,
    queued: bool = False,
    plugin_columns: Sequence[str] = (),
    for_replay: bool = False,
    columns: Columns | Sequence[Columns] = (),
) -> Cluster:
    """Read a cluster from files, folders, "-" for standard input, tables, dicts, or lists of paths or dicts.

    `nodes` and `pods` are for tables whose columns do not show which they hold, and are read last. An object
    in a later source replaces one of the same name in an earlier. `namespace` is for those that name none.
    Workloads add the pods that they lack. `admission_plugins` names those that the API server has on beside
    its defaults, as its flag --enable-admission-plugins does.

    Decisions follow the `kubernetes_version`, such as "1.33". By default that is the API server's if a
    snapshot records it, or else the newest kubelet's, or else 1.34.

    With `live`, the cluster of kubectl's current context is read first, as `vsched snapshot` reads it.
    `kubeconfig` and `context` choose another, and imply `live`. A `namespace` of None is the context's.

    With `queued`, the jobs that wait for Kueue to admit them are held against its quotas, and those that
    get quota add their pods, each job as a gang. A cluster that is loaded `for_replay` has the pods of all
    such jobs, and of all that lack a ResourceQuota, so only `replay` holds it to its quotas. That takes any
    other cluster too, but may have to pack it again.

    `columns` maps a trace's own headers and units to vsched's, as in "name=job_id,created=submit_time:min"
    or a dict of the same. It applies to each table that has all those headers. A list gives several.

    A table's extra columns are kept for plugins. A warning names them, except the `plugin_columns`.

    Raises InputError, with a line for each fault. What is passed over gives an InputWarning; so does a
    misspelt field, unless `strict` makes it an error.
    """
    started = time.perf_counter()
    enabled = enabled_plugins(admission_plugins)
    features = None if kubernetes_version is None else features_of(kubernetes_version)
    findings = Findings(strict)
    with collector_paused():
        without_kind = [(None, given) for given in _flatten_path_lists(sources)]
        tables = [(kind, given) for kind, given in (("Node", nodes), ("Pod", pods)) if given is not None]
        from_server, context_namespace = _read_live(live, kubeconfig, context)
        namespace = context_namespace if namespace is None else namespace
        every = [*from_server, *without_kind, *tables]
        store = _read_store(every, namespace, findings, plugin_columns, columns)
        store.admission_plugins |= enabled
        cluster = reconcile_and_pack(store, findings, features, queued, defer_quotas=for_replay)
    return dataclasses.replace(cluster, namespace=namespace, load_seconds=time.perf_counter() - started)


def snapshot(
    sources: Iterable[ClusterSource],
    namespace: str | None,
    strict: bool,
    *,
    live: bool = False,
    kubeconfig: Path | None = None,
    context: str | None = None,
    kubernetes_version: str | None = None,
    columns: Sequence[Columns] = (),
) -> tuple[bytes, Cluster]:
    """Return the sources as a Parquet snapshot, and as a cluster. Loading shows their faults at once."""
    from vsched.io.snapshot.writing import encode_snapshot

    features = None if kubernetes_version is None else features_of(kubernetes_version)
    findings = Findings(strict)
    with collector_paused():
        from_server, context_namespace = _read_live(live, kubeconfig, context)
        namespace = context_namespace if namespace is None else namespace
        every = [*from_server, *((None, given) for given in sources)]
        store = _read_store(every, namespace, findings, columns=columns)
        return encode_snapshot(store), reconcile_and_pack(store, findings, features)


def _read_live(
    live: bool, kubeconfig: Path | None, context: str | None
) -> tuple[list[tuple[None, Source]], str]:
    """Read the cluster if any of these asks for that. Return a list of its source, and its namespace."""
    if not live and kubeconfig is None and context is None:
        return [], "default"
    from vsched.live.reading import read_cluster  # this imports the HTTP client

    source, namespace = read_cluster(None if kubeconfig is None else pathlib.Path(kubeconfig), context)
    return [(None, source)], namespace


def _flatten_path_lists(sources: Iterable[ClusterSource]) -> Iterator[ClusterSource]:
    """Yield each source, with a list of paths replaced by the paths in it."""
    for given in sources:
        if isinstance(given, list | tuple) and given and all(map(_is_path, given)):
            yield from given
        else:
            yield given


def _is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def _read_store(
    sources: Iterable[tuple[str | None, ClusterSource | Source]],
    namespace: str,
    findings: Findings,
    plugin_columns: Sequence[str] = (),
    columns: Columns | Sequence[Columns] = (),
) -> Store:
    """Read the objects as they are written. Each source comes with the kind of its rows, if that is known."""
    store = Store()
    reader = Reader(store, namespace, findings, plugin_columns)
    if columns:
        from vsched.io.tables.mapping import ColumnMapping  # this imports Polars

        reader.mappings += map(ColumnMapping, [columns] if isinstance(columns, str | Mapping) else columns)
    for number, (kind, given) in enumerate(sources, 1):
        name = f"{kind.lower()}s" if kind else f"source {number}"
        with findings.collecting():
            if isinstance(given, Source):
                reader.read(given)
            elif isinstance(given, str | os.PathLike):
                _read_path(os.fspath(given), kind, reader)
            elif hasattr(given, "__arrow_c_stream__"):
                from vsched.io.tables import read_frame

                read_frame(name, given, kind, reader)
            elif isinstance(given, Iterable):
                reader.read(encode_objects(name, [given] if isinstance(given, Mapping) else given))
            else:
                raise InputError(f"{name}: cannot read a {type(given).__name__}")
    for mapping in reader.mappings:
        with findings.collecting():
            mapping.check_used()
    if reader.swf_sizes and not findings.errors:
        from vsched.io.tables.swf import add_pool

        add_pool(reader)
    keep_live_fields(store)
    return store


def _read_path(path: str, kind: str | None, reader: Reader) -> None:
    """Read a folder, or one file's objects, or its rows if it is a table."""
    if path != "-" and os.path.isdir(path):
        read_folder(path, kind, reader)
        return
    (source,) = read_sources(path)
    if source.format == "json":
        reader.read(source)
    else:
        from vsched.io.tables import read_table

        read_table(source, kind, reader)
