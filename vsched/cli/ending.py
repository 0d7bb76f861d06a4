"""Spares a command that is about to end the work of freeing its objects one by one."""

import atexit
import gc


def skip_collection_at_exit() -> None:
    """Keep the garbage collector away from all that is left when the process ends."""
    atexit.register(gc.freeze)


def leave_to_collector(*objects: object) -> None:
    """Keep objects from being freed when their last reference goes, which for a large cluster is slow.

    They are put in a reference cycle. The collector frees that in time, unless the process ends first.
    """
    cycle = list(objects)
    cycle.append(cycle)
