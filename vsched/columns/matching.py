"""Runs selector programs before there is an engine. Controllers need that to find their nodes and pods.

The kernels run the same programs, but loading them would slow down commands that only read. A test holds the
two equal.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from vsched.columns import selectors
from vsched.columns.table import Table
from vsched.columns.tags import Tags
from vsched.objects.selectors import LabelSelector
from vsched_kernels.columns import tables


class Labelled:
    """Some sets of labels, with names if they are nodes'."""

    def __init__(self, labels: Sequence[dict[str, str] | None], names: Iterable[str] = ()) -> None:
        self._rows = Table(tables.Tag.dtype)
        self.tags, self._count = Tags(self._rows), len(labels)
        self._having: dict[int, list[int]] = defaultdict(list)
        for subject, own in enumerate(labels):
            for key, value in own.items() if own else ():
                self._having[self.tags.label(key, value)].append(subject)
        for subject, name in enumerate(names):
            self._having[self.tags.node(name)].append(subject)

    def matching(self, selector: LabelSelector | None) -> list[int]:
        return self.select(selectors.label_selector(self.tags, selector))

    def select(self, program: selectors.Program) -> list[int]:
        """The positions of those that a program made with `tags` selects."""
        stack, rows = [np.ones(self._count, bool)], self._rows.array
        for code, tag, number in np.frombuffer(program, tables.Op.dtype)[["code", "tag", "number"]].tolist():
            if code == tables.PUSH_EMPTY:
                stack.append(np.zeros(self._count, bool))
            elif code == tables.NOT:
                stack[-1] = ~stack[-1]
            elif code in (tables.AND, tables.OR):
                stack.append(
                    (np.logical_and if code == tables.AND else np.logical_or)(stack.pop(), stack.pop())
                )
            elif code == tables.TAG and rows["key"][tag] != tables.NONE:
                stack[-1][self._having.get(tag, [])] = True
            else:
                values = rows["key"] == tag
                if code != tables.TAG:
                    values &= rows["numeric"] & (np.greater if code == tables.GREATER else np.less)(
                        rows["number"], number
                    )
                for each in (tag, *np.flatnonzero(values).tolist()):
                    stack[-1][self._having.get(each, [])] = True
        found: list[int] = np.flatnonzero(stack[-1]).tolist()
        return found
