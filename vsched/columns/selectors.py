"""Compiles selectors to the programs that the kernels run over bitsets."""

from collections.abc import Iterable

from vsched.columns.table import Table
from vsched.columns.tags import Space, Tags, integer
from vsched.objects.selectors import LabelRequirement, LabelSelector, NodeRequirement, NodeSelectorTerm
from vsched_kernels.columns import tables
from vsched_kernels.columns.tables import NONE

# Encoded rows of `Tables.ops`.
Program = bytes

_op = Table(tables.Op.dtype).encode
_NOT, _AND, _OR = (_op(code, NONE, 0) for code in (tables.NOT, tables.AND, tables.OR))

EVERYTHING: Program = b""
NOTHING: Program = _op(tables.PUSH_EMPTY, NONE, 0)


def having(*tags: int) -> Program:
    """Whatever has any of these tags."""
    if len(tags) == 1:
        return NOTHING + _op(tables.TAG, tags[0], 0)
    return NOTHING + b"".join([_op(tables.TAG, tag, 0) for tag in sorted(set(tags))])


def negation(program: Program) -> Program:
    return program + _NOT if program else NOTHING


def all_of(programs: Iterable[Program]) -> Program:
    return _join(sorted(set(programs) - {EVERYTHING}), _AND)


def any_of(programs: Iterable[Program]) -> Program:
    distinct = set(programs) - {NOTHING}
    return EVERYTHING if EVERYTHING in distinct else _join(sorted(distinct), _OR) or NOTHING


def _join(programs: list[Program], operator: bytes) -> Program:
    return programs[0] + operator.join([*programs[1:], b""]) if programs else b""


def labelled(tags: Tags, labels: dict[str, str], space: Space = Space.LABEL) -> list[Program]:
    return [having(tags.label(key, value, space)) for key, value in labels.items()]


def label_selector(tags: Tags, selector: LabelSelector | None, space: Space = Space.LABEL) -> Program:
    if selector is None:
        return NOTHING
    parts = labelled(tags, selector.match_labels or {}, space)
    for each in selector.match_expressions or ():
        parts.append(requirement(tags, each, space))
    return all_of(parts)


def requirement(
    tags: Tags, wanted: LabelRequirement | NodeRequirement, space: Space = Space.LABEL
) -> Program:
    values = wanted.values or ()
    if wanted.operator in ("Gt", "Lt"):
        number, code = integer(values[0]), tables.GREATER if wanted.operator == "Gt" else tables.LESS
        return NOTHING if number is None else NOTHING + _op(code, tags.of(space, wanted.key), number)
    found = having(
        *[tags.label(wanted.key, value, space) for value in values] or [tags.of(space, wanted.key)]
    )
    return found if wanted.operator in ("In", "Exists") else negation(found)


def parses(term: NodeSelectorTerm) -> bool:
    """Whether kube-scheduler can parse a term. The API server accepts some that it cannot."""
    compared = [each for each in term.match_expressions or () if each.operator in ("Gt", "Lt")]
    return all(integer(value) is not None for each in compared for value in each.values or ()) and all(
        len(each.values or ()) == 1 for each in term.match_fields or ()
    )


def node_term(tags: Tags, term: NodeSelectorTerm | None, with_fields: bool = True) -> Program:
    if term is None or not (term.match_expressions or term.match_fields) or not parses(term):
        return NOTHING
    parts = [requirement(tags, each) for each in term.match_expressions or ()]
    for field in term.match_fields or () if with_fields else ():
        named = having(*map(tags.node, field.values or ()))
        parts.append(named if field.operator == "In" else negation(named))
    return all_of(parts)
