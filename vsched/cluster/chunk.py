"""Some pods as columns, which is how they are packed."""

import itertools

from vsched.objects.pod import FINISHED_PHASES, Pod, PodStatus
from vsched.objects.store import Key

_NO_STATUS = PodStatus()


class Chunk:
    """Some pods and their main parts. Each attribute is a list with an item for each pod."""

    def __init__(self, keys: list[Key], pods: list[Pod]) -> None:
        self.keys = keys
        self.pods = pods
        self.namespaces = [namespace for namespace, _ in keys]
        self.metas = [pod.metadata for pod in pods]
        self.specs = [pod.spec for pod in pods]
        self.statuses = [pod.status or _NO_STATUS for pod in pods]

    def take(self, positions: list[int]) -> "Chunk":
        """Return the pods at some positions."""
        return Chunk([self.keys[at] for at in positions], [self.pods[at] for at in positions])

    def seen(self) -> "Chunk":
        """Return the pods that scheduling sees: they have not finished, nor been deleted while pending."""
        is_seen = [
            (status.phase is None or status.phase not in FINISHED_PHASES)
            and (meta.deletion_timestamp is None or spec.node_name)
            for meta, spec, status in zip(self.metas, self.specs, self.statuses, strict=True)
        ]
        return self if all(is_seen) else self.take(list(itertools.compress(itertools.count(), is_seen)))
