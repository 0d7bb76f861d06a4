"""The command `vsched explain`."""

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
    Formats,
    Kubeconfig,
    KubernetesVersion,
    Live,
    Namespace,
    Out,
    Output,
    Plugins,
    Queued,
    SchedulerNames,
    Seed,
    Strict,
)
from vsched.cli.output import choose_format, encoded, open_result
from vsched.cli.terminal import load_kernels, recorded_warnings


def explain(
    pod: Annotated[
        str,
        typer.Argument(
            metavar="NAMESPACE/POD",
            help="A pending pod, or a workload or a job, such as deployment/api or lab/jobset/train. "
            "A bare name is in --namespace.",
            show_default=False,
        ),
    ],
    files: Files = None,
    config: ConfigFile = None,
    plugins: Plugins = None,
    output: Output = None,
    out: Out = None,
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
    """Show what every node says to one pod at its turn, how much of its job fits, and what would help."""
    import vsched
    from vsched.report import explanation, formats
    from vsched_kernels import entries

    chosen = choose_format(output, out, Formats)
    with open_result(out) as stream, recorded_warnings() as warnings:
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
        load_kernels(entries.ALL)
        found = vsched.explain(cluster, pod, profiles, seed=seed, namespace=cluster.namespace)
        features = cluster.catalog.features
        if chosen == "table":
            explanation.write_table(found, stream, all_rows, features)
        else:
            document = formats.with_version(explanation.as_document(found), [features])
            stream.write(encoded(formats.with_warnings(document, warnings), chosen))
