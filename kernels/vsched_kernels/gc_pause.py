"""Pauses Python's cycle collector, which would otherwise walk millions of new objects in vain."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Turn the collector off for work that makes many objects and no garbage, such as loading a file."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            if not gc.get_freeze_count():
                # This makes all objects old at no cost, or the next collection would walk the new ones.
                gc.freeze()
                gc.unfreeze()
            gc.enable()
