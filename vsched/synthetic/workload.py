"""What a named workload consists of."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

Object = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    """A kind of synthetic cluster. The order in which `build` draws random numbers fixes a seed's output."""

    description: str
    build: Callable[[Random, int, int], Iterator[Object]]  # takes the numbers of nodes and pods
    # The size at which it is usually measured.
    nodes: int = 5000
    pods: int = 150_000
    config: Object | None = None  # a KubeSchedulerConfiguration, where the default will not do
    has_gangs: bool = False  # whether it has gangs, which kube-scheduler does not know
    random_ties: bool = False  # whether it is meant to be scheduled with a seed
    queued: bool = False  # whether its jobs wait for admission, so that it is meant for --queued
