"""The command `vsched rollout`."""

from typing import Annotated, Literal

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
    Report,
    Save,
    SchedulerNames,
    Seed,
    Strict,
)
from vsched.cli.saving import open_saved
from vsched.cli.terminal import sweep_progress
from vsched.cli.whatif import load_whatif_kernels, open_answer
from vsched.errors import InputError


def rollout(
    releases: Annotated[
        list[str],
        typer.Option(
            "--release", metavar="FILE", help="Manifests to apply: a file, a folder or -. May be repeated."
        ),
    ],
    files: Files = None,
    hpa: Annotated[
        Literal["min", "max"] | None,
        typer.Option(help="Put the release's autoscaled workloads at their minimum or their maximum."),
    ] = None,
    check: Annotated[
        bool,
        typer.Option("--check", help="Exit with 1 if a workload is stuck, or a victim cannot be replaced."),
    ] = False,
    all_timings: Annotated[
        bool,
        typer.Option("--all-timings", help="Play every timing even of a large release, which takes longer."),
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
    """Apply a release to a cluster, and see whether it rolls out."""
    from vsched.report import documents
    from vsched.report import rollout as answers
    from vsched.whatif.rollout import results

    if [*(files or ()), *releases].count("-") > 1:
        raise InputError("standard input can be read only once")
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
        with sweep_progress("new pods") as progress:
            found = results.rollout(
                cluster,
                profiles,
                release=releases,
                hpa=hpa,
                strict=strict,
                seed=seed,
                progress=progress,
                all_timings=all_timings,
            )
        writer.write(
            found, [cluster], answers.sections, documents.of_rollout, lambda: answers.page(found, cluster)
        )
        write_saved(found)
    if check and not found.passes:
        raise typer.Exit(1)
