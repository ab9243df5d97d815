"""The regularization path: α, w and b as piecewise-linear functions of C."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from svmqp.analysis.path_tracing import PATH_ROWS, TIE, Trace, trace
from svmqp.analysis.refitting import shared_budget
from svmqp.analysis.reports import table_of
from svmqp.errors import InputError, NotCertifiedError, TooLargeError
from svmqp.inputs import Floats, as_number, frozen
from svmqp.losses import Hinge
from svmqp.pipeline import solve
from svmqp.pipeline.advice import remedy_for_rounding
from svmqp.pipeline.answer import ReadOnly, require_linear
from svmqp.pipeline.finishing import finish
from svmqp.pipeline.solution import Raw, Solution
from svmqp.problems import Classification, HardMargin, Problem, SoftMargin
from svmqp.problems.lineage import require_stock
from svmqp.qp.certificate import TOLERANCE
from svmqp.qp.dual import Category
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.runtime import Budget, own_threads
from svmqp.runtime.saving import public
from svmqp.solvers.attempt import Attempt

if TYPE_CHECKING:
    import pandas as pd

Margin = TypeVar("Margin", HardMargin, SoftMargin)
# The most numbers in the table of w (400 MB).
W_ENTRIES = 50_000_000


@public("svmqp.analysis")
@dataclass(frozen=True)
class Event:
    """A multiplier's change of category along a regularization path.

    Attributes
    ----------
    C
        Where it happens.
    row
        The multiplier's row.
    before, after
        Its category below that C and above it.

    Examples
    --------
    >>> import svmqp
    >>> path = svmqp.regularization_path(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> path.events[0]
    Event(C=0.25, row 0: bounded → free)
    """

    C: float
    row: int
    before: Category
    after: Category

    def __repr__(self) -> str:
        return f"Event(C={self.C:.8g}, row {self.row}: {self.before} → {self.after})"


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class RegularizationPath(ReadOnly):
    """The soft margin's optimum for every C, as `regularization_path` gives it. `plots.path` draws it.

    `alpha`, `w`, `b` and `b_interval` have one row for each entry of `C`, and are linear in between. Copies of a row
    share their α in proportion to their weights, unless the kernel is supplied. Where several α are optimal the path
    follows one continuous choice, so α and the categories may differ from those of `solve`.

    Attributes
    ----------
    problem
        The soft margin at C = 1.
    trace
        The tables as they are saved, in the solver's coordinates.

    Examples
    --------
    >>> import svmqp
    >>> path = svmqp.regularization_path(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> path.breakpoints.round(9), round(path.hard_margin_from, 9)
    (array([0.2 , 0.25]), 0.25)
    """

    problem: SoftMargin
    trace: Trace = field(metadata={"inner": Trace})

    @property
    def C(self) -> Floats:
        """0, the breakpoints, and `C_max` or, if that is infinite, a point on the last stretch."""
        return self.trace.C

    @property
    def C_max(self) -> float:
        """How far the path holds."""
        return self.trace.end

    @property
    def breakpoints(self) -> Floats:
        """Each C at which α or an end of b's interval changes slope, ascending. One may have no event, or several."""
        return self.C[1:-1]

    @cached_property
    def alpha(self) -> Floats:
        """The multipliers at each entry of `C`, with a column for each training row."""
        table = np.zeros((len(self.C), self.problem.size))
        table[:, self.problem.standard_dual.rows] = self.trace.alpha
        return frozen(table)

    @cached_property
    def w(self) -> Floats:
        """The weights at each entry of `C`. They exist only for the linear kernel."""
        require_linear(self.problem)
        if self.trace.w is not None:
            return self.trace.w
        if (entries := len(self.C) * self.problem.X.shape[1]) > W_ENTRIES:
            raise TooLargeError(f"w has {entries:,} entries here, and the limit is {W_ENTRIES:,}. Use at(C).w.")
        return frozen(np.asarray((self.alpha * self.problem.signs) @ self.problem.gram.root()))

    @cached_property
    def b_interval(self) -> Floats:
        """The least and the greatest optimal b at each entry of `C`. They differ only where no multiplier is free."""
        w = np.zeros(0) if self.trace.w is None else self.trace.w.T
        shifts = self.problem.uncentred((self.alpha * self.problem.signs).T, w)[1]
        return frozen(self.trace.offsets + np.reshape(shifts, (-1, 1)))

    @cached_property
    def b(self) -> Floats:
        """The midpoint of `b_interval`."""
        return frozen(np.asarray(self.b_interval.mean(axis=1)))

    @cached_property
    def events(self) -> tuple[Event, ...]:
        """Every change of category, in order of C and then of row."""
        names = list(Category)
        rows = self.problem.standard_dual.rows
        codes = np.int8(1) - self.trace.is_zero + self.trace.is_bounded
        return tuple(
            Event(float(self.C[k + 1]), int(rows[j]), names[codes[k, j]], names[codes[k + 1, j]])
            for k, j in np.argwhere(codes[1:] != codes[:-1])
        )

    @property
    def hard_margin_from(self) -> float | None:
        """The least C from which the solution is the hard margin's, or None if the path does not get there."""
        is_still = np.array_equal(self.trace.alpha[-1], self.trace.alpha[-2])
        return float(self.C[-2]) if is_still and not self.trace.is_bounded[-1].any() else None

    def to_frame(self) -> pd.DataFrame:
        """The events as a table with the columns C, row, from and to."""
        rows = [(event.C, event.row, event.before.value, event.after.value) for event in self.events]
        return table_of(rows, columns=["C", "row", "from", "to"])

    def at(self, C: float) -> Solution:
        """The certified solution at one C, interpolated from the tables.

        Parameters
        ----------
        C
            A positive number, or `math.inf` for the hard margin.

        Returns
        -------
        Solution
            Its `raw` holds the interpolated values. `finished_by` is "path" if they are certified as they stand, and
            otherwise names the method that finished them.

        Raises
        ------
        InputError
            If the path does not reach this C.
        NotCertifiedError
            If float64 cannot certify it there.
        """
        began = time.perf_counter()
        C = _as_C(C, "C")
        if self.hard_margin_from is None and self.C_max < C:
            raise InputError(
                f"the path ends at C = {self.C_max:g}, so it has no value at C = {C:g}. Raise C_max, or call solve."
            )
        if self.hard_margin_from is None and np.inf == C:
            raise InputError("the path never reaches a hard margin, as the classes overlap. Give a finite C.")
        problem: Problem = recast(self.problem, HardMargin) if np.inf == C else self.problem.with_C(C)
        with own_threads(), np.errstate(all="ignore"):
            point, b = self._read(problem, C if self.hard_margin_from is None else min(C, self.C[-1]))
            objective = float(np.abs(point.beta).sum()) - point.squared_norm() / 2
            answer = objective, point.dual.by_row(point.beta), point.weights, point.values, b, 0
            attempt = Attempt("optimal", *answer, int(self.breakpoints.searchsorted(C)), time.perf_counter() - began)
            point.recentre()
            # Polish might move the point to another optimal α, so it is left as it is if that is certified.
            solution = Solution._of(problem, point, "path", Raw._of(problem, attempt), "path")
            if not (solution.certificate.optimal and solution.certificate.rounding <= TOLERANCE):
                solution = finish(problem, "path", attempt, Budget())
        if not solution.certificate.optimal:
            raise NotCertifiedError(
                f"float64 cannot certify the path at C = {C:g}. {remedy_for_rounding(problem)} "
                "The best answer so far is in error.solution.",
                solution,
            )
        return solution

    def _read(self, problem: Problem, C: float) -> tuple[Iterate, float]:
        """The standard dual's iterate and offset at C, by interpolation."""
        trace = self.trace
        dual = problem.standard_dual
        k = int(np.searchsorted(self.breakpoints, C))
        share = (C - self.C[k]) / (self.C[k + 1] - self.C[k])
        # A breakpoint such as 1/3 is known only to rounding, and must still give the categories that hold at it.
        knot = k + int(share > 0.5)
        is_knot = abs(C - self.C[knot]) <= TIE * C

        def between(table: Floats) -> Floats:
            result: Floats = table[knot] if is_knot else table[k] + share * (table[k + 1] - table[k])
            return result

        alpha = between(trace.alpha)
        caps = dual.upper - dual.lower
        weights = self.problem.sample_weight[dual.rows]
        is_bounded = (trace.is_bounded[k] | (is_knot & (alpha == self.C[knot] * weights))) & (caps < np.inf)
        iterate = iterate_at(dual, dual.target * np.where(is_bounded, caps, alpha.clip(0, caps)))
        if trace.w is not None:
            iterate.replace_w(between(trace.w))
        return iterate, float(between(trace.offsets).mean())

    def __repr__(self) -> str:
        size = f"{self.problem.size} × {self.problem.X.shape[1]}, kernel={self.problem.kernel!r}"
        end = "" if self.hard_margin_from is None else f", the hard margin from C = {self.hard_margin_from:.6g}"
        counts = f"{len(self.breakpoints)} breakpoints, {len(self.events)} events"
        return f"RegularizationPath({size}, C up to {self.C_max:.6g}: {counts}{end})"


def regularization_path(
    problem: HardMargin | SoftMargin, C_max: float | None = None, *, time_limit: float | None = None
) -> RegularizationPath:
    """Follow the soft margin's α, w and b from C = 0, one breakpoint at a time. They are piecewise linear in C.

    Parameters
    ----------
    problem
        A `HardMargin`, or a `SoftMargin` with the hinge, whose own C is ignored. It may have any positive semidefinite
        kernel and any weights, and must have an intercept.
    C_max
        Where to stop. By default the path runs to C = ∞, or as far as float64 can certify f.
    time_limit
        Seconds for the whole path.

    Returns
    -------
    RegularizationPath
        The tables, the events, and the solution at any C.

    Raises
    ------
    InputError
        If the model is any other, or `C_max` is beyond what float64 can follow.
    NotSeparableError
        If a `HardMargin` without `C_max` is not separable.
    TooLargeError
        Past 2,000 rows of positive weight, 25,000 pivots or `time_limit`.

    Examples
    --------
    >>> import svmqp
    >>> path = svmqp.regularization_path(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> path.events
    (Event(C=0.25, row 0: bounded → free), Event(C=0.25, row 2: bounded → free))
    >>> path.at(0.1).w.round(9)
    array([0.2, 0.2])

    References
    ----------
    Hastie, Rosset, Tibshirani and Zhu, "The entire regularization path for the support vector machine", 2004.
    """
    _check(problem)
    end = np.inf if C_max is None else _as_C(C_max, "C_max")
    with shared_budget(time_limit) as budget:
        problem._require_definite()
        if isinstance(problem, HardMargin) and end == np.inf:
            solve(problem, time_limit=time_limit)  # raises with a witness if there is no hard margin to end at
        unit = problem.with_C(1.0) if isinstance(problem, SoftMargin) else recast(problem, SoftMargin)
        traced = trace(unit.standard_dual, end, budget)
    if traced.end < end < np.inf:
        raise InputError(
            f"float64 can follow this path only up to C = {traced.end:.3g}, short of C_max = {end:g}. "
            "Leave C_max out, or lower it."
        )
    return RegularizationPath(unit, traced)


def _check(problem: object) -> None:
    if not isinstance(problem, HardMargin | SoftMargin):
        raise InputError(f"regularization_path needs a SoftMargin or a HardMargin, but got {type(problem).__name__}.")
    require_stock(problem, "regularization_path")
    if isinstance(problem, SoftMargin) and problem._loss_function != Hinge():
        raise InputError(
            f"the path is followed only for the hinge, and this loss is {problem._loss_function!r}. With a curved one, "
            'such as the squared hinge, α is not piecewise linear in C. Use loss="hinge", or call '
            "solve(problem.with_C(C)) for each C."
        )
    if not problem.intercept:
        raise InputError("the path needs an intercept. With intercept=False, call solve(problem.with_C(C)) for each C.")
    if (rows := problem.standard_dual.size) > PATH_ROWS:
        raise TooLargeError(
            f"the path is limited to {PATH_ROWS:,} rows, and this problem has {rows:,}. "
            "Call solve(problem.with_C(C), start=earlier) for the values of C that you need."
        )


def _as_C(value: object, name: str) -> float:
    return np.inf if isinstance(value, Real) and value == np.inf else as_number(value, name, positive=True)


def recast(problem: Classification, model: type[Margin]) -> Margin:
    """Another model on the same data, kernel and weights."""
    result = model(
        problem.X, problem.y, kernel=problem.kernel, sample_weight=problem.sample_weight, positive=problem.classes[1]
    )
    return result._remade(feature_names=problem.feature_names, _source_gram=problem._source_gram, gram=problem.gram)
