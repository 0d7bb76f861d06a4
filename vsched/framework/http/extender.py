"""kube-scheduler's wire protocol for extenders."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from vsched.framework.extender import ExtenderError, Filtered, Object, Victims
from vsched.framework.http.settings import ExtenderConfig, TLSConfig, seconds
from vsched.framework.http.transport import Transport

_DEFAULT_SECONDS = 5.0
_LONGEST_SECONDS = 1e6  # a socket's timeout overflows

T = TypeVar("T")


class HTTPExtender:
    def __init__(self, config: ExtenderConfig) -> None:
        self.config = config
        self.name, self.weight, self.ignorable = config.url_prefix, config.weight, config.ignorable
        self.verbs = frozenset(
            verb for verb in ("filter", "prioritize", "preempt", "bind") if getattr(config, f"{verb}_verb")
        )
        self._managed = {resource.name for resource in config.managed_resources}
        if (timeout := seconds(config.http_timeout)) is None:
            raise ExtenderError("httpTimeout must be a duration that is not negative, such as 10s")
        timeout = min(timeout or _DEFAULT_SECONDS, _LONGEST_SECONDS)
        self._transport = Transport(config.url_prefix, timeout, config.tls_config or TLSConfig())

    def __reduce__(self) -> tuple[type["HTTPExtender"], tuple[ExtenderConfig]]:
        return HTTPExtender, (self.config,)

    def is_interested(self, pod: Object) -> bool:
        spec = pod.get("spec") or {}
        return not self._managed or any(
            not self._managed.isdisjoint((container.get("resources") or {}).get(field) or ())
            for container in (*(spec.get("containers") or ()), *(spec.get("initContainers") or ()))
            for field in ("requests", "limits")
        )

    def filter(self, pod: Object, names: Sequence[str], node: Callable[[str], Object]) -> Filtered:
        reply = _Reply(self._send(self.config.filter_verb, self._args(pod, names, node)))
        if problem := reply.get("Error", str):
            raise ExtenderError(problem)
        passed = reply.get("NodeNames", list[str]) if self.config.node_cache_capable else None
        if passed is None:
            items = _Reply(reply.get("Nodes", Object)).get("items", list[Object]) or ()
            passed = [_Reply(_Reply(item).get("metadata", Object)).get("name", str) or "" for item in items]
        failed, unresolvable = (
            reply.get(field, dict[str, str]) or {} for field in ("FailedNodes", "FailedAndUnresolvableNodes")
        )
        return Filtered(list(dict.fromkeys(passed)), failed, unresolvable)

    def prioritize(self, pod: Object, names: Sequence[str], node: Callable[[str], Object]) -> dict[str, int]:
        reply = self._send(self.config.prioritize_verb, self._args(pod, names, node))
        scores: dict[str, int] = {}
        for entry in map(_Reply, _typed(reply, list[Object], "the reply") or ()):
            host = entry.get("Host", str) or ""
            scores[host] = scores.get(host, 0) + (entry.get("Score", int) or 0)
        return scores

    def preempt(self, pod: Object, candidates: dict[str, Victims]) -> dict[str, tuple[list[str], int]]:
        brief = self.config.node_cache_capable
        offered = {
            name: {
                "Pods": [{"UID": each["metadata"]["uid"]} for each in victims.pods]
                if brief
                else victims.pods,
                "NumPDBViolations": victims.violations,
            }
            for name, victims in candidates.items()
        }
        request = {
            "Pod": pod,
            "NodeNameToVictims": None if brief else offered,
            "NodeNameToMetaVictims": offered if brief else None,
        }
        reply, kept = _Reply(self._send(self.config.preempt_verb, request)), {}
        for name, given in (reply.get("NodeNameToMetaVictims", Object) or {}).items():
            victims = _Reply(given)
            uids = [_Reply(each).get("UID", str) or "" for each in victims.get("Pods", list[Object]) or ()]
            if not 0 <= (violations := victims.get("NumPDBViolations", int) or 0) < 2**31:
                raise ExtenderError(f"NumPDBViolations cannot be {violations}")
            kept[name] = uids, violations
        return kept

    def bind(self, pod: Object, node: str) -> None:
        meta = pod["metadata"]
        request = {
            "PodName": meta["name"],
            "PodNamespace": meta["namespace"],
            "PodUID": meta["uid"],
            "Node": node,
        }
        if problem := _Reply(self._send(self.config.bind_verb, request, repeatable=False)).get("Error", str):
            raise ExtenderError(problem)

    def _args(self, pod: Object, names: Sequence[str], node: Callable[[str], Object]) -> Object:
        if self.config.node_cache_capable:
            return {"Pod": pod, "Nodes": None, "NodeNames": list(names)}
        return {"Pod": pod, "Nodes": {"metadata": {}, "items": list(map(node, names))}, "NodeNames": None}

    def _send(self, verb: str, request: Object, repeatable: bool = True) -> Any:
        reply = self._transport.post(verb, msgspec.json.encode(request), repeatable=repeatable)
        try:
            return msgspec.json.decode(reply)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise ExtenderError(f"{verb}: the reply is not JSON") from None


class _Reply:
    """An object as Go decodes it: the case of a key does not matter, and null is absent."""

    def __init__(self, value: Any) -> None:
        self._fields = {key.lower(): item for key, item in (_typed(value, Object, "the reply") or {}).items()}

    def get(self, field: str, kind: type[T]) -> T | None:
        return _typed(self._fields.get(field.lower()), kind, field)


def _typed(value: Any, kind: type[T], what: str) -> T | None:
    try:
        return None if value is None else msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ExtenderError(f"{what} is malformed: {str(error).replace('`', '')}") from None
