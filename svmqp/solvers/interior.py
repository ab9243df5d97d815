"""Mehrotra's interior-point method, for wide data on which nearly as many variables are free as w has entries.

There the active set takes a hundred costly factorisations to find, and this takes about twenty.
Each finite bound has a distance s ≥ 0 and a price λ ≥ 0, with  residual = λ_upper − λ_lower  and  s·λ = μ → 0.

Mehrotra (1992), "On the implementation of a primal-dual interior point method", with the Newton system reduced to
(w, b) as by Ferris and Munson (2002), "Interior-point methods for massive support vector machines".
"""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Floats
from svmqp.qp.dual import StandardDual
from svmqp.runtime import Budget
from svmqp.solvers.curvature import FeatureLagrangian
from svmqp.solvers.lagrangian import Variables
from svmqp.solvers.row_loops import add_rows

# A step goes this share of the way to the nearest bound.
STEP_SHARE = 0.995
# It ends when μ has fallen to this share of the typical free β times the unit of the residuals.
# Sooner, the active set can lack a row or two, which Newton's steps then take hundreds of factorisations to find.
FINAL_GAP = 1e-11
# It ends after this many steps in any case.
MOST_STEPS = 60


def applies_to(dual: StandardDual) -> bool:
    spans = dual.upper - dual.lower
    return bool(dual.unit and 0 < spans.min() <= spans.max() < np.inf)


class Interior:
    """Moves `lagrangian.z`, `v.beta` and `v.residual`. Every variable needs two finite bounds."""

    def __init__(self, lagrangian: FeatureLagrangian, v: Variables) -> None:
        self.lagrangian = lagrangian
        self.v = v
        self.unit = lagrangian.dual.unit
        v.beta[:] = (v.lower + v.upper) / 2
        self.distances = np.array([v.beta - v.lower, v.upper - v.beta])
        self.prices = self.unit + np.maximum([-v.residual, v.residual], 0)

    def _direction(self, products: Floats | float) -> tuple[Floats, Floats, Floats, Floats]:
        """Newton's step towards s·λ = `products`: in z, in the residuals, in the distances and in the prices."""
        v = self.v
        lagrangian = self.lagrangian
        dual = lagrangian.dual
        wanted = products / self.distances
        push = v.residual - v.ridge * v.beta + wanted[0] - wanted[1]
        coef = v.beta + v.weight * push
        right = np.append(-lagrangian.z[: lagrangian.X.width], coef @ dual.members - dual.totals)
        add_rows(lagrangian.X, v.rows, coef, right)
        in_z = lagrangian.solve(v, right)
        in_residual = -lagrangian.values(v.rows, v.group, in_z)
        in_beta = v.weight * (push + in_residual)
        in_distances = np.array([in_beta, -in_beta])
        return in_z, in_residual, in_distances, wanted - self.prices * (1 + in_distances / self.distances)

    def _length(self, in_distances: Floats, in_prices: Floats) -> float:
        """The length, up to 1, at which the first distance or price reaches 0."""
        return -1 / float(min(-1, (in_distances / self.distances).min(), (in_prices / self.prices).min()))

    def run(self, budget: Budget) -> None:
        """Unless cut short, it ends with β on its bounds and the curvature of the free ones."""
        v = self.v
        s, prices = self.distances, self.prices
        everyone = np.arange(len(v.beta))
        for step in range(MOST_STEPS + 1):
            mu = float((s * prices).mean())
            budget.report("interior point", mu / self.unit)
            if budget.is_spent:
                return
            if step == MOST_STEPS or not mu > FINAL_GAP * self.unit * np.abs(v.beta).mean():
                break
            v.weight[:] = 1 / (v.ridge + (prices / s).sum(axis=0))
            self.lagrangian.rescale(1.0, 0.0)
            self.lagrangian.reweigh(v, everyone, v.weight, 0)
            *_, in_s, in_prices = self._direction(0.0)
            length = self._length(in_s, in_prices)
            target = mu * (((s + length * in_s) * (prices + length * in_prices)).mean() / mu) ** 3
            direction = self._direction(target - length * in_s * in_prices)
            length = self._length(*direction[2:])
            for values, change in zip((self.lagrangian.z, v.residual, s, prices), direction, strict=True):
                values += STEP_SHARE * length * change
            v.beta[:] = np.where(s[0] < s[1], v.lower + s[0], v.upper - s[1])
            budget.count(1)
        # Of a distance and its price, the smaller one is zero.
        is_on = s * self.unit < prices * np.abs(v.beta).mean()
        v.beta[:] = np.where(is_on[0], v.lower, np.where(is_on[1], v.upper, v.beta))
        v.weight[:] = v.share * ~is_on.any(axis=0)
        self.lagrangian.reweigh(v, everyone, v.weight, 0)
