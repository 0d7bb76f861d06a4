"""Load a cluster from files, objects and tables."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from vsched.cluster.cluster import Cluster, pack_cluster
from vsched.cluster.missing_kinds import note_unread
from vsched.controlplane.disruption import reconcile_budgets
from vsched.controlplane.node_lifecycle import reconcile_nodes
from vsched.controlplane.workloads import expand_workloads
from vsched.errors import InputError
from vsched.io.reader import Reader, encode_objects
from vsched.io.sources import Source, read_sources
from vsched.objects.findings import Findings, InputErrors
from vsched.objects.store import Store
from vsched_kernels.gc_pause import collector_paused


class Frame(Protocol):
    """A Polars, Arrow or pandas table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Path = str | os.PathLike[str]
ClusterSource = Path | Frame | Mapping[str, Any] | Iterable[Mapping[str, Any]] | Sequence[Path]


def load(
    *sources: ClusterSource,
    nodes: Path | Frame | None = None,
    pods: Path | Frame | None = None,
    namespace: str = "default",
    strict: bool = False,
) -> Cluster:
    """Read a cluster from files, folders, "-" for standard input, tables, dicts, or lists of paths or dicts.

    `nodes` and `pods` are for tables whose columns do not show which they hold, and are read last. An object
    in a later source replaces one of the same name in an earlier. `namespace` is for those that name none.
    Workloads add the pods that they lack.

    Raises InputError, with a line for each fault. What is passed over gives an InputWarning; so does a
    misspelt field, unless `strict` makes it an error.
    """
    started, findings = time.perf_counter(), Findings(strict)
    with collector_paused():
        tables = [(kind, given) for kind, given in (("Node", nodes), ("Pod", pods)) if given is not None]
        store = _read_store([*((None, given) for given in _unlisted(sources)), *tables], namespace, findings)
        cluster = _settle(store, findings)
    return dataclasses.replace(cluster, load_seconds=time.perf_counter() - started)


def snapshot(sources: Iterable[ClusterSource], namespace: str, strict: bool) -> tuple[bytes, Cluster]:
    """The sources as a Parquet snapshot. They are loaded too, so that their faults show now."""
    from vsched.io.snapshot.writing import encode_snapshot

    findings = Findings(strict)
    with collector_paused():
        store = _read_store([(None, given) for given in sources], namespace, findings)
        return encode_snapshot(store), _settle(store, findings)


def _unlisted(sources: Iterable[ClusterSource]) -> Iterator[ClusterSource]:
    """A list of paths stands for each of them."""
    for given in sources:
        if (
            isinstance(given, list | tuple)
            and given
            and all(isinstance(each, str | os.PathLike) for each in given)
        ):
            yield from given
        else:
            yield given


def _read_store(
    sources: Iterable[tuple[str | None, ClusterSource]], namespace: str, findings: Findings
) -> Store:
    """The objects as they are written. Each source comes with the kind of its rows, if that is known."""
    store = Store()
    reader = Reader(store, namespace, findings)
    for number, (kind, given) in enumerate(sources, 1):
        name = f"{kind.lower()}s" if kind else f"source {number}"
        with _noting(findings):
            if isinstance(given, str | os.PathLike):
                for source in read_sources(given):
                    with _noting(findings):
                        _read(source, kind, reader)
            elif hasattr(given, "__arrow_c_stream__"):
                from vsched.io.tables import read_frame

                read_frame(name, given, kind, reader)
            elif isinstance(given, Iterable):
                reader.read(encode_objects(name, [given] if isinstance(given, Mapping) else given))
            else:
                raise InputError(f"{name}: cannot read a {type(given).__name__}")
    return store


def _settle(store: Store, findings: Findings) -> Cluster:
    """Do what the controllers would, and pack the result. This uses up the store."""
    note_unread(store)
    reconcile_nodes(store)
    expand_workloads(store, findings)
    reconcile_budgets(store)
    return pack_cluster(store, findings)


def _read(source: Source, kind: str | None, reader: Reader) -> None:
    if source.format == "json":
        reader.read(source)
    else:
        from vsched.io.tables import read_table

        read_table(source, kind, reader)


@contextlib.contextmanager
def _noting(findings: Findings) -> Iterator[None]:
    """A source that cannot be read does not hide the faults of the next."""
    try:
        yield
    except InputErrors:
        raise
    except InputError as error:
        findings.error(str(error))
