"""Asks the API server which Kubernetes it is."""

import msgspec

from vsched.controlplane.node_lifecycle import kubelet_versions
from vsched.features import Features, detect_features, with_device_gate
from vsched.live import logs
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import StatusError
from vsched.objects.devices import ResourceSlice
from vsched.objects.store import Store


class _Version(msgspec.Struct, rename="camel"):
    """The part of /version that is read."""

    git_version: str
    # A server can behave as an earlier release does, during an upgrade that may yet be rolled back.
    emulation_major: str = ""
    emulation_minor: str = ""


async def server_version(client: ApiClient) -> str | None:
    """Return the version that the server behaves as, such as v1.33.4, or None with a warning."""
    try:
        found = msgspec.json.decode(await client.request("GET", "/version"), type=_Version)
    except (StatusError, msgspec.DecodeError) as error:
        logs.warning("cannot read the server's version", error=error)
        return None
    emulated = f"v{found.emulation_major}.{found.emulation_minor.rstrip('+')}"
    is_emulating = found.emulation_minor and not found.git_version.startswith(f"{emulated}.")
    return emulated if is_emulating else found.git_version


async def features_for(client: ApiClient, given: Features | None, store: Store) -> Features:
    """Return the features that were given, or else those of the server's release, for a cluster's objects."""
    features = given or detect_features(await server_version(client), kubelet_versions(store))
    return with_device_gate(features, bool(store[ResourceSlice]))
