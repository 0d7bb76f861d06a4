"""Sends one binding, and finds out what became of it."""

import asyncio
import time

from vsched.live import logs
from vsched.live.api.client import WRITE_SECONDS, ApiClient
from vsched.live.api.errors import ClusterError, NoReplyError, StaleViewError, StatusError
from vsched.live.api.resources import PODS, name_of, outline
from vsched.live.cache.cache import AssumedPod

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 2.0
# A server that has just started forbids everything until it has read the roles, so a 403 is retried so long.
_FORBIDDEN_SECONDS = 60
# A gateway or the server gave up waiting, and the write may yet be made.
_TIMEOUT_STATUSES = 502, 504


async def post_binding(client: ApiClient, assumed: AssumedPod) -> None:
    """Bind a pod. Return once it is on its node, or raise ClusterError once it is known not to be.

    The caller must have waited for the rate limiter.
    """
    namespace, name = assumed.key
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"namespace": namespace, "name": name, "uid": assumed.pod.metadata.uid},
        "target": {"kind": "Node", "name": assumed.node},
    }
    path = f"{PODS.path(assumed.key)}/binding"

    def check_node() -> None:
        if assumed.outdated:
            raise StaleViewError(f"node {assumed.node} has changed since it was chosen")

    delay = _FIRST_DELAY
    first_try = True
    while True:
        try:
            await client.request("POST", path, binding, has_token=first_try, check=check_node)
            return
        except StaleViewError:
            if first_try:
                raise
            if assumed.outdated:
                if await _arrives_late(client, assumed):
                    return
                raise
            await client.freshness.wait_until_current()
            continue
        except StatusError as error:
            if first_try and error.status != 409 and error.status < 500:
                raise
            failure: ClusterError = error
            may_yet_arrive = error.status in _TIMEOUT_STATUSES
        except NoReplyError as error:
            failure = error
            may_yet_arrive = True
        if await is_bound_on_server(client, assumed):
            return
        if not may_yet_arrive:
            raise failure
        # Sending the same binding again is harmless, and an answer to it settles the first one too.
        logs.warning("a binding got no answer", pod=name_of(assumed.key), error=failure)
        await asyncio.sleep(delay)
        delay = min(2 * delay, _LONGEST_DELAY)
        first_try = False


async def _arrives_late(client: ApiClient, assumed: AssumedPod) -> bool:
    """Wait for as long as a binding that got no answer may still be made, and return whether it was."""
    deadline = time.monotonic() + WRITE_SECONDS
    while not await is_bound_on_server(client, assumed):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(_LONGEST_DELAY)
    return True


async def is_bound_on_server(client: ApiClient, assumed: AssumedPod) -> bool:
    """Read a pod, retrying until the server answers, and return whether it is on its assumed node.

    Raise ClusterError if the pod is gone or is on another node, or if reading it stays forbidden.
    """
    delay = _FIRST_DELAY
    forbidden_deadline = time.monotonic() + _FORBIDDEN_SECONDS
    while True:
        try:
            pod = outline(await client.request("GET", PODS.path(assumed.key)))
            break
        except ClusterError as error:
            if error.status == 404 or (error.status == 403 and time.monotonic() > forbidden_deadline):
                raise
        await asyncio.sleep(delay)
        delay = min(2 * delay, _LONGEST_DELAY)
    if pod.metadata.uid != assumed.pod.metadata.uid:
        raise ClusterError("another pod has its name now")
    if pod.spec.node_name not in (None, assumed.node):
        raise ClusterError(f"it is already bound to node {pod.spec.node_name}")
    return pod.spec.node_name is not None
