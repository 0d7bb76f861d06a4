"""What a benchmark run finds. `vsched bench -o json` prints a Report. Rates are in pods per second."""

from typing import Literal

import msgspec


class Machine(msgspec.Struct, rename="camel"):
    """The hardware and software that a run was made on."""

    processor: str
    cores: int  # those that this process may use
    memory_bytes: int | None
    system: str
    versions: dict[str, str]  # by package or program


class Timing(msgspec.Struct, rename="camel"):
    """How long one stage took."""

    seconds: float  # the median of the samples
    samples: list[float]


class Own(msgspec.Struct, rename="camel"):
    """vsched's figures for one case. It works in memory here, so there is none for binding."""

    file_bytes: int  # the size of the cluster as JSON
    pending: int
    scheduled: int
    unschedulable: int
    preempted: int
    load: Timing
    decide: Timing
    decision_rate: float | None  # None if no pod is pending


class Relative(msgspec.Struct, rename="camel"):
    """vsched's figures for one case against the workload `mixed` at the same size, and its memory."""

    baseline_seconds: float  # to decide `mixed`, in turns with this case
    multiple: float  # the time to decide this case, over that of `mixed`
    peak_bytes: int | None  # resident, of a whole `vsched schedule`; None on Windows
    growth: float | None = None  # the time per pod at ten times the nodes and pods, over that at this size
    multiple_with_load: float | None = None  # as `multiple`, with the time to load, in which quotas apply


class Peer(msgspec.Struct, rename="camel"):
    """kube-scheduler's figures for the same workload and nodes. A rate is None if it was not taken."""

    pods: int  # how many it was given, which may be fewer than vsched was
    # These two are of its scheduling loop alone, with bindings held back.
    decision_rate: float | None = None
    all_nodes_decision_rate: float | None = None  # with percentageOfNodesToScore: 100
    # "algorithm" if it finished too soon to be watched, so that its own timer of filters and scores was read.
    timed_by: Literal["clock", "algorithm"] | None = None
    # These two are end to end, API writes included. They must not be compared with a decision rate.
    attempt_rate: float | None = None
    binding_rate: float | None = None


class EndToEnd(msgspec.Struct, rename="camel"):
    """One scheduler's figures against a real API server."""

    bound: int
    binding_rate: float | None  # None if it was done too soon to be watched
    events_written: int  # Events with the reason Scheduled
    events_dropped: int  # bindings that got no such Event
    idle_seconds: float | None  # the median from creating a pod to seeing it bound; None if it fit nowhere


class Live(msgspec.Struct, rename="camel"):
    """Both schedulers' figures against a real API server."""

    pods: int
    vsched: EndToEnd
    kube_scheduler: EndToEnd
    ratio: float | None  # vsched's binding rate over kube-scheduler's


class Measurement(msgspec.Struct, rename="camel"):
    """All the figures for one case."""

    workload: str
    nodes: int
    pods: int
    vsched: Own
    kube_scheduler: Peer | None
    ratio: float | None  # vsched's decision rate over kube-scheduler's default one
    live: Live | None = None
    relative: Relative | None = None


class Report(msgspec.Struct, rename="camel", kw_only=True):
    """A whole run."""

    format_version: Literal[1] = 1
    started: str  # an ISO 8601 time, in UTC
    machine: Machine
    seed: int
    repeats: int
    threads: int  # the value of --threads, which has no effect on the figures
    results: list[Measurement]
    kubernetes_version: str | None = None  # the value of --kubernetes-version
