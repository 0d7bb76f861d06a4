"""Finds the pods among which default spread constraints spread a pod: upstream's DefaultSelector."""

from collections import defaultdict

from vsched.columns import selectors
from vsched.columns.catalog import Catalog
from vsched.columns.labelsets import in_namespaces
from vsched.objects.meta import OwnerReference
from vsched.objects.owners import ReplicaSet, ReplicationController, Service, StatefulSet
from vsched.objects.selectors import LabelSelector
from vsched.objects.store import Key, Store
from vsched_kernels.columns.tables import NONE

_OWNERS: dict[tuple[str | None, str | None], type[ReplicationController | ReplicaSet | StatefulSet]] = {
    ("v1", "ReplicationController"): ReplicationController,
    ("apps/v1", "ReplicaSet"): ReplicaSet,
    ("apps/v1", "StatefulSet"): StatefulSet,
}


class DefaultSelectors:
    """Finds whom default constraints spread a pod among: the pods of its Services and its controller."""

    def __init__(self, catalog: Catalog, store: Store) -> None:
        self._catalog, self._store = catalog, store
        # A Service is filed under one label of its selector.
        self._services: dict[tuple[str, str, str], dict[str, dict[str, str]]] = defaultdict(dict)
        self._filings: dict[Key, tuple[str, str, str]] = {}
        for key in store[Service]:
            self.update_service(key)

    def update_service(self, key: Key) -> None:
        """File a Service as the store has it now."""
        (namespace, name), service = key, self._store[Service].get(key)
        if filing := self._filings.pop(key, None):
            del self._services[filing][name]
            if not self._services[filing]:
                del self._services[filing]
        if service and (selector := service.spec.selector):
            filings = [(namespace, label, value) for label, value in selector.items()]
            filing = self._filings[key] = min(filings, key=lambda each: len(self._services.get(each, ())))
            self._services[filing][name] = selector

    def pod_selector(self, namespace: str, labels: dict[str, str], controller: OwnerReference | None) -> int:
        matched: dict[str, str] = {}
        for key, value in labels.items() if self._services else ():
            for selector in self._services.get((namespace, key, value), {}).values():
                if selector.items() <= labels.items():
                    matched |= selector
        kind = _OWNERS.get((controller.api_version, controller.kind)) if controller else None
        owner = self._store.get(kind, controller.name, namespace) if kind and controller else None
        owned = (owner and owner.selector) or LabelSelector()
        if kind is ReplicationController:
            matched, owned = matched | (owned.match_labels or {}), LabelSelector()
        if not matched and owned.empty:
            return NONE
        tags = self._catalog.tags
        # A Service's labels are mostly among those of the controller's selector.
        pairs = dict.fromkeys((*matched.items(), *(owned.match_labels or {}).items()))
        parts = [selectors.having(tags.label(*pair)) for pair in pairs]
        for each in owned.match_expressions or ():
            parts.append(selectors.requirement(tags, each))
        return self._catalog.pod_selector(selectors.all_of([*parts, in_namespaces(tags, namespace)]))
