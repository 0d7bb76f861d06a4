"""Parses an expression, and tells those that the API server refuses from those that vsched cannot run."""

import re

from vsched.cel import library
from vsched.cel.errors import InvalidExpression, UnsupportedExpression
from vsched.cel.functions import QUANTITY, SEMVER
from vsched.cel.tree import CALL, COMPREHENSION, CONSTANT, IDENTIFIER, LIST, MAP, SELECT, Node, decode, encode
from vsched.cel.wording import upstream_error
from vsched.objects.devices import LONGEST_EXPRESSION

# What Kubernetes has, up to 1.36, and the library either lacks or runs in another way.
_NOT_RUN_NAMES = """
    bytes dyn duration timestamp getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours
    getMilliseconds getMinutes getMonth getSeconds format quote findAll isSorted sum min max includes
    slice flatten range distinct reverse sort sortBy first last unwrap unwrapOpt existsOne transformList
    transformMap transformMapEntry ofNonZeroValue url isURL getScheme getHost getHostname getPort
    getEscapedPath getQuery isCanonical isUnspecified isLoopback isLinkLocalMulticast isLinkLocalUnicast
    isGlobalUnicast masked named validate dns1123Label dns1123Subdomain dns1035Label qualifiedName
    dns1123LabelPrefix dns1123SubdomainPrefix dns1035LabelPrefix labelValue uri uuid byte date datetime
"""
_NOT_RUN = frozenset(_NOT_RUN_NAMES.split())
# The overloads that Kubernetes has and the library's checker lacks, as the checker words them.
_MISSING_OVERLOAD = re.compile(
    r"'_[<>]=?_' applied to '\((u?int|double), (u?int|double)\)'"
    r"|'(indexOf|lastIndexOf)' applied to '\(?(list|dyn)|'string' applied to '\(net\."
)
_SCALARS = {"bool", "int", "uint", "double", "string"}


def checked_tree(expression: str) -> Node:
    """Return an expression's tree with its types, or raise InvalidExpression or UnsupportedExpression."""
    if len(expression.encode()) > LONGEST_EXPRESSION:
        raise InvalidExpression(f"it is longer than {LONGEST_EXPRESSION:,} bytes")
    try:
        parsed = library.checker().compile(expression, disable_check=True)
    except RuntimeError as error:
        # The library's parser gives up at a smaller depth than upstream's.
        is_limit = re.search("recursion|limit|exceed", _complaint(error), re.IGNORECASE)
        raise (UnsupportedExpression if is_limit else InvalidExpression)(_complaint(error)) from None
    _require_support(decode(parsed.serialize()))
    try:
        tree = decode(library.checker().compile(expression).serialize())
    except RuntimeError as error:
        is_missing = _MISSING_OVERLOAD.search(_complaint(error)) or "ERROR: <input>" not in str(error)
        raise (UnsupportedExpression if is_missing else InvalidExpression)(_complaint(error)) from None
    if tree.type not in ("bool", "dyn"):
        raise InvalidExpression(f"it must evaluate to bool, not {tree.type}")
    for node in tree.walk():
        _validate(node)
    return tree


def _complaint(error: RuntimeError) -> str:
    """Return the first thing that the library says about an expression, with its place."""
    line = str(error).partition("\n")[0].replace(" (in container '')", "")
    line = re.sub(r"^[A-Z_]+: (ERROR: )?| \[[A-Z_]+\]$", "", line)
    return re.sub(r"^<input>:(-?\d+):(-?\d+):", r"line \1, column \2:", line)


def _require_support(parsed: Node) -> None:
    """Refuse what would pass or fail the library's type check for the wrong reason."""
    uses = selections = 0
    for node in parsed.walk():
        if node.kind == CALL and node.name in _NOT_RUN:
            raise UnsupportedExpression(f"it calls {node.name}()")
        if node.calls("all", "exists", "exists_one") and len(node.children) == 4:
            raise UnsupportedExpression(f"it calls {node.name}() with two variables")
        if node.kind == COMPREHENSION and "device" in (node.name, node.accumulator):
            raise UnsupportedExpression("it defines a variable named device")
        uses += _is_device(node)
        selections += node.kind == SELECT and not node.is_test and _is_device(node.children[0])
    if uses != selections:
        raise UnsupportedExpression("it uses device other than to read one of its fields")


def _is_device(node: Node) -> bool:
    return node.kind == IDENTIFIER and node.name.lstrip(".") == "device"


def _validate(node: Node) -> None:
    """Apply to one node the checks that Kubernetes adds to CEL's."""
    types = {child.type for child in node.children}
    if node.kind in (LIST, MAP):
        for items in [node.children] if node.kind == LIST else [node.children[::2], node.children[1::2]]:
            if len({item.type for item in items} & {*_SCALARS, "dyn"}) > 1:
                raise InvalidExpression("the items of a list or a map must be of one type")
    # Upstream knows no size for these values, unless an index gives them, and so finds the cost unbounded.
    is_sized = any(child.calls("_[_]") or child.kind == IDENTIFIER for child in node.children)
    if node.calls("_!=_") and types in ({QUANTITY}, {SEMVER}) and not is_sized:
        raise InvalidExpression(
            "the API server finds != on quantities or versions too complex: use !(a == b)"
        )
    if node.calls("_==_", "_!=_") and types == {"type"}:
        raise InvalidExpression("the API server finds a comparison of types too complex")
    if node.calls(*_SCALARS) and node.children[0].kind == CONSTANT:
        result = library.runtime().deserialize(encode(node)).eval()
        if result.type().name() == "ERROR":
            raise InvalidExpression(upstream_error(result.value()))
    if node.calls("matches", "find") and (pattern := node.children[-1].text) is not None:
        result = library.runtime().compile("''.matches(device.driver)").eval(data={"device.driver": pattern})
        if isinstance(problem := result.value(), str):
            refusal = UnsupportedExpression if "too large" in problem else InvalidExpression
            raise refusal(problem.partition(": ")[2])
