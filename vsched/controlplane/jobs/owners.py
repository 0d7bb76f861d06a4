"""Follows ownerReferences from a pod or a workload up to the job that it is a part of."""

from collections.abc import Iterator

from vsched.objects.job_signs import JOB_LABELS
from vsched.objects.meta import ObjectMeta, OwnerReference

Owner = tuple[str, str, str]  # a kind, a namespace and a name

# Other projects have kinds of these names too, as Volcano has a Job.
_SHARED_NAMES = ("Job", "CronJob", "StatefulSet", "Deployment", "DaemonSet")
_DEEPEST = 8  # which also ends a cycle


def owner_id(kind: str | None, api_version: str | None, namespace: str, name: str | None) -> Owner:
    """Return what identifies an object as an owner."""
    if kind in _SHARED_NAMES and api_version and "." in (group := api_version.partition("/")[0]):
        kind = f"{kind}.{group}"
    return kind or "", namespace, name or ""


def referred_to(namespace: str, reference: OwnerReference) -> Owner:
    """Return the owner that a reference names."""
    return owner_id(reference.kind, reference.api_version, namespace, reference.name)


def owner_of(namespace: str, meta: ObjectMeta) -> Owner | None:
    """Return an object's controller or, if it has none, its first owner."""
    if not meta.owner_references:
        return None
    return referred_to(namespace, meta.controller or meta.owner_references[0])


class Ancestry:
    """The owner of each object that has one."""

    def __init__(self) -> None:
        self.parents: dict[Owner, Owner] = {}

    def upwards(self, start: Owner | None) -> Iterator[Owner]:
        """Yield an owner, and then its own owner, and so on."""
        for _ in range(_DEEPEST):
            if start is None:
                return
            yield start
            start = self.parents.get(start)

    def above(self, namespace: str, meta: ObjectMeta) -> list[Owner]:
        """Return all that a pod or a workload is a part of, by its owners and labels, outermost last."""
        found = list(self.upwards(owner_of(namespace, meta)))
        labels = meta.labels or {}
        for label, kind in JOB_LABELS.items():
            if label in labels and (kind, namespace, labels[label]) not in found:
                found += self.upwards((kind, namespace, labels[label]))
        return found
