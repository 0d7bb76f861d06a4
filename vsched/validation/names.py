"""The API server's syntax of names and labels. Each rule tests a whole column at once."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain, compress
from operator import not_
from typing import Any, NamedTuple

from vsched.objects.base import column
from vsched.objects.findings import Findings
from vsched.objects.meta import Object
from vsched.objects.owners import WORKLOADS
from vsched.objects.policies import Namespace, PodDisruptionBudget
from vsched.objects.storage import CSIDriver
from vsched.objects.store import Key

_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyz0123456789-."
_WORD = re.compile(r"[A-Za-z0-9][\w.-]{0,62}(?<![_.-])", re.ASCII)
_WORD_TEXT = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
_FREELY_NAMED = (PodDisruptionBudget, CSIDriver)


def _are_names(texts: Collection[str]) -> bool:
    # Names that are joined with dots have the form of one name.
    joined = ".".join(chain([""], texts, [""])).encode()
    if joined.translate(None, _NAME_BYTES) or b".." in joined or b".-" in joined or b"-." in joined:
        return False
    return max(map(len, texts), default=0) <= 253


def _are_namespaces(texts: Collection[str]) -> bool:
    return _are_names(texts) and all(len(text) <= 63 and "." not in text for text in texts)


def _are_keys(texts: Collection[str]) -> bool:
    parts = [text.rpartition("/") for text in texts]
    domains = [domain for domain, slash, _ in parts if slash]
    return _are_names(domains) and all(_WORD.fullmatch(word) for _, _, word in parts)


def _are_values(texts: Collection[str]) -> bool:
    return all(map(_WORD.fullmatch, filter(None, texts)))


class Rule(NamedTuple):
    allows: Callable[[Collection[str]], bool]
    text: str

    def refused(self, texts: Collection[str]) -> set[str]:
        return set() if self.allows(texts) else {text for text in texts if not self.allows([text])}


NAME = Rule(_are_names, "a name is up to 253 lower-case letters and digits, with '-' or '.' between them")
NAMESPACE = Rule(
    _are_namespaces, "a namespace is up to 63 lower-case letters and digits, with '-' between them"
)
LABEL_KEY = Rule(_are_keys, f"a label's key is an optional domain and '/', and then {_WORD_TEXT}")
LABEL_VALUE = Rule(_are_values, f"a label's value is empty, or {_WORD_TEXT}")


def check_syntax(
    kind: type[Object], objects: Mapping[Key, Any], locate: Callable[[Key], str], findings: Findings
) -> None:
    """For objects that no API server has stored. A fault does not stop scheduling, so it is a warning."""
    typed = list(
        compress(objects, map(not_, column(column(objects.values(), "metadata"), "resource_version")))
    )
    enough: set[Rule] = set()
    for key, place, rule in _faults(kind, typed, list(map(objects.__getitem__, typed))):
        if rule not in enough and findings.misspelt(f"{locate(key)}: {place}", rule.text):
            enough.add(rule)


def _faults(kind: type[Object], keys: list[Key], objects: list[Any]) -> Iterator[tuple[Key, str, Rule]]:
    rule = NAMESPACE if kind is Namespace else NAME
    if kind not in _FREELY_NAMED and (bad := rule.refused([name for _, name in keys])):
        yield from ((key, "metadata.name", rule) for key in keys if key[1] in bad)
    if bad := NAMESPACE.refused({namespace for namespace, _ in keys if namespace}):
        yield from ((key, "metadata.namespace", NAMESPACE) for key in keys if key[0] in bad)
    yield from _label_faults(keys, "metadata.labels", [each.metadata.labels or {} for each in objects])
    if kind in WORKLOADS:
        labels = [each.spec.template.labels for each in objects]
        yield from _label_faults(keys, "spec.template.metadata.labels", labels)


def _label_faults(
    keys: list[Key], path: str, labels: list[dict[str, str]]
) -> Iterator[tuple[Key, str, Rule]]:
    parts: dict[Rule, Callable[[Any], Collection[str]]] = {LABEL_KEY: dict.keys, LABEL_VALUE: dict.values}
    for rule, part in parts.items():
        if bad := rule.refused(set(chain.from_iterable(map(part, labels)))):
            for key, own in zip(keys, labels, strict=True):
                yield from ((key, f"{path}: {text[:80]!r}", rule) for text in part(own) if text in bad)
