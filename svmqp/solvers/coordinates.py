"""Coordinate descent on the dual, for data too wide for the Newton matrix.

Such rows are nearly orthogonal but for what they share: the sum constraints, and common features such as frequent
words. Both enter as augmented Lagrangian terms of small weight, whose multipliers are updated after each pass:

    b = centre + weight · (Σβ − total),      wₖ = shareₖ · Σβxₖ + (1 − shareₖ) · centreₖ.

So a step in β moves only a share of each common feature's w, and can be as long as the row's rare features allow.
"""

from __future__ import annotations

import numpy as np

from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import sample
from svmqp.inputs import Array, Floats, Indices, Matrix
from svmqp.qp.dual import StandardDual
from svmqp.qp.scales import TINY, typical
from svmqp.runtime import Budget
from svmqp.runtime.jit import compiled, compiled_sums, inlined
from svmqp.solvers.row_loops import Rows, add_rows, multiply, prefetch, prefetch_row

# A feature's share is less than 1 if its squares would sum to more than `reach`, were all rows of length 1.
# The reach begins at the first of these, and changes by the second.
FIRST_REACH, REACH_FACTOR = 10.0, 3.0
# It changes if the multipliers' steps are not within these multiples of those in β, over this many passes.
LEAST_LAG, MOST_LAG, FIRST_PERIOD = 0.05, 0.7, 5
# While the steps shrink by this factor a pass, it stays as it is.
FAST = 0.65
# The weight of a sum constraint, relative to the typical Kᵢᵢ, is as a feature's with this many times the reach.
SUM_REACH = 50.0
# Passes without halving the violation, after which Newton steps take over.
PATIENCE = 300
# Rows are fetched from memory this many visits ahead.
AHEAD = 4
# The columns of the table that a pass reads.
TARGET, LOWER, UPPER, RIDGE, DIAGONAL, GROUP, ROW, BETA = range(8)


@compiled
def _shuffle(order: Indices, draws: Floats) -> None:
    for k in range(len(order)):
        other = int(draws[k] * (k + 1))
        order[k], order[other] = order[other], order[k]


def _next_pieces(dual: StandardDual) -> Indices:
    """For each variable, the next one of its row and group, in a cycle. It is empty where `_trade` has no use."""
    if not (dual.shares_rows and dual.has_ridge):
        return np.zeros(0, np.intp)
    keys = dual.rows + dual.gram.size * dual.group_of
    result = np.empty(dual.size, np.intp)
    order = keys.argsort(kind="stable")
    following = np.roll(order, -1)
    result[order] = np.where(keys[following] == keys[order], following, order[keys[order].searchsorted(keys[order])])
    return result


@inlined
def _trade(one: Floats, other: Floats) -> None:
    """The best exchange between two pieces of a row. It leaves w alone, so single steps take K / ridge passes."""
    curvature = one[RIDGE] + other[RIDGE]
    if curvature > 0:
        slope = (one[TARGET] - other[TARGET]) - (one[RIDGE] * one[BETA] - other[RIDGE] * other[BETA])
        least = max(one[LOWER] - one[BETA], other[BETA] - other[UPPER])
        most = min(one[UPPER] - one[BETA], other[BETA] - other[LOWER])
        step = min(max(slope / curvature, least), most)
        one[BETA] = min(max(one[BETA] + step, one[LOWER]), one[UPPER])
        other[BETA] = min(max(other[BETA] - step, other[LOWER]), other[UPPER])


@compiled_sums
def _one_pass(
    X: Rows,
    table: Floats,
    next_pieces: Indices,
    order: Indices,
    shares: Array,
    weight: float,
    band: float,
    w: Floats,
    sums: Floats,
    b: Floats,
) -> tuple[int, float, float]:
    """Visit the variables in `order`, and move to its front those that no residual beyond `band` holds on a bound.

    Returns their number, the largest violation, and the sum of the squared steps in the metric of the diagonal.
    """
    kept, violation, gain, last = 0, 0.0, 0.0, len(order) - 1
    for k, j in enumerate(order):
        prefetch(table[order[min(k + 2 * AHEAD, last)]], 0)
        prefetch_row(X, int(table[order[min(k + AHEAD, last)], ROW]))
        target, lower, upper, ridge, diagonal, place, index, beta = table[j]
        group, row = int(place), int(index)
        residual = target - ridge * beta - b[group] - weight * sums[group]
        first, end = np.uintp(X.starts[row]), np.uintp(X.starts[row + 1])
        if len(X.columns):
            for p in range(first, end):
                residual -= X.values[p] * w[np.uintp(X.columns[p])]
        else:
            for column in range(end - first):
                residual -= X.values[first + column] * w[column]
        new = min(max(beta + residual / (diagonal + ridge + weight + TINY), lower), upper)
        step = new - beta
        if step != 0:
            table[j, BETA], violation = new, max(violation, abs(residual))
            sums[group] += step
            gain += step * step * (diagonal + ridge)
            if len(X.columns):
                for p in range(first, end):
                    used = np.uintp(X.columns[p])
                    w[used] += step * X.values[p] * shares[used]
            else:
                for column in range(end - first):
                    w[column] += step * X.values[first + column] * shares[column]
            # A piece that has just reached its bound stays there, or two alike would only halve for ever.
            if len(next_pieces) and next_pieces[j] != j and lower < new < upper:
                _trade(table[j], table[next_pieces[j]])
        if step != 0 or abs(residual) <= band or lower < new < upper:
            order[kept] = j
            kept += 1
    return kept, violation, gain


@compiled
def _column_masses(X: Rows, lengths: Floats) -> Floats:
    """Each feature's sum of squares, with the rows scaled by these squared lengths."""
    masses = np.zeros(X.width)
    for row, length in enumerate(lengths):
        first, scale = np.uintp(X.starts[row]), 1 / (length + TINY)
        for p in range(first, np.uintp(X.starts[row + 1])):
            masses[np.uintp(X.columns[p]) if len(X.columns) else p - first] += X.values[p] ** 2 * scale
    return masses


@compiled
def _shared_lengths(X: Rows, shares: Array) -> Floats:
    """Σ share·x² for each row."""
    lengths = np.empty(len(X.starts) - 1)
    for row in range(len(lengths)):
        first, total = np.uintp(X.starts[row]), 0.0
        for p in range(first, np.uintp(X.starts[row + 1])):
            total += X.values[p] ** 2 * shares[np.uintp(X.columns[p]) if len(X.columns) else p - first]
        lengths[row] = total
    return lengths


class Descent:
    """w is `base` + `change`, and the table's targets are measured from the base.

    `centre` is measured from it too, and is kept for the `common` features alone.
    """

    def __init__(self, dual: StandardDual, features: Matrix, lengths: Floats, target: Floats, beta: Floats) -> None:
        self.dual, self.X, self.lengths, self.target = dual, Rows.of(features), lengths, target
        self.usual_length = float(typical(sample(lengths))[0]) or 1.0
        self.table = np.column_stack([target, dual.lower, dual.upper, dual.ridge, beta, dual.group_of, dual.rows, beta])
        self.beta, self.masses = self.table[:, BETA], _column_masses(self.X, lengths)
        self.base, self.change, self.b = self._sum_of_rows(), np.zeros(self.X.width), np.zeros(len(dual.groups))
        self._set_reach(FIRST_REACH)

    @property
    def w(self) -> Floats:
        return self.base + self.change

    def _sum_of_rows(self) -> Floats:
        total = np.zeros(self.X.width)
        add_rows(self.X, *self.dual.terms(self.beta.copy()), total)
        return total

    def _set_reach(self, reach: float) -> None:
        dual, self.reach, self.common = self.dual, reach, (self.masses > reach).nonzero()[0]
        self.shares = np.ones(self.X.width, np.float32)
        self.shares[self.common] = reach / self.masses[self.common]
        self.kept_shares = 1 - self.shares[self.common].astype(float)
        lengths = _shared_lengths(self.X, self.shares) if len(self.common) else self.lengths
        self.table[:, DIAGONAL] = lengths[dual.rows]
        weight = SUM_REACH * reach / dual.size * (float(typical(sample(lengths))[0]) or 1.0)
        self.weight, self.centre = weight * bool(dual.totals), self.change[self.common]
        self._rebase()

    def _rebase(self) -> None:
        """Compute w from β, and go on from there. Small shares magnify the rounding that steps leave in a large w."""
        dual, centre, values = self.dual, self.base[self.common] + self.centre, np.zeros(self.dual.size)
        self.base, self.change = self._sum_of_rows(), np.zeros(self.X.width)
        excess = self.base[self.common] - centre
        self.base[self.common], self.change[self.common] = centre, (1 - self.kept_shares) * excess
        self.centre = np.zeros(len(self.common))
        if self.base.any():
            multiply(self.X, dual.rows, dual.edges, self.base, values)
        self.table[:, TARGET] = self.target - values
        self.sums = np.array([self.beta[g].sum() for g in dual.groups]) - dual.totals if dual.totals else np.zeros(1)

    def _update_multipliers(self) -> tuple[float, float]:
        """Returns about how far f would move if w were Σβx and the sums held, and the squared length of the step."""
        move = self.change[self.common] - self.centre
        self.centre += move
        self.change[self.common] += self.kept_shares * move
        self.b += self.weight * self.sums
        error = move * self.kept_shares / (1 - self.kept_shares)
        in_f = float(np.abs(error) @ np.sqrt(self.masses[self.common] * self.usual_length / len(self.lengths)))
        missing = float(np.abs(self.sums).max()) * bool(self.weight)
        in_f = max(in_f, missing * self.usual_length)
        return in_f, float(error @ move + self.weight * self.sums @ self.sums)

    def run(self, tolerance: float, budget: Budget, most_visits: float) -> bool:
        """Says whether it reached the relative tolerance.

        It gives up once it has made `most_visits` to variables without halving the violation.
        """
        dual, rng, lags, period = self.dual, np.random.default_rng(0), [], FIRST_PERIOD
        order, violation, least, woken, waited = np.arange(dual.size), np.inf, np.inf, np.inf, 0
        earlier_step, visits, next_pieces = 0.0, 0, _next_pieces(dual)
        while waited < PATIENCE and visits < most_visits and not budget.is_spent:
            _shuffle(order, rng.random(len(order)))
            is_whole = len(order) == dual.size
            state = self.change, self.sums, self.b
            kept, violation, gain = _one_pass(
                self.X, self.table, next_pieces, order, self.shares, self.weight, violation, *state
            )
            drift, lag = self._update_multipliers()
            earlier_step = earlier_step or gain + lag
            unit = dual.unit or float(self.w @ self.w / np.abs(self.beta).sum())
            budget.report("coordinate descent", violation / unit)
            budget.count(1)
            order = order[:kept]
            is_done = violation <= tolerance * unit / 2 and drift <= max(tolerance * unit, self._rounding())
            if is_done and is_whole:
                return True
            if is_done or tolerance * unit < violation <= woken / 1000:
                # Now and then every variable is woken, in case one was set aside too early.
                order, woken = np.arange(dual.size), violation
                if not is_done and len(self.common):
                    self._rebase()
            lags.append(lag / (gain + TINY))
            if len(lags) == period:
                if gain + lag > earlier_step * FAST ** (2 * period):
                    period += self._balance(sorted(lags)[period // 2])
                lags, earlier_step = [], gain + lag
            has_gained = violation < least / 2 or (is_whole and violation > 10 * least)
            least, waited, visits = (violation, 0, 0) if has_gained else (least, waited + 1, visits + len(order))
        return False

    def _rounding(self) -> float:
        return ROUNDING * self.usual_length * float(np.abs(self.beta).sum()) / 4

    def _balance(self, lag: float) -> bool:
        """Shift the work to β or to the multipliers, whichever waits for the other. Says whether it did."""
        if is_uneven := not LEAST_LAG <= lag <= MOST_LAG:
            self._set_reach(self.reach * REACH_FACTOR if lag > MOST_LAG else self.reach / REACH_FACTOR)
        return is_uneven
