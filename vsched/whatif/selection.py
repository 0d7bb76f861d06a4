"""Reads the nodes and taints that a question names, in kubectl's syntax."""

from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches

from vsched.columns.matching import LabelMatcher
from vsched.columns.selectors import node_term
from vsched.errors import InputError
from vsched.objects.node import Node, Taint
from vsched.objects.selector_syntax import SelectorSyntaxError, parse_selector
from vsched.objects.selectors import NodeSelectorTerm
from vsched.objects.store import Store


def parse_taint(text: str) -> Taint:
    """Parse a taint such as `repair=true:NoExecute`, or raise InputError."""
    try:
        return Taint.parse(text)
    except ValueError:
        raise InputError(
            f"taint {text!r}: expected KEY[=VALUE]:NoSchedule, PreferNoSchedule or NoExecute"
        ) from None


def listed(texts: str | Iterable[str]) -> list[str]:
    """Return the distinct items of an argument, in order. A lone string is one item, not its letters."""
    return list(dict.fromkeys([texts] if isinstance(texts, str) else texts))


def select_nodes(store: Store, names: str | Iterable[str], selector: str | None = None) -> list[str]:
    """Return the sorted names of the nodes that are named or that match a label selector.

    Raise InputError for an unknown name, or for a selector that matches no node.
    """
    chosen = set(listed(names))
    if unknown := sorted(name for name in chosen if ("", name) not in store[Node]):
        raise InputError(f"the cluster has no node named {', '.join(unknown)}")
    if selector is not None:
        chosen.update(_matching_nodes(store, selector))
    return sorted(chosen)


def group_nodes(store: Store, names: list[str], label: str) -> dict[str, list[str]]:
    """Group the named nodes by their values of a label, in the order of the values.

    Nodes that lack the label are left out. The word `node` gives each node a group of its own.
    """
    if not names:
        raise InputError("the cluster has no nodes")
    groups = defaultdict(list)
    for name in names:
        value = name if label == "node" else _labels(store, name).get(label)
        if value is not None:
            groups[value].append(name)
    if not groups:
        similar = _similar_label(label, list(_labels(store, names[0])))
        hint = f"; did you mean {similar}?" if similar else ""
        raise InputError(f"no node has the label {label!r}{hint}")
    return dict(sorted(groups.items()))


def _matching_nodes(store: Store, selector: str) -> list[str]:
    """Return the names of the nodes that match a label selector, or raise InputError if there are none."""
    try:
        term = NodeSelectorTerm(parse_selector(selector))
    except SelectorSyntaxError:
        raise InputError(
            f"selector {selector!r}: expected the like of pool=gpu,zone in (a,b),!spot"
        ) from None
    nodes = store[Node]
    index = LabelMatcher([node.metadata.labels for node in nodes.values()])
    positions = index.select(node_term(index.tags, term))
    if not positions:
        raise InputError(f"selector {selector!r} matches none of the cluster's {len(nodes):,} nodes")
    names = [name for _, name in nodes]
    return [names[position] for position in positions]


def _labels(store: Store, node: str) -> dict[str, str]:
    return store[Node]["", node].metadata.labels or {}


def _similar_label(label: str, known: list[str]) -> str | None:
    """Return the known label that a user may have meant: this one with a prefix, or a close spelling."""
    if prefixed := [key for key in known if key.endswith(f"/{label}")]:
        # The shortest is taken because a deprecated label has a longer prefix than its successor.
        return min(prefixed, key=len)
    close = get_close_matches(label, [*known, "node"])
    return close[0] if close else None
