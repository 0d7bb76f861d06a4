"""Defines the command `vsched snapshot`."""

from typing import Literal

from vsched.cli.options import Context, Kubeconfig, Out
from vsched.cli.output import choose_format, open_result
from vsched.cli.terminal import say


def snapshot(kubeconfig: Kubeconfig = None, context: Context = None, out: Out = None) -> None:
    """Save what scheduling reads of a cluster as a JSON List.

    It holds no env values, commands, Secrets or ConfigMaps.
    """
    from vsched.io.lists import write_json_list
    from vsched.live import logs
    from vsched.live.reading import read_snapshot

    choose_format(None, out, Literal["json"])  # only to refuse a file name of another format
    logs.to_stderr(structured=False)
    with open_result(out) as stream:
        credentials, (objects, provenance) = read_snapshot(kubeconfig, context)
        write_json_list(objects, stream, provenance)
    say(f"saved {len(objects):,} objects from {credentials.server}")
