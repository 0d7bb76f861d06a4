"""Tells replicas by the objects that they share, which is quicker than reading those objects.

The pods that are made for a workload share their parts, and `io/sharing.py` lets those of a file do so. Pods
that are equal and share nothing are not found here, and are packed to the same rows at a higher cost.
"""

import operator

from msgspec.structs import replace

from vsched.cluster.chunk import Chunk
from vsched.objects.pod import PodSpec, PodStatus

# The fields of a status that `containers.py` reads of a placed pod, which may be in a resize.
_reported = operator.attrgetter(
    "container_statuses", "init_container_statuses", "resources", "allocated_resources", "conditions"
)


def has_replicas(specs: list[PodSpec]) -> bool:
    """Tell whether any two of these specs share their containers."""
    return len({id(spec.containers) for spec in specs}) < len(specs)


class Replicas:
    """What some pods have been packed to. Keep this no longer than the pods, since it holds their `id`s."""

    def __init__(self) -> None:
        self.parts: dict[object, bytes] = {}  # for the packer to fill, by identity
        self._firsts: dict[int, PodSpec] = {}  # a spec without node and volumes, by the id of its containers

    def identities(self, chunk: Chunk, marks: list[list[int] | None]) -> list[object]:
        """Return a value for each pod. Where two are equal, so is all that `PodPacker._pack_parts` reads."""
        return [
            (
                namespace,
                not meta.resource_version,
                id(meta.labels),
                meta.owner_references and id(meta.owner_references),
                meta.annotations,
                own_marks and id(own_marks),
                self._placed(spec, status) if spec.node_name else id(spec),
            )
            for namespace, meta, spec, status, own_marks in zip(
                chunk.namespaces, chunk.metas, chunk.specs, chunk.statuses, marks, strict=True
            )
        ]

    def _placed(self, spec: PodSpec, status: PodStatus) -> object:
        """Return the identity of a placed pod's spec, and of what its kubelet reports of its resources."""
        bare = replace(spec, node_name=None, volumes=None)
        first = self._firsts.setdefault(id(spec.containers), bare)
        identity = id(first if first == bare else spec)
        if status.container_statuses or status.init_container_statuses or status.resources:
            return identity, *map(id, _reported(status))
        return identity
