"""One active-set method for the standard dual, in rational arithmetic or in balls of any precision.

It takes Newton steps on a working set, and drops any variable that blocks one (Nocedal and Wright, Numerical
Optimization, chapter 16). Once the working set is optimal, it keeps only the variables strictly inside their ranges,
and adds the worst violator. The next step then has a positive length, so ties cannot make it cycle.
One variable of each group is its anchor, which takes up the others' changes and so keeps the group's sum.
A variable in no sum has the origin as its anchor: a place after the last, where everything is 0.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from flint import arb, arb_mat, ctx, fmpq, fmpq_mat
from scipy import linalg

from svmqp.gram.exact import ExactGram, PreciseGram, echelon, rational, to_fractions, written
from svmqp.inputs import Array, Floats, Indices, Mask
from svmqp.qp.dual import StandardDual, UnboundedError
from svmqp.qp.uniqueness import directions
from svmqp.runtime import Budget
from svmqp.runtime.saving import retired_names
from svmqp.verify import INFINITY, Dual, Variable, state

# The most rows, and the highest rank of the Gram matrix. The digits of a solution grow with the rank.
EXACT_ROWS = 2000
EXACT_RANK = 200
# Where nobody asked for more than float64, it gets this many seconds at most.
LAST_RESORT_SECONDS = 6.0
# Balls leave this many of their bits to rounding.
GUARD_BITS = 26
# Steps on one working set. In rationals one is enough.
MOST_REFINEMENTS = 30
# On more variables than this, refining with a factor in float64 is quicker than solving in balls.
FEW_VARIABLES = 50


def listed(dual: StandardDual) -> dict[str, object]:
    """A dual in Fractions, as a proof holds a model that has no name."""
    columns = (map(written, column) for column in (dual.target, dual.lower, dual.upper, dual.ridge))
    parameters = {
        "variables": list(map(list, zip(dual.rows.tolist(), dual.group_of.tolist(), *columns, strict=True))),
        # Bounds that were rounded may fall a trace short of their total.
        "totals": [
            written(min(max(total, dual.lower[group].sum()), dual.upper[group].sum()))
            for group, total in zip(dual.groups, dual.totals, strict=False)
        ],
        "divisor": written(dual.objective_divisor),
        "constant": written(dual.constant),
    }
    ones = [1] * dual.gram.size
    return {"model": "StandardDual", "parameters": parameters, "sample_weight": ones, "y": ones}


def precise_gram(dual: StandardDual) -> PreciseGram:
    assert isinstance(dual.gram, ExactGram)
    return dual.gram.precise


def clipped(amount: fmpq, variable: Variable) -> fmpq:
    return min(max(amount, variable.lower), variable.upper)


def fill(dual: Dual, beta: list[fmpq], order: Iterable[int], amount: fmpq) -> None:
    """Add `amount` to β in place, taking the variables in turn to their bounds."""
    for j in order:
        change = clipped(beta[j] + amount, dual.variables[j]) - beta[j]
        beta[j] += change
        amount -= change


def roomiest(dual: Dual, beta: list[fmpq]) -> list[int]:
    """The variables that are strictly inside their ranges, the furthest inside first."""
    rooms = [
        min((abs(amount - end) for end in (v.lower, v.upper) if isinstance(end, fmpq)), default=INFINITY)
        for v, amount in zip(dual.variables, beta, strict=True)
    ]
    return sorted((j for j, room in enumerate(rooms) if room > 0), key=rooms.__getitem__, reverse=True)


def balanced(dual: Dual, beta: list[fmpq], first: list[int]) -> list[fmpq]:
    """β with each group's sum restored, by the variables in `first` as far as they can."""
    for k, total in enumerate(dual.totals):
        group = [j for j in dict.fromkeys([*first, *range(len(beta))]) if dual.variables[j].group == k]
        fill(dual, beta, group, total - sum(beta[j] for j in group))
    return beta


class _ActiveSet(ABC):
    """The arrays hold exact numbers or balls. A ball is above or below 0 only if it is so beyond its rounding."""

    # What β and the targets are multiplied by, so that the residuals carry their rounding.
    blur: int | arb = 1

    def __init__(self, dual: Dual, gram: PreciseGram, beta: list[fmpq], working: list[int]) -> None:
        self.dual = dual
        self.gram = gram
        self.rows, self.groups, self.target, lower, upper, self.ridge = map(np.array, zip(*dual.variables, strict=True))
        self.lower = self.rounded(lower)
        self.upper = self.rounded(upper)
        self.beta = self.rounded(beta)
        self.working = np.isin(np.arange(len(beta)), working)
        self.anchors = np.full(len(beta), len(beta))
        self.curvatures = self.rounded(np.array(gram.diagonal)[self.rows] + self.ridge)
        # An anchor's rounding enters every equation of its group, so the shortest is taken.
        self.order = self.curvatures.argsort(kind="stable")

    @abstractmethod
    def rounded(self, values: Iterable[fmpq | arb]) -> Array:
        """Numbers that can be ordered."""

    @abstractmethod
    def newton(self, members: Indices, movers: Indices, residual: Array) -> tuple[Array, fmpq | arb]:
        """How the movers change, and the best step length that way. The members are those and their anchors."""

    def residual(self, gradient: Array) -> Array:
        """The gradient less that of each variable's anchor. A group with no working variable is given one."""
        for k in range(len(self.dual.totals)):
            group = self.order[self.groups[self.order] == k]
            if not self.working[group].any():
                slopes = self.rounded(gradient[group])
                can_rise = self.beta[group] < self.upper[group]
                chosen = group[can_rise][slopes[can_rise].argmax()] if can_rise.any() else group[slopes.argmin()]
                self.working[chosen] = True
            self.anchors[group] = group[self.working[group].argmax()]
        return np.asarray(gradient - np.append(gradient, 0)[self.anchors])

    def reduced(self, Q: Array, members: Indices, movers: Indices) -> Array:
        """The Hessian in the movers alone, from the one in the members."""
        own, anchors = members.searchsorted(movers), members.searchsorted(self.anchors[movers])
        for _ in range(2):
            Q = (Q[own] - np.vstack([Q, 0 * Q[0]])[anchors]).T
        return Q

    def hessian(self, members: Indices, movers: Indices) -> Array:
        rows = self.rows[members].tolist()
        Q = np.array(self.gram.block(rows, rows).tolist())
        Q[np.diag_indices(len(Q))] += self.ridge[members]
        return self.reduced(Q, members, movers)

    def step(self, residual: Array) -> None:
        members = np.flatnonzero(self.working)
        movers = members[self.anchors[members] != members]
        direction = np.zeros(len(self.beta) + 1, object)
        direction[movers], length = self.newton(members, movers, self.rounded(residual[movers]))
        np.subtract.at(direction, self.anchors[movers], direction[movers])
        direction = direction[:-1]
        direction[members] = self.rounded(direction[members])
        bounds = np.where(direction > 0, self.upper, self.lower)
        limited = [j for j in members if direction[j] != 0 and abs(bounds[j]) < INFINITY]
        rooms = self.rounded((bounds - self.beta)[limited] / direction[limited])
        length = min([length, *rooms])
        if length == INFINITY:
            raise UnboundedError(to_fractions(direction))
        moved = self.rounded(self.beta[members] + length * direction[members])
        self.beta[members] = np.clip(moved, self.lower[members], self.upper[members])
        blockers = np.array(limited, np.intp)[rooms == length]
        self.beta[blockers] = bounds[blockers]
        self.working[blockers] = False

    def run(self, budget: Budget) -> bool:
        """Whether it ended in time: at the optimum or, in balls, where more bits are needed."""
        idle = 0
        while not budget.expired:
            budget.report("beyond float64")
            beta = self.beta * self.blur
            values = np.array(self.gram.times(self.dual.variables, beta.tolist()))
            gradient = self.target * self.blur - values[self.rows] - self.ridge * beta
            residual = self.residual(gradient)
            if not (residual[self.working] != 0).any():
                self.working &= (self.lower < self.beta) & (self.beta < self.upper)
                residual = np.where(self.working, 0, self.residual(gradient))
                can_move = np.where(residual > 0, self.beta < self.upper, self.beta > self.lower)
                violators = np.flatnonzero(can_move & (residual != 0))
                if not len(violators):
                    return True
                self.working[violators[self.rounded(np.abs(residual[violators])).argmax()]] = True
                idle = 0
            before = self.working.copy()
            self.step(residual)
            idle = idle + 1 if (before == self.working).all() else 0
            if idle > MOST_REFINEMENTS:
                return True
        return False


class _Exactly(_ActiveSet):
    def rounded(self, values: Iterable[fmpq | arb]) -> Array:
        return np.array(list(values), object)

    def newton(self, members: Indices, movers: Indices, residual: Array) -> tuple[Array, fmpq | arb]:
        """If the Newton equations have no solution, the objective is linear along a null vector of the Hessian."""
        reduced, rank = fmpq_mat(np.column_stack([self.hessian(members, movers), residual]).tolist()).rref()
        rows = np.array(reduced.tolist()[:rank])
        pivots = np.argmax(rows != 0, axis=1)
        change = np.zeros(len(movers), object)
        if pivots[-1] < len(movers):
            change[pivots] = rows[:, -1]
            return change, fmpq(1)
        slopes = residual - residual[pivots[:-1]] @ rows[:-1, :-1]
        k = np.abs(slopes).argmax()
        change[pivots[:-1]] = -rows[:-1, k]
        change[k] = 1
        return change * (1 if slopes[k] > 0 else -1), INFINITY


class _InBalls(_ActiveSet):
    """Each Newton step has a tiny ridge of its own, so it exists on any face, and is long where that is singular."""

    def __init__(self, dual: Dual, gram: PreciseGram, beta: list[fmpq]) -> None:
        super().__init__(dual, gram, beta, roomiest(dual, beta))
        self.tiny = arb(2) ** (GUARD_BITS - ctx.prec)
        self.blur = arb(1, self.tiny)
        if not gram.blocks:  # with the working rows together, few blocks need rounding to float64
            gram.order.sort(key=set(self.rows[self.working]).__contains__, reverse=True)
        # While refinement in float64 gains: the members, their factor, and the size of the last residual.
        self.factored: tuple[list[int], Floats, float] | None = ([], np.zeros(0), np.inf)

    def rounded(self, values: Iterable[fmpq | arb]) -> Array:
        return np.array([arb(x).mid() for x in values], object)

    def newton(self, members: Indices, movers: Indices, residual: Array) -> tuple[Array, fmpq | arb]:
        if len(members) > FEW_VARIABLES and (change := self._in_floats(members, movers, residual.astype(float))):
            return self.rounded(change), arb(1)
        H = self.hessian(members, movers)
        H[np.diag_indices(len(H))] += self.tiny / 4 * self.curvatures[movers] + self.tiny**40
        change = arb_mat(H.tolist()).solve(arb_mat(residual[:, None].tolist()), algorithm="approx", nonstop=True)
        return np.array(change.entries()), arb(1)

    def _in_floats(self, members: Indices, movers: Indices, residual: Floats) -> list[float] | None:
        if self.factored is None:
            return None
        known, factor, before = self.factored
        self.factored = None
        size = float(np.abs(residual).max())
        if known != members.tolist():
            H = self.reduced(self.gram.in_floats([self.dual.variables[j] for j in members])[0], members, movers)
            H[np.diag_indices(len(H))] += len(H) * 2.0**-51 * self.curvatures[movers].astype(float)
            factor, failure = linalg.lapack.dpotrf(H)
            before = 0 if failure else np.inf
        if not 0 < size < before / 100 or not np.isfinite(change := linalg.lapack.dpotrs(factor, residual)[0]).all():
            return None
        self.factored = members.tolist(), factor, size
        return list(change.tolist())


def solve_in_balls(dual: Dual, gram: PreciseGram, beta: list[fmpq], budget: Budget) -> list[fmpq] | None:
    """From a feasible β to one that is optimal to the working precision, and exactly feasible. None if time ran out."""
    search = _InBalls(dual, gram, beta)
    if not search.run(budget):
        return None
    beta = [clipped(rational(amount), v) for v, amount in zip(dual.variables, search.beta, strict=True)]
    near = fmpq(2) ** (-3 * ctx.prec // 4)
    largest = max(map(abs, beta))
    for j, v in enumerate(dual.variables):
        end = min((end for end in (v.lower, fmpq(), v.upper) if isinstance(end, fmpq)), key=lambda x: abs(x - beta[j]))
        beta[j] = end if abs(end - beta[j]) <= near * (abs(end) or largest) else beta[j]
    return balanced(dual, beta, roomiest(dual, beta))


def solve_rationally(
    dual: Dual, gram: PreciseGram, beta: list[fmpq], working: list[int], budget: Budget
) -> list[fmpq] | None:
    """From a feasible β to the optimum, or None if time ran out. Raises UnboundedError with a ray."""
    search = _Exactly(dual, gram, beta, working)
    return list(search.beta) if search.run(budget) else None


def find_ray(dual: StandardDual, first: Mask, budget: Budget) -> Array | None:
    """Some exact ray of a dual in Fractions. The search starts with the variables in `first`."""
    gram = precise_gram(dual)
    try:
        solve_rationally(state(listed(dual), gram), gram, [fmpq()] * dual.size, np.flatnonzero(first).tolist(), budget)
    except UnboundedError as error:
        return error.ray
    return None


def is_exactly_unique(dual: StandardDual, movable: Mask) -> bool:
    """Whether no allowed direction keeps w and the sums: among the free rows, or leaving a bound."""
    if (cone := directions(dual, movable)) is None:
        return True
    free = cone.target == 0
    if len(rows := cone.rows[free]):
        members = cone.members[free].T.astype(int).astype(object)
        if len(echelon(np.vstack([cone.gram.block(rows, rows), members]))[1]) < len(rows):
            return False
    return find_ray(cone, free, Budget()) is None


if not TYPE_CHECKING:
    __getattr__ = retired_names(__name__)
