"""The syntax tree of an expression. The library gives and takes it only as cel.expr's protocol buffers."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from vsched.cel.errors import UnsupportedExpression

# The kinds of node, by their field numbers in the message Expr.
CONSTANT, IDENTIFIER, SELECT, CALL, LIST, MAP, COMPREHENSION = range(3, 10)
LOOKUPS = "_[_]", "_[?_]", "_?._"  # the operators that take an item from a list or a map

_STRING_VALUE = 6  # the field of a Constant
_PRIMITIVES = {1: "bool", 2: "int", 3: "uint", 4: "double", 5: "string", 6: "bytes"}
_OTHER_TYPES = {1: "dyn", 2: "null", 6: "list", 7: "map", 11: "type"}
# The fields of a comprehension's range, initial value, condition, step and result.
_LOOP_PARTS = 2, 4, 5, 6, 7


class Node(NamedTuple):
    """One node of the tree. The parser has turned macros, such as `exists`, into comprehensions."""

    kind: int
    name: str = ""  # of the variable, the field or the function, or of a comprehension's item
    children: tuple[
        "Node", ...
    ] = ()  # a method's receiver comes first, and a map's keys and values alternate
    type: str = ""  # without parameters, and empty if the types were not checked
    is_method: bool = False
    is_test: bool = False  # whether a selection is the argument of has()
    accumulator: str = ""  # a comprehension's variable for its result, or the one that cel.bind defines
    constant: bytes = b""  # encoded

    @property
    def text(self) -> str | None:
        """The value of a string literal, or None for any other node."""
        values = _fields(self.constant)[_STRING_VALUE]
        return values[0].decode() if values else None

    def calls(self, *functions: str) -> bool:
        """Return whether the node is a call of one of some functions or operators."""
        return self.kind == CALL and self.name in functions

    def walk(self) -> Iterator["Node"]:
        """Yield the node and all below it."""
        yield self
        for child in self.children:
            yield from child.walk()


def literal(text: str) -> Node:
    """Return the node for a string literal."""
    return Node(CONSTANT, type="string", constant=_field(_STRING_VALUE, text))


def decode(serialized: bytes) -> Node:
    """Return the tree of a ParsedExpr or a CheckedExpr in an Any."""
    wrapper = _fields(serialized)
    message = _fields(wrapper[2][0])
    if wrapper[1][0].endswith(b"ParsedExpr"):
        return _node(message[2][0], {})
    return _node(message[4][0], {entry[1][0]: _type(entry[2][0]) for entry in map(_fields, message[3])})


def encode(tree: Node) -> bytes:
    """Return a tree as a ParsedExpr in an Any."""
    return _field(1, "type.googleapis.com/cel.expr.ParsedExpr") + _field(2, _field(2, _expr(tree, count(1))))


def _type(encoded: bytes) -> str:
    [(number, [value])] = _fields(encoded).items()
    if number == 14:
        return _text(_fields(value)[1])
    return _PRIMITIVES[value] if number == 3 else _OTHER_TYPES.get(number, "other")


def _node(encoded: bytes, types: dict[int, str]) -> Node:
    fields = _fields(encoded)
    kind = max(fields)
    node = Node(kind, type=types.get(fields[2][0], ""))
    if kind == CONSTANT:
        return node._replace(constant=fields[kind][0])
    parts = _fields(fields[kind][0])
    if kind == IDENTIFIER:
        return node._replace(name=_text(parts[1]))
    if kind == SELECT:
        node, children = node._replace(name=_text(parts[2]), is_test=any(parts[3])), parts[1]
    elif kind == CALL:
        node, children = node._replace(name=_text(parts[2]), is_method=bool(parts[1])), parts[1] + parts[3]
    elif kind == COMPREHENSION:
        node = node._replace(name=_text(parts[1]), accumulator=_text(parts[3]))
        children = [parts[number][0] for number in _LOOP_PARTS]
    elif kind == LIST and not parts[2]:
        children = parts[1]
    elif kind == MAP and not parts[1] and not any(_fields(entry)[5] for entry in parts[2]):
        children = [part for entry in map(_fields, parts[2]) for part in entry[3] + entry[4]]
    else:
        raise UnsupportedExpression("it builds a message, or a list or map with optional entries")
    return node._replace(children=tuple(_node(child, types) for child in children))


def _expr(node: Node, ids: Iterator[int]) -> bytes:
    children = [_expr(child, ids) for child in node.children]
    parts: list[tuple[int, bytes | str | int]] = []
    if node.kind == IDENTIFIER:
        parts = [(1, node.name)]
    elif node.kind == SELECT:
        parts = [(1, children[0]), (2, node.name), (3, node.is_test)]
    elif node.kind == CALL:
        parts = [(1, children.pop(0))] if node.is_method else []
        parts += [(2, node.name), *((3, child) for child in children)]
    elif node.kind == COMPREHENSION:
        parts = [(1, node.name), (3, node.accumulator), *zip(_LOOP_PARTS, children, strict=True)]
    elif node.kind == LIST:
        parts = [(1, child) for child in children]
    elif node.kind == MAP:
        entries = zip(children[::2], children[1::2], strict=True)
        parts = [(2, _field(1, next(ids)) + _field(3, key) + _field(4, value)) for key, value in entries]
    return _field(2, next(ids)) + _field(node.kind, node.constant + b"".join(_field(*part) for part in parts))


def _text(values: list[bytes]) -> str:
    return b"".join(values).decode()


def _fields(message: bytes) -> defaultdict[int, list[Any]]:
    """Split a message into the values of each field: an int for a varint, and bytes for anything else."""
    fields: defaultdict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        tag, at = _read_varint(message, at)
        # A double has eight bytes. Any other field has a varint, which is its value or its length.
        number, at = (8, at) if tag & 7 == 1 else _read_varint(message, at)
        if tag & 7:
            fields[tag >> 3].append(message[at : at + number])
            at += number
        else:
            fields[tag >> 3].append(number)
    return fields


def _read_varint(message: bytes, at: int) -> tuple[int, int]:
    """Return the number that starts at a position, and the position after it."""
    number = shift = 0
    while message[at] > 127:
        number |= (message[at] & 127) << shift
        shift, at = shift + 7, at + 1
    return number | message[at] << shift, at + 1


def _field(number: int, value: bytes | str | int) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
