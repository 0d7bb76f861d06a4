"""`vsched config`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from vsched.cli.options import ConfigFile, Out
from vsched.cli.terminal import open_result
from vsched.errors import InputError


def config(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="The same as --config.", show_default=False)
    ] = None,
    config: ConfigFile = None,
    output: Annotated[Literal["yaml", "json"], typer.Option("--output", "-o")] = "yaml",
    out: Out = None,
) -> None:
    """Print the profiles that vsched would run, as a v1 KubeSchedulerConfiguration."""
    import json

    import yaml

    from vsched.config.export import export
    from vsched.config.loader import load_config

    if file and config:
        raise InputError("name the configuration once: as FILE or with --config")
    document = export(load_config(file or config or {}))
    text = (
        json.dumps(document, indent=2) + "\n"
        if output == "json"
        else yaml.safe_dump(document, sort_keys=False)
    )
    with open_result(out) as stream:
        stream.write(text.encode())
