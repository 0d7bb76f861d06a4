"""What can go wrong between vsched and a cluster."""

from vsched.errors import VschedError


class ClusterError(VschedError):
    """A request failed."""

    status: int | None = None  # of the server's answer, if there was one


class NoReplyError(ClusterError):
    """No answer came, so the request may or may not have taken effect."""


class StatusError(ClusterError):
    """The API server answered with an error."""

    status: int

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class LeaseLostError(VschedError):
    """Another replica may be the leader by now."""
