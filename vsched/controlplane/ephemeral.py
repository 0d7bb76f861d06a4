"""Makes the claims of hand-written pods' ephemeral volumes, as the ephemeral volume controller does."""

import itertools
import operator
from collections.abc import Iterable, Iterator

from vsched.controlplane.templates import claims_for
from vsched.objects.base import column
from vsched.objects.pod import Pod
from vsched.objects.storage import PersistentVolumeClaim
from vsched.objects.store import Key, Store


def add_ephemeral_claims(store: Store) -> None:
    """Add the missing claims of the pods that have yet to be created.

    A pod with a UID or a resourceVersion exists, so the input shows whether its claim does.
    """
    for key, pod in _candidates(store):
        if not pod.metadata.uid and not pod.metadata.resource_version and not pod.finished:
            for claim_key, claim in claims_for(key, pod):
                store[PersistentVolumeClaim].setdefault(claim_key, claim)


def _candidates(store: Store) -> Iterator[tuple[Key, Pod]]:
    """Yield some pods, among which are all that have an ephemeral volume and no UID."""
    pods = store[Pod]
    if _any_ephemeral([pod for pod in pods.values() if pod.spec.volumes and not pod.metadata.uid]):
        yield from pods.items()
    for table in store.tables:
        if _any_ephemeral(table.templates):
            rows = table.rows.filter(table.rows["uid"].is_null()).select("namespace", "name", "template")
            yield from (
                ((namespace, name), table.templates[number]) for namespace, name, number in rows.rows()
            )


def _any_ephemeral(pods: Iterable[Pod]) -> bool:
    """Return whether any pod has an ephemeral volume. The loops run in C, since most inputs have none."""
    volumes = itertools.chain.from_iterable(filter(None, map(operator.attrgetter("spec.volumes"), pods)))
    return any(column(volumes, "ephemeral"))
