"""A pod's labels as tags. Its namespace and that namespace's labels are among them."""

from vsched.columns.catalog import Catalog
from vsched.columns.selectors import Program, having
from vsched.columns.tags import Space, Tags
from vsched.objects.policies import NAMESPACE_NAME, Namespace
from vsched.objects.store import Store

UNLABELLED = "unlabelled"


def in_namespaces(tags: Tags, *names: str) -> Program:
    return having(*[tags.of(Space.NAMESPACE, name) for name in names])


class LabelSets:
    def __init__(self, catalog: Catalog, store: Store) -> None:
        self._catalog, self._store = catalog, store
        self._namespaces: dict[str, list[int]] = {}

    def pack(self, namespace: str, labels: dict[str, str], marks: list[int]) -> int:
        catalog, tags = self._catalog, self._catalog.tags
        own = [tags.label(key, value) for key, value in labels.items()] or [tags.mark(UNLABELLED)]
        return catalog.label_sets.intern(
            catalog.ids.span_of(sorted(own + marks + self._namespace(namespace)))
        )

    def outdated(self, namespace: str) -> bool:
        """Whether label sets were packed with other labels than the store has for this namespace now."""
        packed = self._namespaces.pop(namespace, None)
        return packed is not None and set(packed) != set(self._namespace(namespace))

    def _namespace(self, name: str) -> list[int]:
        if name not in self._namespaces:
            tags, found = self._catalog.tags, self._store.get(Namespace, name)
            labels = ((found.metadata.labels or {}) if found else {}) | {NAMESPACE_NAME: name}
            own = [tags.label(key, value, Space.NAMESPACE_LABEL) for key, value in labels.items()]
            self._namespaces[name] = [tags.of(Space.NAMESPACE, name), *own]
        return self._namespaces[name]
