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


class EndToEnd(msgspec.Struct, rename="camel"):
    """One scheduler against a real API server."""

    bound: int
    binding_rate: float | None  # None if it was done too soon to be watched
    events_written: int  # with the reason Scheduled
    events_dropped: int
    idle_seconds: float | None  # the median from creating a pod to seeing it bound; None if it fit nowhere


class Live(msgspec.Struct, rename="camel"):
    pods: int
    vsched: EndToEnd
    kube_scheduler: EndToEnd
    ratio: float | None  # of the binding rates


class Measurement(msgspec.Struct, rename="camel"):
    workload: str
    nodes: int
    pods: int
    vsched: Own
    kube_scheduler: Peer | None
    ratio: float | None  # vsched's decision rate over kube-scheduler's default one
    live: Live | None = None


class Report(msgspec.Struct, rename="camel", kw_only=True):
    format_version: Literal[1] = 1
    started: str
    machine: Machine
    seed: int
    repeats: int
    threads: int
    results: list[Measurement]
