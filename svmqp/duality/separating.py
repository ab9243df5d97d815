"""A dual in variables v that each have a cost of their own, so that only w, a few sums and shared caps join them.

A cost that several multipliers share becomes a variable t that raises their cap: |z| is t with ±z ≤ t, and (α + α*)² is
t² with α + α* = t. Each way in which a multiplier can draw on such a t is then a variable of its own.
That assumes what holds at an optimum, as that one side of a tube binds at most. So `confirms` checks the answer.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality
from scipy import sparse

from svmqp.duality.affine import Affine, diagonal, lines_of, selection, split
from svmqp.duality.reading import Reading, Square, narrow
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.certificate import TOLERANCE

# Numbers that a formulation has computed in two ways count as equal to within this share.
SAME = 1e-13
# The offsets of this many sums can be told apart, as b and the width are in the ν models.
MOST_SUMS = 2
# A line with more variables than this is a sum over the rows, and not a part of one row's loss.
MOST_PIECES = 4


class MisfitError(Exception):
    """Its argument is the term or constraint of the dual that is not standard, or None if w has no square."""


class Lines(NamedTuple):
    """Av ≤ caps or, where `is_full`, Av = caps. `source` is the term or constraint that each line comes from."""

    A: sparse.csr_array
    caps: Floats
    is_full: Mask
    source: Indices

    def where(self, is_kept: Mask) -> Lines:
        return Lines._make(part[is_kept] for part in self)


class Separated:
    """maximise  constant + gain·v − ½ Σ ridge·v² − ‖w‖²/(2·divisor),  with  w = divisor·(featuresᵀrowsᵀ + restᵀ)v.

    v lies between `lower` and `upper`, and obeys `sums` and `shares`. An inequality among the sums is taken as an
    equation, unless it is `released`: then it is left out.
    """

    def __init__(self, reading: Reading, released: set[cp.Constraint]) -> None:
        self.reading = reading
        self.released = released
        self._find_w()
        self._squares = [square for square in reading.squares if not square.map.rows.nnz]
        self._constraints = []
        for each in reading.constraints:
            if isinstance(each.source, Inequality) and len(each.a) > 1 and each.a.min() >= 0 and each.a.any():
                # A floor, as in α + μ ≥ C, is an equation with a surplus that costs nothing.
                surplus = Affine(self.w_map.rows[:0], -sparse.hstack([each.A, each.a[:, None]], "csr"))
                self._squares.append(Square(0 * each.a, surplus, each.source))
            elif each.source not in released:
                self._constraints.append(each)
        self.bias = self._take_b_as_feature()
        kinked = np.flatnonzero(reading.kink)
        weights = np.concatenate([[], *(square.weights for square in self._squares)])
        # After z come the 1 that constants multiply, and then each t.
        self.gain = np.concatenate([reading.gain, [0], -reading.kink[kinked], 0 * weights])
        self.ridge = np.concatenate([reading.ridge, [0], 0 * kinked, weights])
        self.lower = np.concatenate([reading.lower, [1], 0 * kinked, weights - np.inf])
        self.upper = np.concatenate([reading.upper, [1], kinked + np.inf, weights + np.inf])
        self.rows, self.rest = (self._widened(part).T.tocsr() for part in (self.w_map.rows, self.w_map.rest))
        self._spread = sparse.eye_array(len(self.gain), format="csr")

        lines = self._lines(kinked)
        is_sum = np.bincount(lines.source)[lines.source] == 1
        is_sum &= lines.is_full | (np.diff(lines.A.indptr) > min(MOST_PIECES, self.rows.shape[1] - 1))
        self.sums = lines.where(is_sum)
        if len(self.sums.caps) > MOST_SUMS:
            raise self.misfit(self.sums, -1)
        self.shares = lines.where(~is_sum)
        self._draw_on_supplies()
        for _ in range(2):  # the first pass may fix variables at 0
            self._bound_by_shares()

    def _find_w(self) -> None:
        """The one square with the training rows in it, scaled to be that of w."""
        reading = self.reading
        norms = [square for square in reading.squares if square.map.rows.nnz]
        if reading.misfits or not norms:
            raise MisfitError(next(iter(reading.misfits), None))
        norm = norms[-1]
        recovery = reading.dual._formulas
        found = ((x, reading.map(value).rows) for x, value in recovery.items() if x.size == len(norm.weights))
        self.w: cp.Variable
        self.w, rows = next((each for each in found if each[1].nnz), (None, None))
        if rows is None or len(norms) > 1 or np.ptp(norm.weights):
            raise MisfitError(norm.term)
        factor = norm.weights[0] * norm.map.rows[lines_of(rows)[0], rows.indices[0]] / rows.data[0]
        self.divisor = norm.weights[0] / factor**2
        self.w_map = Affine(factor * norm.map.rows, factor * norm.map.rest)

    def _take_b_as_feature(self) -> float:
        """Beside a width's sum, a penalised b can have none. It weighs a constant feature, whose square is returned."""
        if any(len(each.a) == 1 for each in self._constraints):
            of_rows, sizes = self.w_map.rows.sum(axis=0), abs(self.w_map.rows).sum(axis=0)
            for square in (each for each in self._squares if len(each.weights) == 1):
                line = square.map.rest.toarray()[0]
                factor = line @ of_rows / (of_rows @ of_rows)
                if (abs(line - factor * of_rows) <= SAME * abs(factor) * sizes).all():
                    self._squares.remove(square)
                    return float(square.weights[0] * factor**2 / self.divisor)
        return 0.0

    def _widened(self, A: sparse.csr_array) -> sparse.csr_array:
        return sparse.csr_array((A.data, A.indices, A.indptr), (A.shape[0], len(self.gain)))

    def _lines(self, kinked: Indices) -> Lines:
        reading = self.reading
        constraints = self._constraints
        self.sources = [*(each.source for each in constraints), *(square.term for square in self._squares)]
        parts = [(self._widened(each.A), -each.a, isinstance(each.source, Equality)) for each in constraints]
        first = reading.size + 1
        t = self._spread[first + len(kinked) :]
        for square in self._squares:
            A, a = split(square.map.rest)
            signs = np.where(a, -np.sign(a), np.where(A.sum(axis=1) < 0, -1, 1))
            parts.append((diagonal(signs) @ self._widened(A) - t[: len(a)], abs(a), True))
            t = t[len(a) :]
        z, t = self._spread[kinked], self._spread[first : first + len(kinked)]
        parts.append((sparse.vstack([z - t, -z - t]), np.zeros(2 * len(kinked)), False))
        matrices, caps, are_full = zip(*parts, strict=True)
        source = np.repeat(np.arange(len(caps)), list(map(len, caps)))
        return Lines(sparse.vstack(matrices, "csr"), np.concatenate(caps), np.array(are_full)[source], source)

    def misfit(self, lines: Lines, line: int) -> MisfitError:
        return MisfitError(self.sources[min(lines.source[line], len(self.sources) - 1)])

    def _draw_on_supplies(self) -> None:
        """A supply raises a cap, and does not move w. Each pair of it and a variable under that cap is a new one."""
        A = self.shares.A
        count = len(self.gain)
        is_idle = (np.diff(self.rows.indptr) == 0) & (np.diff(self.rest.indptr) == 0) & (self.upper > 0)
        is_idle[np.flatnonzero(self.reading.kink)] = False  # in ±z ≤ t, only t is a supply
        is_raising = (A.data < 0) & is_idle[A.indices]
        if not is_raising.any():
            return
        uses = np.bincount(A.indices[is_raising], minlength=count)
        if uses.max() > MOST_PIECES:
            raise self.misfit(self.shares, lines_of(A)[np.argmax(A.indices == uses.argmax())])
        supplied = selection(lines_of(A)[is_raising], A.shape[0])
        supplies = selection(A.indices[is_raising], count, -1 / A.data[is_raising])
        # A new variable may be under another cap in turn, as the |z| of a tube is under that of its slack.
        generations = [self._spread]
        latest = diagonal(uses == 0)
        for generation in range(MOST_PIECES):
            needs = _product(latest, A.T).tocoo()
            can_rise = needs.data > 0 if generation else self._can_rise(needs.data, needs.row)
            user, supply = (selection(needs.col, A.shape[0], 1.0 * can_rise) @ supplied.T).nonzero()
            if not len(user):
                break
            amounts = needs.data[user]
            latest = selection(needs.row[user], latest.shape[0], np.sign(amounts)) @ latest
            latest += selection(supply, supplies.shape[0], abs(amounts)) @ supplies
            generations.append(latest)
        self._change_variables(sparse.vstack(generations, "csr"), uses > 0)

    def _can_rise(self, factors: Floats, variables: Indices) -> Mask:
        """Whether the bounds let each product be positive."""
        return np.where(factors > 0, self.upper[variables] > 0, self.lower[variables] < 0)

    def _change_variables(self, spread: sparse.csr_array, is_supply: Mask) -> None:
        """Row k of `spread` is what one unit of the new variable k adds to the old ones, which come first."""
        old = self.shares
        is_drawn = np.bincount(spread.indices) > 1
        has_upper, has_lower = is_drawn & (self.upper < np.inf), is_drawn & (self.lower > -np.inf)
        A = sparse.vstack([old.A, self._spread[has_upper], -self._spread[has_lower]], "csr")
        caps = np.concatenate([old.caps, self.upper[has_upper], -self.lower[has_lower]])
        more = 0, len(caps) - len(old.caps)
        self.shares = Lines(_product(A, spread.T), caps, np.pad(old.is_full, more), np.pad(old.source, more, "edge"))
        self.sums = self.sums._replace(A=_product(self.sums.A, spread.T))
        more = 0, spread.shape[0] - len(is_supply)
        self.lower = np.pad(np.where(is_supply, 0, self.lower), more)
        self.upper = np.pad(np.where(is_supply, 0, self.upper), more, constant_values=np.inf)
        self.gain = spread @ self.gain
        self.ridge = spread**2 @ self.ridge
        self.rows = spread @ self.rows
        self.rest = spread @ self.rest
        self._spread = spread

    def _bound_by_shares(self) -> None:
        """Each variable under a cap can take all of it at most. A cap over one variable says no more than that."""
        shares = self.shares
        A = shares.A
        if (is_reversed := (shares.caps < 0) & shares.is_full).any():
            raise self.misfit(shares, int(is_reversed.argmax()))
        A.data *= self._can_rise(A.data, A.indices)
        A.eliminate_zeros()
        narrow(self.lower, self.upper, A.indices, A.data, shares.caps[lines_of(A)])
        self.shares = shares.where(np.diff(A.indptr) > 1)

    def express_by_rows(self, coefficients: Callable[[Floats], Floats]) -> None:
        """Write `rest` by the training rows, given what finds the coefficients of points in columns."""
        used = np.flatnonzero(np.diff(self.rest.indptr))
        found = sparse.csr_array(coefficients(self.rest[used].toarray().T).T)
        self.rows = (self.rows + selection(used, len(self.gain)).T @ found).tocsr()
        self.rest = sparse.csr_array(self.rest.shape)

    def multipliers(self, v: Floats) -> Floats:
        return np.asarray(v @ self._spread)[: self.reading.size]

    def confirms(self, z: Floats, squared_norm: float, objective: float) -> bool:
        """Whether z is feasible in the dual as it was read, and has this objective there, given ‖w‖²."""
        reading = self.reading
        for each in reading.constraints + reading.bounds:
            excess = each.A @ z + each.a
            excess = abs(excess) if isinstance(each.source, Equality) else excess
            if not (excess <= TOLERANCE * (abs(each.A) @ abs(z) + abs(each.a))).all():
                return False
        squares = sum(square.weights @ (square.map.rest @ np.append(z, 1)) ** 2 for square in self._squares)
        costs = (reading.ridge @ z**2 + squares + squared_norm / self.divisor) / 2 + reading.kink @ abs(z)
        size = abs(reading.constant) + abs(reading.gain) @ abs(z) + costs
        return bool(abs(reading.constant + reading.gain @ z - costs - objective) <= TOLERANCE * size)


def _product(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    """Without the entries that cancel but for rounding."""
    product = (left @ right).tocsr()
    return product * (abs(product) > SAME * (abs(left) @ abs(right)))
