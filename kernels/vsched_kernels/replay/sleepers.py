"""Finds, among the classes that lack room, the one with the first job that a node's room could help.

Each group of nodes has a binary tree, with a leaf for each of its classes. Classes that need about the same
are neighbours there. A row holds, for the sleeping classes below it, the least that any needs of each
resource, the fewest members, the highest priority and the first job. If even that does not fit, the search
skips them all. So when a finish frees 2 GPUs, the 100,000 jobs that need 4 or more cost one comparison.

Rows are counted from 1 within a tree, and the children of row i are 2i and 2i + 1.
"""

from vsched_kernels.columns import bits
from vsched_kernels.columns.tables import LARGEST, NONE
from vsched_kernels.compiler import Column, inline, kernel, outline
from vsched_kernels.replay import room
from vsched_kernels.replay.state import Clock
from vsched_kernels.state import State

# The items of a row. Each is a least value, so the priority is negated. The resources follow these.
_FIRST_JOB, _MEMBERS, _NEGATED_PRIORITY = range(3)
OTHER_ITEMS = 3


@inline
def _leaf(c: Clock, number: int) -> int:
    """Return a class's row of `Sleepers.tree`."""
    return c.room.groups[c.classes[number].group].first_row + c.classes[number].leaf


@inline
def has(c: Clock, number: int) -> bool:
    """Return whether a class is in its tree."""
    return c.sleepers.tree[_leaf(c, number), _FIRST_JOB] != LARGEST


@kernel
def add(c: Clock, number: int, first_job: int) -> None:
    """Put a class in its tree, or note that it has another first job."""
    leaf = c.sleepers.tree[_leaf(c, number)]
    if leaf[_FIRST_JOB] == first_job:
        return
    leaf[_FIRST_JOB] = first_job
    leaf[_MEMBERS] = c.classes[number].members
    leaf[_NEGATED_PRIORITY] = -c.classes[number].priority
    for index in range(len(c.room.resources)):
        leaf[OTHER_ITEMS + index] = c.needs[number, index]
    _update_above(c, number)
    bits.add(c.sleepers.groups, c.classes[number].group)


@kernel
def discard(c: Clock, number: int) -> None:
    """Take a class out of its tree, if it is there."""
    if has(c, number):
        c.sleepers.tree[_leaf(c, number)][:] = LARGEST
        _update_above(c, number)
        group = c.classes[number].group
        if c.sleepers.tree[c.room.groups[group].first_row + 1, _FIRST_JOB] == LARGEST:
            bits.discard(c.sleepers.groups, group)


@outline
def _update_above(c: Clock, number: int) -> None:
    """Bring the rows above a class's leaf up to date."""
    tree = c.sleepers.tree
    first_row = c.room.groups[c.classes[number].group].first_row
    row = c.classes[number].leaf >> 1
    has_changed = True
    while row and has_changed:
        parent, left, right = tree[first_row + row], tree[first_row + 2 * row], tree[first_row + 2 * row + 1]
        has_changed = False
        for item in range(len(parent)):
            least = min(left[item], right[item])
            has_changed |= least != parent[item]
            parent[item] = least
        row >>= 1


@outline
def first_helped(s: State, c: Clock, node: int) -> int:
    """Return the class with the first job, of those that have room now and some of it on a node; or NONE."""
    own = c.sleepers
    best, best_job = NONE, LARGEST
    group = bits.first_from(own.groups, 0)
    while group != NONE:
        first_row = c.room.groups[group].first_row
        own.stack[0] = 1
        depth = 1 if room.is_usable(c, group, node) else 0
        while depth:
            depth -= 1
            row = own.stack[depth]
            least = own.tree[first_row + row]
            if least[_FIRST_JOB] >= best_job or not _has_room(s, c, group, least, node):
                continue
            if row >= c.room.groups[group].leaves:
                best, best_job = own.classes[first_row + row], least[_FIRST_JOB]
                continue
            # The child with the first job is searched first, so that it may rule out the other.
            earlier = 2 * row + (own.tree[first_row + 2 * row, _FIRST_JOB] != least[_FIRST_JOB])
            own.stack[depth] = earlier ^ 1
            own.stack[depth + 1] = earlier
            depth += 2
        group = bits.first_from(own.groups, group + 1)
    return best


@inline
def _has_room(s: State, c: Clock, group: int, least: Column[int], node: int) -> bool:
    """Return whether there is room, and some of it on a node, for a job that needs only what a row holds."""
    needs, members, priority = least[OTHER_ITEMS:], least[_MEMBERS], -least[_NEGATED_PRIORITY]
    view = room.view_for(s, c, priority)
    if not room.copies_on(s, c, node, needs, priority, view, 1):
        return False
    return members == 1 or room.exists(s, c, group, needs, members, priority, view)
