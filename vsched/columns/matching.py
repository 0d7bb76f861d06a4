"""Runs selector programs without an engine, as controllers must to find their nodes and pods.

The kernels run the same programs, but loading them would slow down commands that only read. A test checks
that the two agree.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from vsched.columns import selectors
from vsched.columns.table import Table
from vsched.columns.tags import Tags
from vsched.objects.selectors import LabelSelector
from vsched_kernels.columns import tables


class LabelMatcher:
    """Finds which of some objects a selector matches, given the labels of each, and the names of nodes."""

    def __init__(self, labels: Sequence[dict[str, str] | None], names: Iterable[str] = ()) -> None:
        self._tag_rows = Table(tables.Tag.dtype)
        self.tags = Tags(self._tag_rows)  # its own, with which a program for `select` must be compiled
        self._count = len(labels)
        self._having: dict[int, list[int]] = defaultdict(list)  # by tag: the positions of the objects
        for position, own in enumerate(labels):
            if own:
                for key, value in own.items():
                    self._having[self.tags.label(key, value)].append(position)
        for position, name in enumerate(names):
            self._having[self.tags.node(name)].append(position)

    def matching(self, selector: LabelSelector | None) -> list[int]:
        """Return the positions of the objects that a label selector matches. None matches nothing."""
        return self.select(selectors.label_selector(self.tags, selector))

    def select(self, program: selectors.Program) -> list[int]:
        """Return the positions of the objects that a program selects."""
        stack = [np.ones(self._count, bool)]  # so the empty program selects everything
        for code, tag, number in np.frombuffer(program, tables.Op.dtype)[["code", "tag", "number"]].tolist():
            if code == tables.PUSH_EMPTY:
                stack.append(np.zeros(self._count, bool))
            elif code == tables.NOT:
                stack[-1] = ~stack[-1]
            elif code == tables.AND:
                stack.append(stack.pop() & stack.pop())
            elif code == tables.OR:
                stack.append(stack.pop() | stack.pop())
            else:
                for accepted in self._accepted_tags(code, tag, number):
                    stack[-1][self._having.get(accepted, [])] = True
        positions: list[int] = np.flatnonzero(stack[-1]).tolist()
        return positions

    def _accepted_tags(self, code: int, tag: int, number: int) -> list[int]:
        """Return the tags that satisfy a TAG, GREATER or LESS instruction. A key stands for its labels."""
        rows = self._tag_rows.array
        is_label = rows["key"][tag] != tables.NONE
        if is_label:
            return [tag]
        labels = rows["key"] == tag
        if code == tables.GREATER:
            labels &= rows["numeric"] & (rows["number"] > number)
        elif code == tables.LESS:
            labels &= rows["numeric"] & (rows["number"] < number)
        return [tag, *np.flatnonzero(labels).tolist()]
