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

# The controllers whose selectors count, by the apiVersion and the kind in an ownerReference.
_OWNERS: dict[tuple[str | None, str | None], type[ReplicationController | ReplicaSet | StatefulSet]] = {
    ("v1", "ReplicationController"): ReplicationController,
    ("apps/v1", "ReplicaSet"): ReplicaSet,
    ("apps/v1", "StatefulSet"): StatefulSet,
}


# A namespace, and the key and the value of a label.
_Label = tuple[str, str, str]


class DefaultSelectors:
    """Combines the selectors of the Services that select a pod with the selector of its controller."""

    def __init__(self, catalog: Catalog, store: Store) -> None:
        self._catalog = catalog
        self._store = store
        # The selectors of Services, by one label of each and then by the Service's name. A pod then need
        # only be compared with those that are indexed under a label that it has.
        self._services: dict[_Label, dict[str, dict[str, str]]] = defaultdict(dict)
        self._indexed_under: dict[Key, _Label] = {}  # by Service
        for key in store[Service]:
            self.update_service(key)

    def update_service(self, key: Key) -> None:
        """Index a Service as the store has it now, under its label that has the fewest others so far."""
        namespace, name = key
        if old_label := self._indexed_under.pop(key, None):
            del self._services[old_label][name]
            if not self._services[old_label]:
                del self._services[old_label]
        service = self._store[Service].get(key)
        if service and (selector := service.spec.selector):
            labels = [(namespace, label_key, value) for label_key, value in selector.items()]
            label = min(labels, key=lambda each: len(self._services.get(each, ())))
            self._indexed_under[key] = label
            self._services[label][name] = selector

    def pod_selector(self, namespace: str, labels: dict[str, str], controller: OwnerReference | None) -> int:
        """Return the pod selector that default constraints spread a pod by, or NONE if it would be empty."""
        required = self._service_labels(namespace, labels) if self._services else {}
        kind = _OWNERS.get((controller.api_version, controller.kind)) if controller else None
        owner = self._store.get(kind, controller.name, namespace) if kind and controller else None
        owner_selector = (owner and owner.selector) or LabelSelector()
        if kind is ReplicationController:
            # As upstream, its labels replace the Services' of the same key. Other owners' are added to them.
            required |= owner_selector.match_labels or {}
            owner_selector = LabelSelector()
        if not required and owner_selector.empty:
            return NONE
        tags = self._catalog.tags
        # A Service's labels are mostly among the controller's, so each pair is compiled only once.
        pairs = dict.fromkeys((*required.items(), *(owner_selector.match_labels or {}).items()))
        parts = [selectors.having(tags.label(*pair)) for pair in pairs]
        for each in owner_selector.match_expressions or ():
            parts.append(selectors.requirement(tags, each))
        return self._catalog.pod_selector(selectors.all_of([*parts, in_namespaces(tags, namespace)]))

    def _service_labels(self, namespace: str, labels: dict[str, str]) -> dict[str, str]:
        """Return the merged selectors of all Services that select a pod with these labels."""
        merged: dict[str, str] = {}
        for key, value in labels.items():
            for selector in self._services.get((namespace, key, value), {}).values():
                if selector.items() <= labels.items():
                    merged |= selector
        return merged
