"""Loads plugins from a Python file that is not installed."""

import copyreg
import functools
import hashlib
import inspect
import itertools
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from vsched.config.external import Provided, Registry, find_plugin
from vsched.config.loader import load_with_registry
from vsched.config.profile import Config
from vsched.errors import ConfigError
from vsched.framework.plugin import Plugin, points_of
from vsched.objects.findings import warn


def load_configs(sources: Sequence[Path | None], plugins: Sequence[str]) -> list[Config]:
    """Load configurations, or with None the default, beside the files or the names that --plugin gives.

    A configuration may name any plugin of those files. If none of them names any of a file's plugins, then
    each enables them all, everywhere.
    """
    by_file = list(dict.fromkeys(tuple(_plugins_of(each)) for each in plugins))
    registry = Registry(offered=itertools.chain.from_iterable(by_file))
    configs = [load_with_registry({} if each is None else each, registry) for each in sources]
    enabled = {name for config in configs for profile in config.profiles for name in profile.external}
    unnamed: list[Provided] = []
    for own in by_file:
        names = {plugin.name for plugin in own}
        if names.isdisjoint(registry.named):
            unnamed += own
        elif names.isdisjoint(enabled):
            warn(f"plugin {min(names & registry.named)} has no effect: no profile enables it")
    return [config.with_plugins(*unnamed) for config in configs]


def _plugins_of(given: str) -> Sequence[Provided]:
    """Return the plugins of a file, or else the shipped or installed plugin of that name."""
    by_name = find_plugin(given) if given.isidentifier() and not os.path.isfile(given) else None
    return [by_name] if by_name else load_plugins(given)


def load_plugins(path: str | os.PathLike[str]) -> list[type[Plugin]]:
    """Run a Python file, and return the plugins that it defines. Raises ConfigError.

    Those are its subclasses of `Plugin` that have an extension point, and whose names do not start with `_`.
    The file may import the modules beside it. An instance pickles with the file's text, so a worker on
    another machine does not need the file.
    """
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise ConfigError(f"{os.fspath(path)}: cannot read the plugin: {error.strerror}") from None
    absolute = os.path.abspath(path)
    try:
        module = _run(absolute, source)
    except SyntaxError as error:
        where = os.fspath(path) if error.filename in (absolute, None) else error.filename
        raise ConfigError(f"{where}: line {error.lineno or 1}: SyntaxError: {error.msg}") from error
    except (Exception, SystemExit) as error:
        lines = [
            each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == absolute
        ]
        place = f"line {lines[-1]}: " if lines else ""
        raise ConfigError(f"{os.fspath(path)}: {place}{type(error).__name__}: {error}") from error
    plugins = [each for each in _classes(module) if points_of(each) and not each.__name__.startswith("_")]
    if not plugins:
        raise ConfigError(
            f"{os.fspath(path)}: defines no plugin, which is a subclass of vsched.framework.Plugin or "
            "CompiledPlugin with an extension point, such as filter or score_node"
        )
    return plugins


@functools.cache
def _run(path: str, source: bytes) -> ModuleType:
    """Run a file's text as a module, once in each process. The module has the same name in all of them."""
    code = compile(source, path, "exec", dont_inherit=True)
    module = ModuleType(f"vsched_plugin_{hashlib.sha256(os.fsencode(path) + source).hexdigest()[:16]}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    if os.path.dirname(path) not in sys.path:
        sys.path.append(os.path.dirname(path))
    exec(code, vars(module))
    for plugin in _classes(module):
        copyreg.pickle(plugin, functools.partial(_reduce, path, source))
    return module


def _classes(module: ModuleType) -> list[type[Plugin]]:
    """Return the subclasses of `Plugin` that a module defines itself, in its order."""
    classes = dict.fromkeys(filter(inspect.isclass, vars(module).values()))
    return [each for each in classes if issubclass(each, Plugin) and each.__module__ == module.__name__]


def _reduce(path: str, source: bytes, plugin: Plugin) -> tuple[Any, ...]:
    """Say how to pickle an instance of a plugin from a file."""
    return _new_instance, (path, source, type(plugin).__name__), plugin.__getstate__()


def _new_instance(path: str, source: bytes, class_name: str) -> Plugin:
    plugin: Plugin = object.__new__(getattr(_run(path, source), class_name))
    return plugin
