"""Where each of the user's constraints lies among a cone program's rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.cones.compiling import Compiled
from svmqp.cones.product import Cones
from svmqp.cones.program import Pair
from svmqp.inputs import Floats, Indices, Matrix


@dataclass(frozen=True, eq=False)
class Placement:
    """The constraint's multiplier, flattened as CVXPY does, is `from_z @ z`. A cone's has a part for each argument."""

    constraint: Any
    from_z: Matrix

    @cached_property
    def rows(self) -> Indices:
        return np.unique(self.from_z.indices)

    @cached_property
    def to_z(self) -> Matrix:
        """The inverse. It reads a semidefinite constraint's multiplier by its symmetric part."""
        weights = (self.from_z**2).sum(axis=0)
        return sparse.csr_array(sparse.diags_array(1 / np.where(weights > 0, weights, 1)) @ self.from_z.T)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [part.shape for part in self.constraint.dual_variables]


def placements(compiled: Compiled) -> dict[Any, Placement]:
    """For each constraint whose multiplier CVXPY reports, entry by entry, as a multiple of one entry of z.

    CVXPY keeps that map to itself, so we let it read three z: ones for the multiples, 1, 2, 3, … for the rows, and the
    squares of those as a check.
    """
    x, count = 0 * compiled.program.c, len(compiled.program.b)
    runs = [compiled.at(Pair(x, np.arange(1.0, count + 1) ** power)) for power in range(3)]
    found = {}
    for constraint in compiled.problem.constraints:
        multiples, numbered, squares = (flattened(run.multiplier_parts(constraint)) for run in runs)
        if len(multiples) and (np.abs(multiples) > 0).all():
            numbers = np.rint(numbered / multiples)
            if np.allclose(multiples * numbers**2, squares, rtol=1e-12, atol=0):
                entries = multiples, (np.arange(len(numbers)), numbers.astype(np.intp) - 1)
                found[constraint] = Placement(constraint, sparse.csr_array(entries, (len(numbers), count)))
    return {constraint: place for constraint, place in found.items() if _is_whole(place.rows, compiled.program.cones)}


def _is_whole(rows: Indices, cones: Cones) -> bool:
    """A wide power cone is split into several, and its multiplier is read from only some of their rows."""
    return bool(
        rows[-1] < cones.flat
        or np.count_nonzero(cones.largest(1.0 * np.isin(np.arange(cones.sizes.sum()), rows))) == len(rows)
    )


def flattened(parts: list[Floats]) -> Floats:
    return np.concatenate([np.ravel(part, order="F") for part in parts])
