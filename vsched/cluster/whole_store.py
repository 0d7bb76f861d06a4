"""Packs all nodes and pods of a store, and goes on past invalid objects so that each is reported."""

import functools
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from vsched.cluster.packer import OnInvalid, Packer
from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.features import Features
from vsched.objects.findings import Findings
from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.pod import Pod
from vsched.objects.store import ObjectError, Store
from vsched.validation import names as syntax
from vsched.validation.fields import Inspection

Ids = NDArray[np.int32]


class PackedStore(NamedTuple):
    """A packer, and the rows that it has made of a store's nodes and pods."""

    packer: Packer
    nodes: Ids  # in the order of their names
    pods: Ids  # in the order of the input
    workload_pods: Ids  # those of the pods that workloads would create


def pack_store(store: Store, findings: Findings, features: Features) -> PackedStore:
    """Pack a whole store. Each invalid object is an error in `findings`, and leaves the rows incomplete."""
    report = functools.partial(_report_invalid, store, findings)
    packer = _new_packer(store, features, report)
    nodes = np.array(packer.nodes(store[Node], report), np.int32)
    packer.catalog.extra_columns.nodes = store.extra_node_columns
    object_pods = packer.pods_without_jobs(store[Pod], report)
    # Checking the catalog is quick. Checking pod by pod is slow, but can say which one is at fault.
    if store[Pod] and not (object_pods and _is_well_formed(packer.catalog)):
        syntax.check_syntax(Pod, store[Pod], functools.partial(store.locate, Pod), findings)
    if not store.tables and not store.made:
        return PackedStore(packer, nodes, np.array(object_pods, np.int32), np.zeros(0, np.int32))
    return PackedStore(packer, nodes, *_add_workloads_and_tables(packer, object_pods, report))


def _new_packer(store: Store, features: Features, report: OnInvalid) -> Packer:
    """Make a packer, which packs volumes and capacities. Report and drop any invalid one, and try again."""
    while True:
        try:
            return Packer(store, features)
        except ObjectError as error:
            kind, key = error.subject
            report(error, store[kind].pop(key))


def _add_workloads_and_tables(packer: Packer, object_pods: list[int], report: OnInvalid) -> tuple[Ids, Ids]:
    """Pack the pods of workloads and of tables, given the rows of those that were read as objects.

    Return the rows of all three in the order of the input, and those of the workloads alone.
    """
    store, catalog = packer.store, packer.catalog
    pack = functools.partial(packer.pods_without_jobs, on_invalid=report)
    # These two run side by side. The workloads are first, so each sorts before the pod with its position.
    workload_pods = np.array(pack(dict(chain.from_iterable(map(dict.items, store.made.values())))), np.int32)
    made_at = np.array([store.workload_positions[workload] for workload in store.made], np.int64)
    rows = [workload_pods]
    positions = [np.repeat(made_at, list(map(len, store.made.values())))[: len(workload_pods)]]

    position_by_key = dict(zip(store[Pod], store.pod_positions, strict=False))
    object_positions = [
        position_by_key[catalog.pod_namespaces[row], catalog.pod_names[row]] for row in object_pods
    ]
    rows.append(np.array(object_pods, np.int32))
    positions.append(np.array(object_positions, np.int64))

    for table in store.tables:
        from vsched.cluster.pod_tables import pack_table, with_own_templates  # this imports Polars

        table_rows, table_positions = pack_table(catalog, with_own_templates(table, store), pack)
        rows.append(table_rows)
        positions.append(table_positions)
    order = np.argsort(np.concatenate(positions), kind="stable")
    return np.concatenate(rows)[order], workload_pods


def _report_invalid(store: Store, findings: Findings, error: ObjectError, obj: Object | None) -> None:
    """Record every fault of an invalid object. The packer stops at the first, so an inspection finds them."""
    kind, key = error.subject
    problems = Inspection(msgspec.json.decode(msgspec.json.encode(obj)), kind).errors if obj else []
    subject = store.locate(kind, key)
    for problem in problems:
        findings.error(f"{subject}: {problem}")
    if not problems:
        findings.error(str(error))


def _is_well_formed(catalog: Catalog) -> bool:
    """Return whether all pod names, namespaces and labels that have been packed have valid syntax."""
    labels = [each for each in catalog.tags.known(Space.LABEL) if isinstance(each, tuple)]
    return (
        syntax.NAME.allows(catalog.pod_names)
        and syntax.NAMESPACE.allows(catalog.tags.known(Space.NAMESPACE))
        and syntax.LABEL_KEY.allows({key for key, _ in labels})
        and syntax.LABEL_VALUE.allows([value for _, value in labels])
    )
