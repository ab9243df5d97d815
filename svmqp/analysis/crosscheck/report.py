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
    """A fault in a declaration, which `cross_check` has proved with certified answers.

    Attributes
    ----------
    kind
        "missing constraint" if the dual allows a point where the Lagrangian is unbounded, and "extra constraint" if it
        excludes one where it is bounded. "objective" if its objective is not the Lagrangian's minimum. "optimum" if the
        optima differ, or only one exists. "recovery" or "multiplier" if a formula, or the multiplier of a constraint of
        the dual, gives a wrong value of a primal variable.
    message
        The point that shows it, in your variables' names.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import svmqp
    >>> x, a = cp.Variable(name="x"), cp.Variable(name="a")
    >>> bound = x >= 1
    >>> primal = cp.Problem(cp.Minimize(x**2), [bound])
    >>> lacks_sign = cp.Problem(cp.Maximize(a - a**2 / 4))
    >>> svmqp.cross_check(primal, dual=lacks_sign, multipliers={bound: a}).slips[0].kind
    'missing constraint'
    """

    kind: SlipKind
    message: str


@public("svmqp.analysis")
@dataclass(frozen=True)
class Comparison:
    """One row of a `CrossCheck`. A vector is shown by one entry, and compared in all.

    Attributes
    ----------
    quantity
        What is compared.
    certified
        The certified optimum's figure.
    primal, dual
        The solver's own figure from each declaration.
    primal_error, dual_error
        Their errors, relative to the quantity's own size or its typical one.
    tolerance
        The error that is allowed: 10⁻⁶ in the objective, 10⁻³ in f, b and α, and none in the categories.

    Examples
    --------
    >>> import svmqp
    >>> row = svmqp.cross_check(svmqp.HardMargin([[0], [2]], [-1, 1])).comparisons[0]
    >>> row.quantity, round(row.certified, 9), row.ok
    ('objective', 0.5, True)
    """

    quantity: str
    certified: float
    primal: float
    dual: float
    primal_error: float
    dual_error: float
    tolerance: float

    @property
    def error(self) -> float:
        """The greater of the two errors."""
        return float(np.maximum(self.primal_error, self.dual_error))

    @property
    def ok(self) -> bool:
        """Whether both errors are within the tolerance."""
        return self.error <= self.tolerance


@public("svmqp.analysis")
@dataclass(frozen=True)
class Match:
    """One row of a `DualCheck`. A vector is shown by one entry, and compared in all.

    Attributes
    ----------
    quantity
        What is compared.
    primal, dual
        Its value by each problem.
    error
        Their difference, relative to the quantity's scale. NaN if it could not be found.
    tolerance
        The error that is allowed.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import svmqp
    >>> x, a = cp.Variable(name="x"), cp.Variable(name="a")
    >>> bound = x >= 1
    >>> primal = cp.Problem(cp.Minimize(x**2), [bound])
    >>> row = svmqp.cross_check(primal).comparisons[0]
    >>> row.quantity, round(row.dual, 6), row.ok
    ('objective', 1.0, True)
    """

    quantity: str
    primal: float
    dual: float
    error: float
    tolerance: float

    @property
    def ok(self) -> bool:
        """Whether the error is known, and within the tolerance."""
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
        """Whether the verdict is "agree": the whole check was made, and passed."""
        return self.verdict == "agree"

    if TYPE_CHECKING:

        @property
        def optimum(self) -> Solution | PlainSolution: ...

    @property
    def certificate(self) -> Certificate:
        """The certificate of `optimum`."""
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
    """What `cross_check` found about a stock model: two raw answers, against the certified optimum.

    The polished answers are not used, since polish would hide a wrong declaration. α and the categories are left out,
    with a note, where α is not unique or is too ill-conditioned.

    Attributes
    ----------
    verdict
        "agree", "disagree" or "inconclusive".
    solver
        The solver of the two declarations.
    slips
        Each `Slip` that makes the verdict "disagree".
    notes
        The slips in words, what could not be checked, and what to do about it.
    optimum
        The certified solution, whatever the verdict.
    primal, dual
        The solution from each declaration, with the solver's own answer as its `raw`. They are None if over 2,500 rows,
        or a million feature values, lie at the margin.
    comparisons
        A `Comparison` for each quantity.
    aggregated
        Whether CVXPY solved only the rows near the margin, and centroids of the others. Its answers are still compared
        on all rows.
    columns_at_fault
        The positions of the columns of X whose scale may have beaten a solver.

    Examples
    --------
    >>> import svmqp
    >>> report = svmqp.cross_check(svmqp.SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> report.verdict, report.aggregated, round(report.primal.raw.objective, 6)
    ('agree', False, 0.25)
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
    """What `cross_check` found about any primal and a dual, each solved as it is written.

    With a slip, the printed report ends with your dual beside the derived one. If your objective is off only by a
    constant or a positive factor, its first line says so.

    Attributes
    ----------
    verdict
        "agree", "disagree" or "inconclusive".
    solver
        The solver of the two declarations.
    slips
        Each `Slip` that makes the verdict "disagree".
    notes
        The slips in words, what could not be checked, and what to do about it.
    subject
        The pair that was checked.
    primal, dual
        The two solutions.
    comparisons
        A `Match` for the objective, the probes, and each linked multiplier and variable.
    aggregated
        Always False.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import svmqp
    >>> x, a = cp.Variable(name="x"), cp.Variable(name="a")
    >>> bound = x >= 1
    >>> primal = cp.Problem(cp.Minimize(x**2), [bound])
    >>> doubled = cp.Problem(cp.Maximize(2 * a - a**2 / 2), [a >= 0])
    >>> report = svmqp.cross_check(primal, dual=doubled, multipliers={bound: a})
    >>> report.verdict, report.subject
    ('disagree', '... right up to a positive factor: multiply its objective by 0.5')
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
    """What `cross_check` found about an estimator with several binary problems.

    Attributes
    ----------
    reports
        Each problem's `CrossCheck` or `DualCheck`, by name.

    Examples
    --------
    >>> import svmqp
    >>> from svmqp.estimators import SVC
    >>> X, y = [[0], [1], [3]], ["a", "b", "c"]
    >>> report = svmqp.cross_check(SVC().fit(X, y), X, y)
    >>> len(report.reports), report.verdict
    (3, 'agree')
    """

    reports: Mapping[str, CrossCheck | DualCheck]

    @property
    def verdict(self) -> Verdict:
        """The worst of the problems' verdicts: "disagree", then "inconclusive", then "agree"."""
        return max((report.verdict for report in self.reports.values()), key=VERDICTS.index)

    @property
    def ok(self) -> bool:
        """Whether every problem's verdict is "agree"."""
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
