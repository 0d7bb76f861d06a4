"""Parses a label selector as it is written for `kubectl --selector`.

Every selector that labels.Parse of k8s.io/apimachinery accepts has the same meaning here, with one exception:
the empty selector is an error, so that an unset shell variable does not select every node.

This parser is more lenient about keys and values. It does not hold them to the API server's rules, because
labels in files need not keep those either. A `>` or `<` with a value that is no integer matches nothing.
"""

import re
from typing import Literal

from vsched.objects.selectors import NodeRequirement

_CHARACTER = r"[\w./-]"  # of a key or a value
_REQUIREMENT = re.compile(
    rf"""
    !\s*(?P<absent_key>{_CHARACTER}+)                               # !key
    | (?P<key>{_CHARACTER}+)                                        # key, alone or followed by
      (?: \s*(?P<sign>==|=|!=|<|>)\s*(?P<value>{_CHARACTER}*)       # =value
        | \s+(?P<word>in|notin)\s*\((?P<values>[^()]*)\)            # in (value, value)
      )?
    """,
    re.VERBOSE,
)
_COMMA_OUTSIDE_PARENTHESES = re.compile(r",(?![^()]*\))")
_OPERATORS: dict[str, Literal["In", "NotIn", "Gt", "Lt"]] = {
    "=": "In",
    "==": "In",
    "in": "In",
    "!=": "NotIn",
    "notin": "NotIn",
    ">": "Gt",
    "<": "Lt",
}


class SelectorSyntaxError(ValueError):
    """One of a selector's requirements cannot be parsed."""

    def __init__(self, requirement: str) -> None:
        super().__init__(f"cannot read {requirement!r}")
        self.requirement = requirement  # its text


def parse_selector(text: str) -> tuple[NodeRequirement, ...]:
    """Return the requirements of a selector such as `pool=gpu,zone in (a,b),!spot,cpus>4`. All must hold.

    They are NodeRequirements, because a LabelSelector has no `>` or `<`.
    """
    return tuple(_parse_requirement(part.strip()) for part in _COMMA_OUTSIDE_PARENTHESES.split(text))


def _parse_requirement(text: str) -> NodeRequirement:
    """Parse one requirement. An empty value is valid, so `key=` and `key in ()` both match the value ""."""
    match = _REQUIREMENT.fullmatch(text)
    if match is None:
        raise SelectorSyntaxError(text)
    if match["absent_key"]:
        return NodeRequirement(match["absent_key"], "DoesNotExist")
    if match["sign"]:
        return NodeRequirement(match["key"], _OPERATORS[match["sign"]], (match["value"],))
    if match["word"]:
        values = tuple(value.strip() for value in match["values"].split(","))
        return NodeRequirement(match["key"], _OPERATORS[match["word"]], values)
    return NodeRequirement(match["key"], "Exists")
