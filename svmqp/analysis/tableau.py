"""An optimum as a tableau, from which the optimum without any one row is a few pivots away. It imports Numba.

A basic variable has a residual of 0 and a multiplier that is free to move. Any other has a fixed multiplier and a
residual that is free to move. Leaving a row out changes the right side of the KKT equations, and the optimum is
piecewise linear in that. A piece ends where a basic multiplier meets a bound or another's residual meets 0, and that
variable changes roles (Cauwenberghs and Poggio, "Incremental and decremental support vector machine learning", 2001).
Nothing here is trusted: the certificate judges where it ends.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.linalg import lapack

from svmqp.inputs import Floats, Indices
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate.kernel import KernelIterate
from svmqp.runtime.jit import compiled, inlined

# A variable's role. One that is not basic is at a bound or, if the basis already spans its point, between them.
AT_LOWER = -1
BETWEEN = 0
AT_UPPER = 1
BASIC = 2
LEFT_OUT = 3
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
        residual = iterate.gradient() - dual.offset_at(iterate.offsets(noise))
        is_free = dual.is_free(iterate.beta)
        # Each sum needs a basic variable to keep it, even where none is free.
        nearest = np.array([group.start + np.abs(residual[group]).argmin() for group in dual.offset_groups])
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
                path = roles[k], moved[k], residual[k], changes[k], missing[k]
                if not _follow(self.matrix, self.size, self.box, self.group_of, *path):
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


# What follows is in plain loops, since Numba takes seconds to compile array expressions and np.linalg.solve.


@inlined
def _add_multiple(total: Floats, factor: float, vector: Floats) -> None:
    for j in range(len(total)):
        total[j] += factor * vector[j]


@inlined
def _eliminate(system: Floats) -> bool:
    """Gauss–Jordan with partial pivoting. The last column is the right side, and becomes the solution, if any."""
    size = len(system)
    for k in range(size):
        best = k
        for i in range(k, size):
            if abs(system[i, k]) > abs(system[best, k]):
                best = i
        pivot = system[best, k]
        if not abs(pivot) > 0:
            return False
        for j in range(k, size + 1):
            system[best, j], system[k, j] = system[k, j], system[best, j] / pivot
        for i in range(size):
            if i != k:
                _add_multiple(system[i, k:], -system[i, k], system[k, k:])
    return True


@inlined
def _keep_sum(group: int, way: int, group_of: Indices, roles: Indices, residual: Floats) -> bool:
    """A sum that moves this `way` needs a basic variable. While it has none, its offset moves until a residual is 0."""
    nearest = -1
    for j, role in enumerate(roles):
        if group_of[j] == group and role != LEFT_OUT and role != way:
            if role == BASIC:
                return True
            if nearest < 0 or way * residual[j] > way * residual[nearest]:
                nearest = j
    if nearest < 0:
        return False
    shift = residual[nearest]
    for j in range(len(roles)):
        residual[j] -= shift * (group_of[j] == group)
    roles[nearest] = BASIC
    return True


@partial(compiled, allocates=True)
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
    left = 1.0
    for _ in range(MOST_STEPS):
        for group, change in enumerate(missing):
            if not _keep_sum(group, AT_UPPER if change > 0 else AT_LOWER, group_of, roles, residual):
                return False
        swapped = [j for j, role in enumerate(roles) if (role == BASIC) != (j < basis_size)]
        count = len(swapped)
        # What was free to move of a swapped variable is now fixed, and what was fixed moves so as to keep it so.
        system = np.empty((count, count + 1))
        for i, fixed in enumerate(swapped):
            system[i, count] = -changes[fixed]
            for k, moving in enumerate(swapped):
                system[i, k] = tableau[moving, fixed]
        if count > MOST_SWAPS or not _eliminate(system):
            return False
        rates = changes.copy()
        for k, moving in enumerate(swapped):
            _add_multiple(rates, system[k, count], tableau[moving])
        for k, moving in enumerate(swapped):
            rates[moving] = system[k, count]

        least_rate = 0.0
        for j, rate in enumerate(rates):
            least_rate = max(least_rate, PIVOT_TOLERANCE * abs(rate) * (roles[j] != BASIC))
        length = left
        blocker = -1
        for j, rate in enumerate(rates):
            if roles[j] == BASIC:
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
        for j, rate in enumerate(rates):
            if roles[j] == BASIC:
                beta[j] += length * rate
            else:
                residual[j] += length * rate
        if blocker < 0:
            return True
        left -= length
        roles[blocker] = np.sign(rates[blocker]) if roles[blocker] == BASIC else BASIC
    return False
