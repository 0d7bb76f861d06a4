"""Gather what is wrong with the input, so that one run reports all of it."""

import contextlib
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

from vsched.errors import InputError, InputWarning

MOST_ERRORS = 200  # reading stops after so many
MOST_REPEATS = 100  # how often one misspelling is counted


class InputErrors(InputError):
    """One or more errors in the input. The text has a line for each."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


def warn(text: str) -> None:
    """Give an InputWarning."""
    warnings.warn(text, InputWarning, stacklevel=3)


def and_more(count: int) -> str:
    """Return what a message adds after naming the first of `count` things, such as " and 4 more"."""
    return f" and {count - 1:,} more" if count > 1 else ""


def listing(names: Sequence[str], most: int = 10) -> str:
    """Join names with commas, and count those after the first `most`."""
    return ", ".join(names[:most]) + and_more(len(names) - most + 1)


class Findings:
    """The errors and misspellings found so far. A misspelling is a warning, or under `strict` an error."""

    def __init__(self, strict: bool = False) -> None:
        self.errors: dict[str, None] = {}  # an ordered set
        self._strict = strict
        # By a misspelling's text without list indices: the message for its first occurrence, and its count.
        self._firsts: dict[str, str] = {}
        self._repeats: Counter[str] = Counter()

    def error(self, text: str) -> None:
        """Note an error. Raise InputErrors at once if there are too many to go on."""
        if len(self.errors) == MOST_ERRORS:
            raise InputErrors([*self.errors, f"stopped after {MOST_ERRORS} errors"])
        self.errors[text] = None

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """Note an InputError and go on, so that a source that cannot be read hides no fault of the next."""
        try:
            yield
        except InputErrors:
            raise
        except InputError as error:
            self.error(str(error))

    def misspelt(self, subject: str, problem: str) -> bool:
        """Note a likely mistake, and return whether it is frequent enough to stop looking for."""
        alike = re.sub(r"\[\d+\]", "[]", problem)
        self._firsts.setdefault(alike, f"{subject}: {problem}")
        self._repeats[alike] += 1
        return self._repeats[alike] >= MOST_REPEATS

    def report(self) -> None:
        """Give the warnings, and raise InputErrors if there are errors."""
        errors = list(self.errors)
        for alike, message in self._firsts.items():
            count = self._repeats[alike]
            if count >= MOST_REPEATS:
                message += f" (also in {MOST_REPEATS - 1} or more)"
            elif count > 1:
                message += f" (also in {count - 1} more)"
            if self._strict:
                errors.append(message)
            else:
                warn(message)
        if errors:
            raise InputErrors(errors)
