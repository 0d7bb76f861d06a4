"""Load a KubeSchedulerConfiguration from a file or a mapping."""

import dataclasses
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import msgspec

from vsched.config.args import apply_plugin_config
from vsched.config.extenders import ignored_resources, make_extenders
from vsched.config.external import Provided, Registry
from vsched.config.merge import merge_plugins
from vsched.config.older.versions import upgrade
from vsched.config.profile import Config, Profile
from vsched.config.schema import (
    API_VERSION,
    KIND,
    KubeSchedulerConfiguration,
    decode,
    invalid,
)
from vsched.errors import ConfigError, InputError, InputWarning
from vsched.framework.plugin import CompiledPlugin
from vsched.io.sources import Source, read_sources
from vsched.io.yaml import yaml_to_json

# Tells which values of a ConfigMap are worth parsing.
_MENTION = re.compile(rf"""kind"?\s*:\s*["']?({KIND}|Policy)\b""")


def default_config() -> Config:
    """Return what kube-scheduler runs without `--config`, except that every node is considered."""
    return load_config({})


def load_config(
    source: str | os.PathLike[str] | Mapping[str, Any], *, plugins: Iterable[Provided] = ()
) -> Config:
    """Load a YAML or JSON file, or a mapping, which may leave out apiVersion and kind.

    The file may hold other manifests too, and have the configuration inside a ConfigMap. It may be a
    Policy or of a v1beta version. `plugins` are classes or instances that the configuration may enable.

    Raises ConfigError. An entry that upstream accepts and then ignores gives an InputWarning.
    """
    return load_with_registry(source, Registry(plugins))


def load_with_registry(source: str | os.PathLike[str] | Mapping[str, Any], registry: Registry) -> Config:
    """Do what `load_config` does, with the plugins that a registry knows."""
    if isinstance(source, Mapping):
        name = "scheduler configuration"
        document = {"apiVersion": API_VERSION, "kind": KIND, **source}
    else:
        name, document = _read(source)
    notes: list[str] = []
    try:
        config = _build(document, registry, notes.append)
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from error.__cause__
    except RecursionError:
        raise ConfigError(f"{name}: nested too deeply") from None
    for note in notes:
        warnings.warn(f"{name}: {note}", InputWarning, stacklevel=2)
    return config


def _read(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """Return the one configuration in a file, after the name that messages give it."""
    try:
        documents = [(source.name, value) for source in read_sources(path) for value in _values(source)]
    except InputError as error:
        raise ConfigError(str(error)) from None
    # In a bundle of manifests, the configuration is one of the documents or is inside a ConfigMap.
    documents = [found for name, value in documents for found in _configurations(name, value)] or documents
    if len(documents) != 1:
        raise ConfigError(f"{os.fspath(path)}: expected one {KIND}, found {len(documents)} documents")
    name, document = documents[0]
    if not isinstance(document, dict):
        raise ConfigError(f"{name}: expected a {KIND} object")
    return name, document


def _configurations(name: str, document: Any) -> Iterator[tuple[str, Any]]:
    """Yield each configuration in a document, with its name. Lists and ConfigMaps are searched too."""
    match document:
        case {"kind": "KubeSchedulerConfiguration" | "Policy", **fields} if "metadata" not in fields:
            yield name, document
        case {"items": list(items)}:
            for item in items:
                yield from _configurations(name, item)
        case {"kind": "ConfigMap", "data": dict(data)}:
            for key, text in data.items():
                if isinstance(text, str) and _MENTION.search(text):
                    inner = f"{name}: ConfigMap key {key}"
                    try:
                        values = _values(Source(inner, text.encode()))
                    except InputError as error:
                        raise ConfigError(str(error)) from None
                    for value in values:
                        yield from _configurations(inner, value)


def _values(source: Source) -> list[Any]:
    """Return the documents of a source as Python values."""
    if source.format != "json":
        raise InputError(f"{source.name}: a table, not a {KIND}")
    decoder = msgspec.json.Decoder()
    try:
        return decoder.decode_lines(source.data)
    except (msgspec.DecodeError, RecursionError):  # YAML in flow style, or from a ConfigMap
        return decoder.decode_lines(yaml_to_json(source.data, source.name))


def _build(document: dict[str, Any], registry: Registry, warn: Callable[[str], None]) -> Config:
    """Turn a configuration of any version, or a Policy, into profiles and extenders."""
    kind = document.get("kind")
    if kind == "Policy" or "predicates" in document or "priorities" in document:
        from vsched.config.older.policy import from_policy

        document = from_policy(document, warn)
    elif kind != KIND:
        raise invalid("kind", f"expected {KIND}, found {kind!r}")

    config = decode(upgrade(document), KubeSchedulerConfiguration, "")
    if config.pod_max_backoff_seconds < config.pod_initial_backoff_seconds:
        raise invalid("podMaxBackoffSeconds", "cannot be less than podInitialBackoffSeconds")

    entries = config.profiles
    profiles: dict[str, Profile] = {}
    for index, entry in enumerate(entries):
        path = f"profiles[{index}]"
        if entry.scheduler_name is None and len(entries) > 1:
            raise invalid(f"{path}.schedulerName", "required when there are several profiles")
        name = entry.scheduler_name or "default-scheduler"
        if name in profiles:
            raise invalid(f"{path}.schedulerName", f"{name!r} is listed twice")
        percentage = entry.percentage_of_nodes_to_score
        if percentage is None:
            percentage = config.percentage_of_nodes_to_score
        plugins, weights = merge_plugins(entry.plugins, registry, f"{path}.plugins", warn)
        base = Profile(name, plugins, weights, percentage)
        profile = apply_plugin_config(base, entry.plugin_config, registry, f"{path}.pluginConfig", warn)
        # As upstream, the resources that extenders have the scheduler ignore replace the profile's own list.
        if ignored := ignored_resources(config.extenders):
            fit = dataclasses.replace(profile.fit, ignored_resources=ignored)
            profile = dataclasses.replace(profile, fit=fit)
        if profiles and _sorter(profile) != _sorter(next(iter(profiles.values()))):
            raise invalid(
                f"{path}.plugins.queueSort",
                "all profiles share a queue, so must have the same plugin and args",
            )
        for other in profiles.values():
            if shared := profile.managed_resources & other.managed_resources:
                _check_same_manager(min(shared), profile, other, f"{path}.pluginConfig")
        profiles[name] = profile
    for name in registry.given:
        if all(name not in profile.external for profile in profiles.values()):
            warn(f"plugin {name} has no effect: no profile enables it")
    return Config(tuple(profiles.values()), make_extenders(config.extenders))


def _check_same_manager(resource: str, profile: Profile, other: Profile, path: str) -> None:
    """Refuse two profiles whose plugins would each keep an account of their own of a resource."""
    first, second = (
        [
            (plugin.name, each.external_args.get(plugin.name, {}))
            for plugin in each.externals("filter")
            if isinstance(plugin, CompiledPlugin) and resource in plugin.managed_resources
        ]
        for each in (profile, other)
    )
    if first != second:
        raise invalid(path, f"all profiles share {resource}, so must manage it with the same plugin and args")


def _sorter(profile: Profile) -> tuple[str, dict[str, Any]]:
    """Return the name and args of the plugin that sorts a profile's queue."""
    (name,) = profile.plugins["queueSort"]
    return name, profile.external_args.get(name, {})
