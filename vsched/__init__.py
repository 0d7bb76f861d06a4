"""A vectorized batch scheduler for Kubernetes that decides as kube-scheduler does."""

import importlib
from typing import TYPE_CHECKING

from vsched.errors import ConfigError, InputError, InputWarning, VschedError

if TYPE_CHECKING:
    from vsched.api import schedule, warmup
    from vsched.cluster.cluster import Cluster
    from vsched.config.loader import load_config
    from vsched.config.plugin_files import load_plugins
    from vsched.config.profile import Config
    from vsched.engine.result import Result, Summary
    from vsched.explanation import Explanation, explain
    from vsched.loading import load
    from vsched.whatif.capacity.count import Capacity, capacity
    from vsched.whatif.compare.replays import ReplayComparison, compare_replays
    from vsched.whatif.compare.variants import Comparison, compare
    from vsched.whatif.drain.ranking import Losses, drain_each
    from vsched.whatif.drain.results import Drain, drain
    from vsched.whatif.outcome import Outcome
    from vsched.whatif.replay.results import Replay, ReplaySummary, replay
    from vsched.whatif.rollout.results import Rollout, rollout
    from vsched.whatif.shrink.results import Shrink, shrink
    from vsched.whatif.size.search import Sizing, size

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
    "Replay",
    "ReplayComparison",
    "ReplaySummary",
    "Result",
    "Rollout",
    "Shrink",
    "Sizing",
    "Summary",
    "VschedError",
    "capacity",
    "compare",
    "compare_replays",
    "drain",
    "drain_each",
    "explain",
    "load",
    "load_config",
    "load_plugins",
    "replay",
    "rollout",
    "schedule",
    "shrink",
    "size",
    "warmup",
]

# The module of each public name. It is imported on first use, since NumPy, LLVM and Polars are slow to load.
_HOMES = {
    "Capacity": "whatif.capacity.count",
    "Cluster": "cluster.cluster",
    "Comparison": "whatif.compare.variants",
    "Config": "config.profile",
    "Drain": "whatif.drain.results",
    "Explanation": "explanation",
    "Losses": "whatif.drain.ranking",
    "Outcome": "whatif.outcome",
    "Replay": "whatif.replay.results",
    "ReplayComparison": "whatif.compare.replays",
    "ReplaySummary": "whatif.replay.results",
    "Result": "engine.result",
    "Shrink": "whatif.shrink.results",
    "Rollout": "whatif.rollout.results",
    "Sizing": "whatif.size.search",
    "Summary": "engine.result",
    "capacity": "whatif.capacity.count",
    "compare": "whatif.compare.variants",
    "compare_replays": "whatif.compare.replays",
    "drain": "whatif.drain.results",
    "drain_each": "whatif.drain.ranking",
    "explain": "explanation",
    "load": "loading",
    "load_config": "config.loader",
    "load_plugins": "config.plugin_files",
    "replay": "whatif.replay.results",
    "rollout": "whatif.rollout.results",
    "schedule": "api",
    "shrink": "whatif.shrink.results",
    "size": "whatif.size.search",
    "warmup": "api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'vsched' has no attribute {name!r}")
        return getattr(importlib.import_module(f"vsched.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
