"""Names the fix for the usual mix-ups in a call from Python."""

from vsched.cluster.cluster import Cluster
from vsched.config.profile import Config


def check_arguments(cluster: object, *configs: object) -> None:
    if not isinstance(cluster, Cluster):
        raise TypeError(f"expected a Cluster, not a {type(cluster).__name__}; make one with vsched.load")
    for config in configs:
        if not isinstance(config, Config | None):
            kind = type(config).__name__
            raise TypeError(f"expected a Config or None, not a {kind}; make one with vsched.load_config")
