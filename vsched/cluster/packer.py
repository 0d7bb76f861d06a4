"""Packs the nodes and pods of a store."""

from collections.abc import Callable
from typing import TypeVar

from vsched.cluster.gangs import pack_gang
from vsched.cluster.nodes import NodePacker
from vsched.cluster.pods import PodPacker
from vsched.cluster.volumes import VolumePacker
from vsched.columns.catalog import Catalog
from vsched.controlplane.admission import Admission
from vsched.features import DEFAULT_FEATURES, Features
from vsched.objects.fields import FieldError
from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.owners import Service
from vsched.objects.pod import Pod
from vsched.objects.store import Key, ObjectError, Store
from vsched.plugins.nodevolumelimits import Attachments
from vsched_kernels.columns.tables import NONE

K = TypeVar("K", bound=Object)
# Is told of each invalid object, and is given that object.
Note = Callable[[ObjectError, Object | None], None]


def _refuse(error: ObjectError, obj: Object | None) -> None:
    raise error from None


class Packer:
    """Nodes and pods can be packed at any time.

    They see the store's other objects as they were at first, or when last passed to the part that packs
    them. Such an update rewrites rows, so it needs a catalog that only one engine reads.
    """

    def __init__(self, store: Store, features: Features = DEFAULT_FEATURES) -> None:
        self.store, self.catalog = store, Catalog(store.manifests, features)
        admission, self.attachments = Admission(store), Attachments(self.catalog, store)
        self.volumes = VolumePacker(self.catalog, store, admission, self.attachments)
        self._nodes = NodePacker(self.catalog, store, self.attachments)
        self._pods = PodPacker(self.catalog, store, admission, self.volumes)
        self.uncounted, self.budgets = self._pods.uncounted, self._pods.budgets
        self.label_sets = self._pods.label_sets

    def update_owner(self, kind: type[Object], key: Key) -> None:
        """A Service or a controller has changed. Only pods that are packed from now on see it."""
        if kind is Service:
            self._pods.default_selectors.update_service(key)
        self._pods.forget_owners()

    def update_gang(self, key: Key) -> None:
        """A PodGroup has changed. Its pods must be packed again, since it can make them Unsupported."""
        pack_gang(self.catalog, self.store, key)
        self._pods.forget_owners()

    def pod(self, key: Key, pod: Pod) -> int:
        """A new row of `Tables.pods`, or NONE for a pod that scheduling does not see. Raises FieldError."""
        return next(iter(self._pods.pack({key: pod})), NONE)

    def nodes(self, nodes: dict[Key, Node], note: Note = _refuse) -> list[int]:
        """Their new rows of `Tables.nodes`, in the order of names. There are none if any is invalid."""
        return self._all_or_none(Node, self._nodes.pack, nodes, note)

    def pods(self, pods: dict[Key, Pod], note: Note = _refuse) -> list[int]:
        """The new rows of `Tables.pods` of those that scheduling sees."""
        return self._all_or_none(Pod, self._pods.pack, pods, note)

    def _all_or_none(
        self, kind: type[K], pack: Callable[[dict[Key, K]], list[int]], objects: dict[Key, K], note: Note
    ) -> list[int]:
        """Packing in bulk does not tell which object is at fault, so then each is tried alone."""
        try:
            return pack(objects)
        except (FieldError, ObjectError):
            faults = 0
            for key, obj in objects.items():
                try:
                    pack({key: obj})
                    continue
                except FieldError as error:
                    note(self.store.invalid(kind, key, error), obj)
                except ObjectError as error:  # of an object that this one refers to
                    note(error, self.store[error.subject[0]].get(error.subject[1]))
                faults += 1
            if not faults:
                raise
        return []
