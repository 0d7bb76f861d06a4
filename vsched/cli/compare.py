"""The command `vsched compare`."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, cast

import typer

from vsched.cli.inputs import load_each_config, load_profiles, note_other_schedulers, reads_cluster
from vsched.cli.options import (
    AdmissionPlugins,
    AllRows,
    Begin,
    Columns,
    Context,
    Dask,
    DefaultDuration,
    Depth,
    Kubeconfig,
    KubernetesVersion,
    Live,
    Namespace,
    Orders,
    Out,
    Output,
    Plugins,
    Queued,
    Report,
    SchedulerNames,
    Strict,
    SweepThreads,
)
from vsched.cli.terminal import is_kubectl_plugin, sweep_progress
from vsched.cli.whatif import load_replay_kernels, load_whatif_kernels, open_answer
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
    plugins: Plugins = None,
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
    replay: Annotated[
        bool, typer.Option("--replay", help="Replay each variant over time, and compare the jobs' waits.")
    ] = False,
    orders: Annotated[
        list[str] | None,
        typer.Option(
            "--order", metavar="greedy|fifo|backfill", help="Replay in this order. May be repeated."
        ),
    ] = None,
    depth: Depth = 1000,
    default_duration: DefaultDuration = None,
    begin: Begin = None,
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
    columns: Columns = None,
) -> None:
    """Schedule or replay one backlog under several configurations or on several clusters, side by side."""
    from vsched.loading import load
    from vsched.report import compare as answers
    from vsched.report import documents, pages, replay_comparison
    from vsched.whatif.compare import replays, variants
    from vsched.whatif.replay.settings import Settings

    files = files or []
    replay = replay or bool(orders)
    if not replay and (default_duration or begin):
        raise InputError("--default-duration and --begin need --replay or --order")
    for order in orders or ["greedy"]:
        Settings.of(order, depth, None, default_duration, begin)  # so that a bad flag costs no loading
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
    # A lone configuration is compared with the default, which then has no plugin.
    is_lone = (
        len(config_paths) == 1 and max(cluster_count, len(set(seeds or ())), len(set(orders or ()))) <= 1
    )
    if is_lone:
        (path,) = config_paths.values()
        if path == "default" and not plugins:
            raise InputError(
                "there is nothing to compare: repeat --config, --cluster or --seed, or give two --order"
            )
        config_paths = (
            {"default": path, "plugins": path} if path == "default" else _by_name(["default", path])
        )
    if cluster_count > 1 and any(each == "-" or Path(each).is_fifo() for each in files):
        raise InputError("the backlog is read once for each cluster, so it cannot come from a pipe")
    with open_answer(output, out, all_rows, report) as writer:
        each_config = load_each_config(list(map(Path, config_paths.values())), scheduler_names, plugins)
        if is_lone:
            each_config[0] = load_profiles(Path("default"), scheduler_names)
        profiles = dict(zip(config_paths, each_config, strict=True))
        read = functools.partial(
            load,
            namespace=namespace,
            strict=strict,
            columns=columns or (),
            admission_plugins=admission_plugins or (),
            queued=queued,
            for_replay=replay,
            kubernetes_version=kubernetes_version,
            plugin_columns=[column for each in each_config for column in each.plugin_columns],
        )
        loaded = {_LIVE: read(*files, live=True, kubeconfig=kubeconfig, context=context)} if live else {}
        loaded |= {name: read(path, *files) for name, path in cluster_paths.items()}
        loaded = loaded or {"cluster": read(*files)}
        for each in profiles.values():
            note_other_schedulers(next(iter(loaded.values())), each)
        if replay:
            load_replay_kernels()
            with sweep_progress("variants") as progress:
                replayed = replays.compare_replays(
                    loaded,
                    profiles,
                    orders=cast(list[Orders], orders or ["greedy"]),
                    seeds=seeds or [None],
                    depth=depth,
                    default_duration=default_duration,
                    begin="now" if live and begin is None else begin,
                    threads=threads,
                    dask=dask,
                    progress=progress,
                )
            page = functools.partial(replay_comparison.page, replayed)
            writer.write(
                replayed, list(loaded.values()), replay_comparison.sections, replay_comparison.document, page
            )
            return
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
