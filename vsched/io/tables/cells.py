"""One row's cells as a pod without a name, or as a part of a node."""

import functools
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec

from vsched.io.tables.columns import GPU_MODEL, LABEL, NODE_LABELS, resource_of
from vsched.objects.node import TAINT_SYNTAX, Taint
from vsched.objects.podtable import SOME_NODE
from vsched.objects.quantity import millis

Json = dict[str, Any]

DEFAULT_POD_LIMIT = "110"  # the kubelet's

_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "x"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_PAIR = re.compile(r"([\w./-]+)\s*(?:=\s*([\w.-]*))?")


class Row:
    """Takes the cells that are not empty. `problems` has each bad cell's field and fault."""

    def __init__(self, cells: dict[str, Any], decimal_comma: bool) -> None:
        self._cells, self._decimal_comma = cells, decimal_comma
        self.problems: list[tuple[str, str]] = []

    def node_labels(self) -> Json:
        own = {key: self._get(field, str) for field, key in NODE_LABELS.items() if field in self._cells}
        return {"metadata": {"labels": self._labels() | own}}

    def node_spec(self) -> Json:
        spec = {"taints": self._get("taints", _taints), "unschedulable": self._get("unschedulable", _truth)}
        return {"spec": spec}

    def node_status(self) -> Json:
        resources = self._resources()
        if not self.problems:
            self.problems += [
                (name, "a node needs it") for name in ("cpu", "memory") if name not in resources
            ]
        return {"status": {"allocatable": {"pods": DEFAULT_POD_LIMIT} | resources}}

    def pod(self) -> Json:
        container = {"image": self._get("image", str), "resources": {"requests": self._resources()}}
        spec: Json = {"containers": [container]}
        for field, (name, parse) in _POD_FIELDS.items():
            if field in self._cells:
                spec[name] = self._get(field, parse)
        if "gpu_spec" in self._cells and "affinity" in self._cells:
            self.problems.append(("gpu_spec", "cannot be given with affinity"))
        if self._cells.get("placed"):
            spec["nodeName"] = SOME_NODE
        return {"metadata": {"labels": self._labels()}, "spec": spec}

    def _get(self, field: str, parse: Callable[[Any], Any]) -> Any:
        try:
            return parse(self._cells[field]) if field in self._cells else None
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            self.problems.append((field, str(error)))
            return None

    def _labels(self) -> Json:
        own = {
            field[len(LABEL) :]: str(cell) for field, cell in self._cells.items() if field.startswith(LABEL)
        }
        return (self._get("labels", _pairs) or {}) | own

    def _resources(self) -> Json:
        found: Json = {}
        for field in self._cells:
            if (target := resource_of(field)) is None:
                continue
            if target[0] in found:
                self.problems.append((field, f"another column gives {target[0]} too"))
            if quantity := self._get(field, functools.partial(self._quantity, *target)):
                found[target[0]] = quantity
        # A node with 0 GPUs has none, and neither has a pod.
        return {name: each for name, each in found.items() if "/" not in name or millis(each)}

    def _quantity(self, resource: str, unit: str | None, cell: Any) -> str:
        text = str(cell)
        if re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", text) and (
            "," in text or self._decimal_comma or unit == "m"
        ):
            raise ValueError(f"{text} may be a fraction or thousands; write it without the separator")
        text = re.sub(r"^([0-9]+),([0-9]+)(?=[a-zA-Z]*$)", r"\1.\2", text) if self._decimal_comma else text
        if re.fullmatch(r"[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]{1,2}", text):
            text = f"{Decimal(text):f}"
        plain = re.fullmatch(r"[-+]?[0-9.]+", text)
        if unit is not None and not plain:
            raise ValueError(
                f"{text[:40]!r} is not a plain number; write it without a unit or grouped digits"
            )
        amount = millis(text + (unit or ""))
        if resource in ("memory", "ephemeral-storage") and plain and not unit and 0 < amount < 1000 << 20:
            raise ValueError(f"{text} would be bytes; add a unit, such as {text}Gi")
        if ("/" in resource or resource == "pods") and amount % 1000:
            raise ValueError(f"{text} is not a whole number")
        return text + (unit or "")


def _json(cell: Any) -> Any:
    return msgspec.json.decode(cell) if isinstance(cell, str) else cell


def _items(cell: Any) -> Any:
    """A list or a mapping, from a nested column, JSON or separated words."""
    if isinstance(cell, str) and not cell.startswith(("{", "[")):
        return [] if cell == "<none>" else [item.strip() for item in re.split("[,;\n]", cell) if item.strip()]
    return _json(cell)


def _pairs(cell: Any) -> Json:
    items = _items(cell)
    if isinstance(items, dict):
        return {key: value for key, value in items.items() if value is not None}
    pairs = {}
    for item in items:
        if isinstance(item, dict):  # an entry of an Arrow map
            pairs[item["key"]] = item["value"]
        elif (parts := _PAIR.fullmatch(item)) and parts[2] is not None:
            pairs[parts[1]] = parts[2]
        else:
            raise ValueError(f"{item[:60]!r} is not key=value")
    return pairs


def _entries(cell: Any, parse: Callable[[str], Any]) -> list[Any]:
    """Return the items of a cell as a list, with `parse` applied to those that are text."""
    items = _items(cell)
    if isinstance(items, dict):
        return [items]
    return [parse(item) if isinstance(item, str) else item for item in items]


def _taints(cell: Any) -> list[Any]:
    return _entries(cell, Taint.parse)


def _tolerations(cell: Any) -> list[Any]:
    return _entries(cell, _toleration)


def _toleration(text: str) -> Json:
    """Read a toleration that is spelt like a taint. A missing value or effect matches any, and `*` all."""
    if text == "*":
        return {"operator": "Exists"}
    parts = TAINT_SYNTAX.fullmatch(text)
    if parts is None:
        raise ValueError(f"{text[:60]!r} is not key=value:Effect")
    toleration = parts.groupdict()
    if parts["value"] is None:
        toleration["operator"] = "Exists"
    return toleration


def _truth(cell: Any) -> bool:
    if (truth := _TRUTH.get(str(cell).lower())) is None:
        raise ValueError(f"{cell!r:.40} is not true or false")
    return truth


def _integer(cell: Any) -> int:
    if not (parts := re.fullmatch(r"([-+]?[0-9]{1,20})(\.00?)?", str(cell))):
        raise ValueError(f"{cell!r:.40} is not a whole number, such as 1000 or -5")
    return int(parts[1])


def _on_models(cell: Any) -> Json:
    wanted = {"key": GPU_MODEL, "operator": "In", "values": str(cell).split("|")}
    required = {"nodeSelectorTerms": [{"matchExpressions": [wanted]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


_POD_FIELDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "priority": ("priority", _integer),
    "priority_class": ("priorityClassName", str),
    "scheduler": ("schedulerName", str),
    "node_selector": ("nodeSelector", _pairs),
    "tolerations": ("tolerations", _tolerations),
    "affinity": ("affinity", _json),
    "topology_spread_constraints": ("topologySpreadConstraints", _json),
    "gpu_spec": ("affinity", _on_models),
}
