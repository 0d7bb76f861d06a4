"""The arguments that several commands share."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from vsched.features import RELEASES

Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE",
        help="JSON, YAML, CSV, Parquet or SWF, gzipped or not; a folder of those; or - for standard input.",
        show_default=False,
    ),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="A KubeSchedulerConfiguration, a ConfigMap with one, or the word default.",
    ),
]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin",
        metavar="FILE.py",
        help="A file of plugins, or a shipped plugin's name. They are enabled everywhere, unless --config "
        "names any. May be repeated.",
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NAME",
        help="The namespace of objects that name none: by default 'default', or with --live the context's.",
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--columns",
        metavar="COLUMN=HEADER[:UNIT],...",
        help="Map a table's own headers and units, as in name=job_id,created=submit_time:min. "
        "Repeat it for another table.",
    ),
]
Strict = Annotated[bool, typer.Option("--strict", help="Take a misspelt field for an error.")]
AdmissionPlugins = Annotated[
    list[str] | None,
    typer.Option(
        "--enable-admission-plugins",
        metavar="NAME,...",
        help="Those that the API server has on, of ExtendedResourceToleration and PodNodeSelector.",
    ),
]
Queued = Annotated[
    bool, typer.Option("--queued", help="Also decide the jobs that wait in Kueue's queues, each as a gang.")
]
KubernetesVersion = Annotated[
    str | None,
    typer.Option(
        metavar="1.N",
        help=f"Decide as this release, {RELEASES[0]} to {RELEASES[-1]}. By default the cluster's own.",
    ),
]
SchedulerNames = Annotated[
    list[str] | None,
    typer.Option(
        "--scheduler-name",
        metavar="NAME",
        help="Also take this scheduler's pods, with the first profile. May be repeated.",
    ),
]
Seed = Annotated[
    int | None, typer.Option(metavar="N", help="Break ties at random with this seed, not by node name.")
]


def output_option(default: str) -> Any:
    """Return the option -o, for a command whose format is otherwise `default`."""
    return typer.Option("--output", "-o", help=f"The format: by default what --out ends in, or {default}.")


Formats = Literal["table", "json", "yaml"]
Output = Annotated[Formats | None, output_option("table")]
Out = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="Write here, not to standard output; gzipped if it ends in .gz."),
]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts. It needs no network.")
]
Save = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Also write the cluster that results, as input for any command."),
]
Recreate = Annotated[
    bool, typer.Option("--recreate", help="Move pods that have no controller too. Otherwise they are lost.")
]
AllRows = Annotated[bool, typer.Option("--all", help="List every row of the tables, however many.")]
ListWorkloads = Annotated[bool, typer.Option("--list", help="Describe the workloads and exit.")]

Orders = Literal["greedy", "fifo", "backfill"]
Depth = Annotated[int, typer.Option(min=1, metavar="N", help="How many waiting jobs backfill looks at.")]
DefaultDuration = Annotated[
    str | None,
    typer.Option(
        metavar="TIME", help="The run time of jobs that have none, such as 90, 2h or never. By default never."
    ),
]
Begin = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        help="When the clock begins: an ISO time, seconds, or now. By default at the first arrival, "
        "at a dump's latest timestamp, or with --live now.",
    ),
]

SweepThreads = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Cores to use; by default all. The result is the same.")
]
Dask = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]


def _positive(value: float) -> float:
    if not 0 < value < math.inf:
        raise typer.BadParameter("must be a number above 0")
    return value


Kubeconfig = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="By default $KUBECONFIG, the pod's service account or ~/.kube/config."),
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="By default the kubeconfig's current one.")]
Live = Annotated[
    bool,
    typer.Option(
        "--live", help="Read the cluster first, and write nothing to it. --kubeconfig and --context imply it."
    ),
]
Qps = Annotated[float, typer.Option(metavar="N", callback=_positive, help="Writes per second, at most.")]
DEFAULT_QPS = 500
