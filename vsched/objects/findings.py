"""What is wrong with the input, gathered so that one run reports all of it."""

import re
import warnings
from collections import Counter

from vsched.errors import InputError, InputWarning

MOST_ERRORS = 200
MOST_REPEATS = 100  # of one misspelling, that are worth counting


class InputErrors(InputError):
    """One or more errors. The text has a line for each."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


def warn(text: str) -> None:
    warnings.warn(text, InputWarning, stacklevel=3)


def and_more(count: int) -> str:
    """Follows the first of so many."""
    return f" and {count - 1:,} more" if count > 1 else ""


class Findings:
    """Under `strict`, a misspelling is an error."""

    def __init__(self, strict: bool = False) -> None:
        self.errors: dict[str, None] = {}
        self._strict = strict
        self._firsts: dict[str, str] = {}
        self._repeats: Counter[str] = Counter()

    def error(self, text: str) -> None:
        if len(self.errors) == MOST_ERRORS:
            raise InputErrors([*self.errors, f"stopped after {MOST_ERRORS} errors"])
        self.errors[text] = None

    def misspelt(self, subject: str, problem: str) -> bool:
        """True once the same problem has been seen so often that more need not be looked for."""
        alike = re.sub(r"\[\d+\]", "[]", problem)
        self._firsts.setdefault(alike, f"{subject}: {problem}")
        self._repeats[alike] += 1
        return self._repeats[alike] >= MOST_REPEATS

    def report(self) -> None:
        """Give the warnings, and raise InputErrors if there are errors."""
        errors = list(self.errors)
        for alike, first in self._firsts.items():
            count = self._repeats[alike]
            others = f"{MOST_REPEATS - 1} or more" if count >= MOST_REPEATS else f"{count - 1} more"
            (errors.append if self._strict else warn)(first + (f" (also in {others})" if count > 1 else ""))
        if errors:
            raise InputErrors(errors)
