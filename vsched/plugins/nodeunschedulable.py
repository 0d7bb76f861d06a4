"""NodeUnschedulable: a cordoned node takes only pods that tolerate the cordon."""

from collections.abc import Iterator
from functools import partial

from vsched.columns.arrays import grow
from vsched.objects.node import CORDON_TAINT
from vsched.plugins.helper.cycle_view import CycleView, Detail, Explainer
from vsched.plugins.helper.sizes import Needs, Sizes
from vsched.plugins.helper.suggestions import MOST_OF_ONE_SORT, Suggestion, Target, edited_node, edited_pod
from vsched_kernels.plugins.nodeunschedulable import CORDONED, state
from vsched_kernels.state import State

NAME = "NodeUnschedulable"
REASONS = {CORDONED: "node(s) were unschedulable"}
# The node lifecycle controller keeps this taint on a node for as long as it is cordoned.


def resize(s: State, sizes: Sizes) -> Needs:
    """Size the state for the bitset of cordoned nodes."""
    grow(state(s), "cordoned", sizes.node_words)
    return Needs(scratch_sets=1, class_inputs=1)


def explain(cycle: CycleView) -> Explainer:
    """Say that the node is cordoned."""
    return lambda slot, bits: [Detail("the node is cordoned", cause="cordoned")]


def suggest(cycle: CycleView, sole: dict[int, list[Detail]]) -> Iterator[Suggestion]:
    """Suggest uncordoning a node that has nothing else against it."""
    for slot in list(sole)[:MOST_OF_ONE_SORT]:
        uncordoned = edited_node(cycle, slot, [CORDON_TAINT], unschedulable=False)
        yield Suggestion(
            f"uncordon {cycle.node_name(slot)}",
            Target.CLUSTER,
            partial(edited_pod, cycle),
            new_node=uncordoned,
        )
