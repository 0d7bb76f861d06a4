"""Kubernetes quantities as exact integers."""

import re
from collections.abc import Callable

# YAML gives an unquoted number as a number, which the API server accepts.
Quantity = str | int | float
ResourceList = dict[str, Quantity]

_FORM = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?[0-9]{1,9}))?")
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_LONGEST = 100
# As upstream, a quantity saturates here.
_MOST_MILLIS = (2**63 - 1) * 1000


def _parse(quantity: Quantity) -> int:
    text = str(quantity).strip()
    form = _FORM.fullmatch(text) if len(text) <= _LONGEST else None
    if form is None or not (form[2] or form[3]):
        raise ValueError(f"{text[:_LONGEST]!r} is not a quantity, such as 250m, 2 or 512Mi")
    sign, whole, fraction, binary, decimal, exponent = form.groups("")
    digits = int(whole + fraction) << 10 * ("KMGTPE".index(binary) + 1 if binary else 0)
    if sign == "-" and digits:
        raise ValueError(f"{text} is negative")
    power = 3 - len(fraction) + (_DECIMAL[decimal] if decimal else int(exponent or 0))
    power = max(min(power, 2 * _LONGEST), -2 * _LONGEST)
    scale: int = 10 ** abs(power)
    return min(digits * scale if power >= 0 else -(-digits // scale), _MOST_MILLIS)


class _Parsed(dict[Quantity, int]):
    """A hit costs a third of one in `lru_cache`, and there are two for each pod."""

    def __init__(self, unit: int) -> None:
        self._unit = unit  # in thousandths

    def __missing__(self, quantity: Quantity) -> int:
        if len(self) > 1 << 16:
            self.clear()
        parsed = self[quantity] = -(-_parse(quantity) // self._unit)
        return parsed


# Thousandths, rounded up as the API server's defaulting does. Raises ValueError.
millis: Callable[[Quantity], int] = _Parsed(1).__getitem__
# The same in whole units.
wholes: Callable[[Quantity], int] = _Parsed(1000).__getitem__


def units(amount: int) -> int:
    """Thousandths as whole units, rounded up."""
    return -(-amount // 1000)


def native(resource: str, amount: int) -> int:
    """Thousandths in the unit that the scheduler counts: millicores for CPU, else whole units."""
    return amount if resource == "cpu" else -(-amount // 1000)


def format_amount(resource: str, amount: int) -> str:
    """An amount in its native unit, for people. It is rounded."""
    if resource == "cpu":
        return f"{amount / 1000:,.3f}".rstrip("0").rstrip(".")
    if resource in ("memory", "ephemeral-storage", "storage") or resource.startswith("hugepages-"):
        for power, suffix in ((50, "Pi"), (40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
            if abs(amount) >= 1 << power:
                return f"{amount / (1 << power):,.2f}".rstrip("0").rstrip(".") + suffix
    return f"{amount:,}"
