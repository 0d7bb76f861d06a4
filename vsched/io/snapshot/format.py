"""The columns and the version of a snapshot."""

import msgspec
import polars as pl

from vsched.errors import InputError
from vsched.objects import podtable
from vsched.objects.store import Provenance

FORMAT_VERSION = 1
# Raise this when a model gains a field. The objects of an older snapshot are then taken from its manifests.
MODELS_VERSION = 5
METADATA_KEY = "vsched.snapshot"  # in the Parquet file's key-value metadata

IMAGE = "Image"  # the kind of a row that is an entry of nodes' status.images
EXTRA_PREFIX = "column:"  # starts the name of a column that holds one of the tables' extra columns
MANIFEST = "manifest"  # the column of whole objects, which loading does not read
# `object` is what scheduling reads of an object, as JSON. Of the pods of one template, only the first has it.
# `images` lists a node's images, as indices among the IMAGE rows. Columns of `podtable.TRACE` may follow.
SCHEMA = pl.Schema(
    {"kind": pl.String(), **podtable.SCHEMA, "object": pl.String(), "images": pl.List(pl.UInt32)}
)


class FileMetadata(msgspec.Struct, rename="camel", omit_defaults=True):
    """What a snapshot's file holds under METADATA_KEY, as JSON."""

    format_version: int
    models_version: int = 1
    provenance: Provenance = Provenance()


def read_metadata(name: str, text: str) -> FileMetadata:
    """Decode a snapshot's metadata. Raise InputError if its format is newer than this vsched reads."""
    metadata = msgspec.json.decode(text, type=FileMetadata)
    version = metadata.format_version
    if version > FORMAT_VERSION:
        raise InputError(
            f"{name}: the snapshot has format version {version}, and this vsched reads up to "
            f"{FORMAT_VERSION}; upgrade vsched, or convert the dump again"
        )
    return metadata
