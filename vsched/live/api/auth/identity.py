"""What a client shows to the API server."""

import base64
import math
import re
from dataclasses import dataclass, field
from urllib.parse import quote

from vsched.live.api.auth.entries import User, read_file
from vsched.live.api.errors import ClusterError


@dataclass(frozen=True)
class Identity:
    """A token or a password, a client certificate, both or neither."""

    authorization: str = field(default="", repr=False)  # the value of the Authorization header
    key_pair: tuple[bytes, bytes] = field(default=(b"", b""), repr=False)  # the certificate and its key
    expires: float = math.inf  # in seconds since 1970


def bearer(token: str) -> str:
    """Return the Authorization header for a token, or nothing if there is none."""
    return f"Bearer {token.strip()}" if token.strip() else ""


def basic(username: str, password: str) -> str:
    """Return the Authorization header for a password."""
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def stored_identity(user: User) -> Identity:
    """Return what a user's entry and its files hold. A tokenFile goes before a token, if it can be read."""
    token = user.token
    if user.token_file:
        try:
            token = read_file("tokenFile", user.token_file).decode(errors="replace").strip() or token
        except ClusterError:
            if not token:
                raise
        if not token:
            raise ClusterError(f"the tokenFile {user.token_file} is empty")
    authorization = basic(user.username, user.password) if user.username else bearer(token)
    return Identity(authorization, user.key_pair())


def headers(authorization: str, user: User) -> list[tuple[str, str]]:
    """Return the headers that say who sends a request, and whom they impersonate."""
    single = {
        "Authorization": authorization,
        "Impersonate-User": user.as_user,
        "Impersonate-Uid": user.as_uid,
    }
    pairs = [(name, value) for name, value in single.items() if value]
    pairs += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        name = "Impersonate-Extra-" + quote(key, safe="!#$&'*+^`|")
        pairs += [(name, value) for value in values]
    for name, value in pairs:
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
            raise ClusterError(f"the value for the header {name} has a line break or a control character")
    return pairs
