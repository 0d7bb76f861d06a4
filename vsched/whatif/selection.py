"""Nodes and taints as kubectl names them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from difflib import get_close_matches

import msgspec

from vsched.columns.matching import Labelled
from vsched.errors import InputError
from vsched.objects.node import Node, Taint
from vsched.objects.selectors import LabelRequirement, LabelSelector
from vsched.objects.store import Store

_WORD = r"[\w./-]"
_CLAUSE = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_WORD}+)|(?P<key>{_WORD}+)"
    rf"(?:\s*(?P<sign>==|=|!=)\s*(?P<value>{_WORD}*)|\s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\))?)\s*"
)


def parse_selector(text: str) -> LabelSelector:
    wanted = []
    for clause in re.split(r",(?![^()]*\))", text):
        if not (found := _CLAUSE.fullmatch(clause)):
            raise InputError(f"selector {text!r}: expected the like of pool=gpu,zone in (a,b),!spot")
        if found["absent"]:
            wanted.append(LabelRequirement(found["absent"], "DoesNotExist"))
        elif found["sign"] or found["word"]:
            values = found["values"].split(",") if found["word"] else [found["value"]]
            negated = found["sign"] == "!=" or found["word"] == "notin"
            wanted.append(
                LabelRequirement(found["key"], "NotIn" if negated else "In", tuple(map(str.strip, values)))
            )
        else:
            wanted.append(LabelRequirement(found["key"], "Exists"))
    return LabelSelector(match_expressions=tuple(wanted))


def parse_taint(text: str) -> Taint:
    if found := re.fullmatch(rf"(?P<key>{_WORD}+)(?:=(?P<value>{_WORD}*))?:(?P<effect>\w+)", text):
        try:
            return msgspec.convert(found.groupdict(), Taint)
        except msgspec.ValidationError:
            pass
    raise InputError(f"taint {text!r}: expected KEY[=VALUE]:NoSchedule, PreferNoSchedule or NoExecute")


def listed(texts: str | Iterable[str]) -> list[str]:
    """A lone string is one item, not its letters."""
    return list(dict.fromkeys([texts] if isinstance(texts, str) else texts))


def select_nodes(store: Store, names: str | Iterable[str], selector: str | None = None) -> list[str]:
    """Those that are named or match, in the order of names."""
    nodes, chosen = store[Node], set(listed(names))
    if unknown := sorted(name for name in chosen if ("", name) not in nodes):
        raise InputError(f"the cluster has no node named {', '.join(unknown)}")
    if selector is not None:
        keys, index = list(nodes), Labelled([node.metadata.labels for node in nodes.values()])
        if not (matched := index.matching(parse_selector(selector))):
            raise InputError(f"selector {selector!r} matches none of the cluster's {len(nodes):,} nodes")
        chosen.update(keys[position][1] for position in matched)
    return sorted(chosen)


def group_nodes(store: Store, names: list[str], label: str) -> dict[str, list[str]]:
    """By their values of a label, in order. The word `node` gives each a group of its own."""
    groups = defaultdict(list)
    for name in names:
        value = name if label == "node" else (store[Node]["", name].metadata.labels or {}).get(label)
        if value is not None:
            groups[value].append(name)
    if not names:
        raise InputError("the cluster has no nodes")
    if not groups:
        known = store[Node]["", names[0]].metadata.labels or ()
        # The shortest, since a deprecated label has a longer prefix than its successor.
        alike = sorted((key for key in known if key.endswith(f"/{label}")), key=len)
        alike = alike or get_close_matches(label, [*known, "node"])
        raise InputError(
            f"no node has the label {label!r}" + (f"; did you mean {alike[0]}?" if alike else "")
        )
    return dict(sorted(groups.items()))
