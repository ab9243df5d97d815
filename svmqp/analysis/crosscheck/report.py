"""What a cross-check returns, and the tolerances of its verdict."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields
from typing import TYPE_CHECKING, ClassVar, Literal, get_args

import numpy as np

from svmqp.analysis.reports import Report, table_of
from svmqp.pipeline.plain import PlainSolution
from svmqp.pipeline.solution import Solution
from svmqp.qp.certificate import Certificate
from svmqp.runtime.saving import public

if TYPE_CHECKING:
    import pandas as pd

# The solvers' objectives are good to about 1e-9, and dropping a constraint can move one by only 7e-5.
OBJECTIVE_TOLERANCE = 1e-6
# An error of 1e-6 in a strongly convex objective allows its square root in the solution.
SOLUTION_TOLERANCE = 1e-3
KINDS = ("primal", "dual")

# From the best to the worst.
Verdict = Literal["agree", "inconclusive", "disagree"]
VERDICTS = get_args(Verdict)
SlipKind = Literal["missing constraint", "extra constraint", "objective", "optimum", "multiplier", "recovery"]


@public("svmqp.analysis")
@dataclass(frozen=True)
class Slip:
    """A proved fault in a declaration."""

    kind: SlipKind
    message: str


@public("svmqp.analysis")
@dataclass(frozen=True)
class Comparison:
    """One quantity: the certified figure, each solver's own, and their errors relative to its scale."""

    quantity: str
    certified: float
    primal: float
    dual: float
    primal_error: float
    dual_error: float
    tolerance: float

    @property
    def error(self) -> float:
        return float(np.maximum(self.primal_error, self.dual_error))

    @property
    def ok(self) -> bool:
        return self.error <= self.tolerance


@public("svmqp.analysis")
@dataclass(frozen=True)
class Match:
    """One quantity by the primal and by the dual, and their difference relative to its scale."""

    quantity: str
    primal: float
    dual: float
    error: float
    tolerance: float

    @property
    def ok(self) -> bool:
        return bool(self.error <= self.tolerance)


class _Check(Report):
    """A verdict, a table and notes, which begin with the slips."""

    verdict: Verdict
    solver: str
    primal: Solution | PlainSolution | None
    dual: Solution | PlainSolution | None
    comparisons: tuple[Comparison, ...] | tuple[Match, ...]
    slips: tuple[Slip, ...]
    notes: tuple[str, ...]
    # The class of the comparisons, and the heading of each figure that is shown.
    _row: ClassVar[type[Comparison | Match]]
    _headings: ClassVar[dict[str, str]]

    @property
    def ok(self) -> bool:
        return self.verdict == "agree"

    if TYPE_CHECKING:

        @property
        def optimum(self) -> Solution | PlainSolution: ...

    @property
    def certificate(self) -> Certificate:
        return self.optimum.certificate

    def to_frame(self) -> pd.DataFrame:
        """One row a quantity. A vector is shown by one entry, and compared in every entry."""
        rows = [(*astuple(row), row.ok) for row in self.comparisons]
        return table_of(rows, columns=[*(field.name for field in fields(self._row)), "ok"]).set_index("quantity")

    def _shown_with(self, subject: str, proofs: list[str]) -> tuple[str, pd.DataFrame, list[str]]:
        figures = self.to_frame()[[*self._headings]].rename(columns=self._headings).rename_axis(None)
        table = figures.map(lambda figure: f"{figure + 0.0:.9g}")
        table["error"] = [f"{row.error:.0e}" for row in self.comparisons]
        table["allowed"] = [f"{row.tolerance:.0e}" for row in self.comparisons]
        table[""] = ["ok" if row.ok else "unknown" if np.isnan(row.error) else "DIFFERS" for row in self.comparisons]
        runs = [
            f"{kind} on {self.solver}: {side.raw.status}, {side.raw.iterations:,} iterations, {side.raw.seconds:.2f} s"
            for kind in KINDS
            if (side := getattr(self, kind))
        ]
        slips = len(self.slips)
        lines = [*self.notes[:slips], *proofs, *self.certificate.notes, *runs, *self.notes[slips:]]
        return f"{self.verdict.upper()}: {subject}", table.replace("nan", ""), lines


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck(_Check):
    """A stock model's two raw answers, against its certified optimum.

    `primal` and `dual` are None only if the problem was too large for CVXPY even when aggregated.
    `columns_at_fault` are those of X whose scale may have beaten a solver.
    """

    verdict: Verdict
    solver: str
    optimum: Solution
    primal: Solution | None
    dual: Solution | None
    comparisons: tuple[Comparison, ...]
    aggregated: bool
    notes: tuple[str, ...]
    slips: tuple[Slip, ...] = ()
    columns_at_fault: tuple[int, ...] = ()
    _row = Comparison
    _headings: ClassVar = {"certified": "certified", "primal": "raw primal", "dual": "raw dual"}

    def _shown(self) -> tuple[str, pd.DataFrame, list[str]]:
        low, high = self.optimum.b_interval
        counts = ", ".join(f"{count:,} {name}" for name, count in self.optimum.counts.items())
        proofs = [f"{self.certificate.summary}; multipliers {counts}"]
        if low < high:
            proofs.append(f"every b in [{low:.8g}, {high:.8g}] is optimal")
        return self._shown_with(repr(self.optimum.problem), proofs)


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class DualCheck(_Check):
    """Any primal against a dual, each solved as it is written.

    With a slip, `_duals` has the text of that dual and of the derived one, and a legend.
    """

    verdict: Verdict
    solver: str
    subject: str
    primal: Solution | PlainSolution
    dual: PlainSolution
    comparisons: tuple[Match, ...]
    slips: tuple[Slip, ...]
    notes: tuple[str, ...]
    _duals: tuple[str, ...] = ()
    aggregated = False
    _row = Match
    _headings: ClassVar = {"primal": "primal", "dual": "dual"}

    @property
    def optimum(self) -> Solution | PlainSolution:
        """The primal's solution or, if only the dual's is certified, that."""
        return self.dual if self.dual.certificate.optimal > self.primal.certificate.optimal else self.primal

    def _shown(self) -> tuple[str, pd.DataFrame, list[str]]:
        proof = f"primal {self.primal.certificate.summary}; dual {self.dual.certificate.summary}"
        return self._shown_with(self.subject, [proof])

    def _panels(self) -> dict[str, str]:
        return dict(zip(("Your dual", "The derived dual", "Letters"), self._duals, strict=False))


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class CrossChecks(Report):
    """A report for each two-class problem of a model with more classes, by its name."""

    reports: Mapping[str, CrossCheck | DualCheck]

    @property
    def verdict(self) -> Verdict:
        """The worst of them."""
        return max((report.verdict for report in self.reports.values()), key=VERDICTS.index)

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
        rows = [
            (name, report.verdict, report.optimum.objective, report.certificate.gap, report.aggregated, report.ok)
            for name, report in self.reports.items()
        ]
        columns = ["problem", "verdict", "objective", "gap", "aggregated", "ok"]
        return table_of(rows, columns=columns).set_index("problem")

    def _shown(self) -> tuple[str, pd.DataFrame, list[str]]:
        return f"{self.verdict.upper()}: {len(self.reports)} problems", self.to_frame(), list(self.notes)
