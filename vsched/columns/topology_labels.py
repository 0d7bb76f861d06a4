"""Splits off a pod selector's requirements on the labels that binding copies from the node.

`vsched_kernels/podcounts/topology_labels.py` says why.
"""

import numpy as np

from vsched.columns import selectors
from vsched.columns.selectors import Program
from vsched.columns.tags import UNLABELLED, Space, Tags
from vsched.objects.node import TOPOLOGY_LABELS
from vsched_kernels.columns import tables

_OP_SIZE = tables.Op.dtype.itemsize


def split(tags: Tags, program: Program) -> tuple[Program, Program]:
    """Return two programs that together select what this one does. Only the second reads those labels."""
    ops = np.frombuffer(program, tables.Op.dtype).tolist()
    if not any(code == tables.TAG and _changes_at_binding(tags, tag) for code, tag, _ in ops):
        return program, selectors.EVERYTHING
    # For each item of the stack: where it starts, and the ranges of instructions that must all hold for it.
    stack: list[tuple[int, list[range]]] = []
    for at, (code, _, _) in enumerate(ops):
        operands = {tables.PUSH_EMPTY: 0, tables.AND: 2, tables.OR: 2}.get(code, 1)
        popped = [stack.pop() for _ in range(operands)]
        start = popped[-1][0] if popped else at
        stack.append((start, popped[0][1] + popped[1][1] if code == tables.AND else [range(start, at + 1)]))
    fixed: list[Program] = []
    copied: list[Program] = []
    for part in stack[0][1]:
        changes = any(ops[at][0] == tables.TAG and _changes_at_binding(tags, ops[at][1]) for at in part)
        (copied if changes else fixed).append(program[part.start * _OP_SIZE : part.stop * _OP_SIZE])
    return selectors.all_of(fixed), selectors.all_of(copied)


def _changes_at_binding(tags: Tags, tag: int) -> bool:
    """Return whether a tag is a copied label, the key of one, or the mark of a pod without labels."""
    text = tags.texts[tag]
    if text == UNLABELLED and tags.find(Space.MARK, text) == tag:
        return True
    return any(tag in (tags.find(Space.LABEL, key), tags.find_label(key, text)) for key in TOPOLOGY_LABELS)
