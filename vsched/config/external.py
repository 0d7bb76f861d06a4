"""Find the plugins that are not built in, check them, and make them from their args."""

import importlib
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from vsched.config.registry import BUILTINS, GANG_PLUGINS
from vsched.config.schema import LARGEST_WEIGHT, invalid
from vsched.errors import ConfigError
from vsched.framework.plugin import POD_FIELDS, POINTS, CompiledPlugin, Plugin, implements, points_of
from vsched.objects.requests import is_extended

ENTRY_POINT_GROUP = "vsched.plugins"

Provided = Plugin | type[Plugin]  # a class is instantiated with the args in the configuration

# The plugins that come with vsched and are written in Python, each with its module under vsched.framework.
# A module is imported only when a configuration names its plugin.
_SHIPPED = {
    "NodeCost": "shipped.nodecost",
    "LoadAware": "shipped.loadaware",
    "SharedGpus": "shipped.sharedgpus",
    "SelectorSpread": "legacy.selectorspread",
    "ServiceAffinity": "legacy.serviceaffinity",
    "NodePreferAvoidPods": "legacy.nodepreferavoidpods",
    "NodeLabel": "legacy.nodelabel",
    "NodeResourcesLeastAllocated": "legacy.allocated",
    "NodeResourcesMostAllocated": "legacy.allocated",
    "EBSLimits": "legacy.disklimits",
    "GCEPDLimits": "legacy.disklimits",
    "AzureDiskLimits": "legacy.disklimits",
    "CinderLimits": "legacy.disklimits",
}


class Registry:
    """Every plugin that a configuration may name: built in, given by the caller, shipped or installed.

    A given plugin hides a shipped or installed one of the same name. So does an `offered` one, which a
    configuration is not expected to enable.
    """

    def __init__(self, given: Iterable[Provided] = (), offered: Iterable[Provided] = ()) -> None:
        given = list(given)
        self._found: dict[str, Provided] = {}  # those given, and those looked up so far
        for plugin in (*given, *offered):
            _check_type(plugin)
            if plugin.name in (*self._found, *BUILTINS, *GANG_PLUGINS):
                raise ConfigError(f"plugin {plugin.name}: another plugin has that name")
            self._found[plugin.name] = plugin
        self.given = tuple(plugin.name for plugin in given)  # the names of those that the caller gave
        self.named: set[str] = set()  # the names that were asked about

    def points(self, name: str) -> tuple[str, ...] | None:
        """Return the extension points of a plugin, importing it if need be, or None if it is unknown."""
        self.named.add(name)
        if name in BUILTINS:
            return BUILTINS[name].points
        if name in GANG_PLUGINS:
            return GANG_PLUGINS[name]
        if name not in self._found and (plugin := find_plugin(name)):
            self._found[name] = plugin
        return points_of(self._found[name]) if name in self._found else None

    def unknown(self, name: str) -> str:
        """Return the message for a name that no plugin has."""
        known = {*BUILTINS, *GANG_PLUGINS, *_SHIPPED, *self._found, *(each.name for each in _entry_points())}
        return f"unknown plugin {name!r}; the known ones are {', '.join(sorted(known))}"

    def make(self, name: str, args: Mapping[str, Any], path: str) -> Plugin:
        """Return a checked instance of a plugin that was given, or that `points` has found.

        An arg such as `pricePerCore` becomes the keyword `price_per_core`.
        """
        plugin = self._found[name]
        if isinstance(plugin, type):
            keywords = {re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", key).lower(): args[key] for key in args}
            try:
                plugin = plugin(**keywords)
            except Exception as error:
                raise invalid(path, f"cannot make {name}: {' '.join(str(error).split())}") from error
        elif args:
            raise invalid(path, f"{name} was given as an instance, so it takes no args; give its class")
        if plugin.name != name:
            raise invalid(path, f"the plugin registered as {name} calls itself {plugin.name}")
        if problem := _problem(plugin):
            raise ConfigError(f"plugin {name}: {problem}")
        return plugin


def find_plugin(name: str) -> Provided | None:
    """Import the shipped or installed plugin of this name, if there is one."""
    return _shipped(name) or _installed(name)


def _shipped(name: str) -> Provided | None:
    """Import the plugin of this name that comes with vsched, if there is one."""
    if name not in _SHIPPED:
        return None
    plugin: Provided = getattr(importlib.import_module(f"vsched.framework.{_SHIPPED[name]}"), name)
    return plugin


def _entry_points() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)


def _installed(name: str) -> Provided | None:
    """Import the plugin that an installed package offers under this name, if there is one."""
    entries = {entry.value: entry for entry in _entry_points() if entry.name == name}
    if len(entries) > 1:
        raise ConfigError(f"plugin {name}: several are installed: {', '.join(sorted(entries))}")
    if not entries:
        return None
    target, entry = entries.popitem()
    try:
        plugin: Provided = entry.load()
    except Exception as error:
        raise ConfigError(f"plugin {name}: cannot load {target}: {error!r}") from error
    _check_type(plugin)
    return plugin


def _check_type(plugin: object) -> None:
    """Raise ConfigError unless this is a Plugin class or instance with an extension point."""
    kind = plugin if isinstance(plugin, type) else type(plugin)
    if not issubclass(kind, Plugin) or kind is Plugin:
        raise ConfigError(f"{plugin!r} is not a subclass of vsched.framework.Plugin, or an instance of one")
    if not points_of(kind):
        raise ConfigError(f"plugin {kind.name}: it implements no extension point")


def _problem(plugin: Plugin) -> str | None:
    """Return what is wrong with a plugin's attributes and methods, or None."""
    from vsched.framework.compiled import Compiled

    reads = plugin.reads
    if reads is not None and not (isinstance(reads, tuple) and all(each in POD_FIELDS for each in reads)):
        return f"reads must be None or a tuple of {', '.join(POD_FIELDS)}, not {reads!r}"
    if type(plugin.weight) is not int or not 1 <= plugin.weight <= LARGEST_WEIGHT:
        return f"weight must be a whole number from 1 to {LARGEST_WEIGHT}, not {plugin.weight!r}"
    if not isinstance(plugin.reason, str | None):
        return f"reason must be a string, not {plugin.reason!r}"
    # The loop calls a plugin's kernel in place of these methods, which would silently never run.
    for kernel, displaced in (
        ("filter_kernel", ("filter",)),
        ("score_kernel", ("score", "pre_score", "normalize_score")),
    ):
        if not isinstance(getattr(plugin, kernel), Compiled | None):
            return f"{kernel} must be marked @compiled"
        for method in displaced:
            if implements(plugin, kernel) and implements(plugin, method):
                return f"it cannot have both {kernel} and {method}"
    if implements(plugin, "normalize_score") and not implements(plugin, "score"):
        return "it has normalize_score but no score"
    return _problem_of_compiled(plugin) if isinstance(plugin, CompiledPlugin) else None


def _problem_of_compiled(plugin: CompiledPlugin) -> str | None:
    """Return what else is wrong with a `CompiledPlugin`, or None."""
    from vsched.framework.compiled import KERNELS, Compiled

    for kernel in KERNELS:
        if not isinstance(getattr(plugin, kernel), Compiled | None):
            return f"{kernel} must be marked @compiled"
    for method in (*POINTS["preFilter"], *POINTS["filter"], *POINTS["preScore"], *POINTS["score"]):
        if implements(plugin, method):
            return f"a CompiledPlugin has filter_node and score_node, and cannot have {method}"
    for attribute in ("resources", "managed_resources", "columns"):
        names = getattr(plugin, attribute)
        if not isinstance(names, tuple | list) or not all(isinstance(each, str) for each in names):
            return f"{attribute} must be a tuple of names, not {names!r}"
    if plugin.managed_resources and not plugin.filter_node:
        return "it has managed_resources but no filter_node"
    for resource in itertools.filterfalse(is_extended, plugin.managed_resources):
        return f"it cannot manage {resource}, which is not an extended resource"
    return None
