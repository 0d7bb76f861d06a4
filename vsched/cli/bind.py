"""`vsched bind`."""

from collections import Counter
from typing import Annotated

import typer

from vsched.cli.options import DEFAULT_QPS, ConfigFile, Context, Kubeconfig, Qps
from vsched.cli.terminal import load_kernels, say
from vsched.report.text import printable


def bind(
    plan: Annotated[
        str, typer.Argument(metavar="PLAN", help="From `vsched schedule -o json`, or - for standard input.")
    ],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    config: ConfigFile = None,
    evict: Annotated[bool, typer.Option("--evict", help="Delete the plan's victims where needed.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the plan, and write nothing.")] = False,
    qps: Qps = DEFAULT_QPS,
    timeout: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="How long to wait for victims, and for volumes.")
    ] = 300,
) -> None:
    """Apply a plan to a cluster. Placements that no longer hold are skipped, and then the status is 1."""
    import asyncio

    import vsched
    from vsched.live.plan.read import read_plan

    placements, profiles = read_plan(plan), vsched.load_config(config) if config else None

    from vsched.live import logs
    from vsched.live.api.client import connect
    from vsched.live.cache.informer import check_access
    from vsched.live.plan.apply import apply_plan
    from vsched.live.plan.check import Fate, Verdict
    from vsched.objects.store import Key
    from vsched_kernels import entries

    async def apply() -> dict[Key, Verdict]:
        async with connect(kubeconfig, context, qps) as client:
            await check_access(client)
            verb = "checking the plan against" if dry_run else "applying the plan to"
            say(f"{verb} {client.credentials.server}")
            load_kernels(entries.ALL)
            return await apply_plan(
                client, placements, profiles, evicts=evict, dry_run=dry_run, seconds=timeout
            )

    logs.to_stderr(structured=False)
    verdicts = asyncio.run(apply())
    for each in placements:
        fate, reason = verdicts[each.key]
        typer.echo(
            printable(f"{each.namespace}/{each.name} -> {each.node}: {fate}" + (reason and f": {reason}"))
        )
    counts = Counter(verdict.fate for verdict in verdicts.values())
    say(", ".join(f"{counts[fate]:,} {fate}" for fate in Fate if counts[fate]) or "the plan places no pod")
    if counts[Fate.SKIPPED] or counts[Fate.FAILED]:
        raise typer.Exit(1)
