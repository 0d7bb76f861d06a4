"""The definition of how vsched reads YAML: values built from libyaml's events by kubectl's rules."""

import base64
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

from vsched.errors import InputError
from vsched.io.yaml import dialect
from vsched.io.yaml.scalars import Scalar, as_key, as_value, resolve
from vsched.objects.findings import warn

MAX_DEPTH = 200
# Aliases may add this much text, or 100 times the input if that is more.
MAX_ALIAS_BYTES = 64 << 20

_MOST_REPEATS = 10  # repeated keys that get a warning
_TAG_PREFIX = "tag:yaml.org,2002:"
_TAG_TYPES = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (int, float)}
# What pasting leaves in a line, and libyaml's message does not name.
_CAUSES = {
    rb" *\t": "indent with spaces, not tabs",
    rb"[^#\"']*\xc2\xa0": "replace the non-breaking spaces with plain ones",
    rb"\s*```": "delete the lines with ```",
    rb"\s*//": "JSON and YAML have no // comments",
    rb".*\{\{": "if this is a template, render it first, as with helm template",
}


def convert(data: bytes, name: str) -> bytes:
    """Convert each document that is not empty to one line of JSON."""
    return msgspec.json.Encoder().encode_lines(load(data, name))


def load(data: bytes, name: str, disguised: bool = False) -> list[Any]:
    """Return the documents that are not empty, or raise InputError. Without a `name`, give no warnings.

    Text that is `disguised` has been through `dialect.disguise`.
    """
    builder = _Builder(data, disguised)
    try:
        documents = [document for document in builder.documents() if document is not None]
        if name:
            for line, key in builder.repeats[:_MOST_REPEATS]:
                warn(f"{name}: line {line}: {key} appears twice; the last counts")
        return documents
    except yaml.MarkedYAMLError as error:
        if error.problem in dialect.REFUSALS and not disguised and (other := dialect.disguise(data)):
            return load(other, name, disguised=True)
        line = error.problem_mark.line if error.problem_mark else 0
        problem = error.problem
        if error.context and error.context_mark:
            problem = f"{problem}, {error.context} that starts on line {error.context_mark.line + 1}"
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position)
        problem = error.reason
    except ValueError as error:
        line = builder.event.start_mark.line
        problem = str(error)
    raise InputError(f"{name}: line {line + 1}: invalid YAML: {problem}{_likely_cause(data, line)}")


def _likely_cause(data: bytes, line: int) -> str:
    """Return advice to add to a syntax error, or "". libyaml may fail a line or two after the cause."""
    lines = list(itertools.islice(io.BytesIO(data), max(line - 2, 0), line + 1))
    for text in reversed(lines):
        for form, cause in _CAUSES.items():
            if re.match(form, text):
                return f"; {cause}"
    return ""


class _Builder:
    """Builds Python values from a parser's events, within limits on nesting and on what aliases add."""

    def __init__(self, data: bytes, disguised: bool) -> None:
        self.disguised = disguised
        self.next_event = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(data).get_event
        self.event: Any = None  # the start of the latest node, for the line number of an error
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # each one's value, size and levels of nesting
        self.size = 0  # roughly the bytes of JSON so far, aliases expanded
        self.max_size = max(MAX_ALIAS_BYTES, 100 * len(data))
        self.repeats: list[tuple[int, str]] = []  # the line of each key that a mapping has had already
        self.deepest = 0  # the greatest depth reached within the innermost open anchor

    def documents(self) -> Iterator[Any]:
        """Yield the value of each document."""
        while not isinstance(event := self.next_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent):
                self.anchors.clear()
                yield self._value(self.next_event(), 0)

    def _value(self, event: Any, depth: int) -> Any:
        """Build the node that starts at `event` as a value, as opposed to a key."""
        value = self._node(event, depth)
        return as_value(value) if type(value) is float else value

    def _node(self, event: Any, depth: int) -> Any:
        """Build the node that starts at `event`, and remember it if it has an anchor."""
        self.event = event
        if event.anchor is None:
            return self._content(event, depth)
        if type(event) is yaml.AliasEvent:
            return self._alias(event.anchor, depth)
        self.anchors.pop(event.anchor, None)
        size_before = self.size
        deepest_outside = self.deepest
        self.deepest = depth
        value = self._content(event, depth)
        self.anchors[event.anchor] = value, self.size - size_before, self.deepest - depth
        self.deepest = max(self.deepest, deepest_outside)
        return value

    def _alias(self, anchor: str, depth: int) -> Any:
        """Return an anchor's value, and count its size and depth once more."""
        if anchor not in self.anchors:
            raise ValueError(f"alias *{anchor} has no complete anchor before it")
        value, size, height = self.anchors[anchor]
        self._reach(depth + height)
        self.size += size
        if self.size > self.max_size:
            raise ValueError(f"aliases expand to more than {self.max_size >> 20} MiB")
        return value

    def _reach(self, depth: int) -> None:
        """Note that nesting has reached `depth`, and refuse too much of it."""
        if depth > MAX_DEPTH:
            raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
        self.deepest = max(self.deepest, depth)

    def _content(self, event: Any, depth: int) -> Any:
        """Build the scalar, mapping or list that starts at `event`."""
        if type(event) is yaml.ScalarEvent:
            if self.disguised:
                event.value = dialect.restore(event.value, event.style == '"')
            self.size += len(event.value) + 3
            if event.tag is not None:
                return _tagged(event.value, event.tag.removeprefix(_TAG_PREFIX))
            return event.value if event.style else resolve(event.value)
        self.size += 3
        self._reach(depth + 1)
        if type(event) is yaml.MappingStartEvent:
            return self._mapping(depth + 1)
        items = []
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            items.append(self._value(event, depth + 1))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        """Build the mapping that has just started, with its keys as strings and its merges applied."""
        mapping: dict[str, Any] = {}
        written = set()  # the keys so far, without those that a merge brought
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            key = self._node(event, depth)
            if key == "<<" and _is_merge(event):
                _merge(mapping, self._value(self.next_event(), depth))
                continue
            if type(key) is not str:
                if isinstance(key, list | dict):
                    raise ValueError("a key cannot be a list or a mapping")
                key = as_key(key)
            if key in written:
                self.repeats.append((event.start_mark.line + 1, key))
            written.add(key)
            mapping[key] = self._value(self.next_event(), depth)
        return mapping


def _is_merge(event: Any) -> bool:
    """Return whether a key that reads `<<` asks for a merge, which a quoted one does not."""
    if type(event) is not yaml.ScalarEvent:
        return False
    return not event.style if event.tag is None else event.tag == _TAG_PREFIX + "merge"


def _merge(mapping: dict[str, Any], merged: Any) -> None:
    """Copy the value of a `<<` key into a mapping. In a list of mappings, the earlier ones win."""
    # Unlike the specification, kubectl lets a merge overwrite the keys written above it.
    others = merged if isinstance(merged, list) else [merged]
    for other in reversed(others):
        if not isinstance(other, dict):
            raise ValueError("<< takes a mapping or a list of mappings")
        mapping.update(other)


def _tagged(text: str, tag: str) -> Scalar:
    """Return the value of a scalar that has an explicit tag, such as `!!int`."""
    if tag == "binary":
        return base64.b64decode("".join(text.split()), validate=True).decode(errors="replace")
    if tag not in _TAG_TYPES:
        return text
    value = resolve(text)
    if type(value) not in _TAG_TYPES[tag]:
        raise ValueError(f"{text[:40]!r} is not a !!{tag}")
    return value
