"""Keeps the object of each packed pod, for what admission and the controllers read and the kernels do not."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from vsched.objects.base import column
from vsched.objects.pod import Pod, Volume
from vsched.objects.rules import rule_fields

REVISION_HASH = "controller-revision-hash"

_CHUNK = 128  # pods whose objects stay in the processor's cache from one column to the next
_to_json = msgspec.json.Encoder().encode
_metadata_fields = operator.attrgetter("owner_references", "annotations", "generation")
_spec_fields = operator.attrgetter(
    "init_containers",
    "resources",
    "overhead",
    "host_network",
    "active_deadline_seconds",
    "host_users",
)


class PodObjects(list[Pod]):
    """The object that each row of `Tables.pods` was packed from.

    Read only what `likenesses` covers, and take a pod's name, node, labels and volumes from the catalog. Pods
    that are alike can share one object: the rows of a table do, and all do in a pickled cluster.
    """

    def __copy__(self) -> "PodObjects":
        """Copy in one step. `copy.copy` would append the items of a subclass of list one by one."""
        return PodObjects(self)

    def likenesses(self, pods: Iterable[int]) -> list[bytes]:
        """Return keys that are equal for pods of one namespace that admission and eviction treat alike."""
        objects = list(map(self.__getitem__, pods))
        by_identity = dict(zip(map(id, objects), objects, strict=True))
        distinct = list(by_identity.values())
        keys: list[bytes] = []
        for start in range(0, len(distinct), _CHUNK):
            keys += _likenesses(distinct[start : start + _CHUNK])
        if len(distinct) == len(objects):
            return keys
        return list(map(dict(zip(by_identity, keys, strict=True)).__getitem__, map(id, objects)))

    def shared(self) -> list[Pod]:
        """Return the same list with one object for all pods that are alike."""
        firsts: dict[bytes, Pod] = {}
        return list(map(firsts.setdefault, self.likenesses(range(len(self))), self))


def without_amounts(likeness: bytes) -> bytes:
    """Return a key of `PodObjects.likenesses` without the resources of the pod's first container.

    That container must have valid requests, of CPU and memory alone. Cutting their JSON out is several times
    quicker than reading the pod again. No string can be taken for the field, since its quotes are escaped.
    """
    before, _, rest = likeness.partition(b'"resources":')
    return before + rest.partition(b"}}")[2]


def _likenesses(pods: list[Pod]) -> Iterator[bytes]:
    """Return the keys of `PodObjects.likenesses`.

    This runs for every pod of a sweep, so it goes column by column, with loops that mostly run in C.
    """
    metas, specs = column(pods, "metadata"), column(pods, "spec")
    statuses = column(pods, "status")
    rules = list(map(rule_fields, specs))
    for at, owners in enumerate(column(metas, "owner_references")):
        if owners and owners[0].kind == "DaemonSet" and specs[at].node_name:
            # Its affinity only names its node.
            rules[at] = specs[at].tolerations, specs[at].priority_class_name
    fields = zip(
        column(specs, "containers"),  # first, for `without_amounts`
        map(_metadata_fields, metas),
        map(operator.not_, column(metas, "resource_version")),
        [labels and labels.get(REVISION_HASH) for labels in column(metas, "labels")],
        map(_spec_fields, specs),
        rules,
        [_volume_fields(volumes) if volumes else None for volumes in column(specs, "volumes")],
        column(statuses, "phase"),
        column(statuses, "conditions"),
        map(operator.not_, statuses),
        map(operator.not_, column(statuses, "container_statuses")),  # a replacement lacks their amounts
        strict=True,
    )
    return map(_to_json, fields)


def _volume_fields(volumes: tuple[Volume, ...]) -> tuple[bool, list[Any]] | None:
    """Return whether there is an emptyDir among some volumes, and their images; or None if neither is."""
    empty_dir, images = False, []
    for volume in volumes:
        if volume.empty_dir:
            empty_dir = True
        if volume.image:
            images.append(volume.image)
    return (empty_dir, images) if empty_dir or images else None


def has_empty_dir(pod: Pod) -> bool:
    """Tell whether a pod has an emptyDir volume, whose data goes when the pod does."""
    return bool(pod.spec.volumes) and any(column(pod.spec.volumes or (), "empty_dir"))
