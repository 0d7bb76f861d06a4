"""Lists the objects of a kind, a page at a time."""

from collections.abc import AsyncIterator

import msgspec

from vsched.live.api.client import ApiClient
from vsched.live.api.errors import ClusterError
from vsched.live.api.limiter import Throttle
from vsched.live.api.resources import WATCHED, Resource

_PAGE_SIZE = 500


class ListMeta(msgspec.Struct, rename="camel"):
    """The version of a list, and where it goes on."""

    resource_version: str = ""
    continue_token: str = msgspec.field(default="", name="continue")  # empty on the last page


class ListPage(msgspec.Struct):
    """One page of a list. Its objects are not decoded yet, so that a bad one spoils no other."""

    metadata: ListMeta
    items: list[msgspec.Raw] | None


async def list_pages(
    client: ApiClient, resource: Resource, size: int = _PAGE_SIZE
) -> AsyncIterator[ListPage]:
    """Yield all objects of a kind. The list names no resourceVersion, so it is never a stale one."""
    query = resource.query | {"limit": str(size)}
    while True:
        reply = await client.request("GET", resource.path(), query=query, throttle=Throttle.EXEMPT)
        try:
            page = msgspec.json.decode(reply, type=ListPage)
        except msgspec.DecodeError:
            raise ClusterError(f"{client.credentials.server} does not answer as an API server does") from None
        yield page
        if not page.metadata.continue_token:
            return
        query["continue"] = page.metadata.continue_token


async def check_access(client: ApiClient) -> None:
    """Raise ClusterError unless every kind that must be watched can be listed."""
    for resource in WATCHED:
        await anext(list_pages(client, resource, 1))
