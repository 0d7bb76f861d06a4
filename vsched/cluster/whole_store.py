"""Packs all of a store, and goes on past invalid objects so that each is reported."""

import functools

import msgspec
import numpy as np
from numpy.typing import NDArray

from vsched.cluster.packer import Packer
from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.features import Features
from vsched.objects.findings import Findings
from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.pod import Pod
from vsched.objects.store import Key, ObjectError, Store
from vsched.validation import names as syntax
from vsched.validation.fields import Inspection


class Packing:
    def __init__(self, store: Store, findings: Findings, features: Features) -> None:
        self._store, self._findings = store, findings
        while True:
            try:
                self.packer = Packer(store, features)
                return
            except ObjectError as error:
                kind, key = error.subject
                self._note(error, store[kind].pop(key))

    def nodes(self) -> NDArray[np.int32]:
        return np.array(self.packer.nodes(self._store[Node], self._note), np.int32)

    def pods(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """All rows in input order, and those that workloads made."""
        store, catalog = self._store, self.packer.catalog
        listed = self._pods(store[Pod])
        if store[Pod] and not (listed and _well_formed(catalog)):
            syntax.check_syntax(Pod, store[Pod], functools.partial(store.locate, Pod), self._findings)
        if not store.tables and not store.made:
            return np.array(listed, np.int32), np.zeros(0, np.int32)
        # A workload comes before the pod that has its position.
        made = [np.array(self._pods(pods), np.int32) for pods in store.made.values()]
        parts = [
            (rows, np.full(len(rows), store.workload_positions[each]))
            for each, rows in zip(store.made, made, strict=True)
        ]
        position = dict(zip(store[Pod], store.pod_positions, strict=False))
        positions = [position[catalog.pod_namespaces[row], catalog.pod_names[row]] for row in listed]
        parts.append((np.array(listed, np.int32), np.array(positions, np.int64)))
        if store.tables:
            from vsched.cluster.pod_tables import pack_table, with_own_templates

            parts += [
                pack_table(catalog, with_own_templates(table, store), self._pods) for table in store.tables
            ]
        rows, order = map(np.concatenate, zip(*parts, strict=True))
        return rows[np.argsort(order, kind="stable")], np.concatenate([np.zeros(0, np.int32), *made])

    def _pods(self, pods: dict[Key, Pod]) -> list[int]:
        return self.packer.pods(pods, self._note)

    def _note(self, error: ObjectError, obj: Object | None) -> None:
        """Packing stops at an object's first fault, and an inspection finds the others."""
        kind, key = error.subject
        problems = Inspection(msgspec.json.decode(msgspec.json.encode(obj)), kind).errors if obj else []
        subject = self._store.locate(kind, key)
        for text in [f"{subject}: {problem}" for problem in problems] or [str(error)]:
            self._findings.error(text)


def _well_formed(catalog: Catalog) -> bool:
    """Whether all that is packed has good syntax. The catalog has each namespace and label only once."""
    labels = [each for each in catalog.tags.known(Space.LABEL) if isinstance(each, tuple)]
    return (
        syntax.NAME.allows(catalog.pod_names)
        and syntax.NAMESPACE.allows(catalog.tags.known(Space.NAMESPACE))
        and syntax.LABEL_KEY.allows({key for key, _ in labels})
        and syntax.LABEL_VALUE.allows([value for _, value in labels])
    )
