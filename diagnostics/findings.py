"""`Finding`, the result of one check, and `Verdict`, that of several: as text and as HTML."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

# A difference under this share of a value is not worth a warning, however certain it is.
NEGLIGIBLE_DIFFERENCE = 0.02
# How a finding prints: the characters in a line, and the rows of its table.
LINE_WIDTH = 100
MAX_PRINTED_ROWS = 12


def format_number(value: float) -> str:
    """Write a number to four significant digits, or in full if it is from a thousand to 1e12."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def html_table(table: pd.DataFrame, max_rows: int | None = None) -> str:
    """Write a table as HTML, with every cell and label escaped. An index shows only if it is named."""
    flat = table.reset_index() if any(table.index.names) else table
    return flat.to_html(
        index=False, max_rows=max_rows, float_format=format_number, border=0, na_rep=""
    )


@dataclass(frozen=True, eq=False)
class Finding:
    """The result of one check: whether it passed, what that means, and the evidence.

    `print` shows its status and sentence. At a prompt or in a notebook, its table shows too.

    Attributes:
        name: The check's name, which is its key in a `Verdict`.
        passed: False for a warning. None where the check only informs, or cannot tell.
        sentence: What was found, in plain words.
        table: The numbers behind `sentence`.
        plot: A function of no arguments that returns the check's matplotlib figure.
        data: The draws behind `table`, or None. Each check says what they are.
    """

    name: str
    passed: bool | None
    sentence: str
    table: pd.DataFrame
    plot: Callable[[], Figure]
    data: Any = None

    @property
    def status(self) -> str:
        """`passed` as a word: "ok" for True, "warning" for False and "note" for None."""
        return {True: "ok", False: "warning", None: "note"}[self.passed]

    def __str__(self) -> str:
        line = f"[{self.status}] {self.name}: {self.sentence}"
        return textwrap.fill(line, LINE_WIDTH, subsequent_indent="    ", break_on_hyphens=False)

    def __repr__(self) -> str:
        return (
            f"{self}\n{self.table.to_string(max_rows=MAX_PRINTED_ROWS, float_format=format_number)}"
        )

    def _html_line(self) -> str:
        return f"<b>[{self.status}] {escape(self.name)}:</b> {escape(self.sentence)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._html_line()}</p>{html_table(self.table, MAX_PRINTED_ROWS)}"


@dataclass(frozen=True, eq=False)
class Verdict:
    """What `diagnose` returns: what a result says, and the findings of the checks on it.

    `verdict[name]` is the finding of that name, such as `verdict["coverage"]`.

    Attributes:
        answer: The result in a sentence or two.
        findings: The finding of each check that was run, by name.
    """

    answer: str
    findings: Mapping[str, Finding]

    @property
    def failed(self) -> list[str]:
        """The names of the findings that warn."""
        return [name for name, finding in self.findings.items() if finding.passed is False]

    @property
    def passed(self) -> bool:
        """Whether no finding warns."""
        return not self.failed

    @property
    def conclusion(self) -> str:
        """A sentence that names the findings that warn, or says that there are none."""
        if self.passed:
            return "None of these checks found a problem."
        return f"Do not rely on this yet: see {', '.join(self.failed)}."

    def __getitem__(self, name: str) -> Finding:
        return self.findings[name]

    def __repr__(self) -> str:
        lines = [textwrap.fill(self.answer, LINE_WIDTH), *map(str, self.findings.values())]
        return "\n".join([*lines, self.conclusion])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{finding._html_line()}</li>" for finding in self.findings.values())
        return f"<p>{escape(self.answer)}</p><ul>{items}</ul><p><b>{self.conclusion}</b></p>"
