"""Bounds the work of one evaluation before any is done, since the library cannot be interrupted.

A unit of cost is about what it takes to copy one character. The size of a value is a tuple of upper bounds:
on its length, on the length of its items, on the length of theirs, and so on.
"""

import math
import re
from itertools import zip_longest

from vsched.cel.functions import OVERLOADS
from vsched.cel.tree import CALL, COMPREHENSION, CONSTANT, IDENTIFIER, LIST, LOOKUPS, MAP, SELECT, Node

Size = tuple[int, ...]

_NODE_COST = 20
_PYTHON_COST = 1000  # of a call back into Python
_IN_PYTHON = {name.lstrip(".") for name in OVERLOADS} | {"_==_"}
_MOST_REPEATS = 1000  # RE2 refuses more, also as the product of nested counts
_UNICODE_STATES = 100  # for each character of a pattern that has a class such as \pL
_COUNT = r"(\)?)\{(?:\d*,)?(\d{1,4}),?\}"
# The API's limits on a device's attributes, and on the length of a name or a value.
_VARIABLES: dict[str, Size] = {
    "device.driver": (64,),
    "device.attributes": (32, 64, 64),
    "device.capacity": (32, 64, 64),
}
_SCALAR = (32,)  # enough for any number as text


def cost_of(tree: Node) -> int:
    """Return an upper bound on the cost of evaluating an expression for one valid device."""
    return _Estimator(tree).estimate(tree, _VARIABLES)[0]


def _largest(*sizes: Size) -> Size:
    return tuple(map(max, zip_longest(*sizes, fillvalue=1)))


def _weight(size: Size) -> int:
    """Return the cost of going through all of a value."""
    return math.prod(max(length, 1) for length in size)


def _states(pattern: str) -> int:
    """Return a bound on the size of a compiled regular expression. A count repeats an atom or a group."""
    counts = [(bool(group), int(count)) for group, count in re.findall(_COUNT, pattern)]
    of_groups = math.prod(max(count, 1) for is_group, count in counts if is_group)
    length = len(pattern) + sum(count for is_group, count in counts if not is_group)
    is_unicode = re.search(r"\\[pP]", pattern)
    return length * min(of_groups, _MOST_REPEATS) * (_UNICODE_STATES if is_unicode else 1)


class _Estimator:
    """Finds the cost and the size of each node from those of its children."""

    def __init__(self, tree: Node) -> None:
        # For a pattern that is computed, and so could be put together from any of the literals.
        self._computed_states = _states("".join(node.text or "" for node in tree.walk()))

    def estimate(self, node: Node, variables: dict[str, Size]) -> tuple[int, Size]:
        """Return the cost of a node and the size of its value."""
        if node.kind == CONSTANT:
            return _NODE_COST, (len(node.constant),)
        if node.kind == IDENTIFIER:
            return _NODE_COST, variables.get(node.name, _SCALAR)
        if node.kind == COMPREHENSION:
            return self._comprehension(node, variables)
        estimates = [self.estimate(child, variables) for child in node.children]
        cost, sizes = _NODE_COST + sum(cost for cost, _ in estimates), [size for _, size in estimates]
        if node.kind in (LIST, MAP):
            return cost, (len(sizes), *_largest(*sizes))
        if node.kind == SELECT or node.calls(*LOOKUPS):
            return cost, sizes[0][1:] or _SCALAR
        assert node.kind == CALL
        size = _result_size(node, sizes)
        return cost + self._call_cost(node, sizes) + _weight(size), size

    def _comprehension(self, node: Node, variables: dict[str, Size]) -> tuple[int, Size]:
        items, initial, condition, step, result = node.children
        items_cost, (count, *item) = self.estimate(items, variables)
        initial_cost, accumulated = self.estimate(initial, variables)
        inner = variables | {node.name: tuple(item) or _SCALAR, node.accumulator: accumulated}
        step_cost, stepped = self.estimate(step, inner)
        step_cost += self.estimate(condition, inner)[0]
        if count and initial.kind == LIST:  # map() and filter() add one item in each step
            accumulated = (count, *stepped[1:])
        result_cost, size = self.estimate(result, variables | {node.accumulator: accumulated})
        return items_cost + initial_cost + count * step_cost + result_cost, size

    def _call_cost(self, node: Node, sizes: list[Size]) -> int:
        if node.name == "size":
            return sizes[0][0]
        if node.name == "@in" and node.children[1].type == "map":
            return _weight(sizes[0])
        cost = sum(map(_weight, sizes)) + _PYTHON_COST * (node.name in _IN_PYTHON)
        if node.name in ("matches", "find"):
            pattern = node.children[1].text
            states = self._computed_states + sizes[1][0] if pattern is None else _states(pattern)
            return cost + 10 * _PYTHON_COST * (node.name == "find") + states * (sizes[0][0] + _NODE_COST)
        if node.name in ("contains", "indexOf", "lastIndexOf", "replace", "split"):
            return cost + sizes[0][0] * sizes[1][0]
        if node.name.startswith("sets."):
            return cost + _weight(sizes[0]) * sizes[1][0] * 2 * _NODE_COST
        return cost


def _result_size(node: Node, sizes: list[Size]) -> Size:
    if node.type in ("bool", "int", "uint", "double") or not sizes:
        return (1,)
    length = sizes[0][0]
    if node.name == "_+_":
        return (length + sizes[1][0], *_largest(*sizes)[1:])
    if node.name == "replace":
        return (length + (length + 1) * sizes[2][0],)
    if node.name == "split":
        return length + 1, length
    if node.name == "join":
        return (_weight(sizes[0]) + length * sizes[-1][0],)
    return _largest(*sizes, _SCALAR) if node.name == "string" else _largest(*sizes)
