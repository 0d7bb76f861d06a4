"""Defines the command `vsched run`."""

from typing import Annotated

import typer

from vsched.cli.inputs import load_profiles
from vsched.cli.options import DEFAULT_QPS, ConfigFile, Context, Kubeconfig, KubernetesVersion, Plugins, Qps
from vsched.errors import InputError
from vsched.features import features_of


def run(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    scheduler_name: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Take the pods with this schedulerName. By default vsched."),
    ] = None,
    config: ConfigFile = None,
    plugins: Plugins = None,
    node_selector: Annotated[
        str | None, typer.Option(metavar="SELECTOR", help="Use only the nodes with these labels: pool=batch.")
    ] = None,
    qps: Qps = DEFAULT_QPS,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Decide and log, and write nothing.")] = False,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="For /metrics, /healthz and /readyz. :PORT is every IPv4 and IPv6 address. "
            "By default 127.0.0.1:10251, or else a free port.",
        ),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log every binding.")] = False,
    leader_elect: Annotated[bool, typer.Option(help="Schedule only while holding a Lease.")] = True,
    lease_namespace: Annotated[
        str, typer.Option(metavar="NAME", help="The Lease's namespace.")
    ] = "kube-system",
    lease_name: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The Lease's name; by default the first profile's."),
    ] = None,
    lease_seconds: Annotated[
        int,
        typer.Option(min=1, max=3600, metavar="N", help="How long a silent leader keeps the Lease."),
    ] = 15,
    kubernetes_version: KubernetesVersion = None,
) -> None:
    """Be a scheduler in a cluster: watch it, decide the waiting pods in batches, and bind them."""
    import asyncio

    from vsched.live import logs
    from vsched.live.scheduler import profiles

    features = None if kubernetes_version is None else features_of(kubernetes_version)
    address = _parse_address(listen) if listen else None
    run_config = profiles.with_scheduler_name(load_profiles(config, None, plugins), scheduler_name)
    if node_selector is not None:
        run_config = profiles.with_node_selector(run_config, node_selector)

    # These imports are slow, so they wait until the flags are known to be valid.
    from vsched.live.api.errors import LeaseLostError
    from vsched.live.scheduler import server

    options = server.ServerOptions(
        kubeconfig=kubeconfig,
        context=context,
        config=run_config,
        qps=qps,
        dry_run=dry_run,
        leader_elect=leader_elect,
        lease_namespace=lease_namespace,
        lease_name=lease_name or run_config.profiles[0].scheduler_name,
        lease_seconds=lease_seconds,
        address=address,
        features=features,
    )
    logs.to_stderr(structured=True, verbose=verbose)
    try:
        asyncio.run(server.run(options))
    except LeaseLostError as error:
        logs.warning("stopped", error=error)
        raise typer.Exit(1) from None


def _parse_address(text: str) -> tuple[str, int]:
    """Split HOST:PORT, where an IPv6 host may be in brackets, and the host may be empty."""
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise InputError(f"--listen takes a host and a port, such as 127.0.0.1:10251 or :10251, not {text!r}")
    return host.strip("[]"), int(port)
