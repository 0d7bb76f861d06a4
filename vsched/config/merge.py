"""Merge a profile's `plugins` with the defaults, into an ordered list for each extension point."""

from collections.abc import Callable, Iterable
from typing import Any

from vsched.config.external import Registry
from vsched.config.registry import BUILTINS, COSCHEDULING, EXTENSION_POINTS, GANG_PLUGINS, POD_GROUP_POINTS
from vsched.config.schema import PluginEntry, PluginSet, decode, invalid

_MULTI_POINT = "multiPoint"


def merge_plugins(
    raw: dict[str, Any], registry: Registry, path: str, warn: Callable[[str], None]
) -> tuple[dict[str, tuple[str, ...]], dict[str, int]]:
    """Return the plugins of every extension point, and the weights of those that score.

    A weight of 0 means that the plugin, which is then not built in, has its own `weight` attribute used.
    """
    sets = dict.fromkeys((_MULTI_POINT, *EXTENSION_POINTS, *POD_GROUP_POINTS), PluginSet())
    for point, value in raw.items():
        if point not in sets:
            raise invalid(path, f"unknown field {point!r}; the fields are {', '.join(sets)}")
        sets[point] = decode(value, PluginSet, f"{path}.{point}")
        _check_names(sets[point], point, registry, f"{path}.{point}", warn)

    multi_point = _with_defaults(sets[_MULTI_POINT])
    plugins = {point: _expand(point, sets[point], multi_point, registry, path) for point in EXTENSION_POINTS}
    # A gang takes the place of its first member, so Coscheduling sorts as PrioritySort does.
    sorters = ("PrioritySort" if name == COSCHEDULING else name for name in plugins["queueSort"])
    plugins["queueSort"] = tuple(dict.fromkeys(sorters))
    plugins = {point: tuple(name for name in plugins[point] if name not in GANG_PLUGINS) for point in plugins}
    _check_runnable(plugins, path)
    _warn_of_unreached_binder(plugins, path, warn)

    # The first mention wins. Naming a built-in plugin without a weight gives it 1, not its default weight.
    weights: dict[str, int] = {}
    for plugin in (*sets["score"].enabled, *multi_point):
        unstated = 1 if plugin.name in BUILTINS else 0
        weights.setdefault(plugin.name, plugin.weight or unstated)
    return plugins, {name: weights[name] for name in plugins["score"]}


def _check_names(
    plugins: PluginSet, point: str, registry: Registry, path: str, warn: Callable[[str], None]
) -> None:
    """Refuse to enable a plugin that is unknown or lacks the point, and warn of disabling in vain."""
    for index, plugin in enumerate(plugins.enabled):
        points = registry.points(plugin.name)
        if points is None:
            raise invalid(f"{path}.enabled[{index}]", registry.unknown(plugin.name))
        if point != _MULTI_POINT and point not in points:
            raise invalid(f"{path}.enabled[{index}]", f"{plugin.name} is not a {point} plugin")
    # Upstream accepts these, and old files disable plugins that have since been removed.
    for index, plugin in enumerate(plugins.disabled):
        if plugin.name in (COSCHEDULING, "GangScheduling") and point != "queueSort":
            warn(f"{path}.disabled[{index}] has no effect: gangs are always on")
        elif plugin.name != "*" and registry.points(plugin.name) is None:
            warn(f"{path}.disabled[{index}] has no effect: {registry.unknown(plugin.name)}")


def _with_defaults(custom: PluginSet) -> list[PluginEntry]:
    """Return the multiPoint list: the built-in plugins that are not disabled, and then those added.

    An entry that names a built-in plugin takes that plugin's place in the order.
    """
    disabled = {plugin.name for plugin in custom.disabled}
    last_mention = {plugin.name: index for index, plugin in enumerate(custom.enabled)}
    rest = dict(enumerate(custom.enabled))
    defaults = []
    for name, builtin in BUILTINS.items():
        if disabled & {"*", name}:
            continue
        if name in last_mention:
            defaults.append(rest.pop(last_mention[name]))
        else:
            defaults.append(PluginEntry(name, builtin.weight))
    return [*defaults, *rest.values()]


def _expand(
    point: str, own: PluginSet, multi_point: list[PluginEntry], registry: Registry, path: str
) -> tuple[str, ...]:
    """Return the plugins of one extension point, in upstream's order.

    First come those that both the point and multiPoint enable, then those of multiPoint alone, and last those
    of the point alone.
    """
    enabled = [plugin.name for plugin in own.enabled]
    disabled = {plugin.name for plugin in own.disabled}
    inherited = [
        plugin.name
        for plugin in multi_point
        if point in (registry.points(plugin.name) or ()) and not disabled & {"*", plugin.name}
    ]
    names = (
        *(name for name in enabled if name in inherited),
        *(name for name in inherited if name not in enabled),
        *(name for name in enabled if name not in inherited),
    )
    for name in names:
        if names.count(name) > 1:
            raise invalid(f"{path}.{point if name in enabled else _MULTI_POINT}", f"{name} is enabled twice")
    return names


def _warn_of_unreached_binder(
    plugins: dict[str, tuple[str, ...]], path: str, warn: Callable[[str], None]
) -> None:
    binders = plugins["bind"]
    if "DefaultBinder" in binders[:-1]:
        warn(f"{path}.bind: {binders[-1]} is never called, since DefaultBinder comes before it")


def _check_runnable(plugins: dict[str, tuple[str, ...]], path: str) -> None:
    """Raise ConfigError for a profile with which kube-scheduler could not schedule."""
    for point in ("queueSort", "bind"):
        if not plugins[point]:
            raise invalid(f"{path}.{point}", f"a profile needs a {point} plugin")
    sorters = plugins["queueSort"]
    if len(sorters) > 1:
        raise invalid(
            f"{path}.queueSort", f"only one plugin can sort the queue; disable {' or '.join(sorters)}"
        )
    # The other plugins are checked once the release is known.
    check_stages(plugins, [name for name, builtin in BUILTINS.items() if not builtin.switch], path)


def check_stages(plugins: dict[str, tuple[str, ...]], names: Iterable[str], path: str) -> None:
    """Raise ConfigError if one of these built-in plugins lacks a preFilter or preScore that it needs."""
    for name in names:
        builtin = BUILTINS[name]
        for stage, points in (("preFilter", builtin.needs_pre_filter), ("preScore", builtin.needs_pre_score)):
            broken = [point for point in points if name in plugins[point]]
            if broken and name not in plugins[stage]:
                raise invalid(
                    f"{path}.{stage}",
                    f"{name} runs at {', '.join(broken)} without its {stage}, so kube-scheduler would fail "
                    f"every pod that gets there with an internal error; enable or disable them together",
                )
