"""`vsched schedule`, which decides every pending pod."""

from typing import Annotated, Literal

import typer

from vsched.cli.ending import leave_to_collector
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
    Plugins,
    Queued,
    Report,
    Save,
    SchedulerNames,
    Seed,
    Strict,
    output_option,
)
from vsched.cli.output import choose_format, open_result, open_second
from vsched.cli.saving import open_saved
from vsched.cli.terminal import load_kernels, progress_bar, recorded_warnings, say
from vsched_kernels.gc_pause import collector_paused

_Formats = Literal["table", "json", "yaml", "csv", "parquet"]


@collector_paused()
def schedule(
    files: Files = None,
    config: ConfigFile = None,
    plugins: Plugins = None,
    output: Annotated[_Formats | None, output_option("table")] = None,
    out: Out = None,
    report: Report = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Exit with 1 if a pod is Unschedulable, Unsupported or Rejected, or a job is Unsupported, "
            "OverQuota or refused by its queue.",
        ),
    ] = False,
    all_rows: AllRows = False,
    namespace: Namespace = None,
    strict: Strict = False,
    scheduler_names: SchedulerNames = None,
    seed: Seed = None,
    threads: Annotated[
        int, typer.Option(min=1, metavar="N", help="Has no effect: scheduling uses one thread.")
    ] = 1,
    admission_plugins: AdmissionPlugins = None,
    queued: Queued = False,
    kubernetes_version: KubernetesVersion = None,
    live: Live = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    save: Save = None,
    columns: Columns = None,
) -> None:
    """Give every pending pod a node or a reason, as kube-scheduler would."""
    import vsched
    from vsched.report import check as checking
    from vsched.report import formats, table
    from vsched_kernels import entries

    chosen = choose_format(output, out, _Formats)
    with (
        open_result(out) as stream,
        open_second(report, "--report", out) as page,
        open_saved(save, out, report) as write_saved,
    ):
        with progress_bar() as progress, recorded_warnings() as warnings:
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
            load_kernels(entries.SCHEDULING)
            result = vsched.schedule(cluster, profiles, seed=seed, threads=threads, progress=progress)
        write_saved(result)
        if page:
            from vsched.report import pages

            page.write(pages.of_schedule(result, cluster).render(warnings))
        if chosen == "table":
            table.write_result(result, stream, all_rows)
        else:
            formats.WRITERS[chosen](result, stream, warnings)
    leave_to_collector(result)
    if check:
        passes, lines = checking.check(result, cluster)
        for line in lines:
            say(line)
        if not passes:
            raise typer.Exit(1)
