"""An optimum as a tableau, from which the optimum without any one row is a few pivots away. It imports Numba.

A basic variable has a residual of 0 and a multiplier that is free to move. Any other has a fixed multiplier and a
residual that is free to move. Leaving a row out changes the right side of the KKT equations, and the optimum is
piecewise linear in that. A piece ends where a basic multiplier meets a bound or another's residual meets 0, and that
variable changes roles (Cauwenberghs and Poggio, "Incremental and decremental support vector machine learning", 2001).
Nothing here is trusted: the certificate judges where it ends.
"""

from __future__ import annotations

import contextlib

import numpy as np
from scipy.linalg import lapack

from svmqp.inputs import Floats, Indices
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate.kernel import KernelIterate
from svmqp.runtime.jit import compiled

# A variable's role. One that is not basic is at a bound or, if the basis already spans its point, between them.
AT_LOWER, BETWEEN, AT_UPPER, BASIC, LEFT_OUT = -1, 0, 1, 2, 3
# Each step solves a system in the variables that have changed roles. Past this many, a warm solve is quicker.
MOST_SWAPS = 160
# Ties can make the path go round in circles.
MOST_STEPS = 4 * MOST_SWAPS
# A residual this much slower than the fastest is only rounding: the basis spans its point, so it must not enter.
PIVOT_TOLERANCE = 1e-7
# A point is spanned by the basis if its squared distance from that span is this share of its squared length.
RANK_TOLERANCE = 1e-11
# A multiplier or a residual may pass its bound by this share of its scale, which is then a tie.
TIE = 1e-11


class Tableau:
    """It covers `width` variables: the basis, and those nearest their margins. The rest are taken to stay put.

    Row j of `matrix` is the change in all that is free to move, for a unit change in what is fixed of variable j.
    """

    def __init__(self, iterate: KernelIterate, width: int) -> None:
        self.iterate = iterate
        dual = iterate.dual
        noise = iterate.noise()
        residual = iterate.gradient() - iterate.offsets(noise)[dual.group_of]
        is_free = dual.is_free(iterate.beta)
        # Each sum needs a basic variable to keep it, even where none is free.
        nearest = np.array([group.start + np.abs(residual[group]).argmin() for group in dual.groups])
        basis = _independent(dual, np.union1d(np.flatnonzero(is_free), nearest))
        distances = np.abs(residual)
        distances[basis] = -1
        self.size = size = len(basis)
        self.variables = chosen = np.argsort(distances)[: max(width, size)]
        self.members = dual.members[chosen]
        self.group_of = dual.group_of[chosen]

        self.K = np.empty((len(chosen), dual.gram.size))
        dual.gram.write_rows(dual.rows[chosen], self.K)
        self.Q = self.K.take(dual.rows[chosen], axis=1)
        self.Q.flat[:: len(chosen) + 1] += dual.ridge[chosen]
        border = np.vstack([self.members[:size], np.zeros((len(dual.totals),) * 2)])
        bordered = np.vstack([self.Q[:size], self.members.T])
        self.inverse = np.linalg.inv(np.hstack([bordered[:, :size], border]))
        self.coupling = bordered[:, size:]
        of_others = self._changes(self.Q[size:], self.members[size:])
        of_basis = np.hstack([self.inverse[:size, :size], -of_others[:, :size].T])
        self.matrix = np.negative(np.vstack([of_basis, of_others]), order="C")

        beta = iterate.beta[chosen]
        lower, upper = dual.lower[chosen], dual.upper[chosen]
        self.roles = AT_UPPER * (beta == upper) + AT_LOWER * (beta == lower)
        self.roles[:size] = BASIC
        self.residual = residual[chosen] * (np.abs(self.roles) == 1)
        beta_slack = TIE * np.minimum(upper - lower, np.abs(beta).max())
        self.box = np.array([lower, upper, beta_slack, TIE * dual.unit + 4 * noise[chosen]])

    def _changes(self, targets: Floats, totals: Floats) -> Floats:
        """The change in the basic multipliers and the other residuals, for these changes in the targets and totals."""
        size = self.size
        solved = np.hstack([targets[:, :size], totals]) @ self.inverse
        return np.hstack([solved[:, :size], targets[:, size:] - solved @ self.coupling])

    def remove(self, rows: Indices, totals: Floats, factor: Floats) -> tuple[Floats, Floats]:
        """For each row, a β that may be optimal without it, and its Kβ.

        Without the row, the sums have these `totals`, and the other bounds are times `factor`. So β / factor is what
        is followed: it keeps the bounds, and has its targets and totals divided instead.
        """
        iterate = self.iterate
        dual = iterate.dual
        chosen = self.variables
        is_own = dual.rows == rows[:, None]
        beta = np.where(is_own, 0, iterate.beta)
        values = np.empty((len(rows), dual.gram.size))
        dual.gram.write_rows(rows, values)
        values = iterate.values - (is_own @ iterate.beta)[:, None] * values

        start = beta.take(chosen, axis=1)
        gradient = iterate.target[chosen] / factor - values[:, dual.rows[chosen]] - dual.ridge[chosen] * start
        roles = np.where(is_own.take(chosen, axis=1), LEFT_OUT, self.roles)
        residual = np.tile(self.residual, (len(rows), 1))
        moved = start.copy()
        # An ill-conditioned basis costs the tableau digits. The second pass is iterative refinement.
        for is_refining in (False, True):
            if is_refining:
                gradient -= (moved - start) @ self.Q
            errors = dual.levelled((gradient - residual).T, chosen).T
            missing = totals / factor - beta @ dual.members
            changes = np.ascontiguousarray(self._changes(errors, missing))
            for k in range(len(rows)):
                has_arrived = False
                with contextlib.suppress(np.linalg.LinAlgError):
                    path = roles[k], moved[k], residual[k], changes[k], missing[k]
                    has_arrived = _follow(self.matrix, self.size, self.box, self.group_of, *path)
                if not has_arrived:
                    roles[k] = LEFT_OUT
                    moved[k] = start[k]
            # Only a free variable fixes b, so one that is as good as on a bound must be exactly there.
            lower, upper, slack, _ = self.box
            for bound in (lower, upper):
                np.copyto(moved, bound, where=(np.abs(moved - bound) <= slack) & (roles != LEFT_OUT))
            beta[:, chosen] = moved
        return factor * beta, factor * (values + (moved - start) @ self.K)


def _independent(dual: StandardDual, variables: Indices) -> Indices:
    """As many of these as can be basic together, by Cholesky's method with pivoting."""
    Q = dual.gram.block(dual.rows[variables], dual.rows[variables]) + np.diag(dual.ridge[variables])
    members = dual.members[variables]
    Q += (np.median(Q.diagonal()) or Q.max() or 1.0) * members @ members.T
    scales = 1 / np.sqrt(np.maximum(Q.diagonal(), np.finfo(float).tiny))
    _, order, rank, _ = lapack.dpstrf(Q * scales * scales[:, None], tol=RANK_TOLERANCE)
    kept: Indices = variables[order[:rank] - 1]
    return kept


@compiled
def _follow(
    tableau: Floats,
    basis_size: int,
    box: Floats,
    group_of: Indices,
    roles: Indices,
    beta: Floats,
    residual: Floats,
    changes: Floats,
    missing: Floats,
) -> bool:
    """Follow one optimum to the end of its path, in `roles`, `beta` and `residual`. Says whether it got there.

    `box` has the lower and upper bounds, and how far a multiplier and a residual may err before they block.
    Over the path the totals grow by `missing`. `changes` is what the path would do if no variable changed roles.
    """
    lower, upper, beta_slack, residual_slack = box[0], box[1], box[2], box[3]
    was_basic = np.arange(len(beta)) < basis_size
    left = 1.0
    for _ in range(MOST_STEPS):
        for group in range(len(missing)):
            is_member = (group_of == group) & (roles != LEFT_OUT)
            if not (is_member & (roles == BASIC)).any():
                # With no basic variable to keep this sum, its offset moves until a residual is 0.
                way = AT_UPPER if missing[group] > 0 else AT_LOWER
                candidates = np.flatnonzero(is_member & (roles != way))
                if not len(candidates):
                    return False
                nearest = candidates[(way * residual[candidates]).argmax()]
                residual -= residual[nearest] * (group_of == group)
                roles[nearest] = BASIC
        is_basic = roles == BASIC
        swapped = np.flatnonzero(is_basic != was_basic)
        if len(swapped) > MOST_SWAPS:
            return False
        # What was free to move of a swapped variable is now fixed, and what was fixed moves so as to keep it so.
        lines = tableau[swapped]
        inputs = np.linalg.solve(lines[:, swapped].T, -changes[swapped])
        rates = changes + inputs @ lines
        for k, variable in enumerate(swapped):
            rates[variable] = inputs[k]

        least_rate = PIVOT_TOLERANCE * np.abs(rates * ~is_basic).max()
        length = left
        blocker = -1
        for j, rate in enumerate(rates):
            if is_basic[j]:
                room = (upper[j] if rate > 0 else lower[j]) - beta[j]
                slack = beta_slack[j]
            elif roles[j] != LEFT_OUT and roles[j] * rate <= 0 and abs(rate) > least_rate:
                room = -residual[j]
                slack = residual_slack[j]
            else:
                continue
            if room / rate < min(length, left - slack / abs(rate)):
                length = max(room / rate, 0.0)
                blocker = j
        beta += length * rates * is_basic
        residual += length * rates * ~is_basic
        if blocker < 0:
            return True
        left -= length
        roles[blocker] = np.sign(rates[blocker]) if is_basic[blocker] else BASIC
    return False
