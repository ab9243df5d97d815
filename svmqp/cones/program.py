"""What CVXPY compiles a formulation to:  minimise ½xᵀPx + cᵀx + offset  subject to  b − Ax ∈ K.

x is optimal when some z in the dual cone has  Px + c + Aᵀz = 0  and  zᵀ(b − Ax) = 0.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from svmqp.cones.product import Cones
from svmqp.inputs import Floats, Indices, Mask, Matrix
from svmqp.qp import scales

# Each sweep of equilibration halves the logarithm of the imbalance that is left.
SWEEPS = 10


@dataclass(frozen=True, eq=False)
class Pair:
    """A primal point and a multiplier for each row."""

    x: Floats
    z: Floats

    @property
    def joined(self) -> Floats:
        """z and then x, as in `ConeProgram.kkt_matrix`."""
        return np.concatenate([self.z, self.x])

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.x).all() and np.isfinite(self.z).all())


@dataclass(frozen=True, eq=False)
class Claim:
    """Where a solver stopped, which nobody trusts. If it says "infeasible" or "unbounded", `pair` holds its ray."""

    status: str
    pair: Pair
    iterations: int = 0

    @classmethod
    def of_nothing(cls, program: ConeProgram, status: str) -> Claim:
        return cls(status, Pair(np.full(len(program.c), np.nan), np.full(len(program.b), np.nan)))

    @property
    def kind(self) -> str:
        """What is claimed: "infeasible", "unbounded" or an "optimum"."""
        status = self.status.removesuffix("_inaccurate")
        return status if status in ("infeasible", "unbounded") else "optimum"


class Entries:
    """The sizes of a symmetric matrix's entries, by column."""

    def __init__(self, matrix: Matrix) -> None:
        self.sizes = abs(matrix).T
        self.largest = self.largest_products(np.ones(matrix.shape[0]))
        self._pattern = self.sizes.sign()

    def largest_products(self, factors: Floats) -> Floats:
        """For each column, the largest of its entries times their rows' factors."""
        return _largest_products(self.sizes, factors)

    def geometric_means(self, values: Floats) -> Floats:
        """For each column, that of the values in the rows where it has an entry."""
        return np.asarray(np.exp(self._pattern @ np.log(nonzero(values)) / nonzero(np.diff(self.sizes.indptr))))


@dataclass(frozen=True, eq=False)
class ConeProgram:
    P: Matrix
    c: Floats
    offset: float
    A: Matrix
    b: Floats
    cones: Cones

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(part).all() for part in (self.P.data, self.c, self.offset, self.A.data, self.b))

    def objective(self, x: Floats) -> float:
        return float(x @ (self.P @ x) / 2 + self.c @ x + self.offset)

    def slack(self, x: Floats) -> Floats:
        return np.asarray(self.b - self.A @ x)

    def gradient(self, pair: Pair) -> Floats:
        """The Lagrangian's, in x."""
        return np.asarray(self.P @ pair.x + self.c + pair.z @ self.A)

    @cached_property
    def absolute(self) -> ConeProgram:
        return replace(self, P=abs(self.P), c=np.abs(self.c), A=abs(self.A), b=np.abs(self.b))

    @cached_property
    def kkt_matrix(self) -> Matrix:
        """It takes z and x to the sums in −`slack` and `gradient`."""
        matrix = sparse.block_array([[None, self.A], [self.A.T, self.P]], format="csr")
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    @property
    def constants(self) -> Floats:
        """What those sums start from."""
        return np.concatenate([-self.b, self.c])

    @cached_property
    def entries(self) -> Entries:
        return Entries(self.kkt_matrix)

    def pair_of(self, joined: Floats) -> Pair:
        return Pair(joined[len(self.b) :], joined[: len(self.b)])

    def slack_terms(self, x: Floats) -> Floats:
        """The size of the terms that are summed in each row of `slack`, or in the largest row of its cone."""
        return self.cones.largest(self.absolute.b + self.absolute.A @ np.abs(x))

    def gradient_terms(self, pair: Pair) -> Floats:
        """The size of the terms that are summed in each entry of `gradient`."""
        return self.absolute.gradient(Pair(np.abs(pair.x), self.cones.largest(np.abs(pair.z))))

    @cached_property
    def defining_equations(self) -> tuple[Indices, Indices, Floats]:
        """The equations that each define a variable of the quadratic term, as u = Σαyx does in ‖u‖², and are the only
        constraint on it: their rows, its column and its entry."""
        A, P = sparse.csc_array(self.A, copy=True), sparse.csc_array(self.P)
        A.eliminate_zeros()
        columns = np.flatnonzero((np.diff(A.indptr) == 1) & (np.diff(P.indptr) == 1) & (P.diagonal() > 0))
        rows = A.indices[A.indptr[columns]]
        is_defining = (rows < self.cones.zero) & (np.bincount(rows)[rows] == 1)
        return rows[is_defining], columns[is_defining], A.data[A.indptr[columns[is_defining]]]

    @cached_property
    def compliance(self) -> Floats:
        """For z and x, the most that each entry's square can be where xᵀPx = 1, or 0 if P's diagonal does not say.

        That is 1/Pⱼⱼ for a variable, and Pⱼⱼ/a² for the multiplier of an equation that defines one.
        """
        curvature, of_z = self.P.diagonal(), np.zeros(len(self.b))
        rows, columns, entries = self.defining_equations
        of_z[rows] = curvature[columns] / entries**2
        return np.append(of_z, inverse(curvature) * (np.diff(self.P.indptr) == 1))

    def among(self, rows: Mask) -> ConeProgram:
        """With only these constraints."""
        return replace(self, A=self.A.tocsr()[np.flatnonzero(rows)], b=self.b[rows], cones=self.cones.among(rows))

    def with_rows(self, A: Matrix, b: Floats, are_equations: bool) -> ConeProgram:
        """With Ax = b or Ax ≤ b as well. The new rows follow the old equations."""
        cones, old, first = self.cones, self.A.tocsr(), self.cones.zero
        cones = replace(cones, zero=first + len(b)) if are_equations else replace(cones, nonneg=cones.nonneg + len(b))
        A = sparse.vstack([old[:first], sparse.csr_array(A), old[first:]], format="csr")
        return replace(self, A=A, b=np.insert(self.b, first, b), cones=cones)

    def homogeneous(self) -> ConeProgram:
        """Without the objective and the constants. Its solutions are the rays of this program and its dual."""
        return replace(self, P=sparse.csr_array(self.P.shape), c=0 * self.c, offset=0.0, b=0 * self.b)


@dataclass(frozen=True, eq=False)
class Scaling:
    """New units: x is divided by `columns`, each row multiplied by `rows`, and the objective by `cost`."""

    columns: Floats
    rows: Floats
    cost: float

    @classmethod
    def equilibrating(cls, program: ConeProgram, cost: float = 1.0) -> Scaling:
        """Ruiz's method: the largest entry of each row and column becomes about 1. A cone's rows share a factor."""
        P, A, transposed = (part.tocsr() for part in (program.absolute.P, program.absolute.A, program.absolute.A.T))
        columns, rows = np.ones(A.shape[1]), np.ones(A.shape[0])
        for _ in range(SWEEPS):
            in_row = rows * _largest_products(A, columns)
            in_column = columns * np.maximum(_largest_products(transposed, rows), cost * _largest_products(P, columns))
            columns /= np.sqrt(nonzero(in_column))
            rows /= np.sqrt(in_row := nonzero(program.cones.largest(in_row)))
            if np.abs(np.log2(np.append(in_row, nonzero(in_column)))).max(initial=0) <= 1:
                break
        # Powers of two change no digit.
        return cls(np.exp2(np.log2(columns).round()), np.exp2(np.log2(rows).round()), 2.0 ** np.log2(cost).round())

    def apply(self, program: ConeProgram) -> ConeProgram:
        columns, rows = sparse.diags_array(self.columns), sparse.diags_array(self.rows)
        return ConeProgram(
            P=self.cost * (columns @ program.P @ columns),
            c=self.cost * self.columns * program.c,
            offset=self.cost * program.offset,
            A=rows @ program.A @ columns,
            b=self.rows * program.b,
            cones=program.cones,
        )

    def enter(self, pair: Pair) -> Pair:
        return Pair(pair.x / self.columns, pair.z * self.cost / self.rows)

    def leave(self, pair: Pair) -> Pair:
        return Pair(pair.x * self.columns, pair.z * self.rows / self.cost)


def _largest_products(matrix: Matrix, factors: Floats) -> Floats:
    """For each row of a CSR matrix, the largest of its entries times their columns' factors."""
    largest, is_used = np.zeros(matrix.shape[0]), np.diff(matrix.indptr) > 0
    largest[is_used] = np.maximum.reduceat(matrix.data * factors.take(matrix.indices), matrix.indptr[:-1][is_used])
    return largest


def nonzero(sizes: Floats) -> Floats:
    """Sizes to divide by. Where one is zero, so is whatever it measures."""
    return np.where(sizes > 0, sizes, 1.0)


def inverse(sizes: Floats) -> Floats:
    """1 / size, or 0 where there is none."""
    return (sizes > 0) / nonzero(sizes)


def typical_size(values: Floats, otherwise: float = 1.0) -> float:
    """The median size of the entries that are finite and not zero."""
    return float(scales.typical(np.abs(values[np.isfinite(values)]))[0]) or otherwise
