"""An augmented Lagrangian method with semismooth Newton steps on (w, b), for explicit features.

For multipliers β and penalties σ, each residual r = t − w·x − b gets the response
p(r) = clip((β + σr) / (1 + σ·ridge)) to its box. The inner problem is smooth, with the gradient
(w − Σp·x, total − Σp), and only the variables with p inside the box add curvature. After it, β = p and
σ grows. Variables far from the margin are set aside, so that late steps touch few rows.
"""

from __future__ import annotations

import numpy as np

from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import sample, typical_squared_norm, without_empty_columns
from svmqp.inputs import Floats, Indices, Matrix
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.qp.dual import StandardDual, midpoint
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.scales import W_HEADROOM
from svmqp.runtime import Budget
from svmqp.solvers.coordinates import descend_coordinates
from svmqp.solvers.curvature import NARROW, curvature_for
from svmqp.solvers.line_search import FULL_STEP, line_search

# σ·Kᵢᵢ starts no higher than the first of these, and σ grows by the second each round.
FIRST_STIFFNESS, GROWTH = 30.0, 4.0
# The inner problem is solved until its error is this share of the round's step in β.
INNER_ACCURACY = 0.02
# Past this many rounds, or steps in a round, polish is the better way.
MOST_ROUNDS, MOST_STEPS = 60, 60
# σ·Kᵢᵢ stays below this, beyond which the Newton system has no digits left.
STIFFEST = 1e11
# A variable stays active while its residual is within this many times the last round's mean change.
SHRINK_BAND = 3.0
# Below this relative violation, an active set that holds for a round is taken as final.
SETTLED = 1e-4
# A wild weight stiffens its own row by no more than this, which would cost the Newton system its digits.
HEAVIEST = 1e4
# A warm start skips about four rounds, and begins with the variables this close to the earlier margin.
WARM_STIFFENING, WARM_BAND = 200.0, 0.15


class _Inner:
    """The inner problem on the active variables. `pull` is Σp·(x, group) − (0, total) over all of them."""

    def __init__(self, dual: StandardDual, features: Matrix, residual: Floats) -> None:
        self.dual, self.features, self.width = dual, features, features.shape[1]
        self.curvature = curvature_for(features, dual)
        self.residual = residual

    def times(self, z: Floats) -> Floats:
        result: Floats = self.features @ z[: self.width]
        for k, group in enumerate(self.dual.groups[: len(self.dual.totals)]):
            result[group] += z[self.width + k]
        return result

    def transposed(self, coef: Floats) -> Floats:
        rows = (coef != 0).nonzero()[0]
        return self.curvature.combine(rows, coef[rows])

    def minimise(
        self, z: Floats, beta: Floats, pull: Floats, sigma: Floats, budget: Budget, limit: int
    ) -> tuple[Floats, int]:
        """Update z and `pull` in place. Returns the responses, and the number of steps."""
        dual, width = self.dual, self.width
        damping = 1 / (1 + sigma * dual.ridge)
        rate, level, response = sigma * damping, (beta + sigma * self.residual) * damping, beta
        previous = None
        for step in range(limit + 1):
            clipped = np.minimum(np.maximum(level, dual.lower), dual.upper)
            pull += self.transposed(clipped - response)
            response, inside = clipped, clipped == level
            gradient = -pull
            gradient[:width] += z[:width]
            is_exact = self.curvature.is_exact and previous is not None and np.array_equal(previous, inside)
            if step == limit or is_exact or budget.expired:
                break
            direction = self.curvature.solve(inside, rate, -gradient)
            slope = float(gradient @ direction)
            # Rockafellar's rule: the inner error need only be small beside this round's step in β.
            moved = response - beta
            if not slope < 0 or (step and -slope < INNER_ACCURACY * (moved @ (moved / sigma))):
                break
            change = self.times(direction)
            quadratic = float(direction[:width] @ direction[:width])
            length = line_search(
                level, rate, change, dual.lower, dual.upper, slope + float(response @ change), quadratic, slope
            )
            z += length * direction
            change *= length
            self.residual -= change
            level -= rate * change
            previous = inside if abs(length - 1) < FULL_STEP else None
        return response, step


def run_newton(start: Iterate, earlier: Iterate | None, tolerance: float, budget: Budget) -> tuple[Iterate, int]:
    """An iterate near the optimum, and the number of steps. `tolerance` is the relative violation at which to stop."""
    dual, beta, features = start.dual, start.beta.copy(), start.features()
    is_row_by_row = dual.size == dual.gram.size and np.array_equal(dual.rows, np.arange(dual.size))
    features, columns = without_empty_columns(features if is_row_by_row else features[dual.rows])
    converged, steps = False, 0
    if features.shape[1] > NARROW:
        converged, steps = descend_coordinates(dual, features, start.target, beta, tolerance, budget)
    if not converged:
        rounds = _Rounds(dual, features, start.target, beta)
        if earlier is not None and len(earlier.weights):
            intervals = earlier.offset_intervals(earlier.gradient(), np.zeros(dual.size))[: len(dual.totals)]
            rounds.resume(np.append(earlier.weights[columns], [midpoint(*interval) for interval in intervals]))
        steps += rounds.run(tolerance, budget, budget.iterations - steps)
    return iterate_at(dual, beta) if np.isfinite(beta).all() else start, steps


class _Rounds:
    """The outer loop, which updates β in place. z is (w, offsets)."""

    def __init__(self, dual: StandardDual, features: Matrix, target: Floats, beta: Floats) -> None:
        self.dual, self.features, self.target, self.beta, self.width = dual, features, target, beta, features.shape[1]
        self.z, self.active = np.zeros(self.width + len(dual.totals)), np.arange(dual.size)
        self.whole = self.inner = _Inner(dual, features, target.copy())
        self.pull = self.whole.transposed(beta)
        self.pull[self.width :] -= dual.totals
        self.diagonal = typical_squared_norm(features)
        # The first penalty smooths the loss over about one margin, in proportion to each variable's cost.
        self.unit = dual.unit or self.diagonal * float(np.abs(beta).sum()) / 100
        costs = (
            np.ones(dual.size)
            if dual.may_be_unbounded
            else np.minimum((dual.upper - dual.lower) / self.unit, 1 / dual.ridge)
        )
        usual = float(np.median(sample(costs)))
        self.shares, self.smoothing = (
            np.minimum(costs / usual, HEAVIEST),
            np.inf if dual.may_be_unbounded else usual / 2,
        )
        self.penalty = min(self.smoothing, FIRST_STIFFNESS / self.diagonal)

    def resume(self, z: Floats) -> None:
        """Begin at an earlier answer, with the penalty and the active set of a later round."""
        self.z[:] = z
        self.whole.residual = self.target - self.whole.times(self.z)
        if self.dual.unit and self.smoothing < np.inf:
            self.penalty = WARM_STIFFENING * self.smoothing
            self._activate(_near(self.dual, self.beta, self._slopes(self.whole, self.beta), WARM_BAND * self.unit))

    @staticmethod
    def _slopes(inner: _Inner, beta: Floats) -> Floats:
        """The dual's slope in each β: the residual, less what a ridge explains."""
        return inner.residual - inner.dual.ridge * beta if inner.dual.has_ridge else inner.residual

    def _activate(self, variables: Indices) -> None:
        self.active = variables
        self.inner = _Inner(self.dual.select(variables), self.features[variables], self.whole.residual[variables])

    def run(self, tolerance: float, budget: Budget, limit: float) -> int:
        dual, beta, steps = self.dual, self.beta, 0
        for _ in range(MOST_ROUNDS):
            inner, sigma = self.inner, self.penalty * self.shares[self.active]
            before, old_residual = beta[self.active], inner.residual.copy()
            response, count = inner.minimise(
                self.z, before, self.pull, sigma, budget, int(min(MOST_STEPS, limit - steps))
            )
            beta[self.active], steps = response, steps + count
            self._update_unit()
            violation, strays = float((np.abs(response - before) / sigma).max()), self._stray_violation()
            budget.report("Newton", violation / self.unit)
            # Once no variable changes its category, one step of polish ends it.
            is_settled = (
                inner.curvature.is_exact
                and violation < SETTLED * self.unit
                and _keeps_categories(inner.dual, before, response)
            )
            if max(strays, 0 if is_settled else violation) <= tolerance * self.unit:
                break
            if budget.expired or steps >= limit or not np.isfinite(violation) or self._is_flat():
                break
            if count == MOST_STEPS:
                self.penalty /= GROWTH
            elif strays <= violation:
                self.penalty = min(self.penalty * GROWTH, max(self.penalty, STIFFEST / self.diagonal))
            band = max(violation, strays, SHRINK_BAND * float(np.abs(inner.residual - old_residual).mean()))
            if strays > 0:
                self._activate(np.union1d(_near(dual, beta, self._slopes(self.whole, beta), band), self.active))
            elif len(near := _near(inner.dual, response, self._slopes(inner, response), band)) < 0.7 * len(self.active):
                self._activate(self.active[near])
        return steps

    def _stray_violation(self) -> float:
        """How hard the variables that were set aside are pushed off their bounds."""
        if self.inner is self.whole:
            return 0.0
        self.whole.residual = self.target - self.whole.times(self.z)
        residual = self._slopes(self.whole, self.beta)
        pushed = ((residual > 0) & (self.beta < self.dual.upper)) | ((residual < 0) & (self.beta > self.dual.lower))
        pushed[self.active] = False
        return float(np.abs(residual[pushed]).max(initial=0))

    def _update_unit(self) -> None:
        """As `Iterate.unit`, from w alone."""
        norm = float(np.linalg.norm(self.z[: self.width]))
        if self.dual.unit:
            self.unit = min(self.dual.unit, W_HEADROOM * norm * self.diagonal**0.5) or self.unit
        else:
            self.unit = float(norm**2 / np.abs(self.beta).sum()) or self.unit

    def _is_flat(self) -> bool:
        """Whether w is lost in the rounding of Σβx, where that is invisible in f or leaves no answer."""
        norm, dual = np.linalg.norm(self.z[: self.width]), self.dual
        if not dual.may_be_unbounded and dual.unit and self.unit > ROUNDING_LIMIT * dual.unit:
            return False
        return bool(0 < norm <= ROUNDING * np.abs(self.beta).sum() * self.diagonal**0.5)


def _keeps_categories(dual: StandardDual, before: Floats, after: Floats) -> bool:
    return all(np.array_equal(before == bound, after == bound) for bound in (dual.lower, dual.upper))


def _near(dual: StandardDual, beta: Floats, residual: Floats, band: float) -> Indices:
    """The variables within the band and, so that every offset stays determined, the nearest on each side."""
    near = ((beta < dual.upper) & (residual > -band)) | ((beta > dual.lower) & (residual < band))
    for group, ends in zip(dual.groups, dual.offset_intervals(beta, residual), strict=True):
        near[group] |= (residual[group] == ends[0]) | (residual[group] == ends[1])
    return np.flatnonzero(near) if near.any() else np.abs(residual).argmin(0, keepdims=True)  # type: ignore[no-any-return]
