"""An entry of a configuration's `extenders`."""

import re

import msgspec

from vsched.objects.base import Model
from vsched.objects.meta import Count

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
# A number and its unit, such as either half of 1m30s.
_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"


class TLSConfig(Model, frozen=True):
    """An extender's `tlsConfig`. Data takes precedence over the file of the same name."""

    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""


class ManagedResource(Model, frozen=True):
    """An extended resource that the extender looks after. Only pods that ask for one are sent to it."""

    name: str
    ignored_by_scheduler: bool = False  # NodeResourcesFit does not check it


class ExtenderConfig(Model, frozen=True):
    """One extender. A verb is the last part of a call's URL, and is empty if the call is not served."""

    url_prefix: str
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: Count = 0
    enable_https: bool = msgspec.field(default=False, name="enableHTTPS")  # unused: the scheme decides
    tls_config: TLSConfig | None = None
    http_timeout: str = "0s"  # 0 stands for the default
    node_cache_capable: bool = False  # it is sent names and UIDs, and not whole nodes and victims
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False  # scheduling goes on without it when a call fails


def seconds(duration: str) -> float | None:
    """Return the seconds in a duration in Go's notation, or None if it is malformed or negative."""
    if not re.fullmatch(rf"\+?(?:0|(?:{_PART})+)", duration):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, duration))
