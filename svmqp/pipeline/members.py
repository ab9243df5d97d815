"""α, the categories and the slack of a primal's answer, from the reading of its dual.

In w's condition, a multiplier's coefficient is a sum of points. If that is one training row, the multiplier prices the
row. α is the named margin's multiplier, or else the row's whole coefficient. The dual's constraints give its range.
"""

from __future__ import annotations

from functools import cached_property

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality
from scipy import sparse

from svmqp.cones.compiling import ConicRun
from svmqp.cones.expressions import value_at
from svmqp.duality.affine import Stack, diagonal, entries_of, selection, split
from svmqp.duality.reading import Reading, signs_of, tighten
from svmqp.gram.rows import squared_norms
from svmqp.inputs import Floats, Indices
from svmqp.pipeline.extended_solution import Rows
from svmqp.problems import Classification, Multiclass, Regression
from svmqp.problems.formulation import Primal
from svmqp.qp.dual import CATEGORY_NAMES

# The cosine of a row and a rounded multiple of it is this close to 1.
PARALLEL = 1e-13
UNKNOWN_ROWS = (
    "it is not known which multiplier prices which row. Write the loss or the `margin` on features @ w, and index that "
    "rather than X"
)
NO_SLACK = "the primal names no `slack` with one entry for each row. Use decision, which is f there"
SECOND_MARGIN = (
    "besides `margin`, another constraint or term holds the training rows, so α tells only a part. "
    "Use dual_coef and support, or name no margin"
)
NO_PRICE = "a further constraint or term on the slack adds to its price, so α has no bound C"


class PrimalRows(Rows):
    """z is the dual's point, with NaN for what is not known. Its conditions hold to within the relative `residual`.

    `_own` maps [z, 1] to each row's coefficient in f, without the multipliers that price several rows. `_alpha_map`
    gives α likewise. `_A` z + `_a` ≤ 0 are the constraints that are about a single row, such as α + α* ≤ C.
    """

    formulation: Primal

    def __init__(self, primal: Primal, reading: Reading, run: ConicRun, z: Floats, residual: float) -> None:
        super().__init__(primal, run, primal._read(run))
        problem = self.problem
        self._reading = reading
        of_w = _coefficients_in_w(primal, reading)
        self._is_pricing = np.bincount(entries_of(of_w)[1], minlength=reading.size + 1)[:-1] == 1
        self._own = of_w @ diagonal(np.append(self._is_pricing, 1.0))
        self._B, self._c = split(self._own)
        terms, own_terms = (each @ np.append(z, 1) for each in (of_w, self._own))
        is_known = self._read_margin(own_terms) if primal._has_row_margins else self._read_loss(own_terms)

        parts = [part for part in (primal.slack, primal.slack_star) if part is not None]
        self.slack = np.maximum(self.excess, 0)
        if {part.size for part in parts} == {problem.size} and (np.diff(self.entries) > 0).all():
            # A row of weight zero pays nothing for slack, so its variable is arbitrary.
            slack = sum(value_at(part, run.variables).ravel() for part in parts)
            self.slack = np.where(problem.has_weight, slack, self.slack)
            self.lacking.pop("slack", None)

        self.terms = self.coef
        if not is_known:
            self.lacking |= dict.fromkeys(("support", "categories"), UNKNOWN_ROWS)
            return
        self._read_categories(z, residual)
        if np.isnan(terms).any():
            self.lacking["support"] = "a cone holds the training rows too, and its multipliers are not read"
        elif self._fits_rows():
            self.terms = terms

    def _fits_rows(self) -> bool:
        """Whether each row has a multiplier that can move f towards it. Copies of a point may have been confused."""
        problem = self.problem
        rows, _, _, ends = self._reach
        towards = ends * problem.signs[rows] if isinstance(problem, Classification) else abs(ends)
        return bool(
            self.coef.ndim == 1 and np.isin(np.flatnonzero(problem.has_weight), rows[(towards > 0).any(axis=0)]).all()
        )

    @cached_property
    def _reach(self) -> tuple[Indices, Indices, Floats, Floats]:
        """For each multiplier that prices a row: the row, its place, its factor, and the coefficient at its bounds."""
        rows, columns, factors = entries_of(self._B)
        return (
            rows,
            columns,
            factors,
            factors * [self._reading.lower[columns], self._reading.upper[columns]] + self._c[rows],
        )

    def _about_one_row(self, rows_of: sparse.csr_array) -> None:
        """Find `_A` and `_a`, given the rows that each multiplier belongs to."""
        reading = self._reading
        sides = [(sign, each) for each in reading.constraints for sign in signs_of(each.source)]
        A = sparse.vstack([sparse.csr_array((0, reading.size)), *(sign * each.A for sign, each in sides)], "csr")
        a = np.concatenate([[], *(sign * each.a for sign, each in sides)])
        is_kept = _only_entry(abs(A) @ abs(rows_of)) >= 0
        self._A, self._a = A[is_kept], a[is_kept]

    def _read_loss(self, own_terms: Floats) -> bool:
        """With no margin named. Returns whether each row's multipliers are known."""
        primal, reading = self.formulation, self._reading
        self.lacking["slack"] = NO_SLACK
        if np.isnan(own_terms).any() or not self._fits_rows():
            self.lacking["alpha"] = UNKNOWN_ROWS
            return False
        self.coef = own_terms
        to_alpha = 1 / self.problem._coef_of(np.ones(len(own_terms)))
        self._alpha_map = diagonal(to_alpha) @ self._own
        self._alpha = to_alpha * own_terms
        self._about_one_row(self._B.T)
        # Where the loss is of f alone, a multiplier leaves 0 once its gain outweighs f by more than any kink.
        is_nested = any(each.weight is not None and each.weight.variables() for each in reading.dual._steps.multipliers)
        has_width = any(x.size == 1 for x in _variables(primal.cvxpy) - _variables(primal.w, primal.b))
        if not (is_nested or has_width or not self._is_pricing[self._A.indices].all()):
            rows, columns, factors, ends = self._reach
            past = reading.gain[columns] / factors - self.decision[rows]
            past = np.where([ends.max(axis=0) > 0, ends.min(axis=0) < 0], [past, -past], -np.inf).max(axis=0)
            excess = np.full(len(own_terms), -np.inf)
            np.maximum.at(excess, rows, past - reading.kink[columns] / abs(factors))
            self.excess = np.where(excess > -np.inf, excess, self.excess)
            del self.lacking["slack"]
        return True

    def _read_margin(self, own_terms: Floats) -> bool:
        """Returns whether it is known which entry of the margin is about which row."""
        primal, problem, reading = self.formulation, self.problem, self._reading
        size = problem.size
        margins = [margin for margin in (primal.margin, primal.margin_star) if margin is not None]
        # The program that was read may have a copy of a margin, which keeps its id.
        multipliers = {key.id: z for key, z in reading.dual.multipliers.items()}
        # That of |y − f| ≤ ε is |z|, which has the range of z.
        found = (multipliers[each.id] for each in margins)
        first, *star = (reading.map(each.args[0] if isinstance(each, cp.abs) else each).rest for each in found)
        self._alpha_map = first - sum(star)
        is_known = primal.origin is not None
        if isinstance(problem, Multiclass):
            others = selection(np.arange(self.coef.size) % size, size, 1 - problem.members.ravel("F"))
            self._alpha_map = others.T @ self._alpha_map
            self._alpha = self.coef.max(axis=1)
            is_known = True
        else:
            # In |y − f| ≤ ε + ξ the margin's multiplier bounds the one that prices the row.
            self._about_one_row(self._B.T)
            rows_of = abs(self._B.T) + abs(self._A.T) @ (abs(self._A) @ abs(self._B.T))
            rows = _only_entry(abs(self._alpha_map[:, :-1]) @ rows_of)
            rows = np.where(rows < 0, self.entries, rows)
            if is_derived := self._fits_rows() and len(set(rows)) == size:
                self.entries = np.argsort(rows)
                self.coef = primal._read(self.run, self.entries).coef
                self._alpha_map = self._alpha_map[self.entries]
            self._alpha = self.coef / problem._coef_of(np.ones(size))
            if not is_known:
                self._sign(own_terms if is_derived else np.nan * own_terms)
                is_known = is_derived or self._is_in_order()
            if is_known and _variables(*margins) <= _variables(
                primal.w, primal.b, primal.width, primal.slack, primal.slack_star
            ):
                self._read_excess(margins)
            elif primal.origin is None:
                self.lacking["slack"] = NO_SLACK
        self._about_one_row(abs(self._alpha_map.T[:-1]) + abs(self._B.T))
        return is_known

    def _is_in_order(self) -> bool:
        """Whether entry i of the margin holds a multiple of row i, as when rows were weighted or had a 1 appended."""
        primal, problem = self.formulation, self.problem
        # With one feature, every row is a multiple of every other.
        if primal.w.size == 1 or not primal.margin.expr.is_affine():
            return False
        stack = Stack(primal.cvxpy.variables())
        in_margin, in_w = (split(stack.map(each).rest)[0] for each in (primal.margin.expr, primal.w))
        points = in_margin @ in_w.T
        products = points.multiply(problem.features).sum(axis=1)
        products = products * problem.signs if isinstance(problem, Classification) else abs(products)
        lengths = np.sqrt(squared_norms(points) * squared_norms(problem.features))
        return bool(products.any() and np.allclose(np.sign(products.sum()) * products, lengths, rtol=PARALLEL, atol=0))

    def _sign(self, own_terms: Floats) -> None:
        """An equation or a side of a tube may be written either way round, so its multiplier may not have f's sign."""
        problem, margin = self.problem, self.formulation.margin
        if not np.isnan(own_terms).any():
            if isinstance(problem, Regression) or isinstance(margin, Equality | cp.Zero):
                self.coef = np.copysign(self.coef, own_terms)
        elif isinstance(problem, Regression):
            # A loss's slope has the sign of the residual.
            residuals = problem.y - self.decision
            self.coef = np.copysign(
                self.coef, self.coef * (self.coef @ residuals) if margin.expr.is_affine() else residuals
            )

    def _read_excess(self, margins: list[cp.Constraint]) -> None:
        """How far each margin is broken with no slack, in the slack's units."""
        primal = self.formulation
        slacks = [x for x in (primal.slack, primal.slack_star) if isinstance(x, cp.Variable)]

        def broken(slack: float) -> Floats:
            values = self.run.variables | {x.id: np.full(x.shape, slack) for x in slacks}
            return np.array(
                [value_at(each.expr, values).ravel() * (-1 if isinstance(each, cp.NonNeg) else 1) for each in margins]
            )

        amounts = broken(0)
        step = 1 + abs(amounts).max()
        slopes = (amounts - broken(step)) / step
        excess = (amounts / np.where(slopes, slopes, 1)).max(axis=0)
        if primal.slack is not None and not slacks:
            excess += value_at(primal.slack, self.run.variables).ravel()
        # A stock model leaves a row of weight 0 out of a hard margin.
        self.excess = np.where(self.problem.has_weight | (primal.slack is not None), excess[self.entries], self.excess)

    def _read_categories(self, z: Floats, residual: float) -> None:
        reading, alpha = self._reading, self._alpha
        M, offset = split(self._alpha_map)
        lower, upper = reading.lower.copy(), reading.upper.copy()
        tighten(self._A, self._a, lower, upper)
        # Multipliers that share one price cannot be at their bounds together.
        rows, columns, factors = entries_of(M)
        is_capped = np.bincount(self._A.indices, minlength=len(z)) > 0
        shares = np.bincount(rows, is_capped[columns], len(alpha)) > 0

        def greatest(factors: Floats) -> Floats:
            parts = factors * np.where(factors > 0, upper[columns], lower[columns])
            largest = np.zeros(len(alpha))
            np.maximum.at(largest, rows, parts)
            return np.where(shares, largest, np.bincount(rows, parts, len(alpha)))

        least, most = ends = offset + np.array([-greatest(-factors), greatest(factors)])
        is_at = (abs(alpha - ends) <= 16 * residual * (abs(offset) + abs(alpha))) & (alpha != 0)
        is_bounded = is_at.any(axis=0)
        self.categories = np.take(CATEGORY_NAMES, 1 * (alpha != 0) + is_bounded)
        self.caps = np.where((most == 0) | (alpha < 0) & isinstance(self.problem, Regression), -least, most)
        if self.coef.ndim == 1:
            exact = np.copysign(np.where(is_at[1], most, least) * self.problem.coef_factor, self.coef)
            self.terms = self.coef = np.where(is_bounded, exact, self.coef)
        is_one_sided = (reading.lower == 0) | (reading.upper == 0)
        is_second = is_one_sided & (self._is_pricing | is_capped)
        is_second[columns] = False
        if self.formulation._has_row_margins and self.coef.ndim == 1 and (abs(z[is_second]) > 0).any():
            self.lacking["categories"] = SECOND_MARGIN
        if self.formulation.slack is not None and (np.isinf(self.caps) & (abs(M) @ reading.ridge == 0)).any():
            self.lacking["categories"] = NO_PRICE


def _coefficients_in_w(primal: Primal, reading: Reading) -> sparse.csr_array:
    """The rows' coefficients in f, as a map of [z, 1]. They are minus those in the slope of the Lagrangian in w."""
    variables = primal.w.variables()
    factor = Stack(variables).map(primal.w).rest.tocsc().data[0]
    slope = next(each.slope for each in reading.dual._steps.conditions if each.variable is variables[0])
    return reading.map(slope).rows / -factor


def _only_entry(matrix: sparse.csr_array) -> Indices:
    """For each line, the column of its only entry, or −1 if it has none or several."""
    lines, columns, _ = entries_of(matrix)
    only = np.full(matrix.shape[0], -1)
    only[lines] = columns
    return np.where(np.bincount(lines, minlength=len(only)) == 1, only, -1)


def _variables(*parts: cp.Expression | None) -> set[cp.Variable]:
    return {variable for part in parts if part is not None for variable in part.variables()}
