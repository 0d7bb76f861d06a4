"""The command `vsched compare`."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from vsched.cli.inputs import load_profiles, note_other_schedulers, reads_cluster
from vsched.cli.options import (
    AdmissionPlugins,
    AllRows,
    Context,
    Dask,
    Kubeconfig,
    KubernetesVersion,
    Live,
    Namespace,
    Out,
    Output,
    Queued,
    Report,
    SchedulerNames,
    Strict,
    SweepThreads,
)
from vsched.cli.terminal import is_kubectl_plugin, sweep_progress
from vsched.cli.whatif import load_whatif_kernels, open_answer
from vsched.errors import InputError

_LIVE = "live"  # the name of the cluster that --live reads


def compare(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FILE", help="As for schedule. With --cluster, a backlog to add to each, if any."
        ),
    ] = None,
    configs: Annotated[
        list[str] | None,
        typer.Option(
            "--config",
            metavar="FILE",
            help="A KubeSchedulerConfiguration, or the word default. May be repeated.",
        ),
    ] = None,
    clusters: Annotated[
        list[str] | None,
        typer.Option(
            "--cluster", metavar="FILE", help="A cluster to which FILE... is added. May be repeated."
        ),
    ] = None,
    seeds: Annotated[
        list[int] | None,
        typer.Option(
            "--seed",
            metavar="N",
            help="Break ties at random with this seed, not by node name. May be repeated.",
        ),
    ] = None,
    output: Output = None,
    out: Out = None,
    report: Report = None,
    all_rows: AllRows = False,
    namespace: Namespace = None,
    strict: Strict = False,
    scheduler_names: SchedulerNames = None,
    threads: SweepThreads = None,
    dask: Dask = None,
    admission_plugins: AdmissionPlugins = None,
    queued: Queued = False,
    kubernetes_version: KubernetesVersion = None,
    live: Live = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Schedule one backlog under several configurations or on several clusters, side by side."""
    from vsched.loading import load
    from vsched.report import compare as answers
    from vsched.report import documents, pages
    from vsched.whatif.compare import variants

    files = files or []
    if not (files or clusters or live or kubeconfig or context or is_kubectl_plugin()):
        raise InputError("name the files of a cluster, or give --cluster or --live")
    live = reads_cluster([*files, *(clusters or ())], live, kubeconfig, context)
    config_paths = _by_name(configs or ["default"])
    cluster_paths = _by_name(clusters or [])
    cluster_count = len(cluster_paths) + live
    if live and _LIVE in cluster_paths:
        raise InputError(
            f"--cluster {cluster_paths[_LIVE]}: the name {_LIVE} is taken by the cluster of --live"
        )
    if len(config_paths) == 1 and cluster_count <= 1 and len(set(seeds or ())) <= 1:
        # A lone configuration is compared with the default.
        if set(config_paths.values()) == {"default"}:
            raise InputError("there is nothing to compare: repeat --config, --cluster or --seed")
        config_paths = _by_name(["default", *config_paths.values()])
    if cluster_count > 1 and any(each == "-" or Path(each).is_fifo() for each in files):
        raise InputError("the backlog is read once for each cluster, so it cannot come from a pipe")
    with open_answer(output, out, all_rows, report) as writer:
        profiles = {name: load_profiles(Path(path), scheduler_names) for name, path in config_paths.items()}
        read = functools.partial(
            load,
            namespace=namespace,
            strict=strict,
            admission_plugins=admission_plugins or (),
            queued=queued,
            kubernetes_version=kubernetes_version,
        )
        loaded = {_LIVE: read(*files, live=True, kubeconfig=kubeconfig, context=context)} if live else {}
        loaded |= {name: read(path, *files) for name, path in cluster_paths.items()}
        loaded = loaded or {"cluster": read(*files)}
        for each in profiles.values():
            note_other_schedulers(next(iter(loaded.values())), each)
        load_whatif_kernels()
        with sweep_progress("variants") as progress:
            found = variants.compare(
                loaded, profiles, seeds=seeds or [None], threads=threads, dask=dask, progress=progress
            )
        writer.write(
            found,
            list(loaded.values()),
            answers.of_comparison,
            documents.of_comparison,
            lambda: pages.of_comparison(found, loaded),
        )


def _by_name(paths: Sequence[str]) -> dict[str, str]:
    """Name files by their stems if those tell them apart, or else by their paths as given."""
    stems = {Path(path.removesuffix(".gz")).stem or path: path for path in paths}
    return stems if len(stems) == len(set(paths)) else {path: path for path in paths}
