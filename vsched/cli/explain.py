"""`vsched explain`."""

from enum import StrEnum
from typing import Annotated

import typer

from vsched.cli.inputs import load_inputs
from vsched.cli.options import ConfigFile, Files, Namespace, Out, SchedulerNames, Seed, Strict
from vsched.cli.terminal import load_kernels, open_result


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def explain(
    pod: Annotated[str, typer.Argument(metavar="NAMESPACE/POD", help="A pending pod.", show_default=False)],
    files: Files,
    config: ConfigFile = None,
    output: Annotated[Format, typer.Option("--output", "-o")] = Format.TABLE,
    out: Out = None,
    all_nodes: Annotated[bool, typer.Option("--all", help="List every node in the table.")] = False,
    namespace: Namespace = "default",
    strict: Strict = False,
    scheduler_names: SchedulerNames = None,
    seed: Seed = None,
) -> None:
    """Show what every node says to one pod at its turn, and what would place it."""
    import vsched
    from vsched.report import explanation
    from vsched_kernels import entries

    with open_result(out) as stream:
        cluster, profiles = load_inputs(files, config, namespace, strict, scheduler_names)
        load_kernels(entries.ALL)
        found = vsched.explain(cluster, pod if "/" in pod else f"{namespace}/{pod}", profiles, seed=seed)
        if output is Format.JSON:
            explanation.write_json(found, stream)
        else:
            explanation.write_table(found, stream, all_nodes)
