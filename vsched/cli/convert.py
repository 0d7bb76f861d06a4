"""`vsched convert`, which turns dumps into a Parquet snapshot."""

from typing import Literal

from vsched.cli.inputs import reading, reads_cluster
from vsched.cli.options import (
    Columns,
    Context,
    Files,
    Kubeconfig,
    KubernetesVersion,
    Live,
    Namespace,
    Out,
    Strict,
)
from vsched.cli.output import choose_format, open_result
from vsched.cli.terminal import say
from vsched.report.text import counted


def convert(
    files: Files = None,
    out: Out = None,
    namespace: Namespace = None,
    strict: Strict = False,
    live: Live = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    kubernetes_version: KubernetesVersion = None,
    columns: Columns = None,
) -> None:
    """Write a Parquet snapshot that gives the same decisions and loads much faster than a dump."""
    from vsched.loading import snapshot

    live = reads_cluster(files, live, kubeconfig, context)
    choose_format(None, out, Literal["parquet"])
    with open_result(out) as stream, reading():
        data, cluster = snapshot(
            files or (),
            namespace,
            strict,
            live=live,
            kubeconfig=kubeconfig,
            context=context,
            kubernetes_version=kubernetes_version,
            columns=columns or (),
        )
        stream.write(data)
    if out:
        pods = len(cluster.placed) + len(cluster.pending)
        say(f"wrote {counted(len(cluster.nodes), 'node')} and {counted(pods, 'pod')} to {out}")
