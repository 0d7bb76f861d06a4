"""Check names and labels by the API server's syntax. Each rule tests many texts at once, for speed."""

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
_FREELY_NAMED = (PodDisruptionBudget, CSIDriver)  # their names need not be DNS subdomains


def _are_names(texts: Collection[str]) -> bool:
    """Return whether all texts are DNS subdomains."""
    # Valid names that are joined with dots have the form of one valid name, so a few searches test them all.
    joined = ".".join(chain([""], texts, [""])).encode()
    if joined.translate(None, _NAME_BYTES) or b".." in joined or b".-" in joined or b"-." in joined:
        return False
    return max(map(len, texts), default=0) <= 253


def _are_namespaces(texts: Collection[str]) -> bool:
    """Return whether all texts are DNS labels."""
    return _are_names(texts) and all(len(text) <= 63 and "." not in text for text in texts)


def _are_keys(texts: Collection[str]) -> bool:
    """Return whether all texts are valid keys of labels."""
    parts = [text.rpartition("/") for text in texts]
    domains = [domain for domain, slash, _ in parts if slash]
    return _are_names(domains) and all(_WORD.fullmatch(word) for _, _, word in parts)


def _are_values(texts: Collection[str]) -> bool:
    """Return whether all texts are valid values of labels."""
    return all(map(_WORD.fullmatch, filter(None, texts)))


class Syntax(NamedTuple):
    """The rule for one sort of text, such as names."""

    allows: Callable[[Collection[str]], bool]  # whether all of some texts are valid
    text: str  # the rule in words, for messages

    def refused(self, texts: Collection[str]) -> set[str]:
        """Return the texts that break the rule. They are tested one by one only if some do."""
        if self.allows(texts):
            return set()
        return {text for text in texts if not self.allows([text])}


NAME = Syntax(_are_names, "a name is up to 253 lower-case letters and digits, with '-' or '.' between them")
NAMESPACE = Syntax(
    _are_namespaces, "a namespace is up to 63 lower-case letters and digits, with '-' between them"
)
DNS_LABEL = Syntax(_are_namespaces, "a name is up to 63 lower-case letters and digits, with '-' between them")
LABEL_KEY = Syntax(_are_keys, f"a label's key is an optional domain and '/', and then {_WORD_TEXT}")
LABEL_VALUE = Syntax(_are_values, f"a label's value is empty, or {_WORD_TEXT}")


def check_syntax(
    kind: type[Object], objects: Mapping[Key, Any], locate: Callable[[Key], str], findings: Findings
) -> None:
    """Report bad names and labels in the objects that no API server has admitted.

    Such a fault does not stop scheduling, so it counts as a misspelling. `locate` returns an object's file
    and name.
    """
    # In bulk, since the objects may be all the pods of a dump.
    versions = column(column(objects.values(), "metadata"), "resource_version")
    keys = list(compress(objects, map(not_, versions)))
    enough: set[Syntax] = set()  # the rules that have been reported often enough
    for key, place, rule in _faults(kind, keys, list(map(objects.__getitem__, keys))):
        if rule not in enough and findings.misspelt(f"{locate(key)}: {place}", rule.text):
            enough.add(rule)


def _faults(kind: type[Object], keys: list[Key], objects: list[Any]) -> Iterator[tuple[Key, str, Syntax]]:
    """Yield the object, the field and the broken rule for each bad name, namespace and label."""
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
) -> Iterator[tuple[Key, str, Syntax]]:
    """Yield the same as `_faults` for one map of labels in each object."""
    parts: dict[Syntax, Callable[[Any], Collection[str]]] = {LABEL_KEY: dict.keys, LABEL_VALUE: dict.values}
    for rule, part in parts.items():
        if bad := rule.refused(set(chain.from_iterable(map(part, labels)))):
            for key, own in zip(keys, labels, strict=True):
                yield from ((key, f"{path}: {text[:80]!r}", rule) for text in part(own) if text in bad)
