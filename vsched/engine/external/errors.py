"""How a plugin's or an extender's failure ends a pod's cycle."""

from collections.abc import Callable
from typing import Any

from vsched.framework.plugin import Plugin, Skip, Unschedulable
from vsched.framework.views import UndeclaredError


class CycleError(Exception):
    """Its text is the pod's whole message."""


def call(plugin: Plugin, point: str, method: Callable[..., Any], *args: Any, expected: Any = ()) -> Any:
    """Call a plugin's method. Any exception but the `expected` becomes a CycleError."""
    try:
        return method(*args)
    except expected:
        raise
    except Exception as error:
        plain = isinstance(error, Unschedulable | UndeclaredError)
        text = "it cannot skip this step" if isinstance(error, Skip) else str(error)
        raise failure(
            plugin, point, text if plain or isinstance(error, Skip) else f"{type(error).__name__}: {text}"
        ) from error


def failure(plugin: Plugin, point: str, problem: str) -> CycleError:
    return CycleError(f'running {point} plugin "{plugin.name}": {problem}')
