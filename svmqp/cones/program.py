"""What CVXPY compiles a formulation to:  minimise ½xᵀPx + cᵀx + offset  subject to  b − Ax ∈ K.

x is optimal when some z in the dual cone has  Px + c + Aᵀz = 0  and  zᵀ(b − Ax) = 0.
A "joined" vector has an entry for each row of A and then for each column, as the unknowns (z, x) do.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from svmqp.cones.product import Cones
from svmqp.inputs import Array, Floats, Indices, Mask, Matrix
from svmqp.qp.scales import typical

# Each sweep of equilibration halves the logarithm of the imbalance that is left.
SWEEPS = 10


@dataclass(frozen=True, eq=False)
class Pair:
    """A primal point and a multiplier for each row."""

    x: Floats
    z: Floats

    @cached_property
    def joined(self) -> Floats:
        return np.append(self.z, self.x)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.joined).all())


@dataclass(frozen=True, eq=False)
class Outcome:
    """Where a solver stopped, which nobody trusts. If it says "infeasible" or "unbounded", `pair` holds its ray."""

    status: str
    pair: Pair
    iterations: int = 0

    @classmethod
    def of_nothing(cls, program: ConeProgram, status: str) -> Outcome:
        return cls(status, program.pair_of(np.nan * program.constants))

    @property
    def kind(self) -> str:
        """What is claimed: "infeasible", "unbounded" or an "optimum"."""
        status = self.status.removesuffix("_inaccurate")
        return status if status in ("infeasible", "unbounded") else "optimum"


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
        return all(np.isfinite(part).all() for part in (self.P.data, self.A.data, self.constants, self.offset))

    @property
    def is_coupled(self) -> bool:
        """Whether P has entries off its diagonal."""
        return bool(self.P.count_nonzero() > np.count_nonzero(self.P.diagonal()))

    def objective(self, x: Floats) -> float:
        return float(x @ (self.P @ x) / 2 + self.c @ x + self.offset)

    @cached_property
    def absolute(self) -> ConeProgram:
        return replace(self, P=abs(self.P), c=abs(self.c), A=abs(self.A), b=abs(self.b))

    @cached_property
    def kkt_matrix(self) -> Matrix:
        """With `constants`, it takes (z, x) to the residuals (Ax − b, Px + c + Aᵀz)."""
        matrix = sparse.block_array([[None, self.A], [self.A.T, self.P]], format="csr")
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def constants(self) -> Floats:
        return np.append(-self.b, self.c)

    @cached_property
    def magnitudes(self) -> Matrix:
        return abs(self.kkt_matrix)

    @cached_property
    def counts(self) -> Indices:
        """How many unknowns each residual holds."""
        counts: Indices = np.diff(self.kkt_matrix.indptr)
        return counts

    @property
    def is_inequality(self) -> Mask:
        rows = np.arange(len(self.b))
        return (self.cones.zero <= rows) & (rows < self.cones.flat)

    def pair_of(self, joined: Floats) -> Pair:
        return Pair(joined[len(self.b) :], joined[: len(self.b)])

    def term_sizes(self, unknowns: Floats) -> Floats:
        """For each residual, the sum of the sizes of its terms. A curved cone's rows count as its largest."""
        largest = self.cones.largest
        return largest(self.magnitudes @ largest(abs(unknowns)) + abs(self.constants))

    @cached_property
    def definitions(self) -> tuple[Indices, Indices, Floats]:
        """The equations that each define a variable of the quadratic term, as u = Σαyx does in ‖u‖², and are the only
        constraint on it: their rows, its place among the unknowns, and its factor."""
        matrix = self.kkt_matrix
        places = np.flatnonzero((self.counts == 2) & (matrix.diagonal() > 0))
        firsts = matrix.indptr[places]
        rows = matrix.indices[firsts]
        is_definition = (rows < self.cones.zero) & (np.bincount(rows)[rows] == 1)
        return rows[is_definition], places[is_definition], matrix.data[firsts[is_definition]]

    @cached_property
    def inverse_curvature(self) -> Floats:
        """For each unknown, the most that its square can be where xᵀPx = 1, or 0 if P's diagonal does not say.

        That is 1/Pⱼⱼ for a variable, and Pⱼⱼ/a² for the multiplier of an equation that defines one.
        """
        curvature = self.kkt_matrix.diagonal()
        bounds = inverse(curvature) * np.append(0 * self.b, np.diff(self.P.indptr) == 1)
        rows, places, factors = self.definitions
        bounds[rows] = curvature[places] / factors**2
        return np.asarray(bounds)

    def among(self, rows: Mask) -> ConeProgram:
        """With only these constraints."""
        return replace(self, A=self.A.tocsr()[rows], b=self.b[rows], cones=self.cones.among(rows))

    def with_equations(self, A: Matrix, b: Floats) -> ConeProgram:
        """With Ax = b as well. The new rows follow the old equations."""
        old = self.A.tocsr()
        first = self.cones.zero
        A = sparse.vstack([old[:first], sparse.csr_array(A), old[first:]], format="csr")
        return replace(self, A=A, b=np.insert(self.b, first, b), cones=replace(self.cones, zero=first + len(b)))

    def feasible_set(self) -> ConeProgram:
        """With nothing to minimise, an interior-point method ends well inside the set."""
        return replace(self, P=sparse.csc_array(self.P.shape), c=0 * self.c, offset=0.0)


@dataclass(frozen=True, eq=False)
class Scaling:
    """New units: x is divided by `columns`, each row multiplied by `rows`, and the objective by `cost`."""

    columns: Floats
    rows: Floats
    cost: float

    @classmethod
    def equilibrating(cls, program: ConeProgram, cost: float = 1.0) -> Scaling:
        """The largest entry of each row and column becomes about 1 (Ruiz, 2001). A cone's rows share a factor."""
        # Multiplying P by the cost is the same as moving its root from the rows to the columns.
        start = np.append(np.full_like(program.b, cost**-0.5), np.full_like(program.c, cost**0.5))
        factors = start
        for _ in range(SWEEPS):
            largest = nonzero(program.cones.largest(factors * largest_products(program.magnitudes, factors)))
            factors = factors / np.sqrt(largest)
            if (abs(np.log2(largest)) <= 1).all():
                break
        # Powers of two change no digit.
        units = program.pair_of(np.exp2(np.log2(factors / start).round()))
        return cls(units.x, units.z, np.exp2(np.log2(cost).round()))

    @cached_property
    def joined(self) -> Floats:
        """The unit of each unknown."""
        return np.append(self.rows / self.cost, self.columns)

    def apply(self, program: ConeProgram) -> ConeProgram:
        columns = sparse.diags_array(self.columns)
        return ConeProgram(
            P=self.cost * (columns @ program.P @ columns),
            c=self.cost * self.columns * program.c,
            offset=self.cost * program.offset,
            A=sparse.diags_array(self.rows) @ program.A @ columns,
            b=self.rows * program.b,
            cones=program.cones,
        )

    def leave(self, pair: Pair) -> Pair:
        """From the new units to the old."""
        return Pair(pair.x * self.columns, pair.z * self.rows / self.cost)


def largest_products(matrix: Matrix, factors: Floats) -> Floats:
    """For each row of a CSR matrix, the largest of its entries times their columns' factors."""
    largest = np.zeros(matrix.shape[0])
    is_used = np.diff(matrix.indptr) > 0
    largest[is_used] = np.maximum.reduceat(matrix.data * factors.take(matrix.indices), matrix.indptr[:-1][is_used])
    return largest


def nonzero(sizes: Array) -> Floats:
    """Sizes to divide by. Where one is zero, so is whatever it measures."""
    return np.where(sizes > 0, sizes, 1.0)


def inverse(sizes: Floats) -> Floats:
    """1 / size, or 0 where there is none."""
    return (sizes > 0) / nonzero(sizes)


def typical_size(values: Floats, otherwise: float = 1.0) -> float:
    """The median size (the lower one of two) of the entries that are finite and not zero."""
    return float(typical(abs(values[np.isfinite(values)]))[0]) or otherwise
