"""The command `vsched capacity`."""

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
    Report,
    SchedulerNames,
    Seed,
    Strict,
)
from vsched.cli.whatif import load_whatif_kernels, open_answer


def capacity(
    files: Files = None,
    *,
    templates: Annotated[
        list[str],
        typer.Option(
            "--pod",
            metavar="FILE",
            help="A pod, a workload or a job to copy; several are a mix. May be repeated.",
        ),
    ],
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop counting at this many copies.")
    ] = None,
    exclude_nodes: Annotated[
        list[str] | None,
        typer.Option("--exclude-node", metavar="NAME", help="Leave out this node. May be repeated."),
    ] = None,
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
    admission_plugins: AdmissionPlugins = None,
    queued: Queued = False,
    kubernetes_version: KubernetesVersion = None,
    live: Live = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    columns: Columns = None,
) -> None:
    """Count how many more copies of a pod, a workload or a mix fit, and say what stops the next."""
    from vsched.report import capacity as answers
    from vsched.report import documents, pages
    from vsched.whatif.capacity import count

    with open_answer(output, out, all_rows, report) as writer:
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
        found = count.capacity(
            cluster,
            profiles,
            pod=templates,
            limit=limit,
            exclude_nodes=exclude_nodes or (),
            namespace=cluster.namespace,
            strict=strict,
            seed=seed,
        )
        writer.write(
            found,
            [cluster],
            answers.of_capacity,
            documents.of_capacity,
            lambda: pages.of_capacity(found, cluster),
        )
