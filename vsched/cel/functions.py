"""The functions that Kubernetes adds to CEL. Each raises ValueError with the text of upstream's error.

The library has no opaque values for Python. So a quantity, a version or an address is bytes: a letter for
the type, then a text that is the same for equal values. No attribute can be bytes.
"""

import ipaddress
import math
import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from vsched.objects.semver import parse_semver

QUANTITY, SEMVER, IP, CIDR = "kubernetes.Quantity", "kubernetes.Semver", "net.IP", "net.CIDR"
OPAQUE_TYPES = {b"q": QUANTITY, b"v": SEMVER, b"i": IP, b"c": CIDR}
NO_OVERLOAD = "no such overload"

_NANO = 10**9
_LONGEST_QUANTITY = 100  # characters
_QUANTITY_FORM = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?([eEinumkKMGTP]*[-+]?[0-9]*)")
_SUFFIXES = {f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)} | {
    suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)
}
_PLAIN_TYPES = {bool: "bool", int: "int", float: "double", str: "string", list: "list", dict: "map"}


def type_name(value: object) -> str:
    """Return upstream's name for the type of a value."""
    return OPAQUE_TYPES[value[:1]] if isinstance(value, bytes) else _PLAIN_TYPES.get(type(value), "null_type")


@lru_cache(1024)
def quantity(text: str) -> bytes:
    """Parse a quantity. Unlike a pod's requests, it may be negative, and it is exact to a billionth."""
    form = _QUANTITY_FORM.fullmatch(text) if 0 < len(text) <= _LONGEST_QUANTITY else None
    if form is None:
        raise ValueError(
            "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"
        )
    sign, whole, fraction, suffix = form.groups("")
    if suffix not in _SUFFIXES and not re.fullmatch("[eE][-+]?[0-9]{1,3}", suffix):
        raise ValueError("unable to parse quantity's suffix")
    unit = _SUFFIXES.get(suffix) or Fraction(10) ** int(suffix[1:])
    nanos = math.ceil(Fraction(f"0{whole}.{fraction}0") * unit * _NANO)
    if suffix.endswith("i"):
        nanos = min(nanos, (2**63 - 1) * _NANO)
    return b"q%d" % (-nanos if sign == "-" else nanos)


def amount(value: bytes | int) -> Fraction:
    """Return a quantity as a number."""
    return Fraction(int(value[1:]), _NANO) if isinstance(value, bytes) else Fraction(value)


def _as_integer(value: bytes) -> int:
    if amount(value).denominator != 1 or abs(amount(value)) >= 2**63:
        raise ValueError("cannot convert value to integer")
    return int(amount(value))


@lru_cache(1024)
def semver(text: str, normalize: bool = False) -> bytes:
    """Parse a version. To normalize is to drop a leading v and leading zeros, and to add missing numbers."""
    if normalize:
        parts = list(map(_without_leading_zeros, text.removeprefix("v").split(".", 2)))
        if len(parts) < 3 and re.search("[+-]", parts[-1]):
            raise ValueError("short version cannot contain PreRelease/Build meta data")
        text = ".".join([*parts, "0", "0"][:3])
    parse_semver(text)
    return b"v" + text.partition("+")[0].encode()


def _without_leading_zeros(part: str) -> str:
    """Return a part of a version as upstream normalizes it. That puts a 0 before any but a digit."""
    rest = part.lstrip("0")
    return part if len(part) < 2 else rest if rest[:1].isdigit() else f"0{rest}"


def _rank(value: bytes) -> Any:
    """Return what a quantity or a version sorts by."""
    return amount(value) if type_name(value) == QUANTITY else parse_semver(value[1:].decode())


def _compare(left: bytes, right: bytes) -> int:
    return int(_rank(left) > _rank(right)) - int(_rank(left) < _rank(right))


def _ip(text: str) -> bytes:
    address = ipaddress.ip_address(text)
    if "%" in text or getattr(address, "ipv4_mapped", None):
        raise ValueError(f"IP address {text!r} has a zone, or maps an IPv4 address")
    return b"i" + str(address).encode()


def _cidr(text: str) -> bytes:
    address, _, bits = text.partition("/")
    if not re.fullmatch("0|[1-9][0-9]{0,2}", bits):
        raise ValueError(f"network address {text!r} has no prefix length")
    return b"c" + str(ipaddress.ip_interface(f"{_ip(address)[1:].decode()}/{bits}")).encode()


def _network(value: bytes) -> Any:
    """Return the addresses of a CIDR, or the one of an IP."""
    return ipaddress.ip_network(value[1:].decode(), strict=False)


def _contains(outer: bytes, inner: bytes) -> bool:
    return bool(
        _network(inner).version == _network(outer).version and _network(inner).subnet_of(_network(outer))
    )


def _find(text: str, pattern: str) -> str:
    """Return the first match. Arrow has RE2, whose syntax is Go's and whose time is linear."""
    from pyarrow import compute

    if not compute.match_substring_regex(text, pattern).as_py():
        return ""
    return str(compute.replace_substring_regex(text, f"^(?s:.*?)({pattern})(?s:.*)", r"\1").as_py())


def _substring(text: object, start: object, end: object) -> str:
    if not (isinstance(text, str) and type(start) is int and type(end) is int):
        raise ValueError(NO_OVERLOAD)
    if start > end:
        raise ValueError(f"invalid substring range. start: {start}, end: {end}")
    if start < 0 or end > len(text):
        raise ValueError(f"index out of range: {end if 0 <= start <= len(text) else start}")
    return text[start:end]


def _is_same(left: object, right: object) -> bool:
    return isinstance(left, bool) == isinstance(right, bool) and left == right


def _has_all(items: list[object], wanted: list[object]) -> bool:
    return all(any(_is_same(item, each) for item in items) for each in wanted)


def _equals(left: object, right: object) -> bool:
    """Compare an attribute with a value. An opaque value can be compared only with its own type."""
    if isinstance(left, bytes) and type_name(right) not in (type_name(left), "null_type"):
        raise ValueError(NO_OVERLOAD)
    return _is_same(left, right)


def _unless(value: object, refused: str, error: str) -> object:
    """Pass on a value, unless it is of the refused type."""
    if type_name(value) == refused:
        raise ValueError(error)
    return value


def _succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    def test(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return test


class Overload(NamedTuple):
    """One signature of a function. A name that starts with a dot is a method of the first parameter."""

    name: str
    parameters: tuple[str, ...]
    result: str
    run: Callable[..., object]


_SIGNATURES = [
    Overload("quantity", ("string",), QUANTITY, quantity),
    Overload("isQuantity", ("string",), "bool", _succeeds(quantity)),
    Overload("sign", (QUANTITY,), "int", lambda value: _compare(value, b"q0")),
    Overload(".isInteger", (QUANTITY,), "bool", _succeeds(_as_integer)),
    Overload(".asInteger", (QUANTITY,), "int", _as_integer),
    Overload(".asApproximateFloat", (QUANTITY,), "double", lambda value: float(amount(value))),
    *(
        Overload(name, (QUANTITY, other), QUANTITY, run)
        for other in (QUANTITY, "int")
        for name, run in [
            (".add", lambda left, right: b"q%d" % int((amount(left) + amount(right)) * _NANO)),
            (".sub", lambda left, right: b"q%d" % int((amount(left) - amount(right)) * _NANO)),
        ]
    ),
    Overload("semver", ("string",), SEMVER, semver),
    Overload("semver", ("string", "bool"), SEMVER, semver),
    Overload("isSemver", ("string",), "bool", _succeeds(semver)),
    Overload("isSemver", ("string", "bool"), "bool", _succeeds(semver)),
    Overload(".major", (SEMVER,), "int", lambda version: _rank(version).major),
    Overload(".minor", (SEMVER,), "int", lambda version: _rank(version).minor),
    Overload(".patch", (SEMVER,), "int", lambda version: _rank(version).patch),
    *(
        Overload(name, (ordered, ordered), result, run)
        for ordered in (QUANTITY, SEMVER)
        for name, result, run in [
            (".compareTo", "int", _compare),
            (".isGreaterThan", "bool", lambda left, right: _compare(left, right) > 0),
            (".isLessThan", "bool", lambda left, right: _compare(left, right) < 0),
        ]
    ),
    Overload("ip", ("string",), IP, _ip),
    Overload("isIP", ("string",), "bool", _succeeds(_ip)),
    Overload("cidr", ("string",), CIDR, _cidr),
    Overload("isCIDR", ("string",), "bool", _succeeds(_cidr)),
    Overload(".ip", (CIDR,), IP, lambda cidr: b"i" + cidr[1:].partition(b"/")[0]),
    Overload(".family", (IP,), "int", lambda ip: _network(ip).version),
    Overload(".prefixLength", (CIDR,), "int", lambda cidr: _network(cidr).prefixlen),
    Overload(".containsIP", (CIDR, IP), "bool", _contains),
    Overload(".containsIP", (CIDR, "string"), "bool", lambda cidr, text: _contains(cidr, _ip(text))),
    Overload(".containsCIDR", (CIDR, CIDR), "bool", _contains),
    Overload(".containsCIDR", (CIDR, "string"), "bool", lambda cidr, text: _contains(cidr, _cidr(text))),
    Overload(".find", ("string", "string"), "string", _find),
    # rewriting.py puts this in for the library's own, which refuses a range that reaches the end of the text.
    Overload("@substring", ("dyn", "dyn", "dyn"), "string", _substring),
    Overload("sets.contains", ("list", "list"), "bool", _has_all),
    Overload("sets.equivalent", ("list", "list"), "bool", lambda a, b: _has_all(a, b) and _has_all(b, a)),
    Overload(
        "sets.intersects", ("list", "list"), "bool", lambda a, b: any(_has_all(a, [each]) for each in b)
    ),
    # No expression can spell these two. They are put in by rewriting.py.
    Overload("@equals", ("dyn", "dyn"), "bool", _equals),
    Overload("@unless", ("dyn", "string", "string"), "dyn", _unless),
]
OVERLOADS = {each.name: [other for other in _SIGNATURES if other.name == each.name] for each in _SIGNATURES}


def call(name: str, *given: object) -> object:
    """Run the overload of a function that takes some values from the library."""
    arguments = list(map(plain, given))
    types = tuple(map(type_name, arguments))
    for overload in OVERLOADS[name]:
        if overload.parameters == types or "dyn" in overload.parameters:
            return overload.run(*arguments)
    raise ValueError(
        NO_OVERLOAD if name == ".find" else f"{NO_OVERLOAD}: {name.lstrip('.')}({', '.join(types)})"
    )


def plain(value: object) -> object:
    """Return a value from the library, with bytes in place of a bytearray."""
    return bytes(value) if isinstance(value, bytearray) else value
