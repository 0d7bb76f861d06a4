"""Defines the command `vsched bind`."""

from collections import Counter
from typing import Annotated

import typer

from vsched.cli.inputs import load_profiles
from vsched.cli.options import DEFAULT_QPS, ConfigFile, Context, Kubeconfig, KubernetesVersion, Plugins, Qps
from vsched.cli.terminal import load_kernels, say
from vsched.features import features_of
from vsched.report.text import printable


def bind(
    plan: Annotated[
        str, typer.Argument(metavar="PLAN", help="From `vsched schedule -o json`, or - for standard input.")
    ],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    config: ConfigFile = None,
    plugins: Plugins = None,
    evict: Annotated[bool, typer.Option("--evict", help="Delete the plan's victims where needed.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check the plan, and write nothing.")] = False,
    qps: Qps = DEFAULT_QPS,
    timeout: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="How long to wait for victims, volumes and devices.")
    ] = 300,
    kubernetes_version: KubernetesVersion = None,
) -> None:
    """Apply a plan to a cluster. Placements that no longer hold are skipped, and then the status is 1."""
    import asyncio

    from vsched.live.plan.read import read_plan

    features = None if kubernetes_version is None else features_of(kubernetes_version)
    planned_pods = read_plan(plan)
    loaded_config = load_profiles(config, None, plugins) if config or plugins else None

    # These imports are slow, so they wait until the files are known to be valid.
    from vsched.live import logs
    from vsched.live.api.client import connect
    from vsched.live.api.pager import check_access
    from vsched.live.plan.apply import apply_plan
    from vsched.live.plan.check import BindResult, BindStatus
    from vsched.objects.store import Key
    from vsched_kernels import entries

    async def apply() -> dict[Key, BindResult]:
        async with connect(kubeconfig, context, qps) as client:
            await check_access(client)
            verb = "checking the plan against" if dry_run else "applying the plan to"
            say(f"{verb} {client.credentials.server}")
            load_kernels(entries.ALL)
            return await apply_plan(
                client,
                planned_pods,
                loaded_config,
                may_evict=evict,
                dry_run=dry_run,
                timeout=timeout,
                features=features,
            )

    logs.to_stderr(structured=False)
    results = asyncio.run(apply())
    for pod in planned_pods:
        status, reason = results[pod.key]
        detail = f": {reason}" if reason else ""
        typer.echo(printable(f"{pod.namespace}/{pod.name} -> {pod.node}: {status}{detail}"))
    counts = Counter(result.status for result in results.values())
    summary = ", ".join(f"{counts[status]:,} {status}" for status in BindStatus if counts[status])
    say(summary or "the plan places no pod")
    if counts[BindStatus.SKIPPED] or counts[BindStatus.FAILED]:
        raise typer.Exit(1)
