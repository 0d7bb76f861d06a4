"""What a plugin sizes its state by, and what it asks of the core's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vsched.columns.arrays import list_items, span_sizes
from vsched.columns.catalog import Catalog
from vsched.config.profile import Profile
from vsched_kernels.columns.lists import Lists
from vsched_kernels.state import State


class Needs(NamedTuple):
    """The most that a plugin uses of what all plugins share, for any one pod.

    A kernel that uses more node sets, counts or inputs than all plugins together declare raises RuntimeError.
    """

    scratch_sets: int = 0  # node sets from `scratch` that it holds at once
    cached_sets: int = 0  # distinct node sets that it looks up in `cached`
    domain_counts: int = 0  # counts from `by_domain`, whose inputs of classes are allowed for
    class_inputs: int = 0  # its other calls of `classes.depend_on`
    log_entries: int = 0  # entries for pod selectors' logs, the undo log or the queue's waiters
    refresh: bool = False  # whether its kernel `refresh` must run before the next cycle


class Sizes:
    """How large an engine's cluster is. Its maxima look only at the rows that are new since the last time."""

    def __init__(self, s: State, catalog: Catalog, profiles: Sequence[Profile]) -> None:
        self.catalog = catalog
        self.profiles = profiles
        self._state = s
        self._rows_before: dict[str, int] = {}  # by table, when the state was last resized
        self._longest: dict[tuple[str, str], tuple[int, int]] = {}  # the rows seen, and their maximum
        self._most_matching: dict[int, tuple[object, int, int]] = {}  # see `most_matching`

    @property
    def nodes(self) -> int:
        """The length of an array with an item for each node, with padding."""
        return len(self._state.nodes.row)

    @property
    def node_words(self) -> int:
        """The length of a bitset of nodes."""
        return self.nodes // 64

    def rows(self, table: str) -> int:
        """Return how many rows one of `Tables` has."""
        return len(getattr(self._state.tables, table))

    def has_grown(self, table: str) -> bool:
        """Return whether a table has gained rows since the state was last resized."""
        return self.rows(table) > self._rows_before.get(table, 0)

    def longest(self, table: str, field: str) -> int:
        """Return the most rows that any span in a table's field has, such as the most ports of any pod."""
        seen, longest = self._longest.get((table, field), (0, 0))
        if seen < self.rows(table):
            new_spans = getattr(self._state.tables, table)[field][seen:]
            longest = max(longest, int(span_sizes(new_spans).max()))
            self._longest[table, field] = self.rows(table), longest
        return longest

    def most_matching(self, by_selector: Lists | None = None) -> int:
        """Return the most pod selectors that match any one pod.

        With lists by pod selector, return the most items that those selectors have in all.
        """
        if by_selector and not by_selector.total:
            return 0
        # New label sets leave the sums of the old ones as they are. New selectors or items do not.
        version = self.rows("pod_selectors"), by_selector.total if by_selector else 0
        seen_version, seen, most = self._most_matching.get(id(by_selector), (None, 0, 0))
        first = seen if version == seen_version else 0
        label_sets, selectors = list_items(self._state.pod_selectors.by_label_set, first)
        weights = by_selector.segments["length"][selectors] if by_selector else None
        most = max(most, int(np.bincount(label_sets, weights).max(initial=0)))
        self._most_matching[id(by_selector)] = version, self.rows("label_sets"), most
        return most

    def note_resized(self) -> None:
        """Take the tables as they are now as the start for `has_grown`."""
        self._rows_before = {table: self.rows(table) for table in type(self._state.tables).__annotations__}
