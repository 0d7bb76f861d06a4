"""Label selectors and node selectors, as objects hold them."""

from typing import Literal

from vsched.objects.base import Model


class LabelRequirement(Model, frozen=True):
    """One item of a label selector's matchExpressions."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        _check_values(self.operator, self.values)


class LabelSelector(Model, frozen=True):
    """Selects the objects that have all of its labels and meet all of its expressions."""

    match_labels: dict[str, str] | None = None
    match_expressions: tuple[LabelRequirement, ...] | None = None

    @property
    def empty(self) -> bool:
        """Whether the selector requires nothing."""
        return not self.match_labels and not self.match_expressions


class NodeRequirement(Model, frozen=True):
    """A requirement on a node's label or name. Unlike a LabelRequirement, it can compare integers."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        _check_values(self.operator, self.values)


class NodeSelectorTerm(Model, frozen=True):
    """Selects the nodes that meet all of its requirements. An empty term selects no node."""

    match_expressions: tuple[NodeRequirement, ...] | None = None
    match_fields: tuple[NodeRequirement, ...] | None = None

    def __post_init__(self) -> None:
        for field in self.match_fields or ():
            if field.key != "metadata.name" or field.operator not in ("In", "NotIn"):
                raise ValueError("matchFields takes only metadata.name, with In or NotIn")


class NodeSelector(Model, frozen=True):
    """Selects the nodes that any of its terms selects."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] | None = None


def only_node(name: str) -> NodeSelector:
    """Return a selector of one node by its name."""
    return NodeSelector((NodeSelectorTerm(match_fields=(NodeRequirement("metadata.name", "In", (name,)),)),))


def _check_values(operator: str, values: tuple[str, ...] | None) -> None:
    """Raise ValueError unless a requirement has as many values as its operator takes."""
    count = len(values or ())
    if operator in ("In", "NotIn") and not count:
        raise ValueError(f"operator {operator} needs values")
    if operator in ("Exists", "DoesNotExist") and count:
        raise ValueError(f"operator {operator} takes no values")
    if operator in ("Gt", "Lt") and count != 1:
        raise ValueError(f"operator {operator} needs exactly one value")
