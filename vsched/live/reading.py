"""Reads a cluster once, for the commands that otherwise read files. It never writes."""

import asyncio
import concurrent.futures
import io
from pathlib import Path

from vsched.io.lists import write_json_list
from vsched.io.sources import Source
from vsched.live.api.client import connect
from vsched.live.api.credentials import Credentials
from vsched.live.api.snapshot import Snapshot, take_snapshot

_QPS = 500  # limits only writes, of which there are none


def read_snapshot(kubeconfig: Path | None, context: str | None) -> tuple[Credentials, Snapshot]:
    """Return the credentials that were chosen, and a snapshot of their cluster. Raises ClusterError."""

    async def read() -> tuple[Credentials, Snapshot]:
        async with connect(kubeconfig, context, _QPS) as client:
            return client.credentials, await take_snapshot(client)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A notebook has a loop running already, and a thread can have only one.
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, read()).result()
    return asyncio.run(read())


def read_cluster(kubeconfig: Path | None, context: str | None) -> tuple[Source, str]:
    """Return what `vsched snapshot` would write, named after the API server, and the context's namespace."""
    credentials, snapshot = read_snapshot(kubeconfig, context)
    text = io.BytesIO()
    write_json_list(snapshot.manifests, text, snapshot.provenance)
    return Source(credentials.server, text.getvalue()), credentials.namespace
