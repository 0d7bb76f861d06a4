"""Removes a victim of preemption."""

from datetime import UTC, datetime

from vsched.live.client import Client
from vsched.live.errors import StatusError
from vsched.live.mirror import PREEMPTED
from vsched.live.resources import PODS, key_of
from vsched.objects.pod import Pod


async def evict(client: Client, victim: Pod, scheduler: str) -> bool:
    """Mark it and delete it, as upstream does. False if it was gone already. Raises ClusterError."""
    path, uid = PODS.path(key_of(victim.metadata)), victim.metadata.uid
    condition = {
        "type": PREEMPTED.type,
        "status": PREEMPTED.status,
        "reason": PREEMPTED.reason,
        "message": f"{scheduler}: preempting to accommodate a higher priority pod",
        "lastTransitionTime": datetime.now(UTC).replace(microsecond=0),
        "observedGeneration": getattr(victim.metadata, "generation", None),
    }
    # The UID keeps both requests from another pod of the same name.
    mark = {"metadata": {"uid": uid}, "status": {"conditions": [condition]}}
    options = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": uid}}
    try:
        await client.request("PATCH", f"{path}/status", mark)
        await client.request("DELETE", path, options)
    except StatusError as error:
        if error.status == 404 or (error.status in (409, 422) and "uid" in str(error).lower()):
            return False
        raise
    return True
