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
    from vsched.whatif.comparison import Comparison, compare
    from vsched.whatif.draining import Drain, Losses, drain, drain_each
    from vsched.whatif.headroom import Capacity, capacity
    from vsched.whatif.outcome import Outcome
    from vsched.whatif.sizing import Sizing, size

__all__ = [
    "Capacity",
    "Cluster",
    "Comparison",
    "Config",
    "ConfigError",
    "Drain",
    "Explanation",
    "InputError",
    "InputWarning",
    "Losses",
    "Outcome",
    "Result",
    "Sizing",
    "Summary",
    "VschedError",
    "capacity",
    "compare",
    "drain",
    "drain_each",
    "explain",
    "load",
    "load_config",
    "schedule",
    "size",
    "warmup",
]

# These are imported on first use, since NumPy, LLVM and Polars are slow to load.
_HOMES = {
    "Capacity": "whatif.headroom",
    "Cluster": "cluster.cluster",
    "Comparison": "whatif.comparison",
    "Config": "config.profile",
    "Drain": "whatif.draining",
    "Explanation": "explanation",
    "Losses": "whatif.draining",
    "Outcome": "whatif.outcome",
    "Result": "engine.result",
    "Sizing": "whatif.sizing",
    "Summary": "engine.result",
    "capacity": "whatif.headroom",
    "compare": "whatif.comparison",
    "drain": "whatif.draining",
    "drain_each": "whatif.draining",
    "explain": "explanation",
    "load": "loading",
    "load_config": "config.loader",
    "schedule": "api",
    "size": "whatif.sizing",
    "warmup": "api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'vsched' has no attribute {name!r}")
        return getattr(importlib.import_module(f"vsched.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
