"""Cut JSON text into objects without decoding them."""

import re
from typing import NamedTuple

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

from vsched.errors import InputError
from vsched.io.sources import Source
from vsched.io.yaml import yaml_to_json
from vsched.objects.base import Model
from vsched.objects.store import Provenance


class Run(NamedTuple):
    """The items of one list, or the top-level values of a text."""

    kind: str | None  # the list's
    items: list[Raw]
    provenance: Provenance = Provenance()


class _List(Model, frozen=True):
    """A Kubernetes list, with its items left as text."""

    items: list[Raw] | None
    kind: str | None = None
    vsched: Provenance = Provenance()  # `vsched snapshot` writes this


_LIST = Decoder(_List)
_VALUES = Decoder(Raw)
# What `kubectl cluster-info dump` prints between its lists.
_LOGS = re.compile(rb"==== START logs for .*?(?:==== END logs for [^\n]*|\Z)", re.DOTALL)


def documents(source: Source) -> list[Run]:
    """Return a source's objects in runs."""
    try:
        return _split(source.data)
    except msgspec.DecodeError as error:
        problem = str(error)
    except RecursionError:
        raise InputError(f"{source.name}: nested too deeply") from None
    if b"\n==== START logs for " in source.data:
        return documents(Source(source.name, _LOGS.sub(b"", source.data)))
    # YAML in flow style starts like JSON too. A large or cut-off text is not that.
    if len(source.data) < 1 << 20 and "truncated" not in problem:
        try:
            return _split(yaml_to_json(source.data, source.name))
        except InputError:
            pass
    raise InputError(f"{source.name}: {_json_problem(problem, source.data)}")


def is_list(kind: str | None) -> bool:
    """Return whether an object of this kind may be a list. Go's clients leave out a list's kind."""
    return kind is None or kind.endswith("List")


def _split(data: bytes) -> list[Run]:
    """Return a run for each list if the text has only lists, or else one run of its top-level values."""
    try:
        lists = _LIST.decode_lines(data)
        if all(is_list(each.kind) for each in lists):
            return [Run(each.kind, each.items or [], each.vsched) for each in lists]
    except msgspec.ValidationError:
        pass
    return [Run(None, _VALUES.decode_lines(data))]


def _json_problem(problem: str, data: bytes) -> str:
    """Reword msgspec's message about malformed JSON, with a line number in place of its byte offset."""
    text, _, offset = problem.removeprefix("JSON is malformed: ").partition(" (byte ")
    if not offset:
        return "the JSON ends too early; is the file cut off?"
    line = data.count(b"\n", 0, int(offset.rstrip(")"))) + 1
    return f"line {line}: malformed JSON: {text}"
