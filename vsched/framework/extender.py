"""What the scheduling cycle needs of an extender, whatever carries the calls."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

Object = dict[str, Any]


class ExtenderError(Exception):
    """A call failed, or its reply makes no sense."""


class Filtered(NamedTuple):
    passed: list[str]
    failed: dict[str, str]  # the reason, by node
    unresolvable: dict[str, str]


class Victims(NamedTuple):
    pods: list[Object]  # the most important first
    violations: int


class Extender(Protocol):
    """A method is called only if its verb is among `verbs`, and may raise ExtenderError.

    `node` gives the object of a node, by its name.
    """

    @property
    def name(self) -> str: ...
    @property
    def verbs(self) -> frozenset[str]:
        """Of filter, prioritize, preempt and bind."""

    @property
    def weight(self) -> int: ...
    @property
    def ignorable(self) -> bool: ...

    def is_interested(self, pod: Object) -> bool: ...

    def filter(self, pod: Object, names: Sequence[str], node: Callable[[str], Object]) -> Filtered: ...

    def prioritize(
        self, pod: Object, names: Sequence[str], node: Callable[[str], Object]
    ) -> dict[str, int]: ...

    def preempt(self, pod: Object, candidates: dict[str, Victims]) -> dict[str, tuple[list[str], int]]:
        """By node that it accepts: the UIDs of the victims, and the number that violate a budget."""

    def bind(self, pod: Object, node: str) -> None: ...
