"""The command `vsched shrink`."""

from typing import Annotated

import typer

from vsched.cli.inputs import load_inputs
from vsched.cli.options import (
    AdmissionPlugins,
    AllRows,
    Columns,
    ConfigFile,
    Context,
    Files,
    Kubeconfig,
    KubernetesVersion,
    Live,
    Namespace,
    Out,
    Output,
    Plugins,
    Queued,
    Recreate,
    Report,
    Save,
    SchedulerNames,
    Seed,
    Strict,
)
from vsched.cli.saving import open_saved
from vsched.cli.size import parse_price
from vsched.cli.terminal import sweep_progress
from vsched.cli.whatif import load_whatif_kernels, open_answer


def shrink(
    files: Files = None,
    nodes: Annotated[
        list[str] | None,
        typer.Option("--node", metavar="NAME", help="A node that may go; by default any. May be repeated."),
    ] = None,
    selector: Annotated[
        str | None,
        typer.Option("--selector", "-l", metavar="SELECTOR", help="The nodes with these labels may go."),
    ] = None,
    prices: Annotated[
        list[str] | None,
        typer.Option(
            "--price",
            metavar="TYPE=NUMBER",
            help="What a node costs, by its name, its instance type or a label selector. May be repeated.",
        ),
    ] = None,
    recreate: Recreate = False,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Try every kept node with the set, however long that takes.")
    ] = False,
    config: ConfigFile = None,
    plugins: Plugins = None,
    output: Output = None,
    out: Out = None,
    report: Report = None,
    save: Save = None,
    all_rows: AllRows = False,
    namespace: Namespace = None,
    strict: Strict = False,
    scheduler_names: SchedulerNames = None,
    seed: Seed = None,
    admission_plugins: AdmissionPlugins = None,
    queued: Queued = False,
    kubernetes_version: KubernetesVersion = None,
    live: Live = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    columns: Columns = None,
) -> None:
    """Find nodes that can be drained and removed together."""
    from vsched.report import documents, pages
    from vsched.report import shrink as answers
    from vsched.whatif.shrink import results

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
        with sweep_progress("nodes") as progress:
            found = results.shrink(
                cluster,
                profiles,
                nodes=nodes or (),
                selector=selector,
                prices=priced,
                recreate=recreate,
                seed=seed,
                progress=progress,
                exhaustive=exhaustive,
            )
        write_saved(found)
        writer.write(
            found, [cluster], answers.of_shrink, documents.of_shrink, lambda: pages.of_shrink(found, cluster)
        )
