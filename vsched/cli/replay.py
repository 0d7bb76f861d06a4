"""`vsched replay`, which says when each job starts."""

from typing import Annotated, Literal

import typer

from vsched.cli.ending import leave_to_collector
from vsched.cli.inputs import load_inputs, reading, reads_cluster
from vsched.cli.options import (
    AdmissionPlugins,
    AllRows,
    Begin,
    Columns,
    ConfigFile,
    Context,
    DefaultDuration,
    Depth,
    Files,
    Kubeconfig,
    KubernetesVersion,
    Live,
    Namespace,
    Orders,
    Out,
    Plugins,
    Report,
    SchedulerNames,
    Seed,
    Strict,
    output_option,
)
from vsched.cli.output import choose_format, open_result, open_second
from vsched.cli.terminal import recorded_warnings, sweep_progress
from vsched.cli.whatif import load_replay_kernels

_Formats = Literal["table", "json", "yaml", "csv", "parquet"]


def replay(
    files: Files = None,
    order: Annotated[
        Orders,
        typer.Option(
            help="greedy: whatever fits starts. fifo: no job passes another. "
            "backfill: a job may pass if that does not delay the first that waits."
        ),
    ] = "greedy",
    depth: Depth = 1000,
    default_duration: DefaultDuration = None,
    begin: Begin = None,
    config: ConfigFile = None,
    plugins: Plugins = None,
    output: Annotated[_Formats | None, output_option("table")] = None,
    out: Out = None,
    report: Report = None,
    all_rows: AllRows = False,
    namespace: Namespace = None,
    strict: Strict = False,
    scheduler_names: SchedulerNames = None,
    seed: Seed = None,
    admission_plugins: AdmissionPlugins = None,
    kubernetes_version: KubernetesVersion = None,
    live: Live = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    columns: Columns = None,
) -> None:
    """Let jobs arrive, wait, run and finish, and say when each starts."""
    import vsched
    from vsched.report import replay as answers
    from vsched.report import replay_formats
    from vsched.report.sections import write_sections
    from vsched.whatif.replay.settings import Settings

    chosen = choose_format(output, out, _Formats)
    Settings.of(order, depth, seed, default_duration, begin)  # so that a bad flag costs no loading
    if begin is None and reads_cluster(files, live, kubeconfig, context):
        begin = "now"
    with open_result(out) as stream, open_second(report, "--report", out) as page:
        with recorded_warnings() as warnings:
            cluster, profiles = load_inputs(
                files,
                config,
                scheduler_names,
                namespace=namespace,
                strict=strict,
                columns=columns or (),
                admission_plugins=admission_plugins,
                plugins=plugins,
                kubernetes_version=kubernetes_version,
                live=live,
                kubeconfig=kubeconfig,
                context=context,
                for_replay=True,
            )
            load_replay_kernels()
            with reading(), sweep_progress("jobs", "Replaying", "replayed") as progress:
                found = vsched.replay(
                    cluster,
                    profiles,
                    order=order,
                    depth=depth,
                    seed=seed,
                    default_duration=default_duration,
                    begin=begin,
                    progress=progress,
                )
        if page:
            from vsched.report import pages

            page.write(pages.of_replay(found).render(warnings))
        if chosen == "table":
            write_sections(answers.of_replay(found, all_rows), stream, all_rows)
        else:
            replay_formats.write(found, chosen, stream, warnings)
    leave_to_collector(cluster)
