"""Serves /metrics, /healthz and /readyz."""

import contextlib
import os
import socket
from collections.abc import AsyncIterator, Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from vsched.errors import InputError

DEFAULT_ADDRESS = "127.0.0.1", 10251


@contextlib.asynccontextmanager
async def serve(
    address: tuple[str, int] | None, registry: CollectorRegistry, why_not_ready: Callable[[], str | None]
) -> AsyncIterator[str]:
    """Serve the endpoints during the block, and yield their HOST:PORT.

    If no address is given and the default port is taken, any free port is used. An empty host or `::`
    means all addresses, of IPv4 and IPv6 alike.
    """

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def readyz(_: web.Request) -> web.Response:
        problem = why_not_ready()
        return web.Response(status=503, text=problem) if problem else web.Response(text="ok")

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        host, port = address or DEFAULT_ADDRESS
        try:
            await _site(runner, host, port).start()
        except OSError as error:
            if address:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                raise InputError(f"--listen: cannot listen on {_join(host, port)}: {cause}") from None
            await web.TCPSite(runner, host, 0).start()
        yield _join(host, runner.addresses[0][1])
    finally:
        await runner.cleanup()


def _site(runner: web.AppRunner, host: str, port: int) -> web.BaseSite:
    """Make what listens on an address. asyncio's own IPv6 sockets refuse IPv4."""
    if host in ("", "::") and socket.has_dualstack_ipv6():
        return web.SockSite(
            runner, socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
        )
    return web.TCPSite(runner, host or "0.0.0.0", port)


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
