"""Checks the public functions' arguments for the usual mix-ups, such as a path in place of a cluster."""

from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config
from vsched.engine.limits import check_limits


def check_arguments(cluster: object, *configs: object) -> None:
    """Raise a TypeError that names the fix, unless these are a Cluster and any number of Configs or Nones.

    Raise InputError if the cluster is past the engine's limits.
    """
    if not isinstance(cluster, Cluster):
        raise TypeError(f"expected a Cluster, not a {type(cluster).__name__}; make one with vsched.load")
    for config in configs:
        if not isinstance(config, Config | None):
            given = type(config).__name__
            raise TypeError(f"expected a Config or None, not a {given}; make one with vsched.load_config")
    check_limits(cluster)
