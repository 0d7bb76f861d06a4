"""Read Kubernetes quantities, such as 250m or 512Mi, as exact integers, and print them."""

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

# YAML gives an unquoted number as a number, which the API server accepts.
Quantity = str | int | float
ResourceList = dict[str, Quantity]

# The groups: sign, whole digits, fraction digits, and then a binary suffix, a decimal suffix or an exponent.
_FORM = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?[0-9]{1,9}))?")
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}  # powers of 10
# Nearly all quantities have this form, which is quick to read and cannot saturate. The suffixes' thousandths:
_USUAL_SUFFIXES = {"m": 1, "": 1000, "Ki": 1000 << 10, "Mi": 1000 << 20, "Gi": 1000 << 30}
_USUAL_FORM = re.compile(f"([0-9]{{1,9}})({'|'.join(_USUAL_SUFFIXES)})")
# Such quantities, each followed by a comma. With six digits, their thousandths fit an int64.
_USUAL_COLUMN = re.compile(f"(?:[0-9]{{1,6}}+(?:{'|'.join(filter(None, _USUAL_SUFFIXES))})?+,)*+")
# A suffix's thousandths, by the code of its first letter. A digit stands for no suffix.
_INITIALS = {ord(suffix[0]): size for suffix, size in _USUAL_SUFFIXES.items() if suffix}
_BY_INITIAL = np.array([_INITIALS.get(code, _USUAL_SUFFIXES[""]) for code in range(128)], np.int64)
_LONGEST = 100  # characters
# As upstream, a quantity saturates here.
_MOST_MILLIS = (2**63 - 1) * 1000


def _parse(quantity: Quantity) -> int:
    """Return a quantity in thousandths, rounded up, or raise ValueError."""
    text = str(quantity).strip()
    if usual := _USUAL_FORM.fullmatch(text):
        return int(usual[1]) * _USUAL_SUFFIXES[usual[2]]
    form = _FORM.fullmatch(text) if len(text) <= _LONGEST else None
    if form is None or not (form[2] or form[3]):
        raise ValueError(f"{text[:_LONGEST]!r} is not a quantity, such as 250m, 2 or 512Mi")
    sign, whole, fraction, binary, decimal, exponent = form.groups("")
    digits = int(whole + fraction)
    if binary:
        digits *= 1024 ** ("KMGTPE".index(binary) + 1)
    if sign == "-" and digits:
        raise ValueError(f"{text} is negative")
    # The result is digits * 10**power. A larger power than the clamp's would saturate or round the same.
    power = 3 - len(fraction) + (_DECIMAL[decimal] if decimal else int(exponent or 0))
    power = max(min(power, 2 * _LONGEST), -2 * _LONGEST)
    scale: int = 10 ** abs(power)
    amount = digits * scale if power >= 0 else -(-digits // scale)
    return min(amount, _MOST_MILLIS)


class _ParseCache(dict[Quantity, int]):
    """A cache of parsed quantities. A hit costs a third of one in `lru_cache`, and each pod has two."""

    def __init__(self, unit: int) -> None:
        self._unit = unit  # in thousandths

    def __missing__(self, quantity: Quantity) -> int:
        if len(self) > 1 << 16:
            self.clear()
        parsed = self[quantity] = -(-_parse(quantity) // self._unit)
        return parsed


# Return a quantity in thousandths, rounded up as the API server's defaulting does, or raise ValueError.
millis: Callable[[Quantity], int] = _ParseCache(1).__getitem__
# Return a quantity in whole units, rounded up, or raise ValueError.
wholes: Callable[[Quantity], int] = _ParseCache(1000).__getitem__


def native_amounts(resource: str, quantities: list[Quantity]) -> NDArray[np.int64]:
    """Return many quantities in the unit of `native`. Raise ValueError, or OverflowError beyond an int64."""
    usual = _usual_millis(quantities)
    if usual is None:
        parse = millis if resource == "cpu" else wholes
        return np.fromiter(map(parse, quantities), np.int64, len(quantities))
    return usual if resource == "cpu" else -(-usual // 1000)


def _usual_millis(quantities: list[Quantity]) -> NDArray[np.int64] | None:
    """Return many quantities in thousandths, or None unless all are short and have the usual form.

    Where few are equal, this is several times as quick as `millis`, whose cache outgrows the processor's.
    """
    try:
        text = ",".join([*quantities, ""])  # type: ignore[list-item]
    except TypeError:  # one is a number
        return None
    if not _USUAL_COLUMN.fullmatch(text) or text.count(",") != len(quantities):
        return None
    codes = np.frombuffer(text.encode().replace(b"i", b""), np.uint8)
    numbers = np.fromstring(codes[codes <= ord("9")].tobytes(), np.int64, len(quantities), sep=",")
    initials = codes[np.flatnonzero(codes == ord(",")) - 1]
    return numbers * _BY_INITIAL.take(initials)


def units(amount: int) -> int:
    """Convert thousandths to whole units, rounding up."""
    return -(-amount // 1000)


def native(resource: str, amount: int) -> int:
    """Convert thousandths to the unit that the scheduler counts: millicores for CPU, else whole units."""
    return amount if resource == "cpu" else -(-amount // 1000)


def format_quantity(resource: str, amount: int) -> str:
    """Return thousandths exactly, as the API server prints a quantity: 1500m, 2, 512Mi or 1G.

    The server keeps to the kind of suffix that the quantity was written with. For bytes, this takes the kind
    that gives the shorter text, which is nearly always the same.
    """
    if amount % 1000 or not amount:
        return f"{amount}m" if amount else "0"
    texts = [_with_suffix(amount // 1000, 1000, ("k", "M", "G", "T", "P", "E"))]
    if resource.endswith(("memory", "storage")) or "hugepages-" in resource:
        texts.insert(0, _with_suffix(amount // 1000, 1024, ("Ki", "Mi", "Gi", "Ti", "Pi", "Ei")))
    return min(texts, key=lambda text: len(text.rstrip("i")))


def _with_suffix(number: int, base: int, suffixes: tuple[str, ...]) -> str:
    """Return a number with the largest of the suffixes, each `base` times the last, that leaves it whole."""
    used = ""
    for suffix in suffixes:
        if number % base:
            break
        number //= base
        used = suffix
    return f"{number}{used}"


def format_amount(resource: str, amount: int) -> str:
    """Return an amount in the scheduler's unit as rounded text for people, such as 1.5 or 512Mi."""
    if resource == "cpu":
        return f"{amount / 1000:,.3f}".rstrip("0").rstrip(".")
    if resource in ("memory", "ephemeral-storage", "storage") or resource.startswith("hugepages-"):
        for power, suffix in ((50, "Pi"), (40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")):
            if abs(amount) >= 1 << power:
                return f"{amount / (1 << power):,.2f}".rstrip("0").rstrip(".") + suffix
    return f"{amount:,}"
