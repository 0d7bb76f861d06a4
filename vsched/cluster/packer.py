"""The packer, which turns a store's objects into rows of a catalog."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from vsched.cluster.devices.pod_claims import PodClaimsPacker
from vsched.cluster.devices.slices import DevicePacker
from vsched.cluster.jobs import JobPacker
from vsched.cluster.nodes import NodePacker
from vsched.cluster.pods import PodPacker
from vsched.cluster.volumes.attachments import AttachmentPacker
from vsched.cluster.volumes.packer import VolumePacker
from vsched.columns.catalog import Catalog
from vsched.controlplane.admission import Admission
from vsched.features import DEFAULT_FEATURES, Features
from vsched.objects.fields import FieldError
from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.owners import Service
from vsched.objects.pod import Pod
from vsched.objects.store import Key, ObjectError, Store
from vsched_kernels.columns.tables import NONE

K = TypeVar("K", bound=Object)
# Called for each invalid object, with the error and the object.
OnInvalid = Callable[[ObjectError, Object | None], None]


def _raise(error: ObjectError, obj: Object | None) -> None:
    raise error from None


class Packer:
    """Owns a catalog, and packs nodes and pods into it at any time.

    A node or a pod is packed with the store's other objects as they were when the packer was made, or when
    they were last passed to an `update` method. An update can rewrite rows: `Catalog` says who may do that.

    With `makes_claims`, a pod gets the claims that the resourceclaim controller would make for it.
    """

    def __init__(
        self, store: Store, features: Features = DEFAULT_FEATURES, makes_claims: bool = True
    ) -> None:
        self.store = store
        self.catalog = Catalog(store.manifests, features)
        self.admission = admission = Admission(store)
        self.attachments = AttachmentPacker(self.catalog, store)
        self.volumes = VolumePacker(self.catalog, store, admission, self.attachments)
        self.devices = DevicePacker(self.catalog, store)
        self.pod_claims = PodClaimsPacker(self.catalog, store, admission, self.devices, makes_claims)
        self.claims = self.pod_claims.claims
        self._nodes = NodePacker(self.catalog, store, self.attachments, self.devices)
        self._pods = PodPacker(self.catalog, store, admission, self.volumes, self.pod_claims)
        self.jobs = JobPacker(self.catalog, store)
        self.budgets = self._pods.budgets
        self.label_sets = self._pods.label_sets
        self.uncounted = self._pods.containers.uncounted  # the requested names that are not resources

    def update_owner(self, kind: type[Object], key: Key) -> None:
        """Take in a change to a Service or a controller. Only the pods packed from now on see it."""
        if kind is Service:
            self._pods.default_selectors.update_service(key)
        self._pods.forget_owners()

    def update_policies(self) -> None:
        """Take in a change to what admission reads. Only the pods packed from now on see it."""
        self.admission.read_policies()
        self._pods.forget_admitted()

    def pod(self, key: Key, pod: Pod) -> int:
        """Pack one pod and return its new row, or NONE if scheduling does not see it. Raises FieldError."""
        return next(iter(self._pack_and_join({key: pod})), NONE)

    def shape(self, namespace: str, pod: Pod, labels: dict[str, str]) -> int:
        """Return the row of `Tables.shapes` for a pod, were it to have these labels. Raises FieldError."""
        return self._pods.shape(namespace, replace(pod, metadata=replace(pod.metadata, labels=labels)))

    def nodes(self, nodes: dict[Key, Node], on_invalid: OnInvalid = _raise) -> list[int]:
        """Pack nodes and return their new rows, in the order of their names, or none if any is invalid."""
        return self._all_or_none(Node, self._nodes.pack, nodes, on_invalid)

    def pods(self, pods: dict[Key, Pod], on_invalid: OnInvalid = _raise) -> list[int]:
        """Pack the pods that scheduling sees and return their new rows, or none if any is invalid."""
        return self._all_or_none(Pod, self._pack_and_join, pods, on_invalid)

    def pods_without_jobs(self, pods: dict[Key, Pod], on_invalid: OnInvalid = _raise) -> list[int]:
        """Do as `pods`, but leave it to `JobPacker.assign` to put them into their jobs."""
        return self._all_or_none(Pod, self._pods.pack, pods, on_invalid)

    def _pack_and_join(self, pods: dict[Key, Pod]) -> list[int]:
        rows = self._pods.pack(pods)
        if self._pods.has_seen_groups:
            self.jobs.join(rows)
        return rows

    def _all_or_none(
        self,
        kind: type[K],
        pack: Callable[[dict[Key, K]], list[int]],
        objects: dict[Key, K],
        on_invalid: OnInvalid,
    ) -> list[int]:
        """Pack objects in bulk. That cannot tell which is at fault, so on an error try each one alone."""
        try:
            return pack(objects)
        except (FieldError, ObjectError):
            valid = [self._try_alone(kind, pack, key, obj, on_invalid) for key, obj in objects.items()]
            if all(valid):
                raise
        return []

    def _try_alone(
        self,
        kind: type[K],
        pack: Callable[[dict[Key, K]], list[int]],
        key: Key,
        obj: K,
        on_invalid: OnInvalid,
    ) -> bool:
        """Pack one object, report its fault if it has one, and return whether it is valid."""
        try:
            pack({key: obj})
        except FieldError as error:
            on_invalid(self.store.invalid(kind, key, error), obj)
        except ObjectError as error:  # the fault is in an object that this one refers to
            other_kind, other_key = error.subject
            on_invalid(error, self.store[other_kind].get(other_key))
        else:
            return True
        return False
