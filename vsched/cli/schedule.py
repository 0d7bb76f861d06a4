"""`vsched schedule`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from vsched.cli.inputs import load_inputs
from vsched.cli.options import ConfigFile, Files, Namespace, Out, SchedulerNames, Seed, Strict
from vsched.cli.terminal import load_kernels, open_result, progress_bar
from vsched.cli.whatif import Report, open_report
from vsched.collector import collector_paused
from vsched.errors import InputError


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    CSV = "csv"
    PARQUET = "parquet"


@collector_paused()
def schedule(
    files: Files,
    config: ConfigFile = None,
    output: Annotated[
        Format | None,
        typer.Option("--output", "-o", help="By default what the suffix of --out says, or table."),
    ] = None,
    out: Out = None,
    report: Report = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 if a pod is Unschedulable, Unsupported or Rejected.")
    ] = False,
    all_pods: Annotated[
        bool, typer.Option("--all", help="List every pod in the table, however many.")
    ] = False,
    namespace: Namespace = "default",
    strict: Strict = False,
    scheduler_names: SchedulerNames = None,
    seed: Seed = None,
    threads: Annotated[int, typer.Option(min=1, help="Threads to use. The result is the same.")] = 1,
) -> None:
    """Give every pending pod a node or a reason, as kube-scheduler would."""
    import vsched
    from vsched.report import formats, table
    from vsched_kernels import entries

    output = output or _implied(out)
    if output is Format.PARQUET and out is None and sys.stdout.isatty():
        raise InputError("Parquet is binary: name a file with --out")
    with open_result(out) as stream, open_report(report, out) as page:
        with progress_bar() as progress:
            cluster, profiles = load_inputs(files, config, namespace, strict, scheduler_names)
            load_kernels(entries.SCHEDULING)
            result = vsched.schedule(cluster, profiles, seed=seed, threads=threads, progress=progress)
        if page:
            from vsched.report import pages

            page.write(pages.of_schedule(result, cluster))
        if output is Format.TABLE:
            table.write_result(result, stream, all_pods)
        else:
            formats.WRITERS[output](result, stream)
    summary = result.summary
    if check and summary.unschedulable + summary.unsupported + summary.rejected:
        raise typer.Exit(1)


def _implied(out: Path | None) -> Format:
    suffix = out.suffix.lower().lstrip(".").replace("yml", "yaml") if out else ""
    return Format(suffix) if suffix in tuple(Format) else Format.TABLE
