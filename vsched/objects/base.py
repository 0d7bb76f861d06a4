"""The base of all typed Kubernetes objects."""

import msgspec


class Model(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True, gc=False):
    """Holds the fields that scheduling reads; decoding skips the others."""
