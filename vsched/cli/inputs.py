"""Load what the shared arguments name, in the same way for every command."""

import contextlib
import dataclasses
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vsched.cli.terminal import is_kubectl_plugin, say
from vsched.errors import InputError

if TYPE_CHECKING:
    from vsched.cluster.cluster import Cluster
    from vsched.config.profile import Config


def load_inputs(
    files: Sequence[str] | None,
    config: Path | None,
    scheduler_names: Sequence[str] | None,
    *,
    live: bool,
    admission_plugins: Sequence[str] | None,
    plugins: Sequence[str] | None = None,
    **options: Any,
) -> "tuple[Cluster, Config]":
    """Load the cluster and the configuration, which goes first since it fails faster.

    `options` are those of `vsched.load`.
    """
    from vsched.loading import load

    live = reads_cluster(files, live, options["kubeconfig"], options["context"])
    profiles = load_profiles(config, scheduler_names, plugins)
    options["plugin_columns"] = profiles.plugin_columns
    with reading():
        cluster = load(*files or (), live=live, admission_plugins=admission_plugins or (), **options)
    note_other_schedulers(cluster, profiles)
    return cluster, profiles


def reads_cluster(
    files: Sequence[str] | None, live: bool, kubeconfig: Path | None, context: str | None
) -> bool:
    """Tell whether a command reads a live cluster. Raise InputError if it would read nothing at all.

    As a plugin of kubectl, a command without files reads the cluster, as kubectl's own commands do.
    """
    if live or kubeconfig is not None or context is not None:
        return True
    if not files and not is_kubectl_plugin():
        raise InputError(
            "Missing argument 'FILE': name a file, a folder or -, or read the cluster with --live"
        )
    return not files


def load_profiles(
    config: Path | None, scheduler_names: Sequence[str] | None, plugins: Sequence[str] | None = None
) -> "Config":
    """Load what --config names, or the default, with --plugin and a profile for each --scheduler-name."""
    return load_each_config([config], scheduler_names, plugins)[0]


def load_each_config(
    configs: Sequence[Path | None], scheduler_names: Sequence[str] | None, plugins: Sequence[str] | None
) -> "list[Config]":
    """Do `load_profiles` for several. A plugin that one of them names is enabled only where it is named."""
    from vsched.config.plugin_files import load_configs

    paths = [None if each == Path("default") and not Path("default").is_file() else each for each in configs]
    return [_with_names(each, scheduler_names or ()) for each in load_configs(paths, plugins or ())]


@contextlib.contextmanager
def reading() -> Iterator[None]:
    """Wrap the reading of input, so that Ctrl-C interrupts it and each error gets its own line.

    Of several errors, all but the last are printed here. The last is raised, and ends the command.
    """
    from vsched.objects.findings import InputErrors

    # Importing Polars makes a read resume after Ctrl-C, which would leave a command waiting on its pipe.
    if sys.platform != "win32":
        signal.siginterrupt(signal.SIGINT, True)
    try:
        yield
    except InputErrors as error:
        for problem in error.problems[:-1]:
            say(f"error: {problem}")
        raise InputError(error.problems[-1]) from None


def _with_names(config: "Config", names: Sequence[str]) -> "Config":
    """Add a copy of the first profile for each scheduler name that has no profile."""
    profiles = {profile.scheduler_name: profile for profile in config.profiles}
    for name in names:
        profiles.setdefault(name, dataclasses.replace(config.profiles[0], scheduler_name=name))
    return dataclasses.replace(config, profiles=tuple(profiles.values()))


def note_other_schedulers(cluster: "Cluster", config: "Config") -> None:
    """Warn if no pending pod has a profile, and name the flags that would take the pods."""
    import numpy as np

    from vsched.objects.findings import warn

    catalog = cluster.catalog
    shapes = catalog.pods.array["shape"][cluster.pending]
    pods_by_scheduler = np.bincount(catalog.shapes.array["scheduler"][shapes])
    names = [catalog.schedulers.values[number] for number in np.flatnonzero(pods_by_scheduler).tolist()]
    if names and all(profile.scheduler_name not in names for profile in config.profiles):
        flags = " ".join(f"--scheduler-name {name}" for name in names[:5])
        warn(f"every pending pod belongs to another scheduler; take them with {flags}")
