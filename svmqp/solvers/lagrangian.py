"""The inner problem of the augmented Lagrangian method, and the semismooth Newton steps that solve it.

For multipliers β and penalties σ, each residual r = t − w·φ − b has the proximal point p = (β/σ + r) / (1/σ + ridge),
clipped to its box. The problem in (w, b) is smooth, with the gradient (w − Σp·φ, total − Σp), and only the variables
with p inside the box add curvature. At its minimum, p is the next β.

Li, Sun and Toh (2018), "A highly efficient semismooth Newton augmented Lagrangian method for solving Lasso problems".
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from svmqp.inputs import Floats, Indices, Matrix
from svmqp.qp.dual import StandardDual
from svmqp.runtime import Budget
from svmqp.runtime.jit import compiled, compiled_sums
from svmqp.solvers.row_loops import Rows, add_rows

# The inner problem is solved until its error is this share of the round's step in β (Rockafellar, 1976).
INNER_ACCURACY = 0.02
# Past this many rounds, or steps in a round, polish is the better way.
MOST_ROUNDS = MOST_STEPS = 60
# The penalty σ grows by this factor a round.
GROWTH = 4.0
# From this σ·ridge the ridge smooths the loss enough by itself, and σ is taken as infinite.
SMOOTH = 0.01
# The line search ends at this share of the first slope.
LINE_ACCURACY = 0.01
# A step length this close to 1 is a full Newton step.
FULL_STEP = 1e-3
# Variables are visited this many at a time, so that the lists of those that move stay in cache.
BATCH = 1024


class Variables(NamedTuple):
    """Some variables of a dual, in order. σ is the penalty times `share`; `weight` is their part in the Hessian."""

    rows: Indices
    group: Indices
    lower: Floats
    upper: Floats
    ridge: Floats
    share: Floats
    beta: Floats
    residual: Floats
    weight: Floats


class Proximal(NamedTuple):
    """`point` is p, which is `unclipped` clipped to the box. `rate` is the slope of that in r, and `softness` 1/σ."""

    softness: Floats
    rate: Floats
    unclipped: Floats
    point: Floats


class Step(NamedTuple):
    """A Newton step in z, with its change in f at each variable, its ‖Δw‖², and minus the objective's slope."""

    direction: Floats
    change: Floats
    squared_norm: float
    decrement: float


class Outcome(NamedTuple):
    """`violation` is the largest residual that the round's step in β leaves. The other two are of |Δr|."""

    steps: int
    is_solved: bool
    violation: float
    mean_change: float
    largest_change: float


class Lagrangian(ABC):
    """`z` holds w and b in a subclass's own way. `combination` is Σp·(x, group) − (0, total), over all variables."""

    z: Floats
    # Whether a step solves the Newton system, and does not only approximate it.
    is_exact = True

    def __init__(self, dual: StandardDual, features: Matrix) -> None:
        self.dual = dual
        self.X = Rows.of(features)
        self.combination = np.zeros(self.X.width + len(dual.totals))
        self.scratch = np.empty(BATCH, np.intp), np.empty(BATCH), np.zeros(self.X.width)

    def rescale(self, scale: float, largest_rate: float) -> None:  # noqa: B027
        """A round begins, in which the weights count `scale` times."""

    def reweigh(self, v: Variables, changed: Indices, amounts: Floats, inside: int) -> None:  # noqa: B027
        """These variables' weights have changed by these amounts, and `inside` of all now have one."""

    @abstractmethod
    def newton_step(self, v: Variables, proximal: Proximal) -> Step:
        """The step that would be optimal if no variable left or entered its box."""

    def edges(self, group: Indices) -> Indices:
        """Where each group starts among these variables, and where the last one ends."""
        return group.searchsorted(np.arange(len(self.dual.edges)))

    def minimise(self, v: Variables, penalty: float, predicts: bool, negligible: float, budget: Budget) -> Outcome:
        """One round on these variables, which it updates. A change in f that is `negligible` ends it.

        A higher σ throws many variables out of their box that belong in it. If it `predicts`, the first step treats
        them as still inside.
        """
        size = len(v.rows)
        proximal = Proximal(*np.empty((4, size)))
        _begin(v, penalty, proximal)
        old_residual = v.residual.copy()
        edges = self.edges(v.group)
        changed, amounts = np.empty(size, np.intp), np.empty(size)
        # Without a ridge the penalty only scales the Hessian, which then outlasts the round.
        weights, scale = (proximal.rate, 1.0) if self.dual.has_ridge else (v.share, penalty)
        self.rescale(scale, proximal.rate.max())
        limit = budget.allows(MOST_STEPS)
        predicts = predicts and limit > 0 and not budget.expired and bool(v.weight.any())
        is_full = is_solved = False
        for steps in range(limit + 1):
            count, inside = _clip(
                self.X, v, edges, proximal, weights, predicts, self.combination, changed, amounts, self.scratch
            )
            self.reweigh(v, changed[:count], amounts[:count], inside)
            is_solved |= self.is_exact and is_full and not count
            if steps == limit or is_solved or (budget.expired and not predicts):
                break
            step = self.newton_step(v, proximal)
            if not step.decrement > 0:
                is_solved = True
            else:
                if not predicts:
                    moved = _squared_move(v.beta, proximal)
                    is_solved = (
                        step.decrement < INNER_ACCURACY * moved if moved else np.abs(step.change).max() < negligible
                    )
                length = _advance(v, proximal, step.change, step.squared_norm, step.decrement, predicts)
                self.z += length * step.direction
                is_full = abs(length - 1) < FULL_STEP
            predicts = False
        budget.count(steps)
        return Outcome(steps, is_solved, *_accept(v, proximal, old_residual))


@compiled
def _begin(v: Variables, penalty: float, proximal: Proximal) -> None:
    softness, rate, unclipped, point = proximal
    for k in range(len(point)):
        sigma = penalty * v.share[k]
        softness[k] = 0.0 if sigma * v.ridge[k] >= SMOOTH else 1 / sigma
        rate[k] = 1 / (softness[k] + v.ridge[k])
    for k in range(len(point)):
        unclipped[k] = v.residual[k] * rate[k] + (v.beta[k] * softness[k] * rate[k] if v.ridge[k] else v.beta[k])
        point[k] = v.beta[k]


@compiled
def _clip(
    X: Rows,
    v: Variables,
    edges: Indices,
    proximal: Proximal,
    weights: Floats,
    keeps_inside: bool,
    combination: Floats,
    changed: Indices,
    amounts: Floats,
    scratch: tuple[Indices, Floats, Floats],
) -> tuple[int, int]:
    """Bring p, `combination` and `v.weight` up to date, and list whose weights change and by how much.

    Returns the length of those lists, and how many variables have a weight.
    """
    rows, steps, batch = scratch
    count = inside = 0
    for group in range(len(edges) - 1):
        for start in range(edges[group], edges[group + 1], BATCH):
            moving = np.uintp(0)
            # Each entry is written before it is known to count, since a branch would often be mispredicted.
            for k in range(np.uintp(start), np.uintp(min(start + BATCH, edges[group + 1]))):
                unclipped = proximal.unclipped[k]
                p = unclipped if keeps_inside and v.weight[k] != 0 else min(max(unclipped, v.lower[k]), v.upper[k])
                rows[moving] = v.rows[k]
                steps[moving] = p - proximal.point[k]
                moving += np.uintp(p != proximal.point[k])
                weight = weights[k] * (p == unclipped)
                changed[np.uintp(count)] = k
                amounts[np.uintp(count)] = weight - v.weight[k]
                count += weight != v.weight[k]
                inside += weight != 0
                proximal.point[k] = p
                v.weight[k] = weight
            # Summed by itself, a batch leaves far less rounding in a large sum.
            total = add_rows(X, rows[:moving], steps[:moving], batch)
            for column in range(X.width):
                combination[column] += batch[column]
                batch[column] = 0
            if X.width + group < len(combination):
                combination[X.width + group] += total
    return count, inside


@compiled_sums
def _advance(
    v: Variables, proximal: Proximal, change: Floats, squared_norm: float, decrement: float, is_full: bool
) -> float:
    """Take a full step, or go to the minimum along it. Returns the length.

    The objective's slope is piecewise linear in the length, and guarded Newton steps find its zero.
    """
    rate, unclipped, point = proximal[1:]
    low = 0.0
    high = np.inf
    length = 1.0
    for _ in range(0 if is_full else MOST_STEPS):
        slope = length * squared_norm - decrement
        curvature = squared_norm
        for k in range(len(point)):
            speed = rate[k] * change[k]
            free = unclipped[k] - length * speed
            p = min(max(free, v.lower[k]), v.upper[k])
            slope += (point[k] - p) * change[k]
            curvature += speed * change[k] if p == free else 0.0
        if abs(slope) <= LINE_ACCURACY * decrement:
            break
        low, high = (length, high) if slope < 0 else (low, length)
        length -= slope / curvature
        if not low < length < high:
            length = (low + high) / 2 if high < np.inf else 4 * low
    for k in range(len(point)):
        v.residual[k] -= length * change[k]
        unclipped[k] -= length * change[k] * rate[k]
    return length


@compiled_sums
def _squared_move(beta: Floats, proximal: Proximal) -> float:
    """Σ (p − β)² / σ."""
    total = 0.0
    for k in range(len(beta)):
        total += (proximal.point[k] - beta[k]) ** 2 * proximal.softness[k]
    return total


@compiled_sums
def _accept(v: Variables, proximal: Proximal, old_residual: Floats) -> tuple[float, float, float]:
    """Set β = p. Returns the last fields of an `Outcome`."""
    violation = total = largest = 0.0
    for k in range(len(v.beta)):
        violation = max(violation, abs(proximal.point[k] - v.beta[k]) * proximal.softness[k])
        change = abs(v.residual[k] - old_residual[k])
        largest = max(largest, change)
        total += change
        v.beta[k] = proximal.point[k]
    return violation, total / len(v.beta), largest
