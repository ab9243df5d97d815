"""The cones of a cone program, each known through the projection on it and that projection's derivative."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.cones.projections import Projection, exponential, power, second_order, semidefinite
from svmqp.errors import InputError, TooLargeError
from svmqp.gram.operator import DENSE_ROWS
from svmqp.inputs import Floats, Indices, Matrix


@dataclass(frozen=True, eq=False)
class Cones:
    """A product of cones in CVXPY's order. `dims` is CVXPY's count of each kind."""

    dims: Any

    def __post_init__(self) -> None:
        if getattr(self.dims, "pnd", None):
            raise InputError(
                "a power cone in more than three dimensions cannot be certified. "
                "Write it with cp.geo_mean in its default form, or with cp.PowCone3D."
            )
        largest = max((rows.shape[1] for rows, _ in self._curved), default=0)
        if largest > DENSE_ROWS:
            raise TooLargeError(
                f"the extension has a cone of {largest:,} entries, and the limit is {DENSE_ROWS:,}. "
                "Put cp.sum_squares in the objective instead, or use cp.norm1 or cp.norm_inf."
            )

    @property
    def flat(self) -> int:
        """How many rows are equations or inequalities. They come first."""
        return int(self.dims.zero + self.dims.nonneg)

    @cached_property
    def _sizes(self) -> Indices:
        dims = self.dims
        triangles = [side * (side + 1) // 2 for side in dims.psd]
        return np.array([1] * self.flat + dims.soc + triangles + [3] * (dims.exp + len(dims.p3d)), np.intp)

    @cached_property
    def _starts(self) -> Indices:
        return np.cumsum(self._sizes) - self._sizes

    @cached_property
    def _curved(self) -> list[tuple[Indices, Callable[[Floats], Projection]]]:
        """Cones of one kind and size, as a table of their rows, so that they are projected together."""
        dims, first = self.dims, self.flat
        kinds: list[tuple[int, Callable[[Floats], Projection]]] = [
            (len(dims.soc), second_order),
            (len(dims.psd), semidefinite),
            (dims.exp, exponential),
            (len(dims.p3d), partial(power, np.array(dims.p3d, float))),
        ]
        tables = []
        for count, project in kinds:
            starts, sizes = self._starts[first : first + count], self._sizes[first : first + count]
            tables += [(starts[sizes == size, None] + np.arange(size), project) for size in np.unique(sizes)]
            first += count
        return tables

    def largest(self, values: Floats) -> Floats:
        """For each row, the largest of the values in its cone."""
        return np.repeat(np.maximum.reduceat(values, self._starts), self._sizes)

    def sums(self, values: Floats) -> Floats:
        """For each cone, the sum of its values."""
        return np.add.reduceat(values, self._starts)

    def _opposites(self, v: Floats) -> Iterator[tuple[Indices, Projection]]:
        return ((rows, project(-v[rows])) for rows, project in self._curved)

    def project_dual(self, v: Floats) -> Floats:
        """The nearest point of the dual cone, which by Moreau's identity is v + (the cone's point nearest −v)."""
        nearest = np.concatenate([v[: self.dims.zero], np.maximum(v[self.dims.zero :], 0)])
        for rows, opposite in self._opposites(v):
            nearest[rows] = v[rows] + opposite.points
        return nearest

    def derivative(self, v: Floats) -> tuple[Matrix, Matrix]:
        """The derivative J of `project_dual`, and J − J², which is zero where the cone is flat."""
        active = np.union1d(np.arange(self.dims.zero), np.flatnonzero(v[: self.flat] > 0))
        slope = sparse.csr_array((np.ones(len(active)), (active, active)), (len(v), len(v)))
        bend = sparse.csr_array(slope.shape)
        for rows, opposite in self._opposites(v):
            blocks = np.eye(rows.shape[1]) - opposite.derivatives()
            places = np.repeat(rows, rows.shape[1], axis=1).ravel(), np.tile(rows, rows.shape[1]).ravel()
            slope += sparse.csr_array((blocks.ravel(), places), slope.shape)
            bend += sparse.csr_array(((blocks - blocks @ blocks).ravel(), places), slope.shape)
        return slope, bend
