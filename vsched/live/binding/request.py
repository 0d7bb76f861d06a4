"""Sends one binding, and finds out what became of it."""

import asyncio
import time

from vsched.live import logs
from vsched.live.api.client import Client
from vsched.live.api.errors import ClusterError, NoReplyError, StatusError
from vsched.live.api.resources import PODS, name_of, outline
from vsched.live.cache.cache import Reservation

_FIRST_DELAY, _LAST_DELAY = 0.1, 2.0
_FORBIDDEN_SECONDS = 60
# A gateway or the server gave up waiting, and the write may yet be made.
_UNDECIDED = 502, 504


async def post_binding(client: Client, reservation: Reservation) -> None:
    """Return once the pod is on its node, or raise once it is known not to be.

    The caller has waited for the limit.
    """
    (namespace, name), uid = reservation.key, reservation.pod.metadata.uid
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"namespace": namespace, "name": name, "uid": uid},
        "target": {"kind": "Node", "name": reservation.node},
    }
    path, delay, first = f"{PODS.path(reservation.key)}/binding", _FIRST_DELAY, True
    while True:
        try:
            await client.request("POST", path, binding, paid=first)
            return
        except StatusError as error:
            if first and error.status != 409 and error.status < 500:
                raise
            failure: ClusterError = error
            undecided = error.status in _UNDECIDED
        except NoReplyError as error:
            failure, undecided = error, True
        if await has_landed(client, reservation):
            return
        if not undecided:
            raise failure
        # The lost request may still arrive. The same one again is harmless, and its answer is final.
        logs.warning("a binding got no answer", pod=name_of(reservation.key), error=failure)
        await asyncio.sleep(delay)
        delay, first = min(2 * delay, _LAST_DELAY), False


async def has_landed(client: Client, reservation: Reservation) -> bool:
    """Ask the server until it answers. Raises if the pod is gone, or is on another node."""
    delay, patience = _FIRST_DELAY, time.monotonic() + _FORBIDDEN_SECONDS
    while True:
        try:
            pod = outline(await client.request("GET", PODS.path(reservation.key)))
            break
        except ClusterError as error:
            # A server that has just started forbids everything until it has read the roles.
            if error.status == 404 or (error.status == 403 and time.monotonic() > patience):
                raise
        await asyncio.sleep(delay)
        delay = min(2 * delay, _LAST_DELAY)
    if pod.metadata.uid != reservation.pod.metadata.uid:
        raise ClusterError("another pod has its name now")
    if pod.spec.node_name not in (None, reservation.node):
        raise ClusterError(f"it is already bound to node {pod.spec.node_name}")
    return pod.spec.node_name is not None
