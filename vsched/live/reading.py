"""Reads a cluster once, for the commands that otherwise read files. It never writes."""

import asyncio
import concurrent.futures
import io
from pathlib import Path

from vsched.io.lists import write_json_list
from vsched.io.sources import Source
from vsched.live.api.client import connect
from vsched.live.api.snapshot import Snapshot, take_snapshot

_QPS = 500  # limits only writes, of which there are none


def read_snapshot(kubeconfig: Path | None, context: str | None) -> tuple[str, Snapshot]:
    """Return the address of the API server, and a snapshot of its cluster. Raises ClusterError."""

    async def read() -> tuple[str, Snapshot]:
        async with connect(kubeconfig, context, _QPS) as client:
            return client.credentials.server, await take_snapshot(client)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A notebook has a loop running already, and a thread can have only one.
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, read()).result()
    return asyncio.run(read())


def read_cluster(kubeconfig: Path | None, context: str | None) -> Source:
    """Return what `vsched snapshot` would write, as a source that is named after the API server."""
    server, snapshot = read_snapshot(kubeconfig, context)
    text = io.BytesIO()
    write_json_list(snapshot.manifests, text, snapshot.provenance)
    return Source(server, text.getvalue())
