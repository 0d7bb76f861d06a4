"""Where `vsched run` listens, and how it is stopped."""

import asyncio
import signal
import socket

import aiohttp
import pytest
import yaml
from prometheus_client import CollectorRegistry

from tests.live.conftest import DEPLOY
from tests.live.harness import DEADLINE
from vsched.cli.run import _parse_address
from vsched.live.scheduler.endpoints import serve
from vsched.live.scheduler.server import _set_on_signal

(CONTAINER,) = yaml.safe_load((DEPLOY / "deployment.yaml").read_text())["spec"]["template"]["spec"][
    "containers"
]
(SHIPPED,) = (each.removeprefix("--listen=") for each in CONTAINER["args"] if each.startswith("--listen="))


def probe(listen, *hosts):
    """Serve on the host of a --listen value, and return what /readyz says at each of these hosts."""

    async def ask():
        host, _ = _parse_address(listen)
        async with serve((host, 0), CollectorRegistry(), lambda: None) as address:
            port = address.rpartition(":")[2]
            async with aiohttp.ClientSession() as session:
                return [await (await session.get(f"http://{each}:{port}/readyz")).text() for each in hosts]

    return asyncio.run(ask())


@pytest.mark.parametrize("listen", [SHIPPED, "[::]:10251"])
def test_one_address_serves_both_families(listen):
    assert probe(listen, "127.0.0.1", "[::1]") == ["ok", "ok"]


def test_the_shipped_address_needs_no_ipv6(monkeypatch):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: False)
    assert probe(SHIPPED, "127.0.0.1") == ["ok"]


def test_a_signal_stops_it_where_the_event_loop_takes_no_handlers_as_on_windows(monkeypatch):
    def refuse(*_):
        raise NotImplementedError

    async def stop():
        handlers = {}
        stopped = asyncio.Event()
        with monkeypatch.context() as patch:
            patch.setattr(asyncio.get_running_loop(), "add_signal_handler", refuse)
            patch.setattr(signal, "signal", handlers.__setitem__)
            _set_on_signal(stopped)
        handlers[signal.SIGINT](signal.SIGINT, None)
        return await asyncio.wait_for(stopped.wait(), DEADLINE)

    assert asyncio.run(stop())
