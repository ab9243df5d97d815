"""The cross-check of the problems that a fitted estimator was meant to solve."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.analysis.crosscheck.report import Verdict
from svmqp.analysis.fitted import Part
from svmqp.migration import public
from svmqp.pipeline import solve

if TYPE_CHECKING:
    import pandas as pd


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class CrossChecks:
    """A report for each two-class problem of a model with more classes, by its name."""

    reports: Mapping[str, Any]

    @property
    def verdict(self) -> Verdict:
        """The worst of them."""
        verdicts = {report.verdict for report in self.reports.values()}
        return "disagree" if "disagree" in verdicts else "inconclusive" if "inconclusive" in verdicts else "agree"

    @property
    def ok(self) -> bool:
        return self.verdict == "agree"

    @property
    def notes(self) -> tuple[str, ...]:
        """Each certificate's assumptions, and the notes of the reports that do not agree."""
        assumed = dict.fromkeys(note for report in self.reports.values() for note in report.certificate.notes)
        failed = (f"{name}: {note}" for name, report in self.reports.items() if not report.ok for note in report.notes)
        return (*assumed, *failed)

    def to_frame(self) -> pd.DataFrame:
        """One row a problem."""
        import pandas as pd

        rows = [
            (report.verdict, report.optimum.objective, report.certificate.gap, report.aggregated, report.ok)
            for report in self.reports.values()
        ]
        columns = ["verdict", "objective", "gap", "aggregated", "ok"]
        return pd.DataFrame(rows, pd.Index(list(self.reports), name="problem"), columns)

    def _title(self) -> str:
        return f"{self.verdict.upper()}: {len(self.reports)} problems"

    def __repr__(self) -> str:
        return "\n".join([self._title(), self.to_frame().to_string(), *self.notes])

    def _repr_html_(self) -> str:
        notes = "<br>".join(map(html.escape, self.notes))
        return f"<div><p><strong>{self._title()}</strong></p>{self.to_frame().to_html()}<p>{notes}</p></div>"


def check_parts(parts: list[Part], check: Callable[[Any], Any]) -> Any:
    """One report or, for several problems, CrossChecks. The model's own answer is only noted: `audit` judges it."""
    reports = {}
    for part in parts:
        report, notes = check(part.declaration() if part.declaration else part.problem), part.notes
        if not part.solution:
            # A model with no standard dual is checked as a plain program, whose answer has no f.
            optimum = report.optimum if part.problem.is_standard else solve(part.problem)
            distance = np.abs(part.decision - optimum.decision).max()
            notes += (
                f"The fitted model's own decision values differ from the certified ones by up to {distance:.1e}.",
            )
        reports[part.name] = replace(report, notes=(*report.notes, *notes))
    return CrossChecks(reports) if len(reports) > 1 else reports[parts[0].name]
