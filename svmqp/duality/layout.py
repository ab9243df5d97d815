"""From a dual's numbers to the variables of the standard dual, and back.

In the dual, w = Σ zⱼ·pointⱼ. Where a point is a multiple of a training row, zⱼ becomes a β of that row, and any other
point is added to the rows. Equations become sums over groups.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svmqp.duality.affine import diagonal, lines_of
from svmqp.duality.pieces import Pieces
from svmqp.duality.separating import SAME, Separated
from svmqp.gram.rows import first_copies, row_keys, squared_norms, typical_squared_norm
from svmqp.inputs import Floats, Indices, Mask, Matrix


class Layout:
    """The dual's variable vⱼ adds `factors[j]`·vⱼ to the β of point `point_of[j]`, which is in the sum `group_of[j]`.

    `points` are the added ones: in the coordinates of `features` or, without those, as combinations of the rows.
    `places` and `table` describe the standard dual's variables, as `StandardForm` holds them.
    """

    def __init__(self, dual: Separated, features: Matrix | None) -> None:
        self.dual = dual
        self.is_explicit = features is not None
        self.features = features
        if dual.bias and features is not None:
            stack = sparse.hstack if sparse.issparse(features) else np.hstack
            self.features = stack([features, np.full((features.shape[0], 1), dual.bias**0.5)])
            dual.rest.resize(len(dual.gain), self.features.shape[1])
        rows = dual.rows
        is_row = (np.diff(rows.indptr) == 1) & (np.diff(dual.rest.indptr) == 0)
        self.factors = np.where(is_row, rows.sum(axis=1), 0)
        self.point_of = np.where(is_row, np.append(rows.indices, 0)[rows.indptr[:-1]], -1)
        self._row_of = self.point_of.copy()
        is_zero = (dual.lower == 0) & (dual.upper == 0)
        self._form_groups(~is_zero)
        shifts = self._take_up_linear_terms(~is_zero)
        self._add_points(np.flatnonzero((self.point_of < 0) & ~is_zero))
        is_shared = self._form_pieces()
        pieces = self._pieces

        # A variable that moves neither w nor a sum has its best value whatever the others are.
        is_alone = ((self.factors == 0) | is_zero) & ~is_shared
        self._settled = np.where(is_alone, np.clip(np.nan_to_num(dual.gain / dual.ridge), dual.lower, dual.upper), 0)

        self._plain = plain = np.flatnonzero(~is_alone & ~is_shared)
        self._shifts = shifts = shifts[plain]
        factors = self.factors[plain]
        ends = np.sort([factors * dual.lower[plain], factors * dual.upper[plain]], axis=0) + shifts
        ridge = dual.ridge[plain] / factors**2
        target = dual.gain[plain] / factors + ridge * shifts
        table = np.hstack([[*ends, target, ridge], [pieces.lower, pieces.upper, pieces.target, 0 * pieces.target]])
        of_settled = self._settled * (dual.gain - dual.ridge * self._settled / 2)
        of_shifts = shifts * (ridge * shifts / 2 - target)
        self.constant = _total(dual.reading.constant, of_settled, of_shifts, pieces.constants)
        totals = np.linalg.solve(self.directions.T, dual.sums.caps)
        self.totals = np.array([_total(total, shifts[self.group_of[plain] == k]) for k, total in enumerate(totals)])

        self.leaders = np.append(plain, self._leaders[pieces.owner])
        points = self.point_of[self.leaders]
        groups = self.group_of[self.leaders]
        blocks = groups * len(points) + _earlier_copies(points + groups * (points.max(initial=0) + 1))
        self._order = np.lexsort((points, blocks))
        self.places = np.array([points, blocks, groups])[:, self._order]
        self.table = table[:, self._order] + 0.0  # a ridge of −0 would have a negative inverse

    def _form_groups(self, can_move: Mask) -> None:
        """Variables whose coefficients in the equations are in proportion form a group, whose sum those then fix."""
        dual = self.dual
        sums = dual.sums.A.toarray() * can_move
        is_row = self.point_of >= 0
        # In a covariance with f, b's coefficient is 0 but for rounding.
        usual = np.abs(sums[:, is_row] / self.factors[is_row]).max(axis=1, keepdims=True, initial=0)
        sizes = abs(dual.rows).sum(axis=1)
        if dual.rest.nnz:
            sizes += np.sqrt(squared_norms(dual.rest) / typical_squared_norm(self.features))
        sums[np.abs(sums) <= SAME * usual * sizes] = 0
        self.group_of = np.full(len(is_row), len(sums))
        self.directions = np.zeros((len(sums),) * 2)
        is_waiting = sums.any(axis=0)
        for group, direction in enumerate(self.directions):
            if not len(candidates := np.flatnonzero(is_waiting & is_row)):
                raise dual.misfit(dual.sums, -1)
            first = candidates[0]
            direction[:] = sums[:, first] / self.factors[first]
            pivot = np.abs(direction).argmax()
            factors = sums[pivot] / direction[pivot]
            is_member = is_waiting & _are_same(np.outer(direction, factors), sums).all(axis=0)
            is_other = is_member & ~_are_same(factors, self.factors)
            self.point_of[is_other] = -1
            self.factors[is_other] = factors[is_other]
            self.group_of[is_member] = group
            is_waiting &= ~is_member
        if is_waiting.any():
            raise dual.misfit(dual.sums, -1)

    def _take_up_linear_terms(self, can_move: Mask) -> Floats:
        """A linear term in fᵢ adds a constant to row i's β. Returns what one variable of that row takes of it."""
        dual = self.dual
        terms = dual.rows[[dual.reading.size]]
        is_taker = can_move & (self.point_of >= 0)
        is_taker[np.append(dual.shares.A.indices, dual.reading.size)] = False
        taker_of = np.full(dual.rows.shape[1], -1)
        taker_of[self.point_of[is_taker]] = np.flatnonzero(is_taker)
        takers = taker_of[terms.indices]
        # What is left goes to a fixed variable on a point of its own.
        dual.rows.data[slice(*dual.rows.indptr[dual.reading.size :][:2])] *= takers < 0
        self.point_of[dual.reading.size] = -1
        return np.bincount(takers[takers >= 0], terms.data[takers >= 0], len(can_move)).astype(float)

    def _add_points(self, variables: Indices) -> None:
        features = self.features
        points = self.dual.rows[variables]
        if features is None:
            # The length of Σaφ is between those of a in these two norms, in units of a row's.
            lengths = np.sqrt(np.sqrt(squared_norms(points)) * abs(points).sum(axis=1))
        else:
            points = sparse.csr_array(points @ features) + self.dual.rest[variables]
            lengths = np.sqrt(squared_norms(points) / typical_squared_norm(features))
        # Outside the sums any multiple of a point will do. This one is about as long as a row, and the same for −point.
        scales = np.sign(row_keys(points)) * 2 ** np.round(np.log2(lengths))
        factors = np.where(self.group_of[variables] < len(self.directions), self.factors[variables], scales)
        self.factors[variables] = factors
        points = (diagonal(1 / factors) @ points)[factors != 0].sorted_indices()
        firsts, numbers = np.unique(first_copies(points), return_inverse=True)
        self.points = points[firsts]
        self.point_of[variables[factors != 0]] = self.dual.rows.shape[1] + numbers

    def _form_pieces(self) -> Mask:
        """Returns the variables that pieces stand for. Any other cap is shared only if both sides of a tube bind."""
        dual = self.dual
        shares = dual.shares
        line = lines_of(shares.A)
        variable = shares.A.indices
        is_moving = self.factors[variable] != 0
        leaders = variable[shares.A.indptr[:-1]]
        leaders[line[is_moving]] = variable[is_moving]
        is_apart = is_moving & (self.point_of[variable] != self.point_of[leaders[line]])
        rows = self._row_of[variable]
        if (is_misfit := is_apart & ((rows < 0) | (rows != self._row_of[leaders[line]]))).any():
            raise dual.misfit(shares, line[is_misfit.argmax()])
        lower, upper = dual.lower[variable], dual.upper[variable]
        is_corner = ~is_apart & (lower * upper == 0) & (lower + upper == shares.caps[line] / shares.A.data)
        is_corner &= (dual.ridge[variable] == 0) & (np.bincount(variable)[variable] == 1)
        is_corner &= ~is_moving | (self.group_of[variable] == self.group_of[leaders[line]])
        is_simplex = np.bincount(line, ~is_corner, len(leaders)) == 0
        self._leaders = leaders[is_simplex]
        self._pieces = Pieces(shares.where(is_simplex), self.factors, dual.gain)
        return np.bincount(variable, is_simplex[line], len(self.factors)) > 0

    def multipliers(self, beta: Floats) -> Floats:
        """z, from the variables of `table`. Where one of those is on a bound, so is z, without rounding."""
        dual, plain = self.dual, self._plain
        beta = beta[np.argsort(self._order)]
        values = self._settled + self._pieces.multipliers(beta[len(plain) :])
        beta = beta[: len(plain)]
        factors = self.factors[plain]
        ends = dual.lower[plain], dual.upper[plain]
        values[plain] = np.select(
            [beta == factors * end + self._shifts for end in ends], ends, (beta - self._shifts) / factors
        )
        return dual.multipliers(values)


def _total(*parts: Floats | float) -> float:
    """Their sum, which is exactly 0 where they cancel but for rounding."""
    terms = np.hstack(parts)
    return float(terms.sum()) if abs(terms.sum()) > SAME * abs(terms).sum() else 0.0


def _are_same(first: Floats, second: Floats) -> Mask:
    return np.asarray(np.abs(first - second) <= SAME * np.abs(second))


def _earlier_copies(keys: Indices) -> Indices:
    """For each entry, how many before it have its key."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts
