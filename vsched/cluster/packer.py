"""Packs the nodes and pods of a store."""

from vsched.cluster.nodes import pack_node
from vsched.cluster.pods import PodPacker
from vsched.cluster.volumes import VolumePacker
from vsched.columns.catalog import Catalog
from vsched.objects.admission import Admission
from vsched.objects.fields import FieldError
from vsched.objects.meta import Object
from vsched.objects.node import Node
from vsched.objects.owners import Service
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Store
from vsched.plugins import coscheduling
from vsched.plugins.nodevolumelimits import Attachments
from vsched_kernels.tables import NONE


class Packer:
    """Nodes and pods can be packed at any time.

    They see the store's other objects as they were at first, or when last passed to the part that packs
    them. Such an update rewrites rows, so it needs a catalog that only one engine reads.
    """

    def __init__(self, store: Store) -> None:
        self.store, self.catalog = store, Catalog(store.manifests)
        admission, self.attachments = Admission(store), Attachments(self.catalog, store)
        self.volumes = VolumePacker(self.catalog, store, admission, self.attachments)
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
        coscheduling.pack(self.catalog, self.store, key)
        self._pods.forget_owners()

    def node(self, name: str, node: Node) -> int:
        """A new row of `Tables.nodes`. Raises FieldError."""
        return pack_node(self.catalog, self.store, self.attachments, name, node)

    def pod(self, key: Key, pod: Pod) -> int:
        """A new row of `Tables.pods`, or NONE for a pod that scheduling does not see. Raises FieldError."""
        return next(iter(self._pods.pack({key: pod})), NONE)

    def nodes(self, nodes: dict[Key, Node]) -> list[int]:
        """Their new rows of `Tables.nodes`, in the order of names."""
        rows = []
        for key in sorted(nodes):
            try:
                rows.append(self.node(key[1], nodes[key]))
            except FieldError as error:
                raise self.store.invalid(Node, key, error) from None
        return rows

    def pods(self, pods: dict[Key, Pod]) -> list[int]:
        """The new rows of `Tables.pods` of those that scheduling sees."""
        try:
            return self._pods.pack(pods)
        except FieldError:
            for key, pod in pods.items():
                try:
                    self.pod(key, pod)
                except FieldError as error:
                    raise self.store.invalid(Pod, key, error) from None
            raise
