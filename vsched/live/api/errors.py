"""The errors of talking to a cluster."""

from vsched.errors import VschedError


class ClusterError(VschedError):
    """A request, or a step of binding a pod, failed."""

    status: int | None = None  # the HTTP status of the server's answer, if there was one


class NoReplyError(ClusterError):
    """No answer came, so the request may or may not have taken effect."""


class ReconnectedError(NoReplyError):
    """The request was given up, because another one had timed out and all connections were replaced."""


class StaleViewError(ClusterError):
    """A write was not sent, because what it was decided on may no longer be true."""


class StatusError(ClusterError):
    """The API server answered with an error."""

    status: int

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class LeaseLostError(VschedError):
    """The lease could not be renewed, so another replica may be the leader by now."""
