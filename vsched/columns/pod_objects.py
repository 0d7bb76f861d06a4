"""Keeps the object of each packed pod, for what admission and the controllers read and the kernels do not."""

import operator
from collections.abc import Iterable

import msgspec

from vsched.objects.base import column
from vsched.objects.pod import Pod
from vsched.objects.rules import rule_fields

REVISION_HASH = "controller-revision-hash"

_to_json = msgspec.json.Encoder().encode
_metadata_fields = operator.attrgetter("owner_references", "annotations", "generation")
_spec_fields = operator.attrgetter(
    "containers",
    "init_containers",
    "resources",
    "overhead",
    "host_network",
    "active_deadline_seconds",
    "host_users",
)


class PodObjects(list[Pod]):
    """The object that each row of `Tables.pods` was packed from.

    Read only what `likeness` covers, and take a pod's name, node, labels and volumes from the catalog. Pods
    that are alike can share one object: the rows of a table do, and all do in a pickled cluster.
    """

    def likenesses(self, pods: Iterable[int]) -> list[bytes]:
        """Return the `likeness` of each of these pods, working it out once for an object that is shared."""
        objects = list(map(self.__getitem__, pods))
        distinct = dict(zip(map(id, objects), objects, strict=True))
        by_identity = dict(zip(distinct, map(likeness, distinct.values()), strict=True))
        return list(map(by_identity.__getitem__, map(id, objects)))

    def shared(self) -> list[Pod]:
        """Return the same list with one object for all pods that are alike."""
        firsts: dict[bytes, Pod] = {}
        return list(map(firsts.setdefault, self.likenesses(range(len(self))), self))


def likeness(pod: Pod) -> bytes:
    """Return a key that is equal for pods of one namespace that admission and eviction treat alike."""
    meta, spec, status = pod.metadata, pod.spec, pod.status
    rules = rule_fields(spec)
    owners = meta.owner_references
    if owners and owners[0].kind == "DaemonSet" and spec.node_name:
        rules = spec.tolerations, spec.priority_class_name  # its affinity only names its node
    return _to_json(
        (
            _metadata_fields(meta),
            not meta.resource_version,
            meta.labels and meta.labels.get(REVISION_HASH),
            _spec_fields(spec),
            rules,
            has_empty_dir(pod),
            (spec.volumes and list(filter(None, column(spec.volumes, "image")))) or None,
            status and (status.phase, status.conditions),
        )
    )


def has_empty_dir(pod: Pod) -> bool:
    """Tell whether a pod has an emptyDir volume, whose data goes when the pod does."""
    return bool(pod.spec.volumes) and any(column(pod.spec.volumes or (), "empty_dir"))
