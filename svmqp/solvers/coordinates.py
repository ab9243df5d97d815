"""Coordinate descent on the dual, for data too wide for the Newton matrix.

Such rows are nearly orthogonal but for what they share: the sum constraints, and common features such as frequent
words. Both enter as augmented Lagrangian terms of small weight, whose multipliers are updated after each pass:

    b = centre + weight · (Σβ − total),      wₖ = shareₖ · Σβxₖ + (1 − shareₖ) · centreₖ.

So a step in β moves only a share of each common feature's w, and can be as long as the row's rare features allow.
The passes, in random order and with shrinking, follow Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), "A dual
coordinate descent method for large-scale linear SVM".
"""

from __future__ import annotations

import numpy as np

from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import sample, squared
from svmqp.inputs import Array, Floats, Indices, Matrix
from svmqp.qp.dual import StandardDual
from svmqp.qp.polish import NEGLIGIBLE
from svmqp.qp.scales import TINY, typical
from svmqp.runtime import Budget
from svmqp.runtime.jit import compiled_sums, inlined
from svmqp.solvers.row_loops import Rows, add_rows, multiply

# A feature's mass is the sum of its squares, were all rows of length 1. Its share is less than 1 if that exceeds a cap,
# which begins at this, and changes by this factor...
FIRST_CAP = 10.0
CAP_FACTOR = 3.0
# ...if the multipliers' steps are not within these multiples of those in β, over this many passes.
LEAST_LAG, MOST_LAG = 0.05, 0.7
FIRST_PERIOD = 5
# While the steps shrink by this factor a pass, it stays as it is.
FAST = 0.65
# The weight of a sum constraint, relative to the typical Kᵢᵢ, is as a feature's with this many times the cap.
SUM_CAP = 50.0
# Above this relative violation the active set is still unknown. Below it, Newton's steps need few factorisations.
FAR = 0.5
# Passes without halving the violation, after which Newton steps take over.
PATIENCE = 300
# The columns of the table that a pass reads.
TARGET, LOWER, UPPER, RIDGE, DIAGONAL, GROUP, ROW, BETA = range(8)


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
    weights: Floats,
    band: float,
    w: Floats,
    sums: Floats,
    b: Floats,
) -> tuple[int, float, float]:
    """Visit the variables in `order`, and move to its front those that no residual beyond `band` holds on a bound.

    Returns their number, the largest violation, and the sum of the squared steps in the metric of the diagonal.
    """
    kept = 0
    violation = gain = 0.0
    for j in order:
        target, lower, upper, ridge, diagonal, place, index, beta = table[j]
        group, row = int(place), int(index)
        weight = weights[group]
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
            table[j, BETA] = new
            violation = max(violation, abs(residual))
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


class Descent:
    """w is `base` + `change`, and the table's targets are measured from the base.

    `centre` is measured from it too, and is kept for the `common` features alone.
    """

    def __init__(self, dual: StandardDual, features: Matrix, target: Floats, beta: Floats) -> None:
        self.dual = dual
        self.features = features
        self.X = Rows.of(features)
        self.target = target
        self.usual_length = float(typical(sample(dual.gram.diagonal))[0]) or 1.0
        self.table = np.column_stack([target, dual.lower, dual.upper, dual.ridge, beta, dual.group_of, dual.rows, beta])
        self.beta = self.table[:, BETA]
        self.masses = 1 / (dual.gram.diagonal + TINY) @ squared(features)
        self.base = self._sum_of_rows()
        self.change = np.zeros(self.X.width)
        self.b = np.zeros(len(dual.groups))
        self.is_far = True
        self._set_cap(FIRST_CAP)

    @property
    def w(self) -> Floats:
        return self.base + self.change

    def _sum_of_rows(self) -> Floats:
        total = np.zeros(self.X.width)
        add_rows(self.X, *self.dual.terms(self.beta.copy()), total)
        return total

    def _set_cap(self, cap: float) -> None:
        dual = self.dual
        self.cap = cap
        self.common = (self.masses > cap).nonzero()[0]
        self.shares = np.ones(self.X.width, np.float32)
        self.shares[self.common] = cap / self.masses[self.common]
        self.kept_shares = 1 - self.shares[self.common].astype(float)
        lengths = squared(self.features) @ self.shares if len(self.common) else dual.gram.diagonal
        self.table[:, DIAGONAL] = lengths[dual.rows]
        weight = SUM_CAP * cap / dual.size * (float(typical(sample(lengths))[0]) or 1.0)
        self.weights = weight * (np.arange(len(dual.groups)) < len(dual.totals))
        self.centre = self.change[self.common]
        self._rebase()

    def _rebase(self) -> None:
        """Compute w from β, and go on from there. Small shares magnify the rounding that steps leave in a large w."""
        dual = self.dual
        centre = self.base[self.common] + self.centre
        self.base = self._sum_of_rows()
        self.change = np.zeros(self.X.width)
        self.change[self.common] = (1 - self.kept_shares) * (self.base[self.common] - centre)
        self.base[self.common] = centre
        self.centre = np.zeros(len(self.common))
        values = np.zeros(dual.size)
        if self.base.any():
            multiply(self.X, dual.rows, dual.edges, self.base, values)
        self.table[:, TARGET] = self.target - values
        self.sums = np.append(dual.sums(self.beta) - dual.totals, 0)[: len(dual.groups)]

    def _update_multipliers(self) -> tuple[float, float]:
        """Returns about how far f would move if w were Σβx and the sums held, and the squared length of the step."""
        move = self.change[self.common] - self.centre
        self.centre += move
        self.change[self.common] += self.kept_shares * move
        self.b += self.weights * self.sums
        error = move * self.kept_shares / (1 - self.kept_shares)
        in_f = float(np.abs(error) @ np.sqrt(self.masses[self.common] * self.usual_length / self.dual.gram.size))
        missing = float(np.abs(self.sums * (self.weights > 0)).max())
        in_f = max(in_f, missing * self.usual_length)
        return in_f, float(error @ move + self.weights * self.sums @ self.sums)

    def run(self, budget: Budget, most_visits: float) -> bool:
        """Says whether the violation became negligible.

        While it `is_far`, it gives up once it has made `most_visits` to variables without halving the violation.
        """
        dual = self.dual
        rng = np.random.default_rng(0)
        next_pieces = _next_pieces(dual)
        order = np.arange(dual.size)
        lags = []
        period = FIRST_PERIOD
        violation = least = woken = np.inf
        waited = visits = 0
        earlier_step = 0.0
        while waited < PATIENCE and not (self.is_far and visits > most_visits) and not budget.is_spent:
            rng.shuffle(order)
            is_whole = len(order) == dual.size
            kept, violation, gain = _one_pass(
                self.X,
                self.table,
                next_pieces,
                order,
                self.shares,
                self.weights,
                violation,
                self.change,
                self.sums,
                self.b,
            )
            order = order[:kept]
            drift, lag = self._update_multipliers()
            unit = dual.unit or float(self.w @ self.w / np.abs(self.beta).sum())
            budget.report("coordinate descent", violation / unit)
            budget.count(1)
            self.is_far &= violation > FAR * unit
            is_done = violation <= NEGLIGIBLE * unit / 2 and drift <= max(
                NEGLIGIBLE * unit, ROUNDING * self.usual_length * np.abs(self.beta).sum() / 4
            )
            if is_done and is_whole:
                return True
            if is_done or NEGLIGIBLE * unit < violation <= woken / 1000:
                # Now and then every variable is woken, in case one was set aside too early.
                order = np.arange(dual.size)
                woken = violation
                if not is_done and len(self.common):
                    self._rebase()
            earlier_step = earlier_step or gain + lag
            lags.append(lag / (gain + TINY))
            if len(lags) == period:
                usual_lag = sorted(lags)[period // 2]
                if gain + lag > earlier_step * FAST ** (2 * period) and not LEAST_LAG <= usual_lag <= MOST_LAG:
                    # Shift the work to β or to the multipliers, whichever waits for the other.
                    self._set_cap(self.cap * CAP_FACTOR if usual_lag > MOST_LAG else self.cap / CAP_FACTOR)
                    period += 1
                lags = []
                earlier_step = gain + lag
            waited += 1
            visits += len(order)
            if violation < least / 2 or (is_whole and violation > 10 * least):
                least = violation
                waited = visits = 0
        return False
