"""`vsched config`, which prints a configuration with every default written out."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from vsched.cli.inputs import load_profiles
from vsched.cli.options import ConfigFile, Out, Plugins, output_option
from vsched.cli.output import choose_format, encoded, open_result
from vsched.errors import InputError
from vsched.features import DEFAULT_FEATURES, features_of

_Formats = Literal["yaml", "json"]


def config(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="The same as --config.", show_default=False)
    ] = None,
    config: ConfigFile = None,
    plugins: Plugins = None,
    output: Annotated[_Formats | None, output_option("yaml")] = None,
    out: Out = None,
    kubernetes_version: Annotated[
        str | None,
        typer.Option(
            metavar="1.N", help=f"Print what this release runs. By default {DEFAULT_FEATURES.version}."
        ),
    ] = None,
) -> None:
    """Print the profiles that vsched would run, as a v1 KubeSchedulerConfiguration."""
    from vsched.config.export import export

    if file and config:
        raise InputError("name the configuration once: as FILE or with --config")
    chosen = choose_format(output, out, _Formats)
    features = DEFAULT_FEATURES if kubernetes_version is None else features_of(kubernetes_version)
    with open_result(out) as stream:
        stream.write(encoded(export(load_profiles(file or config, None, plugins), features), chosen))
