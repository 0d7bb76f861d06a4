"""Small checks that the kinds of devices share. Each yields "PATH: PROBLEM" for each fault."""

from collections import Counter
from collections.abc import Iterator, Sequence, Sized

from vsched.objects.quantity import Quantity, millis

Faults = Iterator[str]


def under(path: str, problem: str | None) -> Faults:
    """Yield a field's problem, if it has one."""
    if problem:
        yield f"{path}: {problem}"


def at_most(limit: int, items: Sized | None, path: str) -> Faults:
    """Check the length of a list."""
    if items and len(items) > limit:
        yield f"{path}: has {len(items):,} items, and may have {limit}"


def repeated(names: Sequence[str | None], path: str) -> Faults:
    """Check that the items of a list have distinct names."""
    yield from (
        f"{path}: {name!r:.80} appears twice" for name, count in Counter(names).items() if name and count > 1
    )


def one_of(words: Sequence[str], word: str, path: str) -> Faults:
    """Check a field that takes one of some words."""
    if word not in words:
        yield f"{path}: {word!r:.60} is not one of {', '.join(words)}"


def bad_quantity(quantity: Quantity) -> str | None:
    """Return what is wrong with a quantity, if anything."""
    try:
        millis(quantity)
    except ValueError as error:
        return str(error)
    return None
