"""ImageLocality: prefers nodes that already hold the pod's images."""

import numpy as np

from vsched.columns.arrays import grow
from vsched.columns.bulk import flatten, runs
from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.objects.base import column
from vsched.objects.node import Image
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched_kernels.columns.tables import Amount
from vsched_kernels.plugins.imagelocality import state
from vsched_kernels.state import State

NAME = "ImageLocality"


def pack_images(catalog: Catalog, images: tuple[str, ...]) -> int:
    tagged = (image if image.rfind(":") > image.rfind("/") else f"{image}:latest" for image in images)
    return catalog.ids.span_of(catalog.tags.of(Space.IMAGE, image) for image in tagged)


def pack_nodes(catalog: Catalog, listed: list[tuple[Image, ...] | None]) -> list[int]:
    """For each node's images, a span of their sizes."""
    images, nodes = flatten(listed)
    if not images:
        return [0] * len(listed)
    names, owners = flatten(column(images, "names"))
    tags, nodes = catalog.tags.many(Space.IMAGE, names), nodes[owners]
    # A float holds every size exactly, and None as NaN.
    sizes = np.nan_to_num(np.array(column(images, "size_bytes"), float))[owners]
    # Of a node's two images with one name, the first counts.
    kept = np.unique(nodes << 32 | tags, return_index=True)[1]
    rows = np.zeros(len(kept), Amount.dtype)
    rows["resource"], rows["amount"] = tags[kept], sizes[kept]
    return catalog.amounts.intern_each(runs(rows, nodes[kept], len(listed)))


def resize(s: State, sizes: Sizes) -> Needs:
    """Make room for any pod's images, and for a size by each tag."""
    images = sizes.longest("containers", "images")
    grow(state(s).holders, "items", images)
    grow(state(s), "scaled_sizes", sizes.rows("tags"))
    return Needs(cached_sets=images, class_inputs=images)
