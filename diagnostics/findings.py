"""`Finding`, the result of one check, and `Verdict`, that of several: as text and as HTML."""

import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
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
        was_run: False if the check could not be run. `sentence` then says why.
    """

    name: str
    passed: bool | None
    sentence: str
    table: pd.DataFrame
    plot: Callable[[], "Figure"]
    data: Any = None
    was_run: bool = True

    @classmethod
    def not_run(cls, name: str, reason: str) -> "Finding":
        """The finding of a check that could not be run, with an empty table and plot."""
        from induct.diagnostics.plots.canvas import panels

        return cls(name, None, reason, pd.DataFrame(), lambda: panels()[0], was_run=False)

    @property
    def status(self) -> str:
        """`passed` as a word: "ok" for True, "warning" for False and "note" for None. Or "not run"."""
        if not self.was_run:
            return "not run"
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
        not_run: The same for each check that was not, whose sentence says why.
    """

    answer: str
    findings: Mapping[str, Finding]
    not_run: Mapping[str, Finding] = field(default_factory=dict)

    @classmethod
    def of(cls, answer: str, findings: Iterable[Finding]) -> "Verdict":
        """Sort findings by whether they were run."""
        named = {found.name: found for found in findings}
        ran = {name: found for name, found in named.items() if found.was_run}
        return cls(answer, ran, {name: named[name] for name in named if name not in ran})

    @property
    def failed(self) -> list[str]:
        """The names of the findings that warn."""
        return [name for name, finding in self.findings.items() if finding.passed is False]

    @property
    def passed(self) -> bool:
        """Whether no finding warns. That says nothing of the checks in `not_run`."""
        return not self.failed

    @property
    def conclusion(self) -> str:
        """Names the findings that warn, and the checks that were not run."""
        not_run = f" Not run: {', '.join(self.not_run)}." if self.not_run else ""
        if not self.passed:
            return f"Do not rely on this yet: see {', '.join(self.failed)}.{not_run}"
        if not_run:
            return f"No warning so far, but the checks are incomplete.{not_run}"
        return (
            "None of these checks found a problem."
            if self.findings
            else "There is nothing to check."
        )

    def __getitem__(self, name: str) -> Finding:
        return {**self.findings, **self.not_run}[name]

    def _every_finding(self) -> list[Finding]:
        return [*self.findings.values(), *self.not_run.values()]

    def __repr__(self) -> str:
        lines = [textwrap.fill(self.answer, LINE_WIDTH), *map(str, self._every_finding())]
        conclusion = textwrap.fill(self.conclusion, LINE_WIDTH, break_on_hyphens=False)
        return "\n".join([*lines, conclusion])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{finding._html_line()}</li>" for finding in self._every_finding())
        return f"<p>{escape(self.answer)}</p><ul>{items}</ul><p><b>{self.conclusion}</b></p>"
