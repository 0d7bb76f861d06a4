"""The rows of a sheet that are valid so far, and the messages for those that are not."""

from collections.abc import Callable
from typing import Any

import polars as pl

from vsched.io.tables.sheet import Sheet
from vsched.objects.findings import Findings

_SHOWN = 20  # how many rows with the same fault are named


class CheckedRows:
    """Rows under the names of their fields. A bad one is reported and dropped."""

    def __init__(
        self, sheet: Sheet, headers: dict[str, str], frame: pl.DataFrame, findings: Findings
    ) -> None:
        self.sheet = sheet
        self.headers = dict(headers)  # the user's header for each field, for messages
        self.frame = frame  # a column for each field, and the rows' numbers in `row`
        self._findings = findings

    def refuse(self, field: str, wrong: pl.Expr, problem: str) -> None:
        """Report and drop the rows for which `wrong` holds. In `problem`, {} stands for the cell."""
        faults = self.faults(field, wrong, problem)
        for fault in faults:
            self._findings.error(fault)
        if faults:
            self.frame = self.frame.filter(~wrong.fill_null(False))

    def faults(self, field: str, wrong: pl.Expr, problem: str | Callable[[Any], str]) -> list[str]:
        """Return messages that name the first rows for which `wrong` holds, and count the others."""
        faulty = self.frame.select("row", field).filter(self.frame.select(wrong).to_series())
        faults = []
        for number, cell in faulty.head(_SHOWN).rows():
            text = problem.replace("{}", repr(cell)[:80]) if isinstance(problem, str) else problem(cell)
            faults.append(f"{self.sheet.name}: row {number}: {self.headers.get(field, field)}: {text}")
        if len(faulty) > _SHOWN:
            faults.append(f"{self.sheet.name}: so for {len(faulty) - _SHOWN:,} more rows")
        return faults
