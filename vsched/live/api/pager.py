"""Lists the objects of a kind, a page at a time."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from vsched.live import logs
from vsched.live.api.client import ApiClient
from vsched.live.api.errors import ClusterError, StatusError
from vsched.live.api.limiter import Throttle
from vsched.live.api.resources import WATCHED, Resource

_PAGE_SIZE = 500

T = TypeVar("T")


class ListMeta(msgspec.Struct, rename="camel"):
    """The version of a list, and where it goes on."""

    resource_version: str = ""
    continue_token: str = msgspec.field(default="", name="continue")  # empty on the last page


class ListPage(msgspec.Struct):
    """One page of a list. Its objects are not decoded yet, so that a bad one spoils no other."""

    metadata: ListMeta
    items: list[msgspec.Raw] | None


async def list_objects(
    client: ApiClient, resource: Resource, convert: Callable[[msgspec.Raw], T]
) -> tuple[list[T], str]:
    """Return all objects of a kind, each converted as its page arrives, and the list's resourceVersion.

    The list names no resourceVersion, so it is never a stale one.
    """
    query = {"limit": str(_PAGE_SIZE)}
    objects: list[T] = []
    while True:
        try:
            page = await _get_page(client, resource, query)
        except StatusError as error:
            if error.status != 410 or "continue" not in query:
                raise
            # Paging again could be as slow, so the whole list is asked for at once, as client-go does.
            logs.info("a list expired between its pages, so it is read in one", resource=resource.plural)
            query = {}
            objects = []
            continue
        objects += map(convert, page.items or ())
        if not page.metadata.continue_token:
            return objects, page.metadata.resource_version
        query["continue"] = page.metadata.continue_token


async def latest_version(client: ApiClient, resource: Resource, seconds: float) -> str:
    """Return the resourceVersion that a list would have now, within a timeout."""
    return (await _get_page(client, resource, {"limit": "1"}, seconds)).metadata.resource_version


async def check_access(client: ApiClient) -> None:
    """Raise ClusterError unless every kind that must be watched can be listed."""
    for resource in WATCHED:
        await _get_page(client, resource, {"limit": "1"})


async def _get_page(
    client: ApiClient, resource: Resource, query: dict[str, str], seconds: float | None = None
) -> ListPage:
    reply = await client.request(
        "GET", resource.path(), query=resource.query | query, throttle=Throttle.EXEMPT, seconds=seconds
    )
    try:
        return msgspec.json.decode(reply, type=ListPage)
    except msgspec.DecodeError:
        raise ClusterError(f"{client.credentials.server} does not answer as an API server does") from None
