"""What a check returns, and what several of them add up to."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

# A difference under this share of a value is not worth a warning, however certain it is.
NEGLIGIBLE_DIFFERENCE = 0.02


def format_number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def html_table(table: pd.DataFrame, most: int | None = None) -> str:
    """Pandas escapes every cell and label."""
    flat = table.reset_index() if any(table.index.names) else table
    return flat.to_html(index=False, max_rows=most, float_format=format_number, border=0, na_rep="")


@dataclass(frozen=True, eq=False)
class Finding:
    """
    Attributes:
        passed: None where the check only informs, or cannot tell.
        table: The numbers behind `sentence`.
        plot: Call it for the figure.
        data: The draws behind `table`, where there are any.
    """

    name: str
    passed: bool | None
    sentence: str
    table: pd.DataFrame
    plot: Callable[[], Figure]
    data: Any = None

    @property
    def status(self) -> str:
        return {True: "ok", False: "warning", None: "note"}[self.passed]

    def __str__(self) -> str:
        line = f"[{self.status}] {self.name}: {self.sentence}"
        return textwrap.fill(line, 100, subsequent_indent="    ", break_on_hyphens=False)

    def __repr__(self) -> str:
        return f"{self}\n{self.table.to_string(max_rows=12, float_format=format_number)}"

    def _line(self) -> str:
        return f"<b>[{self.status}] {escape(self.name)}:</b> {escape(self.sentence)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._line()}</p>{html_table(self.table, 12)}"


@dataclass(frozen=True, eq=False)
class Verdict:
    """The answer in a sentence or two, and the findings by name."""

    answer: str
    findings: Mapping[str, Finding]

    @property
    def failed(self) -> list[str]:
        return [name for name, finding in self.findings.items() if finding.passed is False]

    @property
    def passed(self) -> bool:
        return not self.failed

    @property
    def conclusion(self) -> str:
        if self.passed:
            return "None of these checks found a problem."
        return f"Do not rely on this yet: see {', '.join(self.failed)}."

    def __getitem__(self, name: str) -> Finding:
        return self.findings[name]

    def __repr__(self) -> str:
        lines = [textwrap.fill(self.answer, 100), *map(str, self.findings.values())]
        return "\n".join([*lines, self.conclusion])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{finding._line()}</li>" for finding in self.findings.values())
        return f"<p>{escape(self.answer)}</p><ul>{items}</ul><p><b>{self.conclusion}</b></p>"
