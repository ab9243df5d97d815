"""What a cross-check returns, and the tolerances of its verdict."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from svmqp.migration import public
from svmqp.pipeline.plain import PlainSolution
from svmqp.pipeline.solution import Solution
from svmqp.qp.certificate import Certificate

if TYPE_CHECKING:
    import pandas as pd

# The solvers' objectives are good to about 1e-9, and dropping a constraint can move one by only 7e-5.
OBJECTIVE_TOLERANCE = 1e-6
# An error of 1e-6 in a strongly convex objective allows its square root in the solution.
SOLUTION_TOLERANCE = 1e-3
KINDS = ("primal", "dual")

Verdict = Literal["agree", "disagree", "inconclusive"]


@public("svmqp.analysis")
@dataclass(frozen=True)
class Slip:
    """A proved fault in a declaration."""

    kind: Literal["missing constraint", "extra constraint", "objective", "optimum", "multiplier"]
    message: str

    @property
    def sentence(self) -> str:
        return f"Slip: {self.message}"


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


class Report(ABC):
    """A verdict, a table and notes, which begin with the slips."""

    verdict: Verdict
    solver: str
    primal: Any
    dual: Any
    comparisons: tuple[Any, ...]
    slips: tuple[Slip, ...]
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return self.verdict == "agree"

    @property
    @abstractmethod
    def certificate(self) -> Certificate: ...

    @abstractmethod
    def _subject(self) -> str: ...

    @abstractmethod
    def _row_type(self) -> tuple[type, dict[str, str]]:
        """The class of the comparisons, and the heading of each figure that is shown."""

    @abstractmethod
    def _proofs(self) -> list[str]: ...

    def to_frame(self) -> pd.DataFrame:
        """One row a quantity. A vector is shown by one entry, and compared in every entry."""
        import pandas as pd

        columns = [*(field.name for field in fields(self._row_type()[0])), "ok"]
        rows = [[getattr(comparison, name) for name in columns] for comparison in self.comparisons]
        return pd.DataFrame(rows, columns=columns).set_index("quantity")

    def _table(self) -> pd.DataFrame:
        headings = self._row_type()[1]
        table = self.to_frame()[[*headings]].map(lambda x: "" if np.isnan(x) else f"{x + 0.0:.9g}")
        table["error"] = ["" if np.isnan(row.error) else f"{row.error:.0e}" for row in self.comparisons]
        table["allowed"] = [f"{row.tolerance:.0e}" for row in self.comparisons]
        table[""] = ["ok" if row.ok else "unknown" if np.isnan(row.error) else "DIFFERS" for row in self.comparisons]
        return table.rename(columns=headings).rename_axis(None)

    def _lines(self) -> list[str]:
        runs = [
            f"{kind} on {self.solver}: {side.raw.status}, {side.raw.iterations:,} iterations, {side.raw.seconds:.2f} s"
            for kind, side in zip(KINDS, (self.primal, self.dual), strict=True)
            if side is not None
        ]
        slips, notes = self.notes[: len(self.slips)], self.notes[len(self.slips) :]
        return [*slips, *self._proofs(), *self.certificate.notes, *runs, *notes]

    def __repr__(self) -> str:
        table = [self._table().to_string()] if self.comparisons else []
        return "\n".join([f"{self.verdict.upper()}: {self._subject()}", *table, *self._lines()])

    def _repr_html_(self) -> str:
        title = html.escape(f"{self.verdict.upper()}: {self._subject()}")
        table = self._table().to_html() if self.comparisons else ""
        return f"<div><p><strong>{title}</strong></p>{table}<p>{'<br>'.join(map(html.escape, self._lines()))}</p></div>"


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck(Report):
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

    @property
    def certificate(self) -> Certificate:
        return self.optimum.certificate

    def _subject(self) -> str:
        return repr(self.optimum.problem)

    def _row_type(self) -> tuple[type, dict[str, str]]:
        return Comparison, {"certified": "certified", "primal": "raw primal", "dual": "raw dual"}

    def _proofs(self) -> list[str]:
        low, high = self.optimum.b_interval
        counts = ", ".join(f"{count:,} {name}" for name, count in self.optimum.counts.items())
        lines = [f"certified: relative gap {self.certificate.gap:.0e}; multipliers {counts}"]
        return lines + [f"every b in [{low:.8g}, {high:.8g}] is optimal"] * (low < high)


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class DualCheck(Report):
    """Any primal against a dual, each solved as it is written."""

    verdict: Verdict
    solver: str
    subject: str
    primal: Solution | PlainSolution
    dual: PlainSolution
    comparisons: tuple[Match, ...]
    slips: tuple[Slip, ...]
    notes: tuple[str, ...]
    aggregated = False

    @property
    def optimum(self) -> Solution | PlainSolution:
        """The primal's solution or, if only the dual's is certified, that."""
        return self.dual if self.dual.certificate.optimal > self.primal.certificate.optimal else self.primal

    @property
    def certificate(self) -> Certificate:
        return self.optimum.certificate

    def _subject(self) -> str:
        return self.subject

    def _row_type(self) -> tuple[type, dict[str, str]]:
        return Match, {kind: kind for kind in KINDS}

    def _proofs(self) -> list[str]:
        proofs = (
            f"{kind} certified, relative gap {side.certificate.gap:.0e}"
            if side.certificate.optimal
            else f"{kind} NOT certified"
            for kind, side in zip(KINDS, (self.primal, self.dual), strict=True)
        )
        return ["; ".join(proofs)]
