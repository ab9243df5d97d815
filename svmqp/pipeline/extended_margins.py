"""What a primal's active set says about each training row, read from the cone program that it was compiled to.

Where slack ξᵢ has a linear price, its stationarity condition is  Cᵢ = αᵢ + μᵢ,  with μᵢ the multiplier of ξᵢ ≥ 0.
A certified multiplier is exactly 0 off the active set, so α = 0 and α = C need no threshold.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.cones.answering import ConicAnswer
from svmqp.cones.multipliers import placements
from svmqp.cones.program import nonzero
from svmqp.inputs import Floats, Indices, Mask, Matrix
from svmqp.problems.formulation import Primal

# Two rows whose directions agree to this are the same point, written with another factor.
PARALLEL = 1e-11


@dataclass(frozen=True, eq=False)
class Margins:
    """For a primal whose margin constraints have an entry for each training row. A "line" is a row of A."""

    primal: Primal
    found: ConicAnswer

    @cached_property
    def sides(self) -> list[tuple[Any, Any]]:
        """Each margin constraint with its slack. A tube's two sides may share one."""
        primal = self.primal
        star = primal.margin_star, primal.slack if primal.slack_star is None else primal.slack_star
        return [side for side in ((primal.margin, primal.slack), star) if side[0] is not None]

    @property
    def is_hard(self) -> bool:
        """Whether nothing but f and the margin's width can meet the constraints."""
        parts = (part for name, part in self.primal.parts.items() if name in ("w", "b", "width"))
        known = {variable.id for part in parts for variable in part.variables()}
        return all(variable.id in known for margin, _ in self.sides for variable in margin.variables())

    @cached_property
    def why_no_support(self) -> str | None:
        """Why the rows with α ≠ 0 are not the ones that hold f in place, if they are not."""
        if any(lines is None for lines in self._lines):
            return "CVXPY reports no multiplier for this margin. Write it with <=, >= or =="
        if not self._is_in_row_order():
            return "entry i of the margin is not about row i of problem.features. Write it in the rows' own order"
        if self._has_second_margin():
            return (
                "besides `margin`, another constraint or term holds the training rows, so α tells only a part. "
                "Read `multipliers`, or write a model whose `margin` is that constraint, as RobustMargin is"
            )
        return None

    @cached_property
    def why_no_categories(self) -> str | None:
        """Why Cᵢ = αᵢ + μᵢ does not hold, if it does not. A hard margin has Cᵢ = ∞."""
        if self.why_no_support or (self.primal.slack is None and self.is_hard):
            return self.why_no_support
        if not self._has_slack_variables:
            return "the primal's `slack` is not a variable with one entry a row, so no row has a price C of its own"
        program, columns = self.found.compiled.program, np.concatenate(self._slack_columns)
        is_held = self._touches(columns) & self._binds & ~self._is_margin & ~self._is_floor
        has_floor = abs(self._A[self._is_floor][:, columns]).sum(axis=0) > 0
        if program.P[:, columns].count_nonzero() or not program.c[columns].any() or not has_floor.all():
            return "slack has no linear price here, such as costs @ slack with slack >= 0, so α has no bound C"
        if is_held.any():
            return "a further constraint or term on the slack adds to its price, so C does not bound α"
        return None

    def slopes(self, side: int) -> Floats:
        """The slack's factor in each row's constraint, written as … ≤ 0 or … = 0. In y·f ≥ 1 − ξ it is −1."""
        size, lines = self.primal.problem.size, self._lines[side]
        if lines is None or not self._has_slack_variables:
            return np.full(size, -1.0)
        columns = np.resize(self._slack_columns[side], len(lines))
        entries = np.asarray(self._A[lines, columns]) * self._placed[self.sides[side][0]].from_z.data
        return np.asarray(entries.reshape(-1, size).mean(axis=0))

    def caps(self, alpha: Floats) -> tuple[Floats, Mask]:
        """Cᵢ on the side where αᵢ is, and where μᵢ = 0 so that αᵢ has reached it."""
        size = self.primal.problem.size
        if self.primal.slack is None:
            return np.full(size, np.inf), np.zeros(size, bool)
        z, c = self.found.found.pair.z, self.found.compiled.program.c
        mu = (z * self._is_floor) @ self._A
        pulls = np.array([np.abs(z * ~self._is_floor)[lines].reshape(-1, size).sum(axis=0) for lines in self._lines])
        side, rows = pulls.argmax(axis=0), np.arange(size)
        columns = np.array(self._slack_columns)[side, rows]
        slopes = np.abs([self.slopes(k) for k in range(len(self.sides))])[side, rows]
        # In a tube of no width both sides may pull, and then the row's net α is inside its range.
        is_bounded = (mu[columns] == 0) & (np.count_nonzero(pulls, axis=0) == 1) & (alpha != 0)
        return c[columns] / nonzero(slopes), is_bounded

    @cached_property
    def _A(self) -> Matrix:
        A = sparse.csr_array(self.found.compiled.program.A)
        A.eliminate_zeros()
        return A

    @cached_property
    def _placed(self) -> dict[Any, Any]:
        return placements(self.found.compiled)

    @cached_property
    def _lines(self) -> list[Any]:
        """For each side, the line of each entry. Entry k belongs to row k mod n."""
        return [self._placed[margin].from_z.indices if margin in self._placed else None for margin, _ in self.sides]

    @cached_property
    def _is_margin(self) -> Mask:
        return np.isin(np.arange(self._A.shape[0]), np.concatenate(self._lines))

    @cached_property
    def _is_floor(self) -> Mask:
        """The lines that say of one variable that it is ≥ 0."""
        program, lines = self.found.compiled.program, np.arange(self._A.shape[0])
        is_inequality = (program.cones.zero <= lines) & (lines < program.cones.flat)
        return np.asarray(is_inequality & (np.diff(self._A.indptr) == 1) & (self._A.sum(axis=1) < 0) & (program.b == 0))

    @cached_property
    def _binds(self) -> Mask:
        return self.found.compiled.program.cones.largest(np.abs(self.found.found.pair.z)) > 0

    def _columns(self, variable: Any) -> Indices:
        """A variable's entries in x. Any other expression has none."""
        compiled = self.found.compiled
        numbers = [k for k, each in enumerate(compiled.problem.variables()) if each is variable]
        return np.flatnonzero(np.isin(compiled.owners, numbers))

    @cached_property
    def _slack_columns(self) -> list[Indices]:
        return [self._columns(slack) for _, slack in self.sides]

    @property
    def _has_slack_variables(self) -> bool:
        return all(len(columns) == self.primal.problem.size for columns in self._slack_columns)

    def _touches(self, columns: Indices) -> Mask:
        return np.asarray(abs(self._A[:, columns]).sum(axis=1) > 0)

    @cached_property
    def _w_columns(self) -> Indices:
        """Empty unless w is a vector that stands in the margin itself."""
        columns = self._columns(self.primal.w)
        is_vector = len(self.primal.problem.decision_shape) == 1
        return columns if is_vector and self._touches(columns)[self._is_margin].any() else columns[:0]

    def _directions(self, with_b: bool) -> tuple[Floats, Floats]:
        """For each line and each training row, a number that its factors of (w, b) share with all their multiples."""
        problem, b = self.primal.problem, self._columns(self.primal.b)[: int(with_b)]
        on_w, on_b = np.split(np.random.default_rng(0).uniform(1, 2, (len(self._w_columns) + 1, 2)), [-1])
        lines = self._A[:, self._w_columns] @ on_w + self._A[:, b] @ on_b[: len(b)]
        rows = problem.coef_factor * (problem.features @ on_w) + len(b) * on_b
        return np.arctan(lines[:, 0] / lines[:, 1]), np.arctan(rows[:, 0] / rows[:, 1])

    def _is_in_row_order(self) -> bool:
        if not len(self._w_columns):
            return True
        lines, rows = self._directions(with_b=False)
        return not any(np.mean(np.abs(lines[side] - rows) > np.sqrt(PARALLEL)) > 0.1 for side in self._lines)

    def _has_second_margin(self) -> bool:
        """Whether other lines bind that hold w together with slack, or that hold f at several training rows."""
        others = self._touches(self._w_columns) & ~self._is_margin
        if not others.any():
            return False
        if (others & self._binds & self._touches(np.concatenate(self._slack_columns))).any():
            return True
        lines, rows = self._directions(with_b=True)
        entries = np.diff(self._A[:, np.append(self._w_columns, self._columns(self.primal.b))].indptr)
        rows = np.unique(rows)
        nearest = np.minimum(rows.searchsorted(lines - PARALLEL), len(rows) - 1)
        holds_a_row = others & (entries > 1) & (np.abs(rows[nearest] - lines) <= PARALLEL)
        return len(np.unique(nearest[holds_a_row])) > 1 and bool((holds_a_row & self._binds).any())
