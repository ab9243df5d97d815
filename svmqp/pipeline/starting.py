"""Where an engine begins: at zero, or from an earlier solution."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats
from svmqp.problems import Problem
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Point, balanced
from svmqp.qp.merging import Merged
from svmqp.solution import Solution


@dataclass(frozen=True, eq=False)
class Start:
    """A feasible β. `earlier` has the earlier f on the same points, which shows who is near the margin."""

    dual: StandardDual
    beta: Floats
    earlier: Point | None = None
    stretch: float | None = None  # β is the earlier one times this, if it is a multiple of it

    def point(self) -> Point:
        """The start with its Kβ, which costs no kernel values if β was only stretched."""
        if self.earlier is None or self.stretch is None or self.earlier.w is not None:
            return Point.at(self.dual, self.beta)
        return Point(
            self.dual, self.beta, self.stretch * self.earlier.values, None, self.stretch * self.earlier.travelled
        )


def starting_point(problem: Problem, dual: StandardDual, merged: Merged | None, start: Solution | None) -> Start:
    """`dual` is the problem's standard dual, or the merged one."""
    if start is None:
        return Start(dual, balanced(dual, np.zeros(dual.size)))
    whole, old = problem.standard_dual, start.optimum
    coef = start.problem.standard_dual.by_row(old.beta)
    alpha, old_caps = np.maximum(whole.signs * coef[whole.rows], 0), start.problem.caps[whole.rows]
    # Stretching with the caps keeps the bounded multipliers bounded, and the sums as they were.
    is_bounded = (alpha == old_caps) & (alpha > 0) & (whole.caps < np.inf)
    stretch = float(np.median(whole.caps[is_bounded] / old_caps[is_bounded])) if is_bounded.any() else 1.0
    beta = whole.signs * np.where(is_bounded, whole.caps, np.minimum(alpha * stretch, whole.caps))
    is_multiple = np.allclose(whole.by_row(beta), stretch * coef, rtol=ROUNDING, atol=0)
    beta = merged.gather(beta) if merged else beta
    feasible = balanced(dual, beta)
    if old.values is None or not problem.has_points_of(start.problem):
        return Start(dual, feasible)
    is_multiple &= bool(np.abs(feasible - beta).sum() <= 4 * ROUNDING * np.abs(beta).sum())
    # Each stretch rounds once more, so it counts as a little travel towards the next fresh computation.
    travelled = old.travelled + float(np.abs(coef).sum()) / 8
    earlier = Point(dual, feasible, old.values[merged.rows] if merged else old.values, old.w, travelled)
    return Start(dual, feasible, earlier, stretch if is_multiple else None)
