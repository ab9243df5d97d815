"""The three ways to a held-out value: the same optimum, pivots from it, or a warm solve."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svmqp.analysis.leaving_out.removals import Removals, naming, without
from svmqp.analysis.leaving_out.report import LeaveOneOut
from svmqp.analysis.refitting import problem_of, refit
from svmqp.errors import InputError
from svmqp.gram.rows import spans
from svmqp.inputs import Indices
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.pipeline.solution import Solution
from svmqp.qp.certificate import TOLERANCE
from svmqp.qp.iterate.base import LARGEST_BLOCK
from svmqp.qp.iterate.kernel import KernelIterate
from svmqp.qp.judging import claim_of
from svmqp.runtime import DEFAULT_MEMORY, own_threads, spread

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


def leave_one_out(problem: Any, *, memory_limit: float = DEFAULT_MEMORY, progress: bool = False) -> LeaveOneOut:
    """f at each row, from the model fitted without that row. Every one of those fits is certified.

    It takes any problem with a standard dual, or its solution. The kernel stays as it is on all rows, so γ = "scale"
    is not resolved again. `memory_limit` is in bytes beyond the data.

    >>> from svmqp import HardMargin
    >>> result = leave_one_out(HardMargin([[0], [1], [3], [7]], [-1, -1, 1, 1]))
    >>> result.decision.round(9), result.score
    (array([-2.        , -0.33333333, -0.33333333,  5.        ]), 0.75)
    """
    from tqdm import tqdm

    start = problem if isinstance(problem, Solution) else None
    model = problem_of(problem if start is None else start.problem, "leave_one_out")
    model.require_standard("leave_one_out")
    if isinstance(start, ExtendedSolution):
        raise InputError(
            "leave_one_out needs a stock problem, but this solves an extended one. Use tune on a subclass."
        )
    with own_threads(), np.errstate(all="ignore"):
        solution = refit(model, start, memory_limit=memory_limit)
        removals = Removals.of(solution.problem)
        with tqdm(total=len(removals), desc="leaving out", unit="row", leave=False, disable=not progress) as bar:
            return _Run(solution, memory_limit, bar).all(removals)


class _Run:
    def __init__(self, solution: Solution, memory: float, bar: Any) -> None:
        self.solution, self.problem, self.memory, self.bar = solution, solution.problem, memory, bar
        self.decision, self.gap = solution.decision.copy(), np.full(self.problem.size, solution.certificate.gap)
        self.found_by = np.full(self.problem.size, "same optimum", object)
        dual, found = self.problem.standard_dual, solution.iterate
        beta = self.problem.variables_of(solution.declared_coef) if found is None else found.beta
        self.iterate = KernelIterate(dual.on(dual.gram.compiled()), beta)
        self.iterate.recentre()

    def all(self, removals: Removals) -> LeaveOneOut:
        waiting = removals[self._changing(removals)]
        self.bar.update(len(removals) - len(waiting))
        for row in self._pivot(waiting).rows.tolist():
            with naming(row):
                found = refit(without(self.problem, row), self.solution, memory_limit=self.memory)
            self.decision[row], self.gap[row] = found.decision[row], found.certificate.gap
            self.found_by[row] = "solve"
            self.bar.update(1)
        return LeaveOneOut(self.solution, self.decision, self.gap, self.found_by.astype(str))

    def _changing(self, removals: Removals) -> Indices:
        """The removals that may change f. The others drop only conditions that held with β = 0, and no more."""
        dual, beta = self.iterate.dual, self.iterate.beta
        # Without a free variable, a row that is no support vector may still end the interval of b.
        is_pinned = not dual.totals or dual.is_free(beta).any()
        if any(dual.totals) or not is_pinned:
            return np.arange(len(removals))
        return np.flatnonzero(dual.by_row(np.abs(beta))[removals.rows])

    def _pivot(self, waiting: Removals) -> Removals:
        """Settle what pivots can, on ever wider tableaus. Returns the rest."""
        from svmqp.analysis.leaving_out.proving import prove
        from svmqp.analysis.leaving_out.tableau import Basis, Tableau

        iterate, dual = self.iterate, self.iterate.dual
        free = int(np.count_nonzero(dual.is_free(iterate.beta))) + len(dual.totals)
        # A tableau keeps its rows of K, and takes about six squares to make.
        entries, rows = self.memory / 16, dual.gram.size
        widest = min(dual.size, LARGEST_BLOCK, int((math.sqrt(rows**2 + 24 * entries) - rows) / 12))
        if free > widest + len(dual.totals) or not len(waiting):
            return waiting
        noise = iterate.noise()
        claim = claim_of(iterate, iterate.offsets(noise), noise)
        try:
            basis = Basis(iterate, claim)
        except np.linalg.LinAlgError:
            return waiting
        most_rounding = ROUNDING_GROWTH * max(TOLERANCE, self.solution.certificate.rounding)
        batch = max(1, int(min(max(BATCH_ENTRIES, 16 * dual.size), entries / (4 * BATCH_ARRAYS))) // dual.size)

        def settle(part: Removals) -> None:
            with np.errstate(all="ignore"):
                result = prove(self.problem, iterate, claim, part, tableau.remove(part))
            good = result.is_certified & (result.rounding <= most_rounding)
            rows = part.rows[good]
            self.decision[rows], self.gap[rows], self.found_by[rows] = result.decision[good], result.gap[good], "pivots"
            self.bar.update(len(rows))

        width = min(2 * free + SPARE_VARIABLES, widest)
        while True:
            tableau = Tableau(iterate, claim, basis, width)
            spread(settle, [waiting[span] for span in spans(len(waiting), batch)])
            del tableau
            waiting = waiting[np.flatnonzero(self.found_by[waiting.rows] != "pivots")]
            if width == widest or len(waiting) * VARIABLES_A_SOLVE < (width := min(WIDENING * width, widest)):
                return waiting
