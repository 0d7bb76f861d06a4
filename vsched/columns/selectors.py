"""Compiles selectors to the programs that the kernels run over bitsets.

`vsched_kernels/columns/tables.py` explains the instructions. Operands are sorted and given once, so that
selectors that differ only in order compile to the same bytes, and share their rows and cached results.
"""

from collections.abc import Iterable

from vsched.columns.table import Table
from vsched.columns.tags import Space, Tags, integer
from vsched.objects.selectors import (
    LabelRequirement,
    LabelSelector,
    NodeRequirement,
    NodeSelector,
    NodeSelectorTerm,
)
from vsched_kernels.columns import tables
from vsched_kernels.columns.tables import NONE

# A compiled selector, as encoded rows of `Tables.ops`.
Program = bytes

_op = Table(tables.Op.dtype).encode
_NOT, _AND, _OR = (_op(code, NONE, 0) for code in (tables.NOT, tables.AND, tables.OR))

EVERYTHING: Program = b""
NOTHING: Program = _op(tables.PUSH_EMPTY, NONE, 0)


def having(*tags: int) -> Program:
    """Return the program that selects whatever has any of these tags."""
    if len(tags) == 1:  # the usual case, which needs no sorting
        return NOTHING + _op(tables.TAG, tags[0], 0)
    return NOTHING + b"".join([_op(tables.TAG, tag, 0) for tag in sorted(set(tags))])


def negation(program: Program) -> Program:
    """Return the program that selects whatever this one does not."""
    return program + _NOT if program else NOTHING


def all_of(programs: Iterable[Program]) -> Program:
    """Return the program that selects what all of these do. An empty list selects everything."""
    return _join(sorted(set(programs) - {EVERYTHING}), _AND)


def any_of(programs: Iterable[Program]) -> Program:
    """Return the program that selects what any of these does. An empty list selects nothing."""
    distinct = set(programs) - {NOTHING}
    if EVERYTHING in distinct:
        return EVERYTHING
    return _join(sorted(distinct), _OR) if distinct else NOTHING


def _join(programs: list[Program], operator: bytes) -> Program:
    """Combine programs in postfix order, as in `a b AND c AND`."""
    return programs[0] + operator.join([*programs[1:], b""]) if programs else b""


def having_each(tags: Tags, labels: dict[str, str], space: Space = Space.LABEL) -> list[Program]:
    """Return a program for each label, which selects whatever has that label."""
    return [having(tags.label(key, value, space)) for key, value in labels.items()]


def label_selector(tags: Tags, selector: LabelSelector | None, space: Space = Space.LABEL) -> Program:
    """Compile a label selector. As in Kubernetes, None selects nothing and an empty one everything."""
    if selector is None:
        return NOTHING
    parts = having_each(tags, selector.match_labels or {}, space)
    for each in selector.match_expressions or ():
        parts.append(requirement(tags, each, space))
    return all_of(parts)


def requirement(
    tags: Tags, wanted: LabelRequirement | NodeRequirement, space: Space = Space.LABEL
) -> Program:
    """Compile one item of matchExpressions."""
    values = wanted.values or ()
    if wanted.operator in ("Gt", "Lt"):
        number = integer(values[0])
        if number is None:
            return NOTHING
        code = tables.GREATER if wanted.operator == "Gt" else tables.LESS
        return NOTHING + _op(code, tags.of(space, wanted.key), number)
    if values:
        present = having(*[tags.label(wanted.key, value, space) for value in values])
    else:
        present = having(tags.of(space, wanted.key))
    return present if wanted.operator in ("In", "Exists") else negation(present)


def parses(term: NodeSelectorTerm) -> bool:
    """Return whether kube-scheduler can parse a term. The API server accepts some that it cannot."""
    for each in term.match_expressions or ():
        if each.operator in ("Gt", "Lt") and None in map(integer, each.values or ()):
            return False
    return all(len(each.values or ()) == 1 for each in term.match_fields or ())


def node_term(tags: Tags, term: NodeSelectorTerm | None, with_fields: bool = True) -> Program:
    """Compile a node selector term. One that is empty or does not parse selects nothing.

    If `with_fields` is false, matchFields is ignored, as it is in a volume's node affinity.
    """
    if term is None or not (term.match_expressions or term.match_fields) or not parses(term):
        return NOTHING
    parts = [requirement(tags, each) for each in term.match_expressions or ()]
    if with_fields:
        for field in term.match_fields or ():
            named = having(*map(tags.node, field.values or ()))
            parts.append(named if field.operator == "In" else negation(named))
    return all_of(parts)


def node_selector(tags: Tags, selector: NodeSelector | None, with_fields: bool = True) -> Program:
    """Compile a node selector, each term as `node_term` does. None selects every node, and no terms none."""
    if selector is None:
        return EVERYTHING
    return any_of(node_term(tags, term, with_fields) for term in selector.node_selector_terms or ())
