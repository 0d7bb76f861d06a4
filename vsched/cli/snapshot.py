"""`vsched snapshot`."""

from typing import Any

from vsched.cli.options import Out
from vsched.cli.run import DEFAULT_QPS, Context, Kubeconfig
from vsched.cli.terminal import say


def snapshot(kubeconfig: Kubeconfig = None, context: Context = None, out: Out = None) -> None:
    """Save what scheduling reads of a cluster as a JSON List, gzipped if --out ends in .gz.

    It holds no env values, commands, Secrets or ConfigMaps.
    """
    import asyncio
    import gzip
    from typing import BinaryIO, cast

    from vsched.io.atomic import open_output
    from vsched.io.lists import write_json_list
    from vsched.live import logs
    from vsched.live.client import connect
    from vsched.live.snapshot import take_snapshot

    async def read() -> tuple[str, list[dict[str, Any]]]:
        async with connect(kubeconfig, context, DEFAULT_QPS) as client:
            return client.credentials.server, await take_snapshot(client)

    logs.to_stderr(structured=False)
    with open_output(out) as stream:
        server, objects = asyncio.run(read())
        if out and out.suffix == ".gz":
            with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                write_json_list(objects, cast(BinaryIO, packed))
        else:
            write_json_list(objects, stream)
    say(f"saved {len(objects):,} objects from {server}")
