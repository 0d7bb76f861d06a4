"""The command `vsched drain`."""

from typing import Annotated, Any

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
    Recreate,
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


def drain(
    files: Files = None,
    nodes: Annotated[
        list[str] | None, typer.Option("--node", metavar="NAME", help="A node to drain. May be repeated.")
    ] = None,
    selector: Annotated[
        str | None,
        typer.Option(
            "--selector", "-l", metavar="SELECTOR", help="Also the nodes with these labels, as for kubectl."
        ),
    ] = None,
    each: Annotated[
        str | None,
        typer.Option(metavar="node|LABEL", help="Try each node in turn, or each value of a label, and rank."),
    ] = None,
    lose: Annotated[
        bool, typer.Option("--lose", help="Lose the nodes instead: they become unreachable.")
    ] = False,
    taints: Annotated[
        list[str] | None,
        typer.Option(
            "--taint", metavar="KEY[=VALUE]:EFFECT", help="Taint the nodes instead. May be repeated."
        ),
    ] = None,
    recreate: Recreate = False,
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Exit with 1 if a pod is stranded, lost or waiting, or a budget would block."
        ),
    ] = False,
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
    delete_nodes: Annotated[
        bool,
        typer.Option("--delete-nodes", help="With --lose: the Nodes are then deleted, so waiting pods move."),
    ] = False,
    kubernetes_version: KubernetesVersion = None,
    live: Live = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    save: Save = None,
    waves: Annotated[
        bool,
        typer.Option("--waves", help="With --each: start each drain from what the last left, as an upgrade."),
    ] = False,
    columns: Columns = None,
) -> None:
    """Simulate draining, losing or tainting nodes, and see where their pods go."""
    from vsched.report import documents, pages
    from vsched.report import drain as answers
    from vsched.whatif.drain import ranking, results

    if each is None and not nodes and selector is None:
        raise InputError("choose nodes with --node, --selector or --each")
    if delete_nodes and not lose:
        raise InputError("--delete-nodes is for lost nodes, so it needs --lose")
    if each is None and dask is not None:
        raise InputError("--dask is for a sweep, so it needs --each")
    if waves and (each is None or lose or taints or dask is not None):
        raise InputError(
            "--waves drains one domain after another: it needs --each, and no --lose, --taint or --dask"
        )
    if save and each is not None and not waves:
        raise InputError("each drain of --each starts afresh, so --save needs --waves")
    question: dict[str, Any] = {
        "nodes": nodes or (),
        "selector": selector,
        "lose": lose,
        "taints": taints or (),
        "recreate": recreate,
        "seed": seed,
        "delete_nodes": delete_nodes,
    }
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
        if each is None:
            found = results.drain(cluster, profiles, **question)
            write_saved(found)
            writer.write(
                found, [cluster], answers.of_drain, documents.of_drain, lambda: pages.of_drain(found, cluster)
            )
            failed = not found.passes
        else:
            with sweep_progress("nodes" if each == "node" else "domains") as progress:
                losses = ranking.drain_each(
                    cluster,
                    profiles,
                    each=each,
                    threads=threads,
                    dask=dask,
                    progress=progress,
                    waves=waves,
                    **question,
                )
            write_saved(losses)
            # The HTML page draws the drain of the worst domain.
            worst: dict[str, Any] = question | {
                "nodes": losses.members[losses.ranking["domain"][0]],
                "selector": None,
            }
            writer.write(
                losses,
                [cluster],
                lambda found: answers.of_losses(found, with_harmless=all_rows),
                documents.of_losses,
                lambda: (
                    pages.of_waves(losses)
                    if waves
                    else pages.of_losses(losses, results.drain(cluster, profiles, **worst), cluster)
                ),
            )
            failed = not losses.ranking["passes"].all()
    if check and failed:
        raise typer.Exit(1)
