"""Writes structured logs.

A record holds only the fields that are passed to it. Never pass a whole object or a header, which can hold
secrets.
"""

import logging
import sys
from datetime import UTC, datetime

import msgspec

from vsched.report.text import printable

_logger = logging.getLogger("vsched")
_logger.addHandler(logging.NullHandler())  # silent until a command asks for the log


def debug(message: str, **fields: object) -> None:
    """Log a detail that only `--verbose` shows."""
    _logger.debug(message, extra={"fields": fields})


def info(message: str, **fields: object) -> None:
    """Log a step of normal operation."""
    _logger.info(message, extra={"fields": fields})


def warning(message: str, **fields: object) -> None:
    """Log something that went wrong."""
    _logger.warning(message, extra={"fields": fields})


def to_stderr(*, structured: bool, verbose: bool = False) -> None:
    """Send the log to standard error, as JSON lines if `structured` and as plain text otherwise."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter() if structured else _PlainFormatter())
    _logger.handlers = [handler]
    _logger.propagate = False
    _logger.setLevel(logging.DEBUG if verbose else logging.INFO)


class _JsonFormatter(logging.Formatter):
    """Formats a record as one JSON object: its time, level and message, and then its fields."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        return msgspec.json.encode(line, enc_hook=str).decode()


class _PlainFormatter(logging.Formatter):
    """Formats a record for a person, as in `warning: cannot evict: pod shop/web-0, error ...`."""

    def format(self, record: logging.LogRecord) -> str:
        level = "warning: " if record.levelno >= logging.WARNING else ""
        fields = ", ".join(f"{name} {value}" for name, value in getattr(record, "fields", {}).items())
        return printable(level + record.getMessage() + (f": {fields}" if fields else ""))
