"""Runs a kubeconfig's exec plugin, which prints a token or a client certificate."""

import asyncio
import contextlib
import math
import os
import shutil
from datetime import datetime
from typing import Annotated, Any

import msgspec

from vsched.live.api.auth.entries import Cluster, Exec, convert, parse
from vsched.live.api.auth.identity import Identity, bearer
from vsched.live.api.errors import ClusterError
from vsched.objects.base import Model

# How long a plugin may take if it has no terminal. It may still be waiting for a login in a browser.
_PLUGIN_SECONDS = 300
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"


class _Status(Model, frozen=True):
    """The credentials in a plugin's answer."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _ExecCredential(Model, frozen=True):
    """A plugin's answer."""

    api_version: str = ""
    kind: str = "ExecCredential"
    status: _Status = _Status()


async def run_plugin(plugin: Exec, cluster: Cluster) -> Identity:
    """Run a plugin and return its credentials. Its standard error is the user's, so that prompts show."""
    executable = shutil.which(plugin.command)
    # Like kubectl, run no program that PATH finds only relative to the working directory.
    if executable is None or not os.path.isabs(executable):
        hint = f": {' '.join(plugin.install_hint.split())}" if plugin.install_hint else ""
        raise ClusterError(f"the credential plugin {plugin.command} is not installed, or cannot be run{hint}")
    try:
        return _read_answer(await _output(executable, plugin, cluster), plugin.api_version)
    except ClusterError as error:
        raise ClusterError(f"the credential plugin {plugin.command} {error}") from None


async def _output(executable: str, plugin: Exec, cluster: Cluster) -> bytes:
    """Return what the plugin prints."""
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise ClusterError("needs a terminal, and standard input is not one")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    environment = os.environ | {variable.name: variable.value for variable in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            executable=executable,
            env=environment,
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except (OSError, ValueError) as error:
        raise ClusterError(f"cannot be run: {getattr(error, 'strerror', error)}") from None
    try:
        async with asyncio.timeout(None if interactive else _PLUGIN_SECONDS):
            output, _ = await process.communicate()
    except TimeoutError:
        raise ClusterError(f"did not answer within {_PLUGIN_SECONDS} s") from None
    finally:
        if process.returncode is None:
            process.kill()
            # This also waits for the pipe, which a child of the plugin may keep open.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), 1)
    if process.returncode:
        raise ClusterError(f"exited with status {process.returncode}")
    return output


def _cluster_info(cluster: Cluster) -> dict[str, Any]:
    """Describe the cluster to a plugin that has `provideClusterInfo`."""
    fields = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": cluster.authority(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == _CLUSTER_EXTENSION), None)
    return {name: value for name, value in fields.items() if value} | {"config": config}


def _read_answer(output: bytes, version: str) -> Identity:
    """Check what a plugin printed. No error quotes it."""
    try:
        answer = convert(parse(output), _ExecCredential)
    except ClusterError as error:
        raise ClusterError(f"printed no valid ExecCredential: {error}") from None
    if (answer.kind, answer.api_version) != ("ExecCredential", version):
        raise ClusterError(f"printed no ExecCredential of {version}")
    status = answer.status
    if bool(status.client_certificate_data) != bool(status.client_key_data):
        raise ClusterError("gave only one of a certificate and its key")
    if not status.token and not status.client_key_data:
        raise ClusterError("gave neither a token nor a certificate")
    expiry = status.expiration_timestamp
    return Identity(
        bearer(status.token),
        (status.client_certificate_data.encode(), status.client_key_data.encode()),
        expiry.timestamp() if expiry and expiry.year > 1 else math.inf,  # Go writes "no time" as the year 1
    )
