"""Packs the nodes and pods of a store."""

from vsched.cluster.nodes import pack_node
from vsched.cluster.pods import PodPacker
from vsched.cluster.volumes import VolumePacker
from vsched.columns.catalog import Catalog
from vsched.objects.admission import Admission
from vsched.objects.fields import FieldError
from vsched.objects.node import Node
from vsched.objects.pod import Pod
from vsched.objects.store import Key, Store
from vsched.plugins.nodevolumelimits import Attachments
from vsched_kernels.tables import NONE


class Packer:
    """Nodes and pods can be packed at any time, against the store's other objects as they were at first."""

    def __init__(self, store: Store) -> None:
        self.store, self.catalog = store, Catalog()
        admission, self._attachments = Admission(store), Attachments(self.catalog, store)
        volumes = VolumePacker(self.catalog, store, admission, self._attachments)
        self._pods = PodPacker(self.catalog, store, admission, volumes)
        self.uncounted = self._pods.uncounted

    def nodes(self, nodes: dict[Key, Node]) -> list[int]:
        """Their new rows of `Tables.nodes`, in the order of names."""
        rows = []
        for key in sorted(nodes):
            try:
                rows.append(pack_node(self.catalog, self.store, self._attachments, key[1], nodes[key]))
            except FieldError as error:
                raise self.store.invalid(Node, key, error) from None
        return rows

    def pods(self, pods: dict[Key, Pod]) -> list[int]:
        """The new rows of `Tables.pods` of those that scheduling sees."""
        rows, pack = [], self._pods.pack
        for key, pod in pods.items():
            try:
                row = pack(key, pod)
            except FieldError as error:
                raise self.store.invalid(Pod, key, error) from None
            if row != NONE:
                rows.append(row)
        return rows
