import math
import random
from fractions import Fraction

import pytest

from vsched.objects.quantity import format_amount, millis, native, native_amounts

SUFFIXES = {"": Fraction(1), "n": Fraction(1, 10**9), "u": Fraction(1, 10**6), "m": Fraction(1, 1000)}
SUFFIXES |= {letter: Fraction(1000) ** power for power, letter in enumerate("kMGTPE", 1)}
SUFFIXES |= {f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)}
SUFFIXES |= {f"{e}{power}": Fraction(10) ** power for e in "eE" for power in (-12, -3, 0, 2, 30)}
MOST = (2**63 - 1) * 1000


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        ("250m", 250),
        (2, 2000),
        (0.1, 100),
        (1e-7, 1),
        (1e20, MOST),
        ("999999999Gi", 999999999 * 2**30 * 1000),
        ("9999999999Gi", MOST),
        ("1.5Gi", 3 * 2**29 * 1000),
        (".5", 500),
        ("5.", 5000),
        ("+1k", 10**6),
        ("-0", 0),
        ("1E", 10**21),
        ("1E3", 10**6),
        ("1e999999999", MOST),
        ("1e-999999999", 1),
    ],
)
def test_known_values(quantity, expected):
    assert millis(quantity) == expected


@pytest.mark.parametrize(
    "text",
    ["", ".", "Gi", "1K", "1ki", "1GB", "1 Gi", "1,5", "1e", "1e1.5", "0x10", "-1", "nan", "٣", "9" * 101],
)
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match=r"not a quantity|negative"):
        millis(text)


@pytest.mark.parametrize("seed", range(3))
def test_a_quantity_is_its_exact_value_rounded_up(seed):
    rng = random.Random(seed)
    for _ in range(3000):
        whole, fraction = ("".join(rng.choices("0123456789", k=rng.randint(1, 20))) for _ in range(2))
        number, suffix = rng.choice((whole, whole[:2], f"{whole[:3]}.{fraction}")), rng.choice(list(SUFFIXES))
        assert millis(number + suffix) == min(math.ceil(Fraction(number) * SUFFIXES[suffix] * 1000), MOST)


def test_any_text_is_a_bounded_amount_or_refused():
    rng, amounts = random.Random(0), []
    for _ in range(20_000):
        try:
            amounts.append(millis("".join(rng.choices("0019.+-eEimkGi _", k=rng.randint(0, 7)))))
        except ValueError:
            continue
    assert len(amounts) > 500
    assert all(0 <= amount <= MOST for amount in amounts)


@pytest.mark.parametrize("resource", ["cpu", "memory"])
@pytest.mark.parametrize("other", ["0", "007m", "999999Gi", "1234567Ki", "1.5", "2G", " 1", 3, 0.25])
def test_a_column_gives_what_each_quantity_does(resource, other):
    column = ["250m", "2", "1m", "3Ki", other, "512Mi", "4Gi"]
    assert native_amounts(resource, column).tolist() == [native(resource, millis(each)) for each in column]
    assert native_amounts(resource, []).tolist() == []


@pytest.mark.parametrize("text", ["", "1,2", "1,", "m", "1i", "1mi", "-1", "1\n2", "\u0661"])
def test_a_column_with_what_is_no_quantity_is_refused(text):
    with pytest.raises(ValueError, match=r"not a quantity|negative"):
        native_amounts("cpu", ["1", text, "2"])


def test_units():
    assert (native("cpu", 1500), native("memory", 1500)) == (1500, 2)
    assert (format_amount("cpu", 1500), format_amount("memory", 3 << 29)) == ("1.5", "1.5Gi")
