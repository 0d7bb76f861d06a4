"""Packs a pod's labels into a label set, which is all that a pod selector sees of the pod."""

from vsched.columns.catalog import Catalog
from vsched.columns.selectors import Program, having
from vsched.columns.tags import UNLABELLED, Space, Tags
from vsched.objects.policies import NAMESPACE_NAME, Namespace
from vsched.objects.store import Store


def in_namespaces(tags: Tags, *names: str) -> Program:
    """Return the program that selects the pods of these namespaces."""
    return having(*[tags.of(Space.NAMESPACE, name) for name in names])


class LabelSets:
    """Packs label sets. Each has the tags of a pod's labels, marks, namespace and namespace labels."""

    def __init__(self, catalog: Catalog, store: Store) -> None:
        self._catalog = catalog
        self._store = store
        self._tags_by_namespace: dict[str, list[int]] = {}

    def pack(self, namespace: str, labels: dict[str, str], marks: list[int]) -> int:
        """Return the row of `label_sets` for a pod."""
        catalog = self._catalog
        tags = catalog.tags
        own = [tags.label(key, value) for key, value in labels.items()] or [tags.mark(UNLABELLED)]
        span = catalog.ids.span_of(sorted(own + marks + self._namespace_tags(namespace)))
        return catalog.label_sets.intern(span)

    def outdated(self, namespace: str) -> bool:
        """Read a namespace's labels anew, and return whether label sets were packed with other ones."""
        packed = self._tags_by_namespace.pop(namespace, None)
        return packed is not None and set(packed) != set(self._namespace_tags(namespace))

    def _namespace_tags(self, name: str) -> list[int]:
        """Return the tags of a namespace and its labels. One that is not in the store has only its name."""
        if name not in self._tags_by_namespace:
            tags = self._catalog.tags
            namespace = self._store.get(Namespace, name)
            written = namespace.metadata.labels if namespace else None
            labels = (written or {}) | {NAMESPACE_NAME: name}
            label_tags = [tags.label(key, value, Space.NAMESPACE_LABEL) for key, value in labels.items()]
            self._tags_by_namespace[name] = [tags.of(Space.NAMESPACE, name), *label_tags]
        return self._tags_by_namespace[name]
