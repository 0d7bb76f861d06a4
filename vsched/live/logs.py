"""Structured logs. A record holds only the fields that are passed to it: never an object, or a header."""

import logging
import sys
from datetime import UTC, datetime

import msgspec

from vsched.report.text import printable

_logger = logging.getLogger("vsched")


def debug(message: str, **fields: object) -> None:
    _logger.debug(message, extra={"fields": fields})


def info(message: str, **fields: object) -> None:
    _logger.info(message, extra={"fields": fields})


def warning(message: str, **fields: object) -> None:
    _logger.warning(message, extra={"fields": fields})


def to_stderr(*, structured: bool, verbose: bool = False) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if structured else _Plain())
    _logger.handlers, _logger.propagate = [handler], False
    _logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    # Its messages quote the kubeconfig.
    logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL + 1)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        head = {"time": datetime.fromtimestamp(record.created, UTC), "level": record.levelname.lower()}
        line = head | {"message": record.getMessage()} | getattr(record, "fields", {})
        return msgspec.json.encode(line, enc_hook=str).decode()


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "warning: " if record.levelno >= logging.WARNING else ""
        fields = ", ".join(f"{name} {value}" for name, value in getattr(record, "fields", {}).items())
        return printable(level + record.getMessage() + (f": {fields}" if fields else ""))
