"""ImageLocality."""

from vsched.columns.catalog import Catalog
from vsched.columns.tags import Space
from vsched.objects.node import Image

NAME = "ImageLocality"
REASONS: dict[int, str] = {}


def pack(catalog: Catalog, images: tuple[str, ...]) -> int:
    tagged = (image if image.rfind(":") > image.rfind("/") else f"{image}:latest" for image in images)
    return catalog.ids.span_of(catalog.tags.of(Space.IMAGE, image) for image in tagged)


def pack_node(catalog: Catalog, images: tuple[Image, ...]) -> int:
    tag, space = catalog.tags.of, Space.IMAGE
    # Of two with one name, the first counts.
    sizes = {
        tag(space, name): image.size_bytes or 0 for image in reversed(images) for name in image.names or ()
    }
    return catalog.amounts.span(sorted(sizes.items()))
