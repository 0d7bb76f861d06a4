"""`vsched convert`."""

import sys

from vsched.cli.inputs import reading
from vsched.cli.options import Files, Namespace, Out, Strict
from vsched.cli.terminal import open_result, say
from vsched.errors import InputError
from vsched.report.text import counted


def convert(files: Files, out: Out = None, namespace: Namespace = "default", strict: Strict = False) -> None:
    """Write a Parquet snapshot that gives the same decisions and loads much faster than a dump."""
    from vsched.loading import snapshot

    if out is None and sys.stdout.isatty():
        raise InputError("Parquet is binary: name a file with --out")
    with open_result(out) as stream, reading():
        data, cluster = snapshot(files, namespace, strict)
        stream.write(data)
    if out:
        pods = len(cluster.placed) + len(cluster.pending)
        say(f"wrote {counted(len(cluster.nodes), 'node')} and {counted(pods, 'pod')} to {out}")
