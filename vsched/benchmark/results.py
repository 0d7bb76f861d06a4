"""What a benchmark run finds. `vsched bench -o json` prints a Report. Rates are per second."""

from typing import Literal

import msgspec


class Machine(msgspec.Struct, rename="camel"):
    processor: str
    cores: int  # that this process may use
    memory_bytes: int | None
    system: str
    versions: dict[str, str]


class Stage(msgspec.Struct, rename="camel"):
    seconds: float  # the median
    samples: list[float]


class Own(msgspec.Struct, rename="camel"):
    """vsched on one case. It works in memory here, so there is no figure for binding."""

    file_bytes: int
    pending: int
    scheduled: int
    unschedulable: int
    preempted: int
    load: Stage
    decide: Stage
    decision_rate: float | None  # None if no pod is pending


class Peer(msgspec.Struct, rename="camel"):
    """kube-scheduler on the same workload and nodes. A rate is None if it was not or could not be taken."""

    pods: int
    # Its scheduling loop alone, with bindings held back.
    decision_rate: float | None = None
    all_nodes_decision_rate: float | None = None
    # "algorithm" if it finished too soon to be watched, so that its own timer of filters and scores was read.
    timed_by: Literal["clock", "algorithm"] | None = None
    # End to end, API writes included. Never to be compared with a decision rate.
    attempt_rate: float | None = None
    binding_rate: float | None = None


class Measurement(msgspec.Struct, rename="camel"):
    workload: str
    nodes: int
    pods: int
    vsched: Own
    kube_scheduler: Peer | None
    ratio: float | None  # vsched's decision rate over kube-scheduler's default one


class Report(msgspec.Struct, rename="camel", kw_only=True):
    format_version: Literal[1] = 1
    started: str
    machine: Machine
    seed: int
    repeats: int
    threads: int
    results: list[Measurement]
