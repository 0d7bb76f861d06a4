"""Turns the failure of a plugin or an extender into the message that ends a pod's cycle."""

from collections.abc import Callable
from typing import Any

from vsched.errors import InputError
from vsched.framework.plugin import Plugin, Skip, Unschedulable
from vsched.framework.views import UndeclaredError
from vsched.objects.findings import and_more, warn

# The exceptions by which a method may answer, as `except` takes them.
Expected = type[Exception] | tuple[type[Exception], ...]


class CycleError(Exception):
    """A plugin or an extender has ended a pod's cycle. The text is the pod's whole message."""


def call(plugin: Plugin, point: str, method: Callable[..., Any], *args: Any, expected: Expected = ()) -> Any:
    """Call a plugin's method. Any exception but the `expected` and MemoryError becomes a CycleError."""
    try:
        return method(*args)
    except expected:
        raise
    except MemoryError:
        raise  # it says nothing about the pod
    except Exception as error:
        raise failure(plugin, point, _describe(error)) from error


def failure(plugin: Plugin, point: str, problem: str) -> CycleError:
    """Return the error for a plugin's problem at an extension point, in kube-scheduler's words."""
    return CycleError(f'running {point} plugin "{plugin.name}": {problem}')


def refuse(first: str, count: int, problem: str, is_live: bool) -> None:
    """Raise InputError for some pods or nodes. In a real cluster only warn, since the others must go on."""
    message = f"{first}{and_more(count)}: {problem}"
    if not is_live:
        raise InputError(message)
    warn(message)


def _describe(error: Exception) -> str:
    """Word an exception for a pod's message. Its type is named only if it is not one of the plugin API's."""
    if isinstance(error, Skip):
        return "it cannot skip this step"
    if isinstance(error, Unschedulable | UndeclaredError):
        return str(error)
    return f"{type(error).__name__}: {error}"
