"""Rewrites a checked tree, so that the library evaluates it as Kubernetes would."""

from vsched.cel.errors import UnsupportedExpression
from vsched.cel.functions import NO_OVERLOAD, OVERLOADS, SEMVER
from vsched.cel.library import CALL_PYTHON
from vsched.cel.tree import CALL, COMPREHENSION, IDENTIFIER, LIST, MAP, SELECT, Node, literal

_ORDERINGS = "_<_", "_<=_", "_>_", "_>=_"


def rewritten(node: Node) -> Node:
    """Return the tree that the library is to run."""
    if node.type == "bytes":
        raise UnsupportedExpression("it has a value of type bytes")
    node = node._replace(children=tuple(map(rewritten, node.children)))
    if any(map(_is_domains, node.children)):
        return _with_default_domain(node)
    if node.calls("_==_") and node.children[0].type in ("dyn", SEMVER):
        return _python_call("@equals", *node.children)._replace(type=node.type)
    if node.calls("substring") and len(node.children) == 3:
        return _python_call("@substring", *node.children)._replace(type=node.type)
    if node.kind == CALL and (name := "." * node.is_method + node.name) in OVERLOADS:
        return _python_call(name, *node.children)._replace(type=node.type)
    # These take bytes, and so would take an attribute that is a version.
    if node.calls(*_ORDERINGS, "_+_", "size", "string") and node.children[0].type == "dyn":
        first, *others = node.children
        error = f"{NO_OVERLOAD}: {node.name}" + (f"({SEMVER})" if node.name == "string" else "")
        return node._replace(children=(_python_call("@unless_opaque", first, literal(error)), *others))
    return node


def _call(function: str, *arguments: Node) -> Node:
    return Node(CALL, function, arguments)


def _python_call(function: str, *arguments: Node) -> Node:
    return _call(CALL_PYTHON, Node(LIST, children=(literal(function), *arguments)))


def _is_domains(node: Node) -> bool:
    return node.kind == IDENTIFIER and node.name in ("device.attributes", "device.capacity")


def _with_default_domain(node: Node) -> Node:
    """Make a domain that the device lacks an empty map when it is looked up. It is still not listed."""
    domains = node.children[0]
    if node.calls("size", "@in") or (node.kind == COMPREHENSION and _is_domains(domains)):
        return node
    if node.kind != SELECT and not (node.calls("_[_]", "_[?_]", "_?._") and _is_domains(domains)):
        raise UnsupportedExpression("it uses all of a device's attributes or capacities as one value")
    key = literal(node.name) if node.kind == SELECT else node.children[1]
    found = _call("orValue", _call("_[?_]", domains, key), Node(MAP))._replace(is_method=True, type="map")
    if node.is_test or node.calls("_[?_]", "_?._"):
        found = _call("optional.of", found)
    return _call("hasValue", found)._replace(is_method=True) if node.is_test else found
