"""Load a KubeSchedulerConfiguration from a file or a mapping."""

import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from vsched.config.args import apply_plugin_config
from vsched.config.merge import merge_plugins
from vsched.config.profile import Config, Profile
from vsched.config.schema import (
    API_VERSION,
    KIND,
    KubeSchedulerConfiguration,
    KubeSchedulerProfile,
    decode,
    invalid,
)
from vsched.errors import ConfigError, InputError, InputWarning
from vsched.io.sources import Source, read_sources
from vsched.io.yaml import yaml_to_json

_MENTION = re.compile(rf"""kind"?\s*:\s*["']?({KIND}|Policy)\b""")


def default_config() -> Config:
    """What kube-scheduler runs without `--config`, on every node."""
    return load_config({})


def load_config(source: str | os.PathLike[str] | Mapping[str, Any]) -> Config:
    """Load a YAML or JSON file, or a mapping, which may leave out apiVersion and kind.

    The file may hold other manifests too, and have the configuration inside a ConfigMap.

    Raises ConfigError. An entry that upstream accepts and then ignores gives an InputWarning.
    """
    if isinstance(source, Mapping):
        name, document = "scheduler configuration", {"apiVersion": API_VERSION, "kind": KIND, **source}
    else:
        name, document = _read(source)
    notes: list[str] = []
    try:
        config = _build(document, notes.append)
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None
    except RecursionError:
        raise ConfigError(f"{name}: nested too deeply") from None
    for note in notes:
        warnings.warn(f"{name}: {note}", InputWarning, stacklevel=2)
    return config


def _read(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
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
    if source.format != "json":
        raise InputError(f"{source.name}: a table, not a {KIND}")
    decoder = msgspec.json.Decoder()
    try:
        return decoder.decode_lines(source.data)
    except (msgspec.DecodeError, RecursionError):
        return decoder.decode_lines(yaml_to_json(source.data, source.name))


def _build(document: dict[str, Any], warn: Callable[[str], None]) -> Config:
    kind, version = document.get("kind"), document.get("apiVersion")
    if kind == "Policy" or "predicates" in document or "priorities" in document:
        raise invalid("kind", f"a scheduler Policy is not supported; write a {KIND}")
    if kind != KIND:
        raise invalid("kind", f"expected {KIND}, found {kind!r}")
    if version != API_VERSION:
        raise invalid("apiVersion", f"{version!r} is not supported; use {API_VERSION}")

    config = decode(document, KubeSchedulerConfiguration, "")
    if config.extenders:
        raise invalid("extenders", "scheduler extenders are not supported")
    if config.pod_max_backoff_seconds < config.pod_initial_backoff_seconds:
        raise invalid("podMaxBackoffSeconds", "cannot be less than podInitialBackoffSeconds")

    entries = config.profiles or (KubeSchedulerProfile(),)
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
        plugins, weights = merge_plugins(entry.plugins, f"{path}.plugins", warn)
        base = Profile(name, plugins, weights, percentage)
        profiles[name] = apply_plugin_config(base, entry.plugin_config, f"{path}.pluginConfig", warn)
    return Config(tuple(profiles.values()))
