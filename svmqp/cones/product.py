"""The cones of a cone program, each known through the projection on it and that projection's derivative."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress

import numpy as np
from scipy import sparse

from svmqp.cones.projections import Projection, exponential, power, second_order, semidefinite
from svmqp.inputs import Array, Floats, Indices, Mask, Matrix


@dataclass(frozen=True, eq=False)
class Cones:
    """A product of cones in CVXPY's order: how many rows are equations (`zero`) and inequalities, the size of each
    second-order cone, the side of each semidefinite one, how many are exponential, and each power cone's exponent.
    """

    zero: int = 0
    nonneg: int = 0
    soc: tuple[int, ...] = ()
    psd: tuple[int, ...] = ()
    exp: int = 0
    p3d: tuple[float, ...] = ()

    @property
    def flat(self) -> int:
        """How many rows are equations or inequalities. They come first."""
        return self.zero + self.nonneg

    @cached_property
    def sizes(self) -> Indices:
        triangles = [side * (side + 1) // 2 for side in self.psd]
        return np.array([1] * self.flat + [*self.soc, *triangles] + [3] * (self.exp + len(self.p3d)), np.intp)

    @cached_property
    def _starts(self) -> Indices:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def _kinds(self) -> Array:
        counts = self.zero, self.nonneg, len(self.soc), len(self.psd), self.exp, len(self.p3d)
        return np.repeat(["zero", "nonneg", "soc", "psd", "exp", "p3d"], counts)

    @cached_property
    def tables(self) -> list[tuple[str, Indices]]:
        """The curved cones of each kind and size, as a table with one cone's rows in each line."""
        return [
            (kind, self._starts[(self._kinds == kind) & (self.sizes == size), None] + np.arange(size))
            for kind in ("soc", "psd", "exp", "p3d")
            for size in np.unique(self.sizes[self._kinds == kind])
        ]

    def among(self, rows: Mask) -> Cones:
        """The product of the cones in these rows."""
        kept = {
            kind: rows[self._starts[self._kinds == kind]] for kind in ("zero", "nonneg", "soc", "psd", "exp", "p3d")
        }
        zero, nonneg, exp = (int(kept[kind].sum()) for kind in ("zero", "nonneg", "exp"))
        soc, psd, p3d = (tuple(compress(getattr(self, kind), kept[kind])) for kind in ("soc", "psd", "p3d"))
        return Cones(zero, nonneg, soc, psd, exp, p3d)

    def largest(self, values: Floats) -> Floats:
        """For each row, the largest of the values in its cone."""
        return np.repeat(np.maximum.reduceat(values, self._starts), self.sizes)

    def means(self, values: Floats) -> Floats:
        """For each row, the mean of the values in its cone."""
        return np.repeat(np.add.reduceat(values, self._starts) / self.sizes, self.sizes)

    def _opposites(self, v: Floats) -> Iterator[tuple[Indices, Projection]]:
        projections: dict[str, Callable[[Floats], Projection]] = {
            "soc": second_order,
            "psd": semidefinite,
            "exp": exponential,
            "p3d": partial(power, np.array(self.p3d, float)),
        }
        return ((rows, projections[kind](-v[rows])) for kind, rows in self.tables)

    def project_dual(self, v: Floats) -> Floats:
        """The nearest point of the dual cone, which by Moreau's identity is v + (the cone's point nearest −v)."""
        nearest = np.concatenate([v[: self.zero], np.maximum(v[self.zero :], 0)])
        for rows, opposite in self._opposites(v):
            nearest[rows] = v[rows] + opposite.points
        return nearest

    def derivative(self, v: Floats) -> tuple[Matrix, Matrix]:
        """The derivative J of `project_dual`, and J − J², which is zero where the cone is flat."""
        active = np.union1d(np.arange(self.zero), np.flatnonzero(v[: self.flat] > 0))
        slope = sparse.csr_array((np.ones(len(active)), (active, active)), (len(v), len(v)))
        bend = sparse.csr_array(slope.shape)
        for rows, opposite in self._opposites(v):
            blocks = np.eye(rows.shape[1]) - opposite.derivatives()
            places = np.repeat(rows, rows.shape[1], axis=1).ravel(), np.tile(rows, rows.shape[1]).ravel()
            slope += sparse.csr_array((blocks.ravel(), places), slope.shape)
            bend += sparse.csr_array(((blocks - blocks @ blocks).ravel(), places), slope.shape)
        return slope, bend
