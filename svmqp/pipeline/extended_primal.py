"""Reading α, the slack and the categories from a primal's own variables and multipliers.

Where slack ξᵢ has a linear price, its stationarity condition is  Cᵢ = αᵢ + μᵢ,  with μᵢ the multiplier of ξᵢ ≥ 0.
A certified multiplier is exactly 0 off the active set, so α = 0 and α = C need no threshold.

A "line" is a row of the cone program's A, and a "row" a training row.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from svmqp.cones.answering import ConicAnswer
from svmqp.cones.compiling import placements
from svmqp.cones.expressions import value_at
from svmqp.cones.program import nonzero
from svmqp.inputs import Floats, Indices, Mask, Matrix
from svmqp.pipeline.extended_solution import Reading
from svmqp.problems import Regression
from svmqp.problems.formulation import Primal
from svmqp.qp.dual import CATEGORY_NAMES

if TYPE_CHECKING:
    import cvxpy as cp

# Two rows whose directions agree to this are the same point, written with another factor.
PARALLEL = 1e-11
NO_MARGIN = (
    "the primal names no `margin` constraint with one entry for each row, whose multiplier α would be. "
    "In place of a loss such as cp.pos(1 - y·f), write y·f >= 1 - slack with slack >= 0"
)


class PrimalReading(Reading):
    """A margin has one side. A tube has two, which may share their slack."""

    formulation: Primal

    def __init__(self, primal: Primal, found: ConicAnswer) -> None:
        super().__init__(primal, found, primal._read(found.final))
        problem = primal.problem
        values = found.final.variables
        count = len(found.compiled.program.b)
        self._A = found.compiled.program.kkt_matrix[:count, count:]
        self._z = found.found.pair.z
        self._w_columns = self._columns(primal.w)
        parts = [part for part in (primal.slack, primal.slack_star) if part is not None]
        has_slack = {part.size for part in parts} == {problem.size}
        knows_excess = False
        if not primal._has_row_margins:
            self.lacking = dict.fromkeys(("alpha", "support", "categories"), NO_MARGIN)
        elif not values:
            self.lacking = dict.fromkeys(("support", "categories"), "the solver found no point")
        else:
            knows_excess = self._read_margins(has_slack)
        self.slack = np.maximum(self.excess, 0)
        if has_slack:
            # A row of weight zero pays nothing for slack, so its variable is arbitrary.
            self.slack = np.where(problem.has_weight, sum(value_at(part, values).ravel() for part in parts), self.slack)
        elif not knows_excess and primal.origin is None:
            self.lacking["slack"] = (
                "the primal names no `slack` with one entry for each row. Use decision, which is f there"
            )
        if primal.is_extended or not self.is_sum():
            self.lacking["dual_coef"] = "w is not known to be Σαyφ(x). Use w or decision_function"

    def factor_errors(self) -> Floats:
        """Without α, the multipliers of the lines that hold w stand for it."""
        if self.formulation._has_row_margins:
            return super().factor_errors()
        holds_w = self._touches(self._columns(*self.formulation.w.variables()))
        return self._z[holds_w] * float(self.lost_lengths().max())

    def _read_margins(self, has_slack: bool) -> bool:
        """Returns whether the constraints themselves say how far each row lies past its margin."""
        import cvxpy as cp

        primal, problem, values = self.formulation, self.problem, self.found.final.variables
        margins = [margin for margin in (primal.margin, primal.margin_star) if margin is not None]
        slacks = [primal.slack, primal.slack if primal.slack_star is None else primal.slack_star][: len(margins)]
        # The margin is hard if nothing but f and the margin's width can meet it.
        own = [part for part in (primal.w, primal.b, primal.width) if part is not None]
        is_hard = _variables(margins) <= _variables(own)
        # The slack's factor in each row's constraint, written as … ≤ 0 or … = 0. In y·f ≥ 1 − ξ it is −1.
        slopes = np.full((len(margins), problem.size), -1.0)
        placed = placements(self.found.compiled)
        if set(margins) <= placed.keys():
            columns = [self._columns(slack) for slack in slacks]
            self._read_active_set([placed[margin].from_z for margin in margins], columns, slopes, is_hard)
        else:
            why = "CVXPY reports no multiplier for this margin. Write it with <=, >= or =="
            self.lacking = dict.fromkeys(("support", "categories"), why)
        if self.coef.ndim > 1:
            return False

        # The coefficients are signed as the loss's slope, whichever way round the user wrote the constraint.
        if isinstance(primal.margin, cp.constraints.Equality | cp.Zero):
            self.coef = np.where(slopes[0] > 0, -self.coef, self.coef)
        if isinstance(problem, Regression) and primal.origin is None:
            residuals = problem.y - self.decision
            if primal.margin_star is None and not primal.margin.expr.is_affine():
                self.coef = np.copysign(self.coef, residuals)
            elif self.coef @ residuals < 0:
                self.coef = -self.coef
        if not (has_slack or is_hard):
            return False
        excesses = [
            value_at(margin.expr, values).ravel() / nonzero(abs(slope)) * (-1 if isinstance(margin, cp.NonNeg) else 1)
            + (0 if slack is None else value_at(slack, values).ravel())
            for margin, slack, slope in zip(margins, slacks, slopes, strict=True)
        ]
        # A stock model leaves a row of weight 0 out of a hard margin.
        self.excess = np.where(problem.has_weight | has_slack, np.max(excesses, axis=0), self.excess)
        return True

    def _read_active_set(self, from_z: list[Matrix], columns: list[Indices], slopes: Floats, is_hard: bool) -> None:
        """For each side, `from_z` reads its multipliers and `columns` are its slack's. This fills in `slopes`."""
        A, z, size, program = self._A, self._z, self.problem.size, self.found.compiled.program
        # Entry k of a margin belongs to row k mod n.
        lines = [side.indices for side in from_z]
        has_slack_variables = set(map(len, columns)) == {size}
        if has_slack_variables:
            for k, side in enumerate(from_z):
                entries = A[side.indices, np.resize(columns[k], side.nnz)] * side.data
                slopes[k] = entries.reshape(-1, size).mean(axis=0)
        slack = np.concatenate(columns)
        is_other = ~np.isin(np.arange(len(z)), np.concatenate(lines))
        binds = is_other & (program.cones.largest(abs(z)) > 0)
        holds_slack = binds & self._touches(slack)
        # These lines say of one variable that it is ≥ 0.
        is_floor = program.is_inequality & (np.diff(A.indptr) == 1) & (A.sum(axis=1) < 0) & (program.b == 0)
        if why := self._why_no_support(lines, is_other, binds, holds_slack):
            self.lacking["support"] = why
        elif self.formulation.slack is None and is_hard:
            self.caps = np.full(size, np.inf)
            self.categories = np.take(CATEGORY_NAMES, self.alpha_sizes != 0)
            return
        elif not has_slack_variables:
            why = "the primal's `slack` is not a variable with one entry a row, so no row has a price C of its own"
        elif abs(program.P[:, slack]).sum() or not program.c[slack].any() or not (is_floor @ A)[slack].all():
            why = "slack has no linear price here, such as costs @ slack with slack >= 0, so α has no bound C"
        elif (holds_slack & ~is_floor).any():
            why = "a further constraint or term on the slack adds to its price, so C does not bound α"
        if why:
            self.lacking["categories"] = why
            return
        # Each row takes Cᵢ and μᵢ from the side where its α is.
        alphas = np.array([abs(z * ~is_floor)[side].reshape(-1, size).sum(axis=0) for side in lines])
        chosen = alphas.argmax(axis=0), np.arange(size)
        column = np.array(columns)[chosen]
        self.caps = program.c[column] / nonzero(abs(slopes[chosen]))
        # In a tube of no width both sides may have a multiplier, and then the row's net α is inside its range.
        is_support = self.alpha_sizes != 0
        is_bounded = is_support & (((z * is_floor) @ A)[column] == 0) & (np.count_nonzero(alphas, axis=0) == 1)
        self.categories = np.take(CATEGORY_NAMES, is_support * (1 + is_bounded))
        if self.coef.ndim == 1:
            self.coef = np.where(is_bounded, np.copysign(self.caps * self.problem.coef_factor, self.coef), self.coef)

    def _why_no_support(self, lines: list[Indices], is_other: Mask, binds: Mask, holds_slack: Mask) -> str | None:
        """Why the rows with α ≠ 0 are not the ones that hold f in place, if they are not."""
        holds_w = self._touches(self._w_columns)
        if self.coef.ndim > 1 or not (holds_w & ~is_other).any():
            return None
        of_lines, of_rows = self._directions(self._w_columns)
        if any(np.mean(abs(of_lines[side] - of_rows) > np.sqrt(PARALLEL)) > 0.1 for side in lines):
            return "entry i of the margin is not about row i of problem.features. Write it in the rows' own order"
        # A second margin holds w together with slack, or holds f at several training rows.
        columns = np.append(self._w_columns, self._columns(self.formulation.b))
        of_lines, of_rows = self._directions(columns)
        of_rows = np.unique(of_rows)
        nearest = np.minimum(of_rows.searchsorted(of_lines - PARALLEL), len(of_rows) - 1)
        holds_a_row = holds_w & is_other & (np.diff(self._A[:, columns].indptr) > 1)
        holds_a_row &= abs(of_rows[nearest] - of_lines) <= PARALLEL
        if (holds_w & holds_slack).any() or (len(set(nearest[holds_a_row])) > 1 and (holds_a_row & binds).any()):
            return (
                "besides `margin`, another constraint or term holds the training rows, so α tells only a part. "
                "Read `multipliers`, or write a model whose `margin` is that constraint, as RobustMargin is"
            )
        return None

    def _directions(self, columns: Indices) -> list[Floats]:
        """For each line and each row, a number that its factors of w (and then b) share with all their multiples."""
        weights = np.random.default_rng(0).uniform(1, 2, (len(columns), 2))
        on_w, on_b = np.split(weights, [len(self._w_columns)])
        rows = self.problem.coef_factor * (self.problem.features @ on_w) + on_b.sum(axis=0)
        return [np.arctan(np.divide(*each.T)) for each in (self._A[:, columns] @ weights, rows)]

    def _columns(self, *variables: cp.Expression) -> Indices:
        """Their entries in x. An expression that is no variable has none."""
        compiled = self.found.compiled
        numbers = [k for k, each in enumerate(compiled.problem.variables()) if each in set(variables)]
        return np.flatnonzero(np.isin(compiled.owners, numbers))

    def _touches(self, columns: Indices) -> Mask:
        return np.asarray(np.diff(self._A[:, columns].indptr) > 0)


def _variables(parts: list[cp.Expression]) -> set[cp.Variable]:
    return {variable for part in parts for variable in part.variables()}
