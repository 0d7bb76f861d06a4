"""What is found out about one verdict."""

from collections.abc import Callable
from typing import NamedTuple

from vsched.objects.node import Taint

NOMINEES = "counting the pods nominated to this node"

# What a change would have to act on: a resource and how much is free, a taint, a constraint's row and the
# skew that it would have to allow, or the pods in the way.
Subject = tuple[str, int] | Taint | tuple[int, int] | list[int] | None


class Found(NamedTuple):
    detail: str
    subject: Subject = None
    reason: str | None = None  # unless the verdict's bits give it


# Takes a node's slot and the bits of its verdict.
Finder = Callable[[int, int], list[Found]]
