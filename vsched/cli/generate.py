"""`vsched generate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from vsched.errors import InputError


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


def generate(
    workload: Annotated[str, typer.Argument(help="The kind of cluster; --list shows them.")] = "realistic",
    nodes: Annotated[int, typer.Option(min=1, help="Number of nodes.")] = 100,
    pods: Annotated[int, typer.Option(min=0, help="Number of pods; pending ones, in most workloads.")] = 2000,
    seed: Annotated[int, typer.Option(help="The same seed gives the same cluster.")] = 0,
    output: Annotated[
        Format | None,
        typer.Option("--output", "-o", help="By default json, or yaml if --out ends in .yaml or .yml."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write here, not to standard output.")] = None,
    config_out: Annotated[
        Path | None,
        typer.Option(help="Also write the scheduler configuration that the workload is meant for."),
    ] = None,
    list_workloads: Annotated[bool, typer.Option("--list", help="Describe the workloads and exit.")] = False,
) -> None:
    """Write a seeded synthetic cluster of any size."""
    from vsched import synthetic
    from vsched.config.schema import API_VERSION, KIND
    from vsched.io.atomic import open_output
    from vsched.io.lists import write_json_list, write_yaml_list
    from vsched.io.yaml import dump_yaml

    if list_workloads:
        width = max(map(len, synthetic.WORKLOADS))
        for name, entry in synthetic.WORKLOADS.items():
            typer.echo(f"{name:{width}}  {entry.description}")
        return

    objects = synthetic.generate(workload, nodes, pods, seed)
    config = synthetic.WORKLOADS[workload].config
    if config_out is not None:
        if out is not None and out.resolve() == config_out.resolve():
            raise InputError(f"{out}: --out and --config-out must be different files")
        with open_output(config_out) as stream:
            stream.write(dump_yaml(config or {"apiVersion": API_VERSION, "kind": KIND}))
    elif config is not None:
        typer.echo(f"{workload} needs its own scheduler configuration: write it with --config-out", err=True)

    if output is None:
        output = Format.YAML if out and out.suffix in (".yaml", ".yml") else Format.JSON
    with open_output(out) as stream:
        (write_yaml_list if output is Format.YAML else write_json_list)(objects, stream)
