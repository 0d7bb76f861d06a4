"""The auth-provider `oidc`: an ID token, which is refreshed at its issuer when it expires."""

import base64
import ssl
import time
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import msgspec
from yarl import URL

from vsched.errors import VschedError
from vsched.framework.http.tls import client_context
from vsched.live import logs
from vsched.live.api.auth.entries import convert, from_base64, parse, read_file
from vsched.live.api.auth.identity import Identity, basic, bearer
from vsched.live.api.auth.kubeconfig import Choice, save_tokens
from vsched.live.api.errors import ClusterError
from vsched.live.api.network import Route, describe, parse_url

_EARLY_SECONDS = 10  # a token counts as expired this long before it is, in case the clocks differ
_TIMEOUT = aiohttp.ClientTimeout(total=30)
_MOST_REDIRECTS = 10


class _Claims(msgspec.Struct):
    """What is read of an ID token."""

    exp: float = 0


class _Answer(msgspec.Struct):
    """What is read of the issuer's answers: its discovery document, new tokens, or a refusal."""

    token_endpoint: str = ""
    id_token: str = ""
    refresh_token: str = ""
    error: str = ""


class OidcProvider:
    """The tokens of one user's entry. It keeps refreshed ones even if the kubeconfig cannot be written."""

    def __init__(self, choice: Choice) -> None:
        assert choice.user.auth_provider is not None
        self._choice = choice
        self._config = dict(choice.user.auth_provider.config)

    async def identity(self) -> Identity:
        """Return the ID token, refreshed first if it has expired."""
        if _expiry(self._config.get("id-token", "")) <= time.time():
            tokens = await self._refresh()
            self._config |= tokens
            assert self._choice.user_file is not None
            try:
                await save_tokens(self._choice.user_file, self._choice.user_name, tokens)
            except VschedError as error:
                logs.warning("cannot save the new OIDC tokens, so you may have to log in again", error=error)
        token = self._config["id-token"]
        return Identity(bearer(token), expires=_expiry(token))

    async def _refresh(self) -> dict[str, str]:
        """Trade the refresh token for new tokens, and return them under the kubeconfig's keys."""
        config = self._config
        if not config.get("refresh-token"):
            raise ClusterError("the OIDC id-token is missing or has expired, and there is no refresh-token")
        issuer = _Issuer(parse_url("idp-issuer-url", config["idp-issuer-url"]), self._tls())
        endpoint = await issuer.token_endpoint()
        form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
        client, secret = config["client-id"], config.get("client-secret", "")
        # An issuer takes the client's ID and secret in a header or in the form, and does not say which.
        header = {"Authorization": basic(quote_plus(client), quote_plus(secret))}
        reply, answer = await issuer.call("POST", endpoint, data=form, headers=header)
        if reply.status >= 300 or answer.error:
            form |= {"client_id": client} | ({"client_secret": secret} if secret else {})
            reply, answer = await issuer.call("POST", endpoint, data=form)
        if reply.status >= 300 or answer.error:
            # The error is a code such as invalid_grant. Its description might quote the token.
            reason = answer.error if answer.error.isidentifier() else f"status {reply.status}"
            raise ClusterError(f"the OIDC issuer refused the refresh-token ({reason}); log in again")
        if not answer.id_token:
            raise ClusterError("the OIDC issuer sent no id_token; log in with the scope openid")
        return {"id-token": answer.id_token, "refresh-token": answer.refresh_token or form["refresh_token"]}

    def _tls(self) -> ssl.SSLContext:
        """Return a context that verifies the issuer, whatever the cluster's entry says of the cluster."""
        field = "idp-certificate-authority"
        authority = from_base64(f"{field}-data", self._config.get(f"{field}-data", ""))
        if not authority and self._config.get(field):
            # kubectl takes this one path as relative to the working directory.
            authority = read_file(field, self._config[field])
        try:
            return client_context(verify=True, authority=authority)
        except ValueError as error:
            raise ClusterError(f"{field}: {error}") from None


class _Issuer:
    """Makes requests to an issuer. If its URL is https, none of them may be plain http."""

    def __init__(self, url: URL, tls: ssl.SSLContext) -> None:
        self._url = url
        self._tls = tls

    async def token_endpoint(self) -> URL:
        """Ask where tokens are refreshed."""
        url = URL(f"{str(self._url).removesuffix('/')}/.well-known/openid-configuration")
        for _ in range(_MOST_REDIRECTS):
            reply, answer = await self.call("GET", url)
            if reply.status // 100 != 3 or "Location" not in reply.headers:
                break
            url = parse_url("the OIDC issuer's redirect", reply.headers["Location"], base=url)
        if reply.status != 200 or not answer.token_endpoint:
            raise ClusterError(f"{url.with_user(None)} names no token_endpoint (status {reply.status})")
        return parse_url("the OIDC issuer's token_endpoint", answer.token_endpoint)

    async def call(self, method: str, url: URL, **options: Any) -> tuple[aiohttp.ClientResponse, _Answer]:
        """Make one request. The answer is empty if the reply is not a JSON object."""
        if url.scheme != "https" and self._url.scheme == "https":
            raise ClusterError(f"the OIDC issuer points to {url.origin()}, which has no TLS")
        route = Route(url)
        try:
            async with route.session(timeout=_TIMEOUT) as session:
                reply = await session.request(
                    method,
                    url.with_user(None),
                    ssl=self._tls,
                    proxy=route.http_proxy,
                    allow_redirects=False,
                    **options,
                )
                body = await reply.read()
        except (aiohttp.ClientError, OSError) as error:
            raise ClusterError(f"cannot reach the OIDC issuer {url.origin()}: {describe(error)}") from None
        try:
            return reply, convert(parse(body), _Answer)
        except ClusterError:
            return reply, _Answer()


def _expiry(token: str) -> float:
    """Return when an ID token is to be replaced, in seconds since 1970. The API server verifies it."""
    if not token:
        return 0
    try:
        _, payload, _ = token.split(".")
        claims = msgspec.json.decode(base64.urlsafe_b64decode(payload + "=="), type=_Claims, strict=False)
    except (ValueError, msgspec.DecodeError):
        raise ClusterError("the OIDC id-token is not a JWT") from None
    return claims.exp - _EARLY_SECONDS
