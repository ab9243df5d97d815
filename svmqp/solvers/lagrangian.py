"""The augmented Lagrangian's inner problem in z = (w, offsets), and the semismooth Newton steps that solve it.

For multipliers β and penalties σ, each residual r = t − w·x − b gets the response p(r) = (β/σ + r) / (1/σ + ridge),
clipped to its box. The problem is smooth, with the gradient (w − Σp·x, total − Σp), and only the variables with p
inside the box add curvature.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svmqp.inputs import Floats, Indices, Matrix
from svmqp.runtime import Budget, spread
from svmqp.runtime.jit import compiled, compiled_sums
from svmqp.solvers.curvature import curvature_for
from svmqp.solvers.line_search import FULL_STEP, line_search
from svmqp.solvers.row_loops import Rows, add_rows, halves, multiply

# The inner problem is solved until its error is this share of the round's step in β.
INNER_ACCURACY = 0.02
# Past this many rounds, or steps in a round, polish is the better way.
MOST_ROUNDS, MOST_STEPS = 60, 60
# From this σ·ridge the ridge smooths the loss enough by itself, and σ is taken as infinite.
SMOOTH = 0.01
# Variables are visited this many at a time, so that the lists of those that move stay in cache.
BATCH = 1024
# From this many entries of the features, a pass over them repays a second thread.
THREADS_FROM = 1_500_000


class Variables(NamedTuple):
    """Some variables of a dual, in order. σ is the penalty times `share`; `weight` is their part in the curvature."""

    rows: Indices
    group: Indices
    lower: Floats
    upper: Floats
    ridge: Floats
    share: Floats
    beta: Floats
    residual: Floats
    weight: Floats


class _Responses(NamedTuple):
    """p is `level` clipped to the box. `rate` is its slope in r, and `softness` is 1/σ."""

    softness: Floats
    rate: Floats
    level: Floats
    p: Floats


class Outcome(NamedTuple):
    """`violation` is the largest residual that the round's step in β leaves. The other two are of |Δr|."""

    steps: int
    is_solved: bool
    violation: float
    mean_change: float
    largest_change: float


@compiled
def _first_responses(v: Variables, penalty: float, responses: _Responses) -> None:
    softness, rate, level, p = responses
    for k in range(len(p)):
        sigma = penalty * v.share[k]
        softness[k] = 0.0 if sigma * v.ridge[k] >= SMOOTH else 1 / sigma
        rate[k] = 1 / (softness[k] + v.ridge[k])
    for k in range(len(p)):
        level[k] = v.residual[k] * rate[k] + (v.beta[k] * softness[k] * rate[k] if v.ridge[k] else v.beta[k])
        p[k] = v.beta[k]


@compiled
def _respond(
    X: Rows,
    v: Variables,
    edges: Indices,
    responses: _Responses,
    weights: Floats,
    keeps_inside: bool,
    pull: Floats,
    changed: Indices,
    amounts: Floats,
) -> tuple[int, int]:
    """Bring p, `pull` and `v.weight` up to date, and list whose weights change and by how much.

    Returns the length of those lists, and how many variables have a weight.
    """
    rows, steps, batch, count, inside = np.empty(BATCH, np.intp), np.empty(BATCH), np.zeros(X.width), 0, 0
    for group in range(len(edges) - 1):
        for start in range(edges[group], edges[group + 1], BATCH):
            moving = np.uintp(0)
            # Each entry is written before it is known to count, since a branch would often be mispredicted.
            for k in range(np.uintp(start), np.uintp(min(start + BATCH, edges[group + 1]))):
                level = responses.level[k]
                p = level if keeps_inside and v.weight[k] != 0 else min(max(level, v.lower[k]), v.upper[k])
                rows[moving], steps[moving] = v.rows[k], p - responses.p[k]
                moving += np.uintp(p != responses.p[k])
                weight = weights[k] * (p == level)
                changed[np.uintp(count)], amounts[np.uintp(count)] = k, weight - v.weight[k]
                count += weight != v.weight[k]
                inside += weight != 0
                responses.p[k], v.weight[k] = p, weight
            # Summed by itself, a batch leaves far less rounding in a large pull.
            total = add_rows(X, rows[:moving], steps[:moving], batch)
            for column in range(X.width):
                pull[column] += batch[column]
                batch[column] = 0
            if X.width < len(pull):
                pull[X.width + group] += total
    return count, inside


@compiled_sums
def _advance(
    v: Variables, responses: _Responses, change: Floats, quadratic: float, slope: float, is_full: bool
) -> float:
    """Take a full step, or go to the minimum, along a direction that changes f by `change`. Returns the length."""
    _, rate, level, p = responses
    linear = slope
    for k in range(len(p)):
        linear += p[k] * change[k]
    length = 1.0 if is_full else line_search(level, rate, change, v.lower, v.upper, linear, quadratic, slope)
    for k in range(len(p)):
        v.residual[k] -= length * change[k]
        level[k] -= length * change[k] * rate[k]
    return length


@compiled_sums
def _squared_step(beta: Floats, responses: _Responses) -> float:
    total = 0.0
    for k in range(len(beta)):
        total += (responses.p[k] - beta[k]) ** 2 * responses.softness[k]
    return total


@compiled_sums
def _accept(v: Variables, responses: _Responses, old_residual: Floats) -> tuple[float, float, float]:
    """Set β = p. Returns the last fields of an `Outcome`."""
    violation, total, largest = 0.0, 0.0, 0.0
    for k in range(len(v.beta)):
        old, new, change = v.beta[k], responses.p[k], abs(v.residual[k] - old_residual[k])
        violation, largest = max(violation, abs(new - old) * responses.softness[k]), max(largest, change)
        total += change
        v.beta[k] = new
    return violation, total / len(v.beta), largest


def _within(edges: Indices, part: slice) -> Indices:
    return edges.clip(part.start, part.stop)


class Lagrangian:
    """Holds z, and `pull`, the gradient's part from the multipliers: Σβ·(x, group) − (0, total) over all variables."""

    def __init__(self, features: Matrix, offsets: int, has_ridge: bool, memory: float) -> None:
        self.X, self.has_ridge, self.groups = Rows.of(features), has_ridge, np.arange(max(offsets, 1) + 1)
        self.row_cost = len(self.X.values) / features.shape[0]
        self.z, self.pull = np.zeros((2, self.X.width + offsets))
        self.curvature = curvature_for(features, self.X, len(self.z), memory)

    def values(self, rows: Indices, group: Indices, z: Floats) -> Floats:
        """w·x + b for these variables."""
        result = np.empty(len(rows))
        self._multiply(rows, group.searchsorted(self.groups), z, result)
        return result

    def _multiply(self, rows: Indices, edges: Indices, z: Floats, result: Floats) -> None:
        if len(rows) * self.row_cost < THREADS_FROM:
            return multiply(self.X, rows, edges, z, result)
        return spread(lambda part: multiply(self.X, rows, _within(edges, part), z, result), halves(len(rows)))

    def _update_responses(
        self, v: Variables, edges: Indices, responses: _Responses, weights: Floats, keeps_inside: bool
    ) -> int:
        """Bring p, the pull and the curvature up to date. Returns how many weights changed."""

        def respond(edges: Indices, pull: Floats) -> tuple[Indices, Floats, int]:
            changed, amounts = np.empty(edges[-1] - edges[0], np.intp), np.empty(edges[-1] - edges[0])
            count, inside = _respond(self.X, v, edges, responses, weights, keeps_inside, pull, changed, amounts)
            return changed[:count], amounts[:count], inside

        if len(v.rows) * self.row_cost < THREADS_FROM:
            changed, amounts, inside = respond(edges, self.pull)
        else:
            parts, pulls, found = halves(len(v.rows)), (self.pull, np.zeros(len(self.pull))), {}

            def respond_in_half(k: int) -> None:
                found[k] = respond(_within(edges, parts[k]), pulls[k])

            spread(respond_in_half, (0, 1))
            self.pull += pulls[1]
            changed, amounts = (np.append(found[0][k], found[1][k]) for k in (0, 1))
            inside = found[0][2] + found[1][2]
        self.curvature.update(v, changed, amounts, inside)
        return len(changed)

    def minimise(self, v: Variables, penalty: float, predicts: bool, negligible: float, budget: Budget) -> Outcome:
        """One round on these variables, which it updates. A change in f that is `negligible` ends it.

        A higher σ throws many variables out of their box that belong in it. If it `predicts`, the first step treats
        them as still inside.
        """
        X, z, curvature, size = self.X, self.z, self.curvature, len(v.rows)
        responses, edges = _Responses(*np.empty((4, size))), v.group.searchsorted(self.groups)
        change, old_residual = np.empty(size), v.residual.copy()
        _first_responses(v, penalty, responses)
        # Without a ridge the penalty only scales the curvature, which then outlasts the round.
        weights, scale = (responses.rate, 1.0) if self.has_ridge else (v.share, penalty)
        curvature.rescale(scale, responses.rate.max())
        is_full, is_solved, predicts = False, False, predicts and bool(v.weight.any())
        for step in range((limit := budget.allows(MOST_STEPS)) + 1):
            predicts &= step == 0 < limit and not budget.expired
            count = self._update_responses(v, edges, responses, weights, predicts)
            is_solved |= curvature.is_exact and is_full and not count
            if step == limit or is_solved or (budget.expired and not predicts):
                break
            descent = self.pull.copy()
            descent[: X.width] -= z[: X.width]
            direction = curvature.solve(v, descent)
            if is_solved := not (decrement := float(descent @ direction)) > 0:
                continue
            self._multiply(v.rows, edges, direction, change)
            # Rockafellar's rule: the inner error need only be small beside this round's step in β.
            squared_step = _squared_step(v.beta, responses)
            is_solved = decrement < INNER_ACCURACY * squared_step if squared_step else np.abs(change).max() < negligible
            is_solved &= not predicts
            length = _advance(
                v, responses, change, float(direction[: X.width] @ direction[: X.width]), -decrement, predicts
            )
            z += length * direction
            is_full = abs(length - 1) < FULL_STEP
        budget.count(step)
        return Outcome(step, is_solved, *_accept(v, responses, old_residual))
