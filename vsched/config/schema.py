"""The fields of kubescheduler.config.k8s.io/v1, and strict decoding into them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from vsched.errors import ConfigError
from vsched.objects.base import Model

API_VERSION = "kubescheduler.config.k8s.io/v1"
KIND = "KubeSchedulerConfiguration"

Percentage = Annotated[int, Meta(ge=0, le=100)]
# As upstream, an int32. No sum of weighted scores then comes near the end of an int64.
LARGEST_WEIGHT = 2**31 - 1
Count = Annotated[int, Meta(ge=0, le=LARGEST_WEIGHT)]

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_SPAN = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"

T = TypeVar("T")


class Plugin(Model, frozen=True):
    name: str
    weight: Count = 0


class PluginSet(Model, frozen=True):
    enabled: tuple[Plugin, ...] = ()
    disabled: tuple[Plugin, ...] = ()


class PluginConfig(Model, frozen=True):
    name: str
    args: dict[str, Any] = msgspec.field(default_factory=dict)


class KubeSchedulerProfile(Model, frozen=True):
    scheduler_name: Annotated[str, Meta(min_length=1)] | None = None
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: dict[str, Any] = msgspec.field(default_factory=dict)  # a PluginSet for each extension point
    plugin_config: tuple[PluginConfig, ...] = ()


class TLSConfig(Model, frozen=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""


class ManagedResource(Model, frozen=True):
    name: str
    ignored_by_scheduler: bool = False


class ExtenderConfig(Model, frozen=True):
    url_prefix: str
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: Count = 0
    enable_https: bool = msgspec.field(default=False, name="enableHTTPS")  # the URL's scheme decides
    tls_config: TLSConfig | None = None
    http_timeout: str = "0s"
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False


class LeaderElection(Model, frozen=True):
    leader_elect: bool = True
    lease_duration: str = ""
    renew_deadline: str = ""
    retry_period: str = ""
    resource_lock: str = ""
    resource_name: str = ""
    resource_namespace: str = ""


class ClientConnection(Model, frozen=True):
    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = ""
    qps: float = 0
    burst: Count = 0


class KubeSchedulerConfiguration(Model, frozen=True):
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
    """The loader adds the file's name."""
    return ConfigError(f"{path.lstrip('.')}: {problem}" if path else problem)


def seconds(duration: str) -> float | None:
    """Of a duration in Go's notation. None if it is malformed or negative."""
    if not re.fullmatch(rf"\+?(?:0|(?:{_SPAN})+)", duration):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, duration))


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
    if isinstance(raw, Mapping):
        return {key: _without_nulls(value) for key, value in raw.items() if value is not None}
    if isinstance(raw, list | tuple):
        return [_without_nulls(item) for item in raw]
    return raw


def _refuse_unknown_fields(raw: Any, value: object, path: str) -> None:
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
