"""Newton's method on the primal of a smooth loss, where thousands of variables are free, by conjugate gradients.

K has a few large eigenvalues, and the ridge dominates the rest. So a low-rank factor is a good preconditioner, and
products in float32 serve between a few passes in float64.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from svmqp.gram.cholesky import cholesky
from svmqp.gram.low_rank import low_rank
from svmqp.gram.operator import Gram
from svmqp.inputs import Floats, Mask
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate
from svmqp.runtime import Budget
from svmqp.solvers.line_search import line_search

# The preconditioner's rank is this many times the root of the size, where it costs about as much as five products.
RANK_A_ROOT = 5.0
# float32 can cut the residuals by this much before they must be computed afresh.
ROUGH_ACCURACY = 4e-4
# Products for one Newton step, Newton steps between two float64 passes, and those passes.
MOST_PRODUCTS, MOST_STEPS, MOST_PASSES = 60, 15, 5


def descend(iterate: Iterate, beta: Floats, rough: Gram, tolerance: float, budget: Budget) -> int:
    """Move the iterate from `beta` to this relative violation, while that goes quickly. Counts the products."""
    dual, violation, everything = iterate.dual, np.inf, np.arange(iterate.dual.size)
    newton = _Newton(dual, rough, budget)
    for _ in range(MOST_PASSES):
        gradient = iterate.gradient() - newton.times(beta - iterate.beta) - dual.ridge * (beta - iterate.beta)
        previous, violation, unit = violation, dual.violation(beta, gradient), iterate.unit()
        if violation <= tolerance * unit or violation > previous / 4 or budget.expired:
            break
        budget.report("conjugate gradients", violation / unit)
        beta = newton.run(beta, gradient, max(ROUGH_ACCURACY * violation, tolerance * unit) / 4)
        iterate.move(everything, beta)
    iterate.move(everything, beta)
    return newton.products


class _Newton:
    """With w = Σvφ and r = t − w·φ − b, the optimum has v = clip(r / ridge). Steps may leave the box on the way."""

    def __init__(self, dual: StandardDual, rough: Gram, budget: Budget) -> None:
        self.dual, self.rough, self.budget, self.products = dual, rough, budget, 0
        self.preconditioner = _Preconditioner(dual, rough, budget)

    def times(self, step: Floats, wanted: Mask | slice = slice(None)) -> Floats:
        """K·step where it is wanted, and else 0."""
        dual, size, result = self.dual, np.abs(step).max(), np.zeros(self.dual.size)
        if size and len(rows := dual.rows[wanted]):
            result[wanted] = size * self.rough.product(*dual.terms(step / size), rows)
        return result

    def run(self, v: Floats, gradient: Floats, goal: float) -> Floats:
        dual, inside = self.dual, self.dual.is_free(v)
        r = gradient - _group_means(dual, gradient, inside) + dual.ridge * v
        for _ in range(MOST_STEPS):
            level = r / dual.ridge
            response, before = np.clip(level, dual.lower, dual.upper), inside
            inside = response == level
            is_feasible = ((v == response) | (inside & dual.is_free(v))).all()
            if (is_feasible and (np.abs(response - v) * dual.ridge).max() <= 2 * goal) or self.budget.expired:
                break
            if not (inside @ dual.members).all() or not inside.any():
                break
            # While the set still changes, there is no use in solving on it finely.
            share = min(np.count_nonzero(inside != before) / np.count_nonzero(inside), 0.1)
            step, values, shifts = self._step(
                np.where(inside, 0, response - v), r - dual.ridge * v, inside, share, goal
            )
            change, linear = values + shifts, float(v @ values + v @ shifts)
            slope, length = linear - float(response @ change), 1.0
            if slope < 0 and share:
                length = line_search(
                    level, 1 / dual.ridge, change, dual.lower, dual.upper, linear, float(step @ values), slope
                )
            length = length if length < 0.5 else 1.0
            v, r = np.where(inside | (length < 1), v + length * step, response), r - length * change
        return dual.balanced(np.clip(v, dual.lower, dual.upper))

    def _step(
        self, held: Floats, slopes: Floats, inside: Mask, share: float, goal: float
    ) -> tuple[Floats, Floats, Floats]:
        """The step that is `held` outside and keeps the sums, K times it, and each variable's change of offset."""
        dual, inverse = self.dual, self.preconditioner
        inverse.follow(inside)
        step = held - (held @ dual.members) @ inverse.balancing
        values, direction, bend = self.times(step, inside), None, step
        for count in range(MOST_PRODUCTS):
            residual = (slopes - values - dual.ridge * step) * inside
            residual -= (shifts := _group_means(dual, residual, inside)) * inside
            goal = goal if count else max(goal, share * np.abs(residual).max())
            if np.abs(residual).max() <= goal or self.budget.expired:
                break
            steepest = inverse(residual)
            direction = steepest if direction is None else steepest - (steepest @ bend) / (direction @ bend) * direction
            product, self.products = self.times(direction, inside), self.products + 1
            bend = product + dual.ridge * direction
            length = residual @ direction / (direction @ bend)
            step, values = step + length * direction, values + length * product
        return step, values + self.times(step, ~inside), shifts


def _group_means(dual: StandardDual, values: Floats, among: Mask) -> Floats:
    return dual.members @ ((values * among) @ dual.members / np.maximum(among @ dual.members, 1))


class _Preconditioner:
    """(LLᵀ + diagonal)⁻¹ on the variables inside, by Woodbury's identity, among the steps that keep the sums."""

    def __init__(self, dual: StandardDual, rough: Gram, budget: Budget) -> None:
        rank = int(min(RANK_A_ROOT * dual.size**0.5, budget.memory / (16 * dual.size)))
        factor = low_rank(rough, dual.rows, float(np.median(dual.ridge)) / dual.size, rank, budget)
        self.members, self.roots, self.inside = (
            dual.members,
            (dual.ridge + factor.remainder) ** -0.5,
            np.zeros(dual.size, bool),
        )
        self.L = factor.L * self.roots[:, None].astype(factor.L.dtype)
        self.inner = np.zeros((self.L.shape[1],) * 2)

    def follow(self, inside: Mask) -> None:
        for sign, changed in ((1, inside & ~self.inside), (-1, self.inside & ~inside)):
            part = self.L[changed]
            self.inner += sign * (part.T @ part)
        self.inside, self.triangle = inside, cholesky(self.inner.copy(), np.ones(len(self.inner)))
        solved = np.array([self._plain(column) for column in self.members.T]).reshape(-1, len(inside))
        # Each row is the least step that adds 1 to its group's sum.
        self.balancing = np.linalg.solve(solved @ self.members, solved)

    def _plain(self, vector: Floats) -> Floats:
        L, scaled = self.L, self.roots * vector * self.inside
        size = np.abs(scaled).max() or 1.0
        inner = lapack.dpotrs(self.triangle, (scaled / size).astype(L.dtype) @ L, lower=1)[0] if L.size else np.zeros(0)
        return self.roots * (scaled - size * (L @ inner.astype(L.dtype))) * self.inside  # type: ignore[no-any-return]

    def __call__(self, residual: Floats) -> Floats:
        plain = self._plain(residual)
        return plain - (plain @ self.members) @ self.balancing
