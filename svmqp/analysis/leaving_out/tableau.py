"""The optimum as a tableau, from which the optimum without any one row is a few pivots away.

At the optimum, a basic variable's residual and any other's β are inputs, and the other of each pair is an output.
Row j of the tableau is the change in every output for a unit change in input j.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from svmqp.analysis.leaving_out.pivoting import AT_LOWER, AT_UPPER, BASIC, LEFT_OUT, correct_all, follow_all
from svmqp.analysis.leaving_out.removals import Removals
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.conditions import Claim
from svmqp.qp.iterate import Iterate
from svmqp.qp.polish import NEGLIGIBLE
from svmqp.qp.stationarity import RANK_TOLERANCE


@dataclass(frozen=True, eq=False)
class Candidates:
    """For each removal, a β that may be optimal, with its Kβ. `change` bounds how far any row's coefficient moved."""

    beta: Floats
    values: Floats
    change: Floats
    arrived: Mask


class Basis:
    """Independent variables whose residuals are 0, at least one for each sum, and their inverted KKT matrix."""

    def __init__(self, iterate: Iterate, claim: Claim) -> None:
        dual = iterate.dual
        free = np.flatnonzero(dual.is_free(iterate.beta))
        self.residual = claim.residual.copy()
        for group in dual.groups[: len(dual.totals)]:
            if not dual.is_free(iterate.beta)[group].any():
                # The offset has an interval. At one end of it, a variable on a bound has no residual.
                nearest = group.start + int(np.abs(self.residual[group]).argmin())
                self.residual[group] -= self.residual[nearest]
                free = np.append(free, nearest)
        Q, E = dual.gram.block(dual.rows[free], dual.rows[free]), dual.members[free]
        Q.flat[:: len(Q) + 1] += dual.ridge[free]
        weight = float(np.median(Q.diagonal())) if Q.any() else 1.0
        kept = _independent(Q + (weight or Q.max()) * E @ E.T)
        self.variables, E = free[kept], E[kept]
        system = np.block([[Q[np.ix_(kept, kept)], E], [E.T, np.zeros((len(dual.totals),) * 2)]])
        self.inverse: Floats = np.linalg.inv(system)


def _independent(Q: Floats) -> Indices:
    """Rows of a semidefinite matrix that span it."""
    lengths = np.sqrt(np.maximum(Q.diagonal(), 0))
    scales = np.divide(1, lengths, out=np.zeros(len(Q)), where=lengths > 0)
    _, order, rank, _ = lapack.dpstrf((Q * scales * scales[:, None]).T, tol=RANK_TOLERANCE, lower=1, overwrite_a=1)
    return np.sort(order[:rank] - 1).astype(np.intp)


class Tableau:
    """It covers `width` variables: the basis, and those nearest their margins. The rest are taken to stay put."""

    def __init__(self, iterate: Iterate, claim: Claim, basis: Basis, width: int) -> None:
        dual, size = iterate.dual, len(basis.variables)
        distances = np.abs(basis.residual)
        distances[basis.variables] = np.inf
        self.variables = chosen = np.concatenate([basis.variables, np.argsort(distances)[: width - size]])
        self.iterate, self.basis, self.size = iterate, basis, size
        self.K = np.empty((len(chosen), dual.gram.size))
        dual.gram.write_rows(dual.rows[chosen], self.K)

        Q = self.K[size:].take(dual.rows[chosen], axis=1)
        Q[:, size:].flat[:: len(Q) + 1] += dual.ridge[chosen[size:]]
        self._coupling = np.hstack([Q[:, :size], dual.members[chosen[size:]]]).T.copy()
        self.matrix = np.empty((len(chosen), len(chosen)))
        self.matrix[size:] = self._outputs(Q, -dual.members[chosen[size:]])
        self.matrix[:size, :size], self.matrix[:size, size:] = (
            -basis.inverse[:size, :size],
            -self.matrix[size:, :size].T,
        )

        beta, lower, upper = iterate.beta[chosen], dual.lower[chosen], dual.upper[chosen]
        self.roles = (AT_UPPER * (beta == upper) + AT_LOWER * (beta == lower)).astype(np.int8)
        self.roles[:size] = BASIC
        # Rounding in β scales with the multipliers around it, however little a change in it would move f.
        slack = np.maximum(NEGLIGIBLE * claim.beta_scale[chosen], 64 * ROUNDING * np.abs(beta))
        self.box = np.array([lower, upper, slack, NEGLIGIBLE * claim.f_scale[chosen]])

    def _outputs(self, pushes: Floats, sums: Floats) -> Floats:
        """The outputs' changes if (K + ridge)β rises by `pushes`, and the basis must add `sums` to the groups."""
        response = np.hstack([-pushes[:, : self.size], sums]) @ self.basis.inverse
        return np.hstack([response[:, : self.size], -pushes[:, self.size :] - response @ self._coupling])

    def remove(self, removals: Removals) -> Candidates:
        iterate, dual, chosen, size = self.iterate, self.iterate.dual, self.variables, self.size
        count, growth, rows = len(removals), removals.growth[:, None], dual.rows[chosen]
        is_own = dual.rows == removals.rows[:, None]
        own_K = np.empty((count, dual.gram.size))
        dual.gram.write_rows(removals.rows, own_K)

        # Every β grows with its bounds, but for the row's own, which fall to 0. The basis then makes up for it.
        grown = (1 + growth) * iterate.beta
        lost = np.where(is_own, grown, 0)
        rates = (grown - lost - iterate.beta).take(chosen, axis=1)
        lost[:, chosen[:size]] = 0
        outside = iterate.beta.copy()
        outside[chosen[:size]] = 0
        pushes = -lost.sum(axis=1, keepdims=True) * own_K[:, rows]
        if growth.any():
            basic = iterate.beta[chosen[:size]] @ self.K[:size]
            pushes += growth * ((iterate.values - basic)[rows] + (dual.ridge * outside)[chosen])
        sums = removals.totals - np.array(dual.totals, float) - (growth * outside - lost) @ dual.members
        drive = self._outputs(pushes, sums)
        sums += rates[:, size:] @ dual.members[chosen[size:]]

        roles = np.where(is_own.take(chosen, axis=1), np.int8(LEFT_OUT), self.roles)
        moved, residual = (np.tile(part[chosen], (count, 1)) for part in (iterate.beta, self.basis.residual))
        paths = roles, moved, residual, rates, np.ascontiguousarray(drive), np.ascontiguousarray(sums), removals.growth
        follow_all(self.matrix, size, self.box, dual.group_of[chosen], *paths, arrived := np.zeros(count, bool))
        moved[~arrived], beta = iterate.beta[chosen], np.where(is_own, 0, grown)

        def placed() -> Candidates:
            beta[:, chosen] = self._on_bounds(moved, roles, growth)
            self._balance(beta, roles, removals)
            return self._candidates(beta, grown, is_own, own_K, removals, arrived)

        errors = self._errors(found := placed(), (roles == BASIC) & arrived[:, None])
        if (np.abs(errors) <= self.box[3]).all():
            return found
        # An ill-conditioned basis costs the tableau digits, and one step of iterative refinement restores them.
        moved[:] = beta[:, chosen]
        correct_all(self.matrix, size, roles, moved, np.ascontiguousarray(self._outputs(-errors, 0 * sums)))
        return placed()

    def _errors(self, found: Candidates, is_basic: Mask) -> Floats:
        """The basic variables' residuals, which should be 0."""
        dual, chosen = self.iterate.dual, self.variables
        gradient = self.iterate.target[chosen] - found.values[:, dual.rows[chosen]]
        gradient -= dual.ridge[chosen] * found.beta[:, chosen]
        members = dual.members[chosen]
        offsets = (is_basic * gradient) @ members / np.maximum(is_basic @ members, 1)
        return is_basic * (gradient - offsets @ members.T)  # type: ignore[no-any-return]

    def _on_bounds(self, beta: Floats, roles: Floats, growth: Floats) -> Floats:
        """β with whatever is on a bound, or as good as on it, exactly there: only a free variable fixes b."""
        lower, upper, slack = (1 + growth) * self.box[0], (1 + growth) * self.box[1], self.box[2]
        beta = np.where((roles == AT_LOWER) | (beta <= lower + slack), lower, beta)
        return np.where(roles == LEFT_OUT, 0, np.where((roles == AT_UPPER) | (beta >= upper - slack), upper, beta))

    def _balance(self, beta: Floats, roles: Floats, removals: Removals) -> None:
        """Put each sum's rounding on its variable with the most room, if that has enough."""
        dual, chosen, factor = self.iterate.dual, self.variables, 1 + removals.growth[:, None]
        part = beta[:, chosen]
        room = np.minimum(part - factor * self.box[0], factor * self.box[1] - part) * (roles != LEFT_OUT)
        for k, group in enumerate(dual.groups[: len(dual.totals)]):
            missing, rooms = removals.totals[:, k] - beta[:, group].sum(axis=1), room * dual.members[chosen, k]
            beta[np.arange(len(beta)), chosen[rooms.argmax(axis=1)]] += missing * (rooms.max(axis=1) > np.abs(missing))

    def _candidates(
        self, beta: Floats, grown: Floats, is_own: Mask, own_K: Floats, removals: Removals, arrived: Mask
    ) -> Candidates:
        """Kβ from the kernel's values and the final β, with nothing carried over from the pivots."""
        dual, chosen = self.iterate.dual, self.variables
        steps = np.where(is_own[:, chosen], 0, beta[:, chosen] - grown[:, chosen])
        own = np.where(is_own, grown, 0).sum(axis=1)
        values = (1 + removals.growth[:, None]) * self.iterate.values - own[:, None] * own_K
        others = self.size + np.flatnonzero(steps[:, self.size :].any(axis=0))
        values += steps[:, : self.size] @ self.K[: self.size] + steps[:, others] @ self.K[others]
        change = np.bincount(dual.rows[chosen], np.abs(steps).max(axis=0), dual.gram.size)
        return Candidates(beta, values, change.astype(float), arrived)
