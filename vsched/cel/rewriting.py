"""Rewrites a checked tree, so that the library evaluates it as Kubernetes would."""

from vsched.cel.errors import UnsupportedExpression
from vsched.cel.functions import NO_OVERLOAD, OPAQUE_TYPES, OVERLOADS, SEMVER
from vsched.cel.library import CALL_PYTHON
from vsched.cel.tree import (
    CALL,
    COMPREHENSION,
    CONSTANT,
    IDENTIFIER,
    LIST,
    LOOKUPS,
    MAP,
    SELECT,
    Node,
    literal,
)

# The library runs these on bytes, and so would take an attribute that is a version.
_TAKE_BYTES = "_<_", "_<=_", "_>_", "_>=_", "_+_", "size"
_UNHASHABLE = "internal error: runtime error: hash of unhashable type cel.Semver"


def rewritten(node: Node) -> Node:
    """Return the tree that the library is to run."""
    _require_support(node)
    node = node._replace(children=tuple(map(rewritten, node.children)))
    if node.calls(*LOOKUPS):
        node = _guarded(node, 1, SEMVER, "invalid qualifier type: cel.Semver")
    if any(map(_is_domains, node.children)):
        return _with_default_domain(node)
    if node.calls("_==_") and node.children[0].type in ("dyn", *OPAQUE_TYPES.values()):
        return _python_call("@equals", *node.children)._replace(type=node.type)
    if node.calls("substring") and len(node.children) == 3:
        return _python_call("@substring", *node.children)._replace(type=node.type)
    if node.kind == CALL and (name := "." * node.is_method + node.name) in OVERLOADS:
        return _python_call(name, *node.children)._replace(type=node.type)
    if node.calls(*_TAKE_BYTES):
        return _guarded(node, 0, SEMVER, f"{NO_OVERLOAD}: {node.name}")
    if node.calls("string", "int"):
        refused = SEMVER if node.name == "string" else "bool"
        return _guarded(node, 0, refused, f"{NO_OVERLOAD}: {node.name}({refused})")
    if node.calls("@in") and _is_hashed(node.children[1]):
        return _guarded(node, 0, SEMVER, _UNHASHABLE)
    return node


def _require_support(node: Node) -> None:
    """Refuse a node that the library would evaluate in another way, and that is too rare to rewrite."""
    first = node.children[0].type if node.children else None
    if node.type == "bytes":
        raise UnsupportedExpression("it has a value of type bytes")
    if first == "dyn" and (node.kind in (SELECT, COMPREHENSION) or node.calls(*LOOKUPS)):
        raise UnsupportedExpression("it takes an attribute for a list or a map")
    if first == "optional_type" and node.calls("_==_", "_!=_"):
        raise UnsupportedExpression("it compares optional values")
    if node.calls("indexOf", "lastIndexOf") and len(node.children) == 3:
        raise UnsupportedExpression(f"it calls {node.name}() with an offset")


def _call(function: str, *arguments: Node) -> Node:
    return Node(CALL, function, arguments)


def _python_call(function: str, *arguments: Node) -> Node:
    return _call(CALL_PYTHON, Node(LIST, children=(literal(function), *arguments)))


def _guarded(call: Node, position: int, refused: str, error: str) -> Node:
    """Return a call that fails with an error if one argument is an attribute of the refused type."""
    arguments = list(call.children)
    if arguments[position].type == "dyn":
        arguments[position] = _python_call("@unless", arguments[position], literal(refused), literal(error))
    return call._replace(children=tuple(arguments))


def _is_hashed(container: Node) -> bool:
    """Return whether upstream searches a container by hashing: it is a map, or a list of constants."""
    return container.type == "map" or (
        container.kind == LIST and {item.kind for item in container.children} == {CONSTANT}
    )


def _is_domains(node: Node) -> bool:
    return node.kind == IDENTIFIER and node.name in ("device.attributes", "device.capacity")


def _with_default_domain(node: Node) -> Node:
    """Make a domain that the device lacks an empty map when it is looked up. It is still not listed."""
    domains = node.children[0]
    if node.calls("size", "@in") or (node.kind == COMPREHENSION and _is_domains(domains)):
        return node
    if node.kind != SELECT and not (node.calls(*LOOKUPS) and _is_domains(domains)):
        raise UnsupportedExpression("it uses all of a device's attributes or capacities as one value")
    key = literal(node.name) if node.kind == SELECT else node.children[1]
    found = _call("orValue", _call("_[?_]", domains, key), Node(MAP))._replace(is_method=True, type="map")
    if node.is_test or node.calls("_[?_]", "_?._"):
        found = _call("optional.of", found)
    return _call("hasValue", found)._replace(is_method=True) if node.is_test else found
