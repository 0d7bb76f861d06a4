"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="JSON, YAML, CSV or Parquet, gzipped or not; a folder of such files; or - for standard input.",
        show_default=False,
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="A KubeSchedulerConfiguration, or a ConfigMap with one."),
]
Namespace = Annotated[str, typer.Option("--namespace", "-n", help="For objects that name none.")]
Strict = Annotated[bool, typer.Option("--strict", help="Take a misspelt field for an error.")]
SchedulerNames = Annotated[
    list[str] | None,
    typer.Option(
        "--scheduler-name",
        metavar="NAME",
        help="Also take this scheduler's pods, with the first profile. May be repeated.",
    ),
]
Seed = Annotated[int | None, typer.Option(help="Break ties at random with this seed, not by node name.")]
Out = Annotated[Path | None, typer.Option(metavar="PATH", help="Write here, not to standard output.")]
