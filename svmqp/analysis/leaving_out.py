"""`leave_one_out`: each row's held-out f, from the same optimum, by pivots from it, or by a warm solve."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from svmqp.analysis.refitting import Fold, left_of, problem_of, rebuilt, refit, shared_budget
from svmqp.analysis.reports import table_of
from svmqp.errors import InputError, NotCertifiedError
from svmqp.gram.operator import ROUNDING, UNIT
from svmqp.gram.rows import spans
from svmqp.inputs import Array, Floats, Indices, Mask, frozen
from svmqp.pipeline.answer import ReadOnly, listing
from svmqp.pipeline.any_model import again_on_engine, on_engine
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.pipeline.solution import Solution
from svmqp.problems import Problem, Regression
from svmqp.problems.formulation import Formulation
from svmqp.problems.lineage import states_own_dual
from svmqp.qp.certificate import TOLERANCE
from svmqp.qp.dual import StandardDual
from svmqp.qp.face import LARGEST_BLOCK
from svmqp.qp.iterate.kernel import KernelIterate
from svmqp.qp.judging import judge_stack
from svmqp.qp.scales import total
from svmqp.runtime import DEFAULT_MEMORY, Budget, spread
from svmqp.runtime.saving import public
from svmqp.runtime.threads import as_one_of_many

if TYPE_CHECKING:
    import pandas as pd

    from svmqp.analysis.tableau import Tableau

SHOWN_ROWS = 5
# The first tableau has this many variables beyond twice the basis, and each later one is this many times as wide.
SPARE_VARIABLES, WIDENING = 300, 3
# Removals are judged in batches whose arrays have about this many entries, and so stay in cache...
BATCH_ENTRIES = 1 << 16
# ...and of which a batch holds about this many at once.
BATCH_ARRAYS = 40
# A tableau takes about as long to make as one warm solve for each this many of its variables.
VARIABLES_A_SOLVE = 250
# Pivots may leave this many times the rounding of the fit on all rows. Beyond it, a solve has more digits.
ROUNDING_GROWTH = 16


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut(ReadOnly):
    """What `leave_one_out` found. Its scores and shares count each row by its weight.

    Attributes
    ----------
    solution
        The fit on all rows.
    decision
        f at each row, from the fit without that row.
    gap
        Each of those fits' certified relative gap.
    found_by
        Each one's route: "same optimum" where the row changes nothing, "pivots" from the fit on all rows, or "solve".

    Examples
    --------
    >>> import svmqp
    >>> result = svmqp.leave_one_out(svmqp.HardMargin([[0], [1], [3], [7]], [-1, -1, 1, 1]))
    >>> result.error, result.bound, result.ranking[:2].tolist()
    (0.25, 0.5, [2, 1])
    """

    solution: Solution
    decision: Floats
    gap: Floats
    found_by: Array

    @cached_property
    def predictions(self) -> Array:
        """Each row's label or value, from the fit without that row."""
        return frozen(self.solution.problem._predictions(self.decision, self.solution._boundary_tolerance))

    @property
    def score(self) -> float:
        """The held-out accuracy, or R². Without labels, the share of rows that the others accept as inliers."""
        problem = self.solution.problem
        if isinstance(problem, Regression):
            return problem._score(self.decision, problem.y, problem.sample_weight)
        return self._mean(self._is_right(self.decision))

    @property
    def error(self) -> float:
        """1 − `score` or, in regression, the held-out mean squared error."""
        problem = self.solution.problem
        if isinstance(problem, Regression):
            return self._mean((problem.y - self.decision) ** 2)
        return self._mean(~self._is_right(self.decision))

    @property
    def bound(self) -> float | None:
        """The support-vector bound on `error`: the share of support vectors and training errors.

        It is None in regression, and where f is not a sum over the support vectors. In a ν model every row counts in
        the totals, so it is only a close guide.
        """
        solution = self.solution
        if isinstance(solution.problem, Regression) or not hasattr(solution, "dual_coef"):
            return None
        return self._mean((solution.dual_coef != 0) | ~self._is_right(solution.decision))

    @cached_property
    def influence(self) -> Floats:
        """How far each row moves f at its own point."""
        influence: Floats = np.abs(self.solution.decision - self.decision)
        return frozen(influence)

    @cached_property
    def ranking(self) -> Indices:
        """The rows, from the most influential to the least."""
        return frozen(np.argsort(-self.influence, kind="stable"))

    def _is_right(self, decision: Floats) -> Mask:
        problem = self.solution.problem
        return np.equal(problem._predictions(decision, self.solution._boundary_tolerance), getattr(problem, "y", 1))

    def _mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.solution.problem.sample_weight))

    def to_frame(self) -> pd.DataFrame:
        """One line a row, in input order. Sort by `rank` to see the most influential first."""
        solution = self.solution
        problem = solution.problem
        if isinstance(problem, Regression):
            outcome = {"residual": problem.y - self.decision}
        else:
            outcome = {"prediction": self.predictions, "correct": self._is_right(self.decision)}
        columns = {
            "label": getattr(problem, "y", 1),
            "alpha": getattr(solution, "alpha", np.nan),
            "category": getattr(solution, "categories", ""),
            "fitted": solution.decision,
            "decision": self.decision,
            **outcome,
            "influence": self.influence,
            "rank": 1 + np.argsort(self.ranking),
            "certified": True,
            "gap": self.gap,
            "found_by": self.found_by,
        }
        return table_of(columns)

    def __repr__(self) -> str:
        if isinstance(self.solution.problem, Regression):
            lines = {"R²": f"{self.score:.6g}", "mean squared error": f"{self.error:.6g}"}
        else:
            bound = "" if self.bound is None else f" (support-vector bound {self.bound:.2%})"
            lines = {"score": f"{self.score:.2%}", "error": f"{self.error:.2%}{bound}"}
        lines["most influential"] = f"rows {', '.join(map(str, self.ranking[:SHOWN_ROWS]))}"
        lines["on all rows"] = self.solution.certificate.summary
        lines["certified"] = f"all {len(self.gap):,} fits, with relative gaps up to {self.gap.max():.1e}"
        if notes := self.solution.certificate.notes:
            lines["note"] = " ".join(notes)
        return listing(f"Leave-one-out of {self.solution.problem!r}", lines)


def leave_one_out(
    problem: Problem | Formulation | Solution,
    *,
    time_limit: float | None = None,
    memory_limit: float = DEFAULT_MEMORY,
    progress: bool = False,
) -> LeaveOneOut:
    """Find f at each row from the model fitted without that row, and certify every one of those fits.

    A row is left out with all of its weight. The kernel stays as it is on all rows, so γ = "scale" is not worked out
    again. For a stock model most fits are a few pivots from the one on all rows, if its free multipliers fit in memory:
    up to 5,500 of them, or by default about 2,000 at 20,000 rows. Any other fit takes a solve.

    Parameters
    ----------
    problem
        A model with a standard dual, or a class of your own that the engines take; or the solution of either.
    time_limit
        Seconds for all the fits together.
    memory_limit
        Bytes beyond the data.
    progress
        Show a bar over the rows, on standard error.

    Returns
    -------
    LeaveOneOut
        The held-out values, their score, and each row's influence.

    Raises
    ------
    InputError
        If the engines do not take the model, or leaving some row out leaves no model, as with the last row of a class.
        The message names that row.
    NotCertifiedError
        If a fit cannot be certified, or time runs out.

    Examples
    --------
    >>> import svmqp
    >>> result = svmqp.leave_one_out(svmqp.HardMargin([[0], [1], [3], [7]], [-1, -1, 1, 1]))
    >>> result.decision.round(9), result.score
    (array([-2.        , -0.33333333, -0.33333333,  5.        ]), 0.75)

    References
    ----------
    Cauwenberghs and Poggio, "Incremental and decremental support vector machine learning", 2001.
    """
    from tqdm import tqdm

    start = problem if isinstance(problem, Solution) else None
    model = problem_of(problem if start is None else start.problem, "leave_one_out")
    with shared_budget(time_limit, ", or use tune with a few folds", memory=memory_limit) as budget:
        solution: Solution
        if isinstance(start, ExtendedSolution):
            solution = again_on_engine(start, "leave_one_out")
        elif model.is_standard:
            solution = refit(model, start, **left_of(budget))
        else:
            solution = on_engine(model, "leave_one_out", **left_of(budget))
        decision = solution.decision.copy()
        gap = np.full(model.size, solution.certificate.gap)
        found_by = np.full(model.size, "solve", "U12")
        with tqdm(total=model.size, desc="leaving out", unit="row", leave=False, disable=not progress) as bar:
            if model.is_standard:
                _settle_without_solving(solution, decision, gap, found_by, budget, bar.update)
            for row in np.flatnonzero(found_by == "solve").tolist():
                with _naming(row):
                    _require_time(budget, solution)
                    decision[row], gap[row] = _solved_without(solution, row, budget)
                bar.update(1)
    return LeaveOneOut(solution, decision, gap, found_by)


def _solved_without(solution: Solution, row: int, budget: Budget) -> tuple[float, float]:
    """The held-out f at this row, and that fit's gap."""
    model = solution.problem
    if model.is_standard:
        found = refit(_without(model, row), solution, **left_of(budget))
        return found.decision[row], found.certificate.gap
    # In a model with only a primal, any number may depend on any row.
    fold = Fold(np.delete(np.arange(model.size), row), np.array([row]))
    found = refit(rebuilt(model, fold.train, model.kernel), None, **left_of(budget))
    return found.decision_function(fold.points(model.X, model.kernel.takes_gram, fold.test))[0], found.certificate.gap


def _settle_without_solving(
    solution: Solution, decision: Floats, gap: Floats, found_by: Array, budget: Budget, report: Callable[[int], object]
) -> None:
    """Fill in the rows that change nothing, and those that pivots certify. `report` is told how many are done."""
    model = solution.problem
    dual = model.standard_dual
    totals, factors = _removals(model)
    beta = model._variables_of(solution._declared_coef) if solution._iterate is None else solution._iterate.beta
    # A row with β = 0 drops only a condition that held, unless it ends the interval of b or changes a total.
    is_b_fixed = not dual.totals or dual.members[dual.is_free(beta)].any()
    is_idle = dual.by_row(np.abs(beta)) == 0 if is_b_fixed and not any(dual.totals) else ~model.has_weight
    found_by[is_idle] = "same optimum"
    report(is_idle.sum())

    def settle(tableau: Tableau, rows: Indices) -> None:
        _require_time(budget, solution)
        with as_one_of_many(), np.errstate(all="ignore"):
            removals = rows, totals[rows], factors[rows]
            values, gaps, is_good = _judged(solution, tableau.iterate, *removals, *tableau.remove(*removals))
        good = rows[is_good]
        decision[good], gap[good], found_by[good] = values[is_good], gaps[is_good], "pivots"
        report(len(good))

    batch = max(1, int(min(max(BATCH_ENTRIES, 16 * dual.size), budget.memory / (64 * BATCH_ARRAYS))) // dual.size)
    for tableau in _tableaus(dual, beta, budget.memory, found_by):
        waiting = np.flatnonzero(found_by == "solve")
        spread(partial(settle, tableau), [waiting[span] for span in spans(len(waiting), batch)])
        del tableau


def _require_time(budget: Budget, solution: Solution) -> None:
    if budget.expired:
        raise NotCertifiedError("time ran out.", solution, "time")


def _tableaus(dual: StandardDual, beta: Floats, memory: float, found_by: Array) -> Iterator[Tableau]:
    """Ever wider ones, for as long as they fit and enough rows are still left to solve."""
    from svmqp.analysis.tableau import Tableau

    # A tableau keeps its rows of K, and takes about six squares to make. That may fill half the memory.
    rows = dual.gram.size
    widest = min(dual.size, LARGEST_BLOCK, int((math.sqrt(rows**2 + 1.5 * memory) - rows) / 12))
    free = int(dual.is_free(beta).sum())
    if free > widest:
        return
    iterate = KernelIterate(dual.on(dual.gram.compiled()), beta)
    iterate.recentre()
    width = min(2 * free + SPARE_VARIABLES, widest)
    with suppress(np.linalg.LinAlgError):
        yield Tableau(iterate, width)
        while width < (width := min(WIDENING * width, widest)) <= VARIABLES_A_SOLVE * np.sum(found_by == "solve"):
            yield Tableau(iterate, width)


def _judged(
    solution: Solution,
    iterate: KernelIterate,
    rows: Indices,
    totals: Floats,
    factor: Floats,
    beta: Floats,
    values: Floats,
) -> tuple[Floats, Floats, Mask]:
    """Many held-out problems before the certificate at once: f at each one's row, its gap, and whether it holds.

    `iterate` is the optimum on all rows. Problem k lacks `rows[k]`, has `totals[k]`, and has its other bounds times
    `factor[k]`. Its answer is `beta[k]`, whose Kβ on all rows is `values[k]`.
    """
    problem, dual = solution.problem, iterate.dual
    lower, upper = (np.where(dual.rows == rows[:, None], 0, factor * bound) for bound in (dual.lower, dual.upper))
    stack = replace(dual, lower=lower, upper=upper, totals=tuple(totals.T[:, :, None]))
    # Kβ was summed from that of the whole optimum and the changes to it, by BLAS, which may round once for each.
    changes = np.abs(beta - factor * iterate.beta)
    largest = dual.by_row(changes.max(axis=0))
    errors = factor.max() * iterate.errors + dual.gram.product_error(used := largest.nonzero()[0], largest[used])
    in_sums = UNIT * (np.count_nonzero(changes, axis=1, keepdims=True) + 3) * total(changes * dual.magnitude)
    at_variables = values.take(dual.rows, axis=1)
    errors = errors[dual.rows] + in_sums * dual.magnitude + 4 * UNIT * np.abs(at_variables)
    verdict, intervals = judge_stack(stack, beta, at_variables, errors, iterate.targets())
    has_digits = verdict.rounding[:, 0] <= ROUNDING_GROWTH * max(TOLERANCE, solution.certificate.rounding)

    squared_norms = total(beta * at_variables)[:, 0]
    named = [problem.read_offsets(ends, norm, 0) for ends, norm in zip(intervals.tolist(), squared_norms, strict=True)]
    scales = np.array([problem._scale(each.width) for each in named], float)
    own_terms = np.broadcast_to(problem.own_terms(), problem.size)[rows]
    decision = (values[np.arange(len(beta)), rows] + [each.b for each in named] + own_terms) / scales
    return decision, verdict.relative_gap[:, 0], verdict.holds[:, 0] & has_digits & (scales > 0)


def _removals(problem: Problem) -> tuple[Floats, Floats]:
    """For each row, the totals without it and the factor on the other bounds, as where caps are shares of the weight.

    It is an InputError if leaving some row out leaves no problem.
    """
    dual = problem.standard_dual
    totals = np.zeros((problem.size, len(dual.totals)))
    factors = np.ones((problem.size, 1))
    # Rows of one class count only through their weights, and those only if a total follows from them.
    weights = problem.sample_weight if any(dual.totals) or states_own_dual(problem) else 1.0 * problem.has_weight
    keys, leaders, kinds = np.unique(getattr(problem, "signs", 1) * weights, return_index=True, return_inverse=True)
    for row in leaders[keys != 0]:
        with _naming(row):
            smaller = _without(problem, row).standard_dual
        totals[row] = smaller.totals
        if any(dual.totals):
            factors[row] = smaller.row_weights[0] / dual.row_weights[(dual.rows != row).argmax()]
        if states_own_dual(problem) and not _is_same(
            smaller, dual.select(np.flatnonzero(dual.rows != row)), factors[row]
        ):
            raise InputError(
                f"a weight of 0 at row {row} must take its variables out of {type(problem).__name__}'s standard "
                "dual and leave the rest. Make its blocks from self.has_weight and self.costs, or use tune."
            )
    return totals[leaders[kinds]], factors[leaders[kinds]]


def _is_same(smaller: StandardDual, rest: StandardDual, factor: Floats) -> bool:
    found = [smaller.target, smaller.ridge, smaller.lower, smaller.upper]
    expected = [rest.target, rest.ridge, factor * rest.lower, factor * rest.upper]
    return np.array_equal(smaller.rows, rest.rows) and np.allclose(found, expected, 4 * ROUNDING, 0)


def _without(problem: Problem, row: int) -> Problem:
    return problem._reweighted(np.where(np.arange(problem.size) == row, 0, problem.sample_weight))


@contextmanager
def _naming(row: int) -> Iterator[None]:
    """Say in any error which row had been left out."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"without row {row} there is no model, so it has no held-out value: {error}") from None
    except NotCertifiedError as error:
        raise NotCertifiedError(f"without row {row}, {error}", error.solution, error.cause) from None
