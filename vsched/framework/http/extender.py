"""kube-scheduler's wire protocol for extenders."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from vsched.framework.extender import ExtenderError, Filtered, Object, Victims
from vsched.framework.http.settings import ExtenderConfig, TLSConfig, seconds
from vsched.framework.http.transport import Transport

_DEFAULT_SECONDS = 5.0
_LONGEST_SECONDS = 1e6  # a much longer timeout overflows in the socket

T = TypeVar("T")


class HTTPExtender:
    """An `Extender` that is called over HTTP. A configuration that cannot be used raises ExtenderError."""

    def __init__(self, config: ExtenderConfig) -> None:
        self.config = config
        self.name = config.url_prefix
        self.weight = config.weight
        self.ignorable = config.ignorable
        self.verbs = frozenset(
            verb for verb in ("filter", "prioritize", "preempt", "bind") if getattr(config, f"{verb}_verb")
        )
        self._managed = {resource.name for resource in config.managed_resources}
        timeout = seconds(config.http_timeout)
        if timeout is None:
            raise ExtenderError("httpTimeout must be a duration that is not negative, such as 10s")
        timeout = min(timeout or _DEFAULT_SECONDS, _LONGEST_SECONDS)
        self._transport = Transport(config.url_prefix, timeout, config.tls_config or TLSConfig())

    def __reduce__(self) -> tuple[type["HTTPExtender"], tuple[ExtenderConfig]]:
        """Pickle the configuration alone, without the connections."""
        return HTTPExtender, (self.config,)

    def is_interested(self, pod: Object) -> bool:
        """Return whether a container asks for a managed resource. If none is managed, every pod counts."""
        if not self._managed:
            return True
        spec = pod.get("spec") or {}
        for container in (*(spec.get("containers") or ()), *(spec.get("initContainers") or ())):
            resources = container.get("resources") or {}
            if any(
                self._managed.intersection(resources.get(field) or ()) for field in ("requests", "limits")
            ):
                return True
        return False

    def filter(self, pod: Object, names: Sequence[str], node: Callable[[str], Object]) -> Filtered:
        """Ask which of the named nodes may take a pod. The reply may list names, or whole nodes."""
        reply = _Reply(self._send(self.config.filter_verb, self._args(pod, names, node)))
        if problem := reply.get("Error", str):
            raise ExtenderError(problem)
        passed = reply.get("NodeNames", list[str]) if self.config.node_cache_capable else None
        if passed is None:
            items = _Reply(reply.get("Nodes", Object)).get("items", list[Object]) or ()
            passed = [_Reply(_Reply(item).get("metadata", Object)).get("name", str) or "" for item in items]
        return Filtered(
            passed=list(dict.fromkeys(passed)),
            failed=reply.messages("FailedNodes"),
            unresolvable=reply.messages("FailedAndUnresolvableNodes"),
        )

    def prioritize(self, pod: Object, names: Sequence[str], node: Callable[[str], Object]) -> dict[str, int]:
        """Ask for the scores of the named nodes. A node that the reply lists twice gets the sum."""
        reply = self._send(self.config.prioritize_verb, self._args(pod, names, node))
        scores: dict[str, int] = {}
        for entry in map(_Reply, _convert(reply, list[Object | None], "the reply") or ()):
            host = entry.get("Host", str) or ""
            scores[host] = scores.get(host, 0) + (entry.get("Score", int) or 0)
        return scores

    def preempt(self, pod: Object, candidates: dict[str, Victims]) -> dict[str, tuple[list[str], int]]:
        """Offer the victims on each node, and return the UIDs and violations for each that is accepted."""
        uids_only = self.config.node_cache_capable
        offered = {}
        for name, victims in candidates.items():
            pods = [{"UID": each["metadata"]["uid"]} for each in victims.pods] if uids_only else victims.pods
            offered[name] = {"Pods": pods, "NumPDBViolations": victims.violations}
        request = {
            "Pod": pod,
            "NodeNameToVictims": None if uids_only else offered,
            "NodeNameToMetaVictims": offered if uids_only else None,
        }
        reply = _Reply(self._send(self.config.preempt_verb, request))
        accepted = {}
        for name, given in (reply.get("NodeNameToMetaVictims", Object) or {}).items():
            entry = _Reply(given)
            uids = [_Reply(each).get("UID", str) or "" for each in entry.get("Pods", list[Object]) or ()]
            violations = entry.get("NumPDBViolations", int) or 0
            if not 0 <= violations < 2**31:
                raise ExtenderError(f"NumPDBViolations cannot be {violations}")
            accepted[name] = uids, violations
        return accepted

    def bind(self, pod: Object, node: str) -> None:
        """Have the extender bind a pod. The request is never sent twice."""
        meta = pod["metadata"]
        request = {
            "PodName": meta["name"],
            "PodNamespace": meta["namespace"],
            "PodUID": meta["uid"],
            "Node": node,
        }
        reply = _Reply(self._send(self.config.bind_verb, request, repeatable=False))
        if problem := reply.get("Error", str):
            raise ExtenderError(problem)

    def _args(self, pod: Object, names: Sequence[str], node: Callable[[str], Object]) -> Object:
        """Build upstream's ExtenderArgs, with only the nodes' names if the extender has its own cache."""
        if self.config.node_cache_capable:
            return {"Pod": pod, "Nodes": None, "NodeNames": list(names)}
        return {"Pod": pod, "Nodes": {"metadata": {}, "items": list(map(node, names))}, "NodeNames": None}

    def _send(self, verb: str, request: Object, repeatable: bool = True) -> Any:
        """Make one call, and return its reply as decoded JSON."""
        reply = self._transport.post(verb, msgspec.json.encode(request), repeatable=repeatable)
        try:
            return _first_value(reply)
        except (ValueError, RecursionError):
            raise ExtenderError(f"{verb}: the reply is not JSON") from None


def _first_value(reply: bytes) -> Any:
    """Decode a reply as Go does: all after its first value is ignored, and a broken character is U+FFFD."""
    try:
        return msgspec.json.decode(reply)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # This decoder is slower, but can stop early. int() refuses NaN and Infinity, which are not JSON.
        value, _ = json.JSONDecoder(parse_constant=int).raw_decode(
            reply.decode(errors="replace").lstrip(" \t\r\n")
        )
        return json.loads(re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False)))


class _Reply:
    """A JSON object, read as Go reads it: the case of a key does not matter, and null is absent."""

    def __init__(self, value: Any) -> None:
        fields = _convert(value, Object, "the reply") or {}
        self._fields = {key.lower(): item for key, item in fields.items()}

    def get(self, field: str, kind: type[T]) -> T | None:
        """Return a field, which must be of the given type if it is present."""
        return _convert(self._fields.get(field.lower()), kind, field)

    def messages(self, field: str) -> dict[str, str]:
        """Return a field that has a message for each of some nodes. A null message is an empty one."""
        return {node: text or "" for node, text in (self.get(field, dict[str, str | None]) or {}).items()}


def _convert(value: Any, kind: type[T], what: str) -> T | None:
    """Check the type of a decoded value, and let null through. `what` names the value in the error."""
    try:
        return None if value is None else msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ExtenderError(f"{what} is malformed: {str(error).replace('`', '')}") from None
