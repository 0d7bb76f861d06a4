"""The command `vsched size`."""

import contextlib
from typing import Annotated

import typer

from vsched.cli.inputs import load_inputs
from vsched.cli.options import (
    AdmissionPlugins,
    AllRows,
    Columns,
    ConfigFile,
    Context,
    Dask,
    Files,
    Kubeconfig,
    KubernetesVersion,
    Live,
    Namespace,
    Out,
    Output,
    Plugins,
    Queued,
    Report,
    Save,
    SchedulerNames,
    Seed,
    Strict,
    SweepThreads,
)
from vsched.cli.saving import open_saved
from vsched.cli.terminal import sweep_progress
from vsched.cli.whatif import load_whatif_kernels, open_answer
from vsched.errors import InputError


def size(
    files: Files = None,
    types: Annotated[
        list[str] | None,
        typer.Option("--node-type", metavar="FILE", help="Node manifests, each a type. May be repeated."),
    ] = None,
    like: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="A type that is like this node of the cluster. May be repeated."),
    ] = None,
    zones: Annotated[
        list[str] | None,
        typer.Option("--zone", metavar="ZONE", help="A zone for new nodes. May be repeated."),
    ] = None,
    prices: Annotated[
        list[str] | None,
        typer.Option(
            "--price", metavar="TYPE=NUMBER", help="What one node of a type costs. May be repeated."
        ),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Add at most this many nodes.")] = 5000,
    config: ConfigFile = None,
    plugins: Plugins = None,
    output: Output = None,
    out: Out = None,
    report: Report = None,
    all_rows: AllRows = False,
    namespace: Namespace = None,
    strict: Strict = False,
    scheduler_names: SchedulerNames = None,
    seed: Seed = None,
    threads: SweepThreads = None,
    dask: Dask = None,
    admission_plugins: AdmissionPlugins = None,
    queued: Queued = False,
    startup_taints: Annotated[
        list[str] | None,
        typer.Option(
            "--startup-taint",
            metavar="KEY",
            help="A taint that a node loses once it is ready. May be repeated.",
        ),
    ] = None,
    kubernetes_version: KubernetesVersion = None,
    live: Live = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    save: Save = None,
    columns: Columns = None,
) -> None:
    """Find the fewest new nodes of each type that place the pending pods."""
    from vsched.report import documents, pages
    from vsched.report import size as answers
    from vsched.whatif.size import search

    if not types and not like:
        raise InputError("give a type of node with --node-type or --like")
    priced = dict(map(parse_price, prices or ()))
    with open_answer(output, out, all_rows, report) as writer, open_saved(save, out, report) as write_saved:
        cluster, profiles = load_inputs(
            files,
            config,
            scheduler_names,
            namespace=namespace,
            strict=strict,
            columns=columns or (),
            admission_plugins=admission_plugins,
            plugins=plugins,
            queued=queued,
            kubernetes_version=kubernetes_version,
            live=live,
            kubeconfig=kubeconfig,
            context=context,
        )
        load_whatif_kernels()
        with sweep_progress("types") as progress:
            found = search.size(
                cluster,
                profiles,
                types=types or (),
                like=like or (),
                zones=zones or (),
                prices=priced,
                limit=limit,
                strict=strict,
                seed=seed,
                threads=threads,
                dask=dask,
                progress=progress,
                startup_taints=startup_taints or (),
            )
        write_saved(found)
        writer.write(
            found,
            [cluster],
            answers.with_warnings,
            documents.of_sizing,
            lambda: pages.of_sizing(found, cluster),
        )


def parse_price(text: str) -> tuple[str, float]:
    """Split the TYPE=NUMBER of a --price flag."""
    name, _, number = text.rpartition("=")
    with contextlib.suppress(ValueError):
        if name:
            return name, float(number)
    raise InputError(f"--price {text}: expected TYPE=NUMBER, such as m5.large=0.096")
