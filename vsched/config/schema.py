"""The fields of kubescheduler.config.k8s.io/v1, and strict decoding into them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from vsched.errors import ConfigError
from vsched.framework.http.settings import ExtenderConfig
from vsched.objects.base import Model

API_VERSION = "kubescheduler.config.k8s.io/v1"
KIND = "KubeSchedulerConfiguration"

Percentage = Annotated[int, Meta(ge=0, le=100)]
# A weight is an int32, as upstream. No sum of weighted scores can then overflow an int64.
LARGEST_WEIGHT = 2**31 - 1
Count = Annotated[int, Meta(ge=0, le=LARGEST_WEIGHT)]

T = TypeVar("T")


class PluginEntry(Model, frozen=True):
    """An entry of an `enabled` or `disabled` list. The name "*" disables all defaults."""

    name: str
    weight: Count = 0  # 0 if none is given


class PluginSet(Model, frozen=True):
    """How a profile changes the default plugins at one extension point."""

    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


class PluginConfig(Model, frozen=True):
    """An entry of a profile's `pluginConfig`: one plugin's args."""

    name: str
    args: dict[str, Any] = msgspec.field(default_factory=dict)


class KubeSchedulerProfile(Model, frozen=True):
    """An entry of `profiles`, as it is written."""

    scheduler_name: Annotated[str, Meta(min_length=1)] | None = None
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: dict[str, Any] = msgspec.field(default_factory=dict)  # a PluginSet for each extension point
    plugin_config: tuple[PluginConfig, ...] = ()


class LeaderElection(Model, frozen=True):
    """The field `leaderElection`, which is checked and not used."""

    leader_elect: bool = True
    lease_duration: str = ""
    renew_deadline: str = ""
    retry_period: str = ""
    resource_lock: str = ""
    resource_name: str = ""
    resource_namespace: str = ""


class ClientConnection(Model, frozen=True):
    """The field `clientConnection`, which is checked and not used."""

    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = ""
    qps: float = 0
    burst: Count = 0


class KubeSchedulerConfiguration(Model, frozen=True):
    """A whole configuration, as it is written."""

    api_version: str
    kind: str
    profiles: tuple[KubeSchedulerProfile, ...] = ()
    percentage_of_nodes_to_score: Percentage | None = None
    extenders: tuple[ExtenderConfig, ...] = ()
    # The rest bear on no decision.
    parallelism: Annotated[int, Meta(ge=1)] = 16
    leader_election: LeaderElection | None = None
    client_connection: ClientConnection | None = None
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    pod_initial_backoff_seconds: Annotated[int, Meta(ge=1)] = 1
    pod_max_backoff_seconds: Annotated[int, Meta(ge=1)] = 10
    delay_cache_until_active: bool = False


def invalid(path: str, problem: str) -> ConfigError:
    """Return the error for a bad field at `path`. The loader adds the file's name."""
    return ConfigError(f"{path.lstrip('.')}: {problem}" if path else problem)


def decode(raw: object, kind: type[T], path: str) -> T:
    """Convert `raw`, found at `path`. As upstream, take null for absent and refuse unknown fields."""
    raw = _without_nulls(raw)
    try:
        value = msgspec.convert(raw, kind)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at `$")
        problem = re.sub(r"`| \| null", "", problem[0].lower() + problem[1:])
        raise invalid(path + inner.rstrip("`"), problem) from None
    _refuse_unknown_fields(raw, value, path)
    return value


def _without_nulls(raw: object) -> object:
    """Return a copy of a value without the keys whose value is null, at any depth."""
    if isinstance(raw, Mapping):
        return {key: _without_nulls(value) for key, value in raw.items() if value is not None}
    if isinstance(raw, list | tuple):
        return [_without_nulls(item) for item in raw]
    return raw


def _refuse_unknown_fields(raw: Any, value: object, path: str) -> None:
    """Raise ConfigError if `raw` has a field that `value`, which was decoded from it, lacks."""
    # msgspec's own check is set on the class, and the affinity types are shared with the lenient pod reader.
    if isinstance(value, msgspec.Struct):
        fields = {field.encode_name: field.name for field in msgspec.structs.fields(value)}
        for key, item in raw.items():
            if key not in fields:
                raise invalid(path, f"unknown field {key!r}; the fields are {', '.join(fields)}")
            _refuse_unknown_fields(item, getattr(value, fields[key]), f"{path}.{key}")
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            _refuse_unknown_fields(raw[index], item, f"{path}[{index}]")
