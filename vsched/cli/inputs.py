"""Load what the shared arguments name, in the same way for every command."""

import contextlib
import dataclasses
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from vsched.cli.terminal import say
from vsched.errors import InputError

if TYPE_CHECKING:
    from vsched.cluster.cluster import Cluster
    from vsched.config.profile import Config


def load_inputs(
    files: Sequence[str],
    config: Path | None = None,
    namespace: str = "default",
    strict: bool = False,
    scheduler_names: Sequence[str] | None = None,
    admission_plugins: Sequence[str] | None = None,
    kubernetes_version: str | None = None,
) -> "tuple[Cluster, Config]":
    """Load the cluster and the configuration. The configuration goes first, since it fails faster."""
    from vsched.loading import load

    profiles = load_profiles(config, scheduler_names)
    with reading():
        cluster = load(
            *files,
            namespace=namespace,
            strict=strict,
            admission_plugins=admission_plugins or (),
            kubernetes_version=kubernetes_version,
        )
    note_other_schedulers(cluster, profiles)
    return cluster, profiles


def load_profiles(config: Path | None, scheduler_names: Sequence[str] | None) -> "Config":
    """Load what --config names, or the default, with a profile for each --scheduler-name."""
    from vsched.config.loader import default_config, load_config

    if config is None or (config == Path("default") and not config.is_file()):
        return _with_names(default_config(), scheduler_names or ())
    return _with_names(load_config(config), scheduler_names or ())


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
