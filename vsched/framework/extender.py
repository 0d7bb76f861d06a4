"""What the scheduling cycle needs of an extender, whatever carries the calls."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

Object = dict[str, Any]


class ExtenderError(Exception):
    """A call to an extender failed, or its reply makes no sense."""


class Filtered(NamedTuple):
    """An extender's answer to `filter`."""

    passed: list[str]  # the names of the nodes that may take the pod
    failed: dict[str, str]  # the reason, by node, where preemption might help
    unresolvable: dict[str, str]  # the reason, by node, where it cannot


class Victims(NamedTuple):
    """The pods that preemption would evict from one node."""

    pods: list[Object]  # the most important first
    violations: int  # how many of these evictions violate a disruption budget


class Extender(Protocol):
    """A scheduler extender. A method is called only if its verb is in `verbs`, and may raise ExtenderError.

    In `filter` and `prioritize`, `node` is a function that returns the manifest for a node's name.
    """

    @property
    def name(self) -> str:
        """What messages call the extender."""

    @property
    def verbs(self) -> frozenset[str]:
        """Which of filter, prioritize, preempt and bind the extender serves."""

    @property
    def weight(self) -> int:
        """The multiplier of its scores."""

    @property
    def ignorable(self) -> bool:
        """Whether scheduling goes on without the extender when a call fails."""

    def is_interested(self, pod: Object) -> bool:
        """Return whether the extender wants to be asked about a pod."""

    def filter(self, pod: Object, names: Sequence[str], node: Callable[[str], Object]) -> Filtered:
        """Ask which of the named nodes may take a pod."""

    def prioritize(self, pod: Object, names: Sequence[str], node: Callable[[str], Object]) -> dict[str, int]:
        """Ask for the scores of the named nodes. They come by name, and are not yet weighted."""

    def preempt(self, pod: Object, candidates: dict[str, Victims]) -> dict[str, tuple[list[str], int]]:
        """Offer the victims on each candidate node, and return the nodes that the extender accepts.

        Each comes with the UIDs of its victims, and the number of them that violate a budget.
        """

    def bind(self, pod: Object, node: str) -> None:
        """Have the extender bind a pod to the named node."""
