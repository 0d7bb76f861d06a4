"""ImageLocality: prefers nodes that already hold the pod's images."""

import numpy as np

from vsched.columns.arrays import grow
from vsched.columns.bulk import flatten, split_rows
from vsched.columns.catalog import Catalog
from vsched.columns.table import span_rows
from vsched.columns.tags import Space
from vsched.objects.base import column
from vsched.objects.node import Image
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched_kernels.columns.tables import Amount
from vsched_kernels.plugins.imagelocality import state
from vsched_kernels.state import State

NAME = "ImageLocality"
# A larger image counts as this large, so that sums cannot overflow. The score is at its highest long before.
LARGEST_IMAGE = 2**50


def pack_images(catalog: Catalog, images: tuple[str, ...]) -> int:
    """Return the span of `ids` for a pod's images. A name without a tag or a digest means `:latest`."""
    names = (image if image.rfind(":") > image.rfind("/") else f"{image}:latest" for image in images)
    return catalog.ids.span_of(catalog.tags.of(Space.IMAGE, name) for name in names)


def with_image_volumes(catalog: Catalog, containers: int, references: tuple[str, ...]) -> int:
    """Return a row of `containers` that is like this one, but also has the images of a pod's volumes."""
    row = catalog.containers.array[containers]
    spans = row["images"], pack_images(catalog, references)
    images = catalog.ids.span_of(tag for span in spans for tag in catalog.ids.array[span_rows(span)].tolist())
    count = row["image_count"] + len(references) * catalog.features.image_volumes_raise_threshold
    return catalog.containers.intern(
        *catalog.containers.changed(containers, images=images, image_count=count)
    )


def pack_node_images(catalog: Catalog, images_by_node: list[tuple[Image, ...] | None]) -> list[int]:
    """Return a span of `amounts` for each node, with the size of its images under each of their names."""
    images, node_of_image = flatten(images_by_node)
    if not images:
        return [0] * len(images_by_node)
    # A node lists dozens of images, so this works in bulk. These arrays have an item for each name.
    names, image_of_name = flatten(column(images, "names"))
    tags = catalog.tags.many(Space.IMAGE, names)
    nodes = node_of_image[image_of_name]
    # A float holds None as NaN, and every size up to the largest exactly.
    sizes = np.nan_to_num(np.array(column(images, "size_bytes"), float))
    sizes = sizes.clip(-LARGEST_IMAGE, LARGEST_IMAGE)[image_of_name]
    # Sort by node and then by tag. Of a node's two images with one name, the first counts.
    _, kept = np.unique(nodes << 32 | tags, return_index=True)
    rows = np.zeros(len(kept), Amount.dtype)
    rows["resource"] = tags[kept]
    rows["amount"] = sizes[kept]
    return catalog.amounts.intern_each(split_rows(rows, nodes[kept], len(images_by_node)))


def resize(s: State, sizes: Sizes) -> Needs:
    """Size the state for any pod's images, and for a size by each tag."""
    images = sizes.longest("containers", "images")
    grow(state(s).holders, "items", images)
    grow(state(s), "scaled_sizes", sizes.rows("tags"))
    return Needs(cached_sets=images, class_inputs=images)
