"""`vsched bench`, which measures vsched alone or beside kube-scheduler."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from vsched.cli.options import Formats, KubernetesVersion, ListWorkloads, Out, Output
from vsched.cli.output import choose_format, encoded, open_result
from vsched.cli.terminal import load_kernels, say
from vsched.errors import InputError
from vsched.features import features_of

_SIZES = "one count, or several with commas. By default each workload's own."


def bench(
    workloads: Annotated[
        list[str] | None,
        typer.Argument(
            help="Workloads, or the groups standard (the default), devices, jobs, cliffs, plausible, "
            "scheduler-perf, all."
        ),
    ] = None,
    nodes: Annotated[str | None, typer.Option(metavar="N,...", help=f"Nodes: {_SIZES}")] = None,
    pods: Annotated[str | None, typer.Option(metavar="N,...", help=f"Pods: {_SIZES}")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same clusters.")] = 0,
    repeats: Annotated[
        int, typer.Option(metavar="N", help="Report the median of this many runs of vsched.")
    ] = 3,
    threads: Annotated[
        int, typer.Option(metavar="N", help="Accepted, and has no effect: scheduling uses one thread.")
    ] = 1,
    output: Output = None,
    out: Out = None,
    list_workloads: ListWorkloads = False,
    kubernetes_bin: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            envvar="VSCHED_KUBERNETES_BIN",
            help="A folder with etcd, kube-apiserver and kube-scheduler, to run on loopback.",
        ),
    ] = None,
    no_peer: Annotated[
        bool,
        typer.Option("--no-peer", help="Measure vsched alone, even if the binaries are named."),
    ] = False,
    peer_pods: Annotated[
        int,
        typer.Option(metavar="N", help="Give kube-scheduler at most this many pods."),
    ] = 10_000,
    peer_seconds: Annotated[
        float,
        typer.Option(metavar="N", help="Watch kube-scheduler at most this long for each rate."),
    ] = 15,
    peer_all_nodes: Annotated[
        bool,
        typer.Option("--peer-all-nodes", help="Also measure kube-scheduler scoring every node."),
    ] = False,
    peer_bind: Annotated[
        bool, typer.Option("--peer-bind", help="Also measure kube-scheduler binding, end to end.")
    ] = False,
    live: Annotated[
        bool,
        typer.Option(
            "--live",
            help="Also run both schedulers against an API server: bindings, events, and idle latency.",
        ),
    ] = False,
    relative: Annotated[
        bool,
        typer.Option("--relative", help="Also give each time as a multiple of mixed's, and peak memory."),
    ] = False,
    tenfold: Annotated[
        bool,
        typer.Option(
            "--tenfold", help="As --relative, with the growth in time per pod at ten times the size."
        ),
    ] = False,
    kubernetes_version: KubernetesVersion = None,
) -> None:
    """Measure loading and deciding on synthetic clusters, alone or beside the real kube-scheduler."""
    from vsched.benchmark.cases import select_cases
    from vsched.benchmark.live_table import render_live
    from vsched.benchmark.peer import PeerOptions
    from vsched.benchmark.run import run_benchmark
    from vsched.benchmark.table import render_benchmark

    if list_workloads:
        _list_workloads()
        return

    release = None if kubernetes_version is None else features_of(kubernetes_version).version
    cases = select_cases(workloads or [], _counts("--nodes", nodes), _counts("--pods", pods), seed, release)
    positive = {"repeats": repeats, "threads": threads, "peer-pods": peer_pods, "peer-seconds": peer_seconds}
    for flag, value in positive.items():
        if not value > 0:
            raise InputError(f"--{flag} must be more than 0, not {value}")
    peer_options = None
    if kubernetes_bin and not no_peer:
        peer_options = PeerOptions(kubernetes_bin, peer_pods, peer_seconds, peer_all_nodes, peer_bind, live)
    elif peer_all_nodes or peer_bind or live:
        raise InputError(
            "--peer-all-nodes, --peer-bind and --live need --kubernetes-bin, and exclude --no-peer"
        )
    chosen = choose_format(output, out, Formats)
    with _terminate_as_interrupt(), open_result(out) as stream:
        from vsched_kernels import entries

        load_kernels(entries.ALL)
        report = run_benchmark(
            cases,
            repeats=repeats,
            threads=threads,
            peer_options=peer_options,
            announce=say,
            relative=relative,
            tenfold=tenfold,
        )
        if chosen == "table":
            stream.write((render_live(report) + render_benchmark(report)).encode())
        else:
            stream.write(encoded(report, chosen))


def _counts(flag: str, text: str | None) -> list[int]:
    """Parse the counts that a flag gives with commas between them."""
    if text is None:
        return []
    try:
        counts = [int(part) for part in text.split(",")]
    except ValueError:
        counts = [0]
    if min(counts) < 1:
        raise InputError(f"{flag} takes whole numbers from 1 up, such as 5000 or 500,5000, not {text!r}")
    return counts


def _list_workloads() -> None:
    """Print each workload with its group, its default size and its description."""
    from vsched.benchmark.cases import GROUPS
    from vsched.report.columns import columns
    from vsched.synthetic import WORKLOADS

    rows = [["Workload", "Group", "Nodes", "Pods", "Description"]]
    for name, workload in WORKLOADS.items():
        group = next(group for group, members in GROUPS.items() if name in members)
        rows.append([name, group, f"{workload.nodes:,}", f"{workload.pods:,}", workload.description])
    typer.echo("\n".join(columns(rows, right=(2, 3))))


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, so that the control plane is stopped and large files are removed."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
