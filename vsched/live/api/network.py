"""How a server is reached: directly, or through the proxy that kubectl would use."""

import asyncio
import contextlib
import ipaddress
import os
import re
import ssl
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from vsched.live.api.errors import ClusterError

_SOCKS = ("socks5", "socks5h")  # with either, the proxy resolves the server's name


class Route:
    """The way to one server: through the given proxy, or else through the environment's, if any."""

    def __init__(self, server: URL, proxy_url: str = "") -> None:
        if proxy_url:
            self.proxy: URL | None = parse_url("proxy-url", proxy_url, ("http", "https", "socks5"))
        else:
            self.proxy = _environment_proxy(server)
        # To be passed with each request. A SOCKS proxy is part of the session instead.
        self.http_proxy = self.proxy if self.proxy and self.proxy.scheme not in _SOCKS else None

    def session(self, **options: Any) -> aiohttp.ClientSession:
        """Return a session for requests on this route. The options are those of the session."""
        pool: dict[str, Any] = {"limit": 0, "keepalive_timeout": 60}
        socks = None if self.http_proxy else self.proxy
        connector = _SocksConnector(socks, **pool) if socks else aiohttp.TCPConnector(**pool)
        return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), **options)


class _SocksError(aiohttp.ClientConnectionError):
    """A SOCKS proxy gave no connection."""


class _SocksConnector(aiohttp.BaseConnector):
    """Connects through a SOCKS5 proxy. The connector of aiohttp-socks would ignore tls-server-name."""

    def __init__(self, proxy: URL, **options: Any) -> None:
        super().__init__(**options)
        self._proxy = proxy

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: object, timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        import python_socks
        from python_socks.async_.asyncio import Proxy

        via, url = self._proxy, req.url
        assert via.raw_host is not None
        assert url.raw_host is not None
        assert url.port is not None
        proxy = Proxy(
            python_socks.ProxyType.SOCKS5, via.raw_host, via.port or 1080, via.user, via.password, rdns=True
        )
        try:
            sock = await proxy.connect(url.raw_host, url.port)
        except (python_socks.ProxyError, OSError) as error:
            raise _SocksError(
                f"its SOCKS proxy failed ({getattr(error, 'strerror', None) or error})"
            ) from None
        tls: dict[str, Any] = {"ssl": req.ssl, "server_hostname": req.server_hostname or url.raw_host}
        loop = asyncio.get_running_loop()
        _, protocol = await loop.create_connection(self._factory, sock=sock, **(tls if req.is_ssl() else {}))
        return protocol


def parse_url(
    field: str, text: str, schemes: tuple[str, ...] = ("http", "https"), base: URL | None = None
) -> URL:
    """Parse a URL, which may be relative to `base`. No error quotes it, as it may hold a password."""
    with contextlib.suppress(ValueError):
        url = base.join(URL(text)) if base else URL(text)
        if url.scheme in schemes and url.host and url.port != 0:
            return url
    raise ClusterError(
        f"{field} must be a URL that starts with {' or '.join(f'{each}://' for each in schemes)}"
    )


def describe(error: Exception) -> str:
    """Describe a network error without its own text, which can quote the request and its credentials."""
    cause = error.__cause__ or error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({cause.verify_message})"
    if isinstance(cause, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"its proxy answered {error.status}"
    if isinstance(error, _SocksError):
        return str(error)
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, OSError) and error.errno:
        reason = os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
        return (
            f"its proxy failed ({reason})"
            if isinstance(error, aiohttp.ClientProxyConnectionError)
            else reason
        )
    return "the connection broke"


def _environment_proxy(server: URL) -> URL | None:
    """Return the proxy that the environment sets for a server, by Go's rules, which are not Python's."""
    variable = f"{server.scheme.upper()}_PROXY"
    proxy = _variable(variable)
    host = (server.raw_host or "").lower()
    address = _address(host)
    if not proxy or host == "localhost" or (address and address.is_loopback):
        return None
    if any(_exempts(rule.strip(), host, server.port) for rule in _variable("NO_PROXY").lower().split(",")):
        return None
    return parse_url(variable, proxy if "://" in proxy else f"http://{proxy}", ("http", "https", *_SOCKS))


def _exempts(rule: str, host: str, port: int | None) -> bool:
    """Return whether an item of NO_PROXY covers a server: `*`, a CIDR block, or an address or a domain.

    The last two may have a port. A domain covers its subdomains, and with a leading `.` or `*.` only them.
    """
    if rule == "*":
        return True
    address = _address(host)
    if "/" in rule:
        with contextlib.suppress(ValueError):
            return address is not None and address in ipaddress.ip_network(rule, strict=False)
        return False
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]*)", rule):
        if with_port[2] not in ("", str(port)):
            return False
        rule = with_port[1].strip("[]")
    if address:
        return address == _address(rule)
    if rule.startswith((".", "*.")):
        return host.endswith(rule.removeprefix("*"))
    return bool(rule) and f".{host}".endswith(f".{rule}")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Return the IP address that a host is, or None if it is a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
