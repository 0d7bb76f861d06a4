"""Counts, for all nodes at once, the taints that some tolerations do not tolerate.

How many taints each node has is kept in binary, with a bitset for each digit. A pod tolerates few of the
cluster's taints, and an index finds those, so only their nodes are counted down.
"""

from vsched_kernels.columns import bits, lists
from vsched_kernels.columns.lists import Lists
from vsched_kernels.columns.tables import (
    GREATER,
    NONE,
    PREFER_NO_SCHEDULE,
    Span,
    Taint,
    Toleration,
    first_row,
    rows,
    span_between,
)
from vsched_kernels.compiler import Column, Grid, Id, Struct, inline, kernel, outline
from vsched_kernels.state import State


class TaintCounts(Struct):
    """How many hard taints each node has, or how many soft ones."""

    soft: int  # which of the two
    digit_count: int  # how many digits the highest count so far has
    digits: Grid[int]  # by digit: a bitset of nodes
    untolerated: Grid[int]  # the same, less the taints that `count_untolerated` was given


class TaintIndex(Struct):
    """Finds rows of `Tables.taints`."""

    by_tag: Column[Id]  # the row, or NONE for a tag that is no taint
    by_key: Lists  # by the tag of a key
    by_value: Lists  # by the tag of a value
    tolerated: Column[Id]  # those that `list_tolerated` found
    tolerated_count: int


@kernel
def tolerates(s: State, tolerations: Span, taint: Taint) -> bool:
    """Return whether any of a span of tolerations tolerates a taint."""
    for row in rows(tolerations):
        toleration = s.tables.tolerations[row]
        if (
            (toleration.key == NONE or toleration.key == taint.key)
            and (toleration.effect == NONE or toleration.effect == taint.effect)
            and (toleration.value == NONE or toleration.value == taint.value)
            and (toleration.comparison == NONE or _compares(toleration, taint))
        ):
            return True
    return False


@inline
def _compares(toleration: Toleration, taint: Taint) -> bool:
    """Return whether a taint's value is an integer on the side that a Gt or Lt toleration asks for."""
    if toleration.comparison == GREATER:
        return taint.numeric and taint.number > toleration.number
    return taint.numeric and taint.number < toleration.number


@inline
def _is_counted(counts: TaintCounts, taint: Taint) -> bool:
    return (taint.effect == PREFER_NO_SCHEDULE) == (counts.soft != 0)


@outline
def count_node(s: State, index: TaintIndex, counts: TaintCounts, node: int) -> None:
    """Count the taints of a slot that has a new row, or no node."""
    tags = 0 if s.nodes.row[node] == NONE else s.tables.nodes[s.nodes.row[node]].tags
    count = 0
    for at in rows(tags):
        row = index.by_tag[s.tables.ids[at]]
        count += row != NONE and _is_counted(counts, s.tables.taints[row])
    while count >> counts.digit_count:
        counts.digit_count += 1
    for digit in range(counts.digit_count):
        if bits.has(counts.digits[digit], node) != (count >> digit & 1 != 0):
            bits.flip(counts.digits[digit], node)


@outline
def list_tolerated(s: State, index: TaintIndex, counts: TaintCounts, tolerations: Span) -> None:
    """Fill `TaintIndex.tolerated` with the hard taints, or the soft ones, that these tolerate."""
    index.tolerated_count = 0
    for at in rows(tolerations):
        toleration = s.tables.tolerations[at]
        if toleration.key == NONE:
            for row in range(len(s.tables.taints)):
                _add_if_first_to_tolerate(s, index, counts, first_row(tolerations), at, row)
            continue
        listed, word = index.by_key, toleration.key
        if toleration.value != NONE and lists.length(index.by_value, toleration.value) < lists.length(
            listed, word
        ):
            listed, word = index.by_value, toleration.value
        for position in lists.positions(listed, word):
            _add_if_first_to_tolerate(s, index, counts, first_row(tolerations), at, listed.values[position])


@kernel
def _add_if_first_to_tolerate(
    s: State, index: TaintIndex, counts: TaintCounts, first: int, at: int, row: int
) -> None:
    """List a taint if one toleration tolerates it, and none from `first` up to that one does."""
    taint = s.tables.taints[row]
    is_tolerated = _is_counted(counts, taint) and tolerates(s, span_between(at, at + 1), taint)
    if is_tolerated and not tolerates(s, span_between(first, at), taint):
        index.tolerated[index.tolerated_count] = row
        index.tolerated_count += 1


@outline
def count_untolerated(s: State, index: TaintIndex, counts: TaintCounts) -> None:
    """Fill `TaintCounts.untolerated`, given what `list_tolerated` has found."""
    for digit in range(counts.digit_count):
        for word in range(len(counts.digits[digit])):
            counts.untolerated[digit, word] = counts.digits[digit, word]
    postings = s.nodes.index.postings
    for row in index.tolerated[: index.tolerated_count]:
        segment = postings.segments[s.tables.taints[row].tag]
        for at in range(segment.start, segment.start + segment.length, 2):
            # Take 1 from the counts of up to 64 nodes at once.
            block, borrow = postings.values[at], postings.values[at + 1]
            for digit in range(counts.digit_count):
                counts.untolerated[digit, block] ^= borrow
                borrow &= counts.untolerated[digit, block]
