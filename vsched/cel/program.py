"""A compiled expression, which gives Kubernetes' verdict on one device."""

import re
from functools import lru_cache

from vsched.cel import functions, library
from vsched.cel.checking import checked_tree
from vsched.cel.cost import cost_of
from vsched.cel.errors import UnsupportedExpression, unsupported_list
from vsched.cel.reads import Reads
from vsched.cel.rewriting import rewritten
from vsched.cel.tree import encode
from vsched.cel.wording import conversion_error, upstream_error
from vsched.objects.devices import Attribute, Device

_MOST_COST = 10**7  # of one evaluation
# Upstream keeps a quantity as an integer, and can give it as one, only if it was written in a short form.
_SHORT_QUANTITY = re.compile("[0-9]{1,5}([kMGT]|[KMG]i)?")
_LONG_CAPACITY = 2**46


class Program:
    """One expression, checked and ready to run."""

    def __init__(self, expression: str) -> None:
        tree = checked_tree(expression)
        self.cost = cost_of(tree)
        if self.cost > _MOST_COST:
            raise UnsupportedExpression("it could take too long to evaluate")
        self.reads = Reads(tree)
        self._needs_integers = any(node.calls("isInteger", "asInteger") for node in tree.walk())
        if self._needs_integers:
            written = [node.children[0].text or "" for node in tree.walk() if node.calls("quantity")]
            if not all(map(_SHORT_QUANTITY.fullmatch, written)):
                raise UnsupportedExpression(
                    "it asks for an integer from a quantity that may not be kept as one"
                )
        try:
            self._compiled = library.runtime().deserialize(encode(rewritten(tree)))
        except RuntimeError as error:
            raise UnsupportedExpression(f"the CEL library cannot load it: {error}") from None

    def evaluate(self, driver: str, device: Device) -> bool | str:
        """Return whether a device matches, or the text of the error that upstream gets."""
        attributes = {name: _value(each) for name, each in (device.attributes or {}).items()}
        capacity = {
            name: functions.quantity(str(each.value).strip())
            for name, each in (device.capacity or {}).items()
        }
        self._require_support(device, capacity)
        variables = {
            "device.driver": driver,
            "device.allowMultipleAllocations": bool(device.allow_multiple_allocations),
            "device.attributes": _by_domain(attributes, driver),
            "device.capacity": _by_domain(capacity, driver),
        }
        try:
            result = self._compiled.eval(data=variables)
        except RuntimeError as error:
            raise UnsupportedExpression(f"the CEL library cannot run it: {error}") from None
        value = functions.plain(result.value())
        if isinstance(value, bool):
            return value
        return upstream_error(str(value)) if result.type().name() == "ERROR" else conversion_error(value)

    def _require_support(self, device: Device, capacity: dict[str, bytes]) -> None:
        """Refuse a device if the expression may read a value of it that is not modelled."""
        for name, attribute in (device.attributes or {}).items():
            if attribute.is_list and self.reads.may_include("attributes", name):
                raise unsupported_list(name)
        for name, value in capacity.items() if self._needs_integers else ():
            if abs(functions.amount(value)) >= _LONG_CAPACITY and self.reads.may_include("capacity", name):
                raise UnsupportedExpression(f"it asks for an integer from {name}, which is 64Ti or more")


compiled = lru_cache(1024)(Program)


def _value(attribute: Attribute) -> object:
    if attribute.version is not None:
        return functions.semver(attribute.version)
    return next((each for each in (attribute.string, attribute.int) if each is not None), attribute.bool)


def _by_domain(values: dict[str, object] | dict[str, bytes], driver: str) -> dict[str, dict[str, object]]:
    """Group values by the domains of their names. A full name wins over a bare one."""
    domains: dict[str, dict[str, object]] = {}
    for full_name, value in values.items():
        domain, _, name = full_name.rpartition("/")
        if domain or f"{driver}/{name}" not in values:
            domains.setdefault(domain or driver, {})[name] = value
    return domains
