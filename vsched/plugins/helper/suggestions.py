"""The changes that a plugin suggests for a pod that fits nowhere, and edited copies of it and of nodes."""

from collections.abc import Callable, Collection
from enum import IntEnum
from typing import NamedTuple

from vsched.columns.tags import Space
from vsched.objects.node import Taint
from vsched.plugins.helper.cycle_view import CycleView
from vsched_kernels.columns.tables import NONE

# No more than this many changes of one sort are tried, where each names a node, a taint or a pod.
MOST_OF_ONE_SORT = 3


class Target(IntEnum):
    """What a suggestion changes. Users see the suggestions in this order."""

    REQUESTS = 0
    RULES = 1
    CLUSTER = 2


class Suggestion(NamedTuple):
    """One change, to the pod or to the cluster."""

    description: str  # an order that a user could follow, such as "tolerate gpu:NoSchedule"
    target: Target
    make_pod: Callable[[], int]  # adds the pod to try to the catalog, and returns its row
    new_node: int = NONE  # a row of `Tables.nodes` that replaces the node of its name
    removed_pod: int = NONE  # a placed pod that is taken off its node
    edit: str | None = None  # how to make the change, if it is to another object than the pod


def edited_pod(cycle: CycleView, **fields: int) -> int:
    """Add a copy of the cycle's pod, with some fields of `Tables.pods` replaced."""
    return cycle.catalog.copy_pod(cycle.pod, None, node=NONE, nominated=NONE, **fields)


def edited_shape(cycle: CycleView, **fields: int) -> int:
    """Add a copy of the cycle's pod, with some fields of its shape replaced."""
    shapes = cycle.catalog.shapes
    # The shape is added and not interned, since a real pod of that shape must get its own rules.
    cycle.catalog.shape_rules.append(cycle.rules)
    return edited_pod(cycle, shape=shapes.add(*shapes.changed(cycle.row["shape"], **fields)))


def edited_node(cycle: CycleView, slot: int, without: Collection[Taint], **fields: int) -> int:
    """Add a copy of a node without some of its hard taints, and with some fields replaced. Return its row."""
    catalog = cycle.catalog
    row = int(cycle.state.nodes.row[slot])
    dropped = {catalog.tags.find(Space.TAINT, str(taint)) for taint in without}
    tags = [tag for tag in cycle.node_tags(slot) if tag not in dropped]
    return catalog.nodes.add(*catalog.nodes.changed(row, tags=catalog.ids.span_of(tags), **fields))
