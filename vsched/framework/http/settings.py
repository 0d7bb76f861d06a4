"""An entry of a configuration's `extenders`."""

import re

import msgspec

from vsched.objects.base import Model
from vsched.objects.meta import Count

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_SPAN = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"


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


def seconds(duration: str) -> float | None:
    """Of a duration in Go's notation. None if it is malformed or negative."""
    if not re.fullmatch(rf"\+?(?:0|(?:{_SPAN})+)", duration):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, duration))
