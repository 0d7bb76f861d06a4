"""`vsched explain`."""

from enum import StrEnum
from typing import Annotated

import typer

from vsched.cli.options import ConfigFile, Files, Namespace, Out, Seed
from vsched.cli.terminal import load_kernels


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
    seed: Seed = None,
) -> None:
    """Show what every node says to one pod at its turn, and what would place it."""
    import vsched
    from vsched.io.atomic import open_output
    from vsched.report import explanation
    from vsched_kernels import entries

    profiles = vsched.load_config(config) if config else None
    with open_output(out) as stream:
        cluster = vsched.load(*files, namespace=namespace)
        load_kernels(entries.ALL)
        found = vsched.explain(cluster, pod if "/" in pod else f"{namespace}/{pod}", profiles, seed=seed)
        if output is Format.JSON:
            explanation.write_json(found, stream)
        else:
            explanation.write_table(found, stream, all_nodes)
