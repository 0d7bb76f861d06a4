"""`vsched generate`, which writes a synthetic cluster."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from vsched.cli.options import ListWorkloads, Out, output_option
from vsched.cli.output import choose_format, open_result, open_second
from vsched.cli.terminal import say

_Formats = Literal["json", "yaml"]


def generate(
    workload: Annotated[str, typer.Argument(help="The kind of cluster; --list shows them.")] = "realistic",
    nodes: Annotated[int, typer.Option(min=1, metavar="N", help="Number of nodes.")] = 100,
    pods: Annotated[
        int, typer.Option(min=0, metavar="N", help="Number of pods; pending ones, in most workloads.")
    ] = 2000,
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same cluster.")] = 0,
    output: Annotated[_Formats | None, output_option("json")] = None,
    out: Out = None,
    config_out: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="Also write the scheduler configuration that the workload is meant for."
        ),
    ] = None,
    list_workloads: ListWorkloads = False,
) -> None:
    """Write a seeded synthetic cluster of any size."""
    from vsched import synthetic
    from vsched.io.lists import write_json_list, write_yaml_list
    from vsched.io.yaml import dump_yaml
    from vsched.report.columns import columns
    from vsched.synthetic.parts import configuration

    if list_workloads:
        rows = [(name, entry.description) for name, entry in synthetic.WORKLOADS.items()]
        typer.echo("\n".join(columns(rows)))
        return

    write = write_yaml_list if choose_format(output, out, _Formats) == "yaml" else write_json_list
    objects = synthetic.generate(workload, nodes, pods, seed)
    config = synthetic.WORKLOADS[workload].config
    with open_second(config_out, "--config-out", out) as stream:
        if stream:
            stream.write(dump_yaml(config or configuration()))
        elif config is not None:
            say(f"warning: {workload} needs its own scheduler configuration: write it with --config-out")
    with open_result(out) as result:
        write(objects, result)
