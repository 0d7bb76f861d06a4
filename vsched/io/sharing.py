"""Let the pods of a dump share their equal parts, which would otherwise take as much memory as the file."""

from typing import Any

import msgspec
from msgspec.structs import force_setattr

from vsched.objects.pod import Pod

_encode = msgspec.json.Encoder().encode


class Sharing:
    """The containers and statuses that have been seen so far."""

    def __init__(self) -> None:
        self._parts: dict[bytes, tuple[Any, ...]] = {}  # the first copy of each, by its JSON

    def share(self, pod: Pod) -> None:
        """Swap a pod's containers and statuses for equal ones of an earlier pod, if there are such."""
        spec, status = pod.spec, pod.status
        if status is not None and status.conditions:
            own = spec.containers, status.conditions, status.container_statuses
            containers, conditions, statuses = self._parts.setdefault(_encode(own), own)
            force_setattr(spec, "containers", containers)
            force_setattr(status, "conditions", conditions)
            force_setattr(status, "container_statuses", statuses)
