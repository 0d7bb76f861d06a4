"""A vectorized batch scheduler for Kubernetes that decides as kube-scheduler v1.34 does."""

import importlib
from typing import TYPE_CHECKING

from vsched.errors import ConfigError, InputError, InputWarning, VschedError

if TYPE_CHECKING:
    from vsched.api import schedule, warmup
    from vsched.cluster.cluster import Cluster
    from vsched.config.loader import load_config
    from vsched.config.profile import Config
    from vsched.engine.result import Result, Summary
    from vsched.explanation import Explanation, explain
    from vsched.loading import load

__all__ = [
    "Cluster",
    "Config",
    "ConfigError",
    "Explanation",
    "InputError",
    "InputWarning",
    "Result",
    "Summary",
    "VschedError",
    "explain",
    "load",
    "load_config",
    "schedule",
    "warmup",
]

# These are imported on first use, since Numba and Polars take most of a second to load.
_HOMES = {
    "Cluster": "cluster.cluster",
    "Config": "config.profile",
    "Explanation": "explanation",
    "Result": "engine.result",
    "Summary": "engine.result",
    "explain": "explanation",
    "load": "loading",
    "load_config": "config.loader",
    "schedule": "api",
    "warmup": "api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'vsched' has no attribute {name!r}")
        return getattr(importlib.import_module(f"vsched.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
