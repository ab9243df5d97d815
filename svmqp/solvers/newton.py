"""An augmented Lagrangian method with semismooth Newton steps on (w, b), for explicit features.

For multipliers β and penalties σ, each residual r = t − w·x − b gets the response
p(r) = clip((β + σr) / (1 + σ·ridge)) to its box. The inner problem is smooth, with the gradient
(w − Σp·x, total − Σp), and only the variables with p inside the box add curvature. After it, β = p and
σ grows. Variables far from the margin are set aside, so that late steps touch few rows.
"""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Floats, Indices, Matrix
from svmqp.kernels.gram import ROUNDING
from svmqp.kernels.rows import sample, squared, without_empty_columns
from svmqp.qp.dual import StandardDual
from svmqp.runtime import Budget
from svmqp.runtime.jit import compiled_sums
from svmqp.solvers.coordinates import descend_coordinates
from svmqp.solvers.curvature import NARROW, curvature_for

GROWTH = 5.0
MOST_ROUNDS, MOST_STEPS = 60, 60
# σ·Kᵢᵢ stays below this, beyond which the Newton system has no digits left.
STIFFEST = 1e11
# A variable stays active while its residual is within this many times the last round's largest change.
SHRINK_BAND = 1.0


@compiled_sums
def _line_search(
    level: Floats,
    rate: Floats,
    change: Floats,
    lower: Floats,
    upper: Floats,
    linear: float,
    quadratic: float,
    slope: float,
) -> float:
    """The length t where linear + t·quadratic = Σ clip(level − t·rate·change)·change, by guarded Newton steps."""
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(60):
        value, bend = linear + length * quadratic, quadratic
        for k in range(len(level)):
            speed = rate[k] * change[k]
            free = level[k] - length * speed
            response = min(max(free, lower[k]), upper[k])
            value -= response * change[k]
            bend += speed * change[k] if response == free else 0.0
        if abs(value) <= 0.01 * abs(slope):
            break
        low, high = (length, high) if value < 0 else (low, length)
        length -= value / bend
        if not low < length < high:
            length = (low + high) / 2 if high < np.inf else 4 * low
    return length


class _Inner:
    """The inner problem on the active variables. `pull` is Σp·(x, group) − (0, total) over all of them."""

    def __init__(self, dual: StandardDual, features: Matrix, z: Floats) -> None:
        self.dual, self.features, self.width = dual, features, features.shape[1]
        self.curvature = curvature_for(features, dual)
        self.residual = dual.target - self.times(z)

    def times(self, z: Floats) -> Floats:
        result: Floats = self.features @ z[: self.width]
        for k, group in enumerate(self.dual.groups):
            result[group] += z[self.width + k]
        return result

    def transposed(self, coef: Floats) -> Floats:
        return self.curvature.transposed(coef)

    def minimise(
        self, z: Floats, beta: Floats, pull: Floats, sigma: Floats, accuracy: float, budget: Budget
    ) -> tuple[Floats, int]:
        """Update z and `pull` in place. Returns the responses, and the number of steps."""
        dual, width = self.dual, self.width
        damping = 1 / (1 + sigma * dual.ridge)
        rate, level, response = sigma * damping, (beta + sigma * self.residual) * damping, beta
        previous = None
        for step in range(MOST_STEPS + 1):
            clipped = np.minimum(np.maximum(level, dual.lower), dual.upper)
            pull += self.transposed(clipped - response)
            response, inside = clipped, clipped == level
            gradient = -pull
            gradient[:width] += z[:width]
            is_exact = self.curvature.is_exact and previous is not None and np.array_equal(previous, inside)
            if step == MOST_STEPS or is_exact or budget.expired:
                break
            direction = self.curvature.solve(inside, rate, -gradient)
            slope = float(gradient @ direction)
            # Rockafellar's rule: the inner error need only be small beside this round's step in β.
            moved = response - beta
            if not slope < 0 or (step and -slope < accuracy * (moved @ (moved / sigma))):
                break
            change = self.times(direction)
            quadratic = float(direction[:width] @ direction[:width])
            length = _line_search(
                level, rate, change, dual.lower, dual.upper, slope + response @ change, quadratic, slope
            )
            z += length * direction
            change *= length
            self.residual -= change
            level -= rate * change
            previous = inside if abs(length - 1) < 1e-3 else None
        return response, step


def run_newton(
    dual: StandardDual, features: Matrix, beta: Floats, tolerance: float, budget: Budget
) -> tuple[Floats, int]:
    """Multipliers near the optimum, from a start `beta`, and the number of Newton steps.

    `features` has one row a variable. `tolerance` is the relative change in the residuals at which to stop.
    """
    features = without_empty_columns(features)[0]
    width, groups = features.shape[1], len(dual.groups)
    beta, steps = beta.copy(), 0
    if width > NARROW:
        converged, steps = descend_coordinates(dual, features, beta, tolerance, budget)
        if converged:
            return beta, steps
    z = np.zeros(width + groups)
    whole = inner = _Inner(dual, features, z)
    active = np.arange(dual.size)
    pull = whole.transposed(beta)
    pull[width:] -= dual.totals
    diagonal = _typical_diagonal(features)
    weights, penalty, unit = _first_penalty(dual, diagonal, pull[:width], beta)
    last = None
    for _ in range(MOST_ROUNDS):
        sigma, before, old_z = penalty * weights[active], beta[active], z.copy()
        response, count = inner.minimise(z, before, pull, sigma, 0.1, budget)
        beta[active], steps = response, steps + count
        if not dual.target_size:
            unit = float(z[:width] @ z[:width]) / np.abs(beta).sum() or unit
        violation = float((np.abs(response - before) / sigma).max(initial=0)) / unit
        budget.report("Newton", violation)
        if inner is not whole:
            whole.residual = dual.target - whole.times(z)
        pushed = np.where(whole.residual > 0, beta < dual.upper, beta > dual.lower)
        pushed[active] = False
        strays = float(np.abs(whole.residual[pushed]).max(initial=0)) / unit
        state = np.sign(beta) * (1 + (np.abs(beta) == dual.caps))
        is_settled = last is not None and inner.curvature.is_exact and violation < 1e-4 and np.array_equal(state, last)
        if (
            budget.expired
            or not np.isfinite(violation)
            or (strays <= tolerance and (violation <= tolerance or is_settled))
        ):
            break
        if dual.may_be_unbounded and np.abs(beta).sum() * diagonal > STIFFEST * 1e3:
            break
        if not dual.target_size and np.linalg.norm(z[:width]) <= ROUNDING * np.abs(beta).sum() * diagonal**0.5:
            break  # the margin is zero
        last = state
        if strays <= violation:
            penalty = min(penalty * GROWTH, max(penalty, STIFFEST / diagonal))
        band = SHRINK_BAND * max(violation, strays, float(np.abs(inner.times(z - old_z)).mean()) / unit * 3) * unit
        wanted = _near(dual, beta, whole.residual, band)
        if strays > 0 or len(wanted) < 0.7 * len(active):
            active = np.union1d(wanted, active) if strays > 0 else wanted
            inner = _Inner(dual.select(active), features[active], z)
    return beta, steps


def _near(dual: StandardDual, beta: Floats, residual: Floats, band: float) -> Indices:
    """The variables within the band and, so that every offset stays determined, the nearest on each side."""
    near = ((beta < dual.upper) & (residual > -band)) | ((beta > dual.lower) & (residual < band))
    for group, ends in zip(dual.groups, dual.offset_intervals(beta, residual), strict=True):
        near[group] |= (residual[group] == ends[0]) | (residual[group] == ends[1])
    return np.flatnonzero(near)


def _typical_diagonal(features: Matrix) -> float:
    """The mean Kᵢᵢ, less what a few features of huge scale add. Newton steps take those in their stride."""
    few = sample(features)
    squares = np.ones(few.shape[0]) @ squared(few) / few.shape[0]
    used = squares[squares > 0]
    return float(np.minimum(used, 100 * np.quantile(used, 0.5, method="lower")).sum()) if len(used) else 1.0


def _first_penalty(dual: StandardDual, diagonal: float, w: Floats, beta: Floats) -> tuple[Floats, float, float]:
    """Each variable's share of the penalty; a penalty that smooths the loss over about a margin; that margin."""
    unit = dual.target_size and float(np.abs(dual.target).mean())
    unit = unit or diagonal * float(np.abs(beta).sum()) / 100
    costs = 1 / dual.ridge if dual.has_ridge else np.ones(dual.size) if dual.may_be_unbounded else dual.caps / unit
    typical = float(np.median(costs[:: 1 + dual.size // 1000]))
    return costs / typical, min(np.inf if dual.may_be_unbounded else typical / 2, 100 / diagonal), unit
