"""Parse the cells of one row into the manifest of a pod without a name, or of a part of a node."""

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

DEFAULT_POD_LIMIT = "110"  # the kubelet's default for maxPods

_TRUTH = dict.fromkeys(("true", "yes", "y", "1", "x"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_PAIR = re.compile(r"([\w./-]+)\s*(?:=\s*([\w.-]*))?")


class Row:
    """One row of a table. A cell that cannot be parsed is left out, and noted in `problems`."""

    def __init__(self, cells: dict[str, Any], decimal_comma: bool) -> None:
        self._cells = cells  # those that are not empty, by field
        self._decimal_comma = decimal_comma
        self.problems: list[tuple[str, str]] = []  # the field and the fault of each bad cell

    def node_labels(self) -> Json:
        """Return the manifest of a node that has only this row's labels."""
        own = {key: self._get(field, str) for field, key in NODE_LABELS.items() if field in self._cells}
        return {"metadata": {"labels": self._labels() | own}}

    def node_spec(self) -> Json:
        """Return the manifest of a node that has only this row's taints and cordon."""
        spec = {"taints": self._get("taints", _taints), "unschedulable": self._get("unschedulable", _truth)}
        return {"spec": spec}

    def node_status(self) -> Json:
        """Return the manifest of a node that has only this row's allocatable resources."""
        resources = self._resources()
        if not self.problems:
            self.problems += [
                (name, "a node needs it") for name in ("cpu", "memory") if name not in resources
            ]
        return {"status": {"allocatable": {"pods": DEFAULT_POD_LIMIT} | resources}}

    def pod(self) -> Json:
        """Return the manifest of a pod template with one container."""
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
        """Return a parsed cell, or None if it is empty or bad."""
        try:
            return parse(self._cells[field]) if field in self._cells else None
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            self.problems.append((field, str(error)))
            return None

    def _labels(self) -> Json:
        """Return the labels of the column `labels`, overridden by those of the columns `label:KEY`."""
        own = {
            field[len(LABEL) :]: str(cell) for field, cell in self._cells.items() if field.startswith(LABEL)
        }
        return (self._get("labels", _pairs) or {}) | own

    def _resources(self) -> Json:
        """Return the quantity of each resource that the row has a cell for."""
        found: Json = {}
        for field in self._cells:
            target = resource_of(field)
            if target is None:
                continue
            resource, unit = target
            if resource in found:
                self.problems.append((field, f"another column gives {resource} too"))
            if quantity := self._get(field, functools.partial(self._quantity, resource, unit)):
                found[resource] = quantity
        # An extended resource of 0, as in the GPU column of a node without any, is left out.
        return {name: each for name, each in found.items() if "/" not in name or millis(each)}

    def _quantity(self, resource: str, unit: str | None, cell: Any) -> str:
        """Return a cell as a Kubernetes quantity. Raise ValueError if it is invalid or ambiguous."""
        text = str(cell)
        looks_grouped = re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", text)
        if looks_grouped and ("," in text or self._decimal_comma or unit == "m"):
            raise ValueError(f"{text} may be a fraction or thousands; write it without the separator")
        if self._decimal_comma:
            text = re.sub(r"^([0-9]+),([0-9]+)(?=[a-zA-Z]*$)", r"\1.\2", text)
        if re.fullmatch(r"[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]{1,2}", text):  # a spreadsheet's 4.0E+03
            text = f"{Decimal(text):f}"
        plain = re.fullmatch(r"[-+]?[0-9.]+", text)
        if unit is not None and not plain:
            raise ValueError(
                f"{text[:40]!r} is not a plain number; write it without a unit or grouped digits"
            )
        amount = millis(text + (unit or ""))
        under_a_mebibyte = 0 < amount < 1000 * 2**20
        if resource in ("memory", "ephemeral-storage") and plain and not unit and under_a_mebibyte:
            raise ValueError(f"{text} would be bytes; add a unit, such as {text}Gi")
        if ("/" in resource or resource == "pods") and amount % 1000:
            raise ValueError(f"{text} is not a whole number")
        return text + (unit or "")


def _json(cell: Any) -> Any:
    return msgspec.json.decode(cell) if isinstance(cell, str) else cell


def _items(cell: Any) -> Any:
    """Return a cell as a list or a mapping. It may be nested already, JSON, or words with separators."""
    if isinstance(cell, str) and not cell.startswith(("{", "[")):
        if cell == "<none>":  # what kubectl prints for an empty list
            return []
        return [item.strip() for item in re.split("[,;\n]", cell) if item.strip()]
    return _json(cell)


def _pairs(cell: Any) -> Json:
    """Return a cell such as `a=b,c=d` as a mapping."""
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
    truth = _TRUTH.get(str(cell).lower())
    if truth is None:
        raise ValueError(f"{cell!r:.40} is not true or false")
    return truth


def _integer(cell: Any) -> int:
    parts = re.fullmatch(r"([-+]?[0-9]{1,20})(\.00?)?", str(cell))
    if parts is None:
        raise ValueError(f"{cell!r:.40} is not a whole number, such as 1000 or -5")
    return int(parts[1])


def _gpu_model_affinity(cell: Any) -> Json:
    """Return the affinity for nodes with one of the GPU models in a cell such as `T4|V100`."""
    wanted = {"key": GPU_MODEL, "operator": "In", "values": str(cell).split("|")}
    required = {"nodeSelectorTerms": [{"matchExpressions": [wanted]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


# For a column: the field of a pod's spec that it gives, and the parser of its cells.
_POD_FIELDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "priority": ("priority", _integer),
    "priority_class": ("priorityClassName", str),
    "scheduler": ("schedulerName", str),
    "node_selector": ("nodeSelector", _pairs),
    "tolerations": ("tolerations", _tolerations),
    "affinity": ("affinity", _json),
    "topology_spread_constraints": ("topologySpreadConstraints", _json),
    "gpu_spec": ("affinity", _gpu_model_affinity),
}
