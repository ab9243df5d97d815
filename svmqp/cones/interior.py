"""Mehrotra's (1992) interior-point method on exact residuals, for the programs that defeat the solvers.

They stop at 10⁻¹⁰ of the largest term, and a smaller one may still decide the active set: ½‖w‖² with tiny features, or
every row but an outlier. Newton's direction does not depend on the units, so with exact residuals it can go on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from svmqp.cones.precise import PrecisePair, PreciseTerms
from svmqp.cones.program import ConeProgram, Scaling, nonzero
from svmqp.cones.refinement import factorised
from svmqp.inputs import Floats, Indices, Matrix
from svmqp.runtime import Budget

# The method converges from a start that is larger than the optimum. These are times the largest constant.
STARTS = (1.0, 1e15, 1e40)
# A run ends after STEPS and two more for each digit of its start, or once PATIENCE steps have not cut the gap tenfold.
STEPS, PATIENCE = 100, 12
# Each step goes this share of the way to the boundary.
TO_BOUNDARY = 0.98
# The larger damping is for a matrix that rounding has made singular. PIVOTING is SuperLU's threshold.
DAMPINGS = (1e-30, 1e-15)
PIVOTING = 0.1
# Closer to a curved boundary than this share of its entries, a point's distance from it is mostly rounding.
CLOSEST = 1e-11


def interior_candidates(program: ConeProgram, budget: Budget, tries: int | None = None) -> Iterator[PreciseTerms]:
    """Ever better guesses at the optimum, each from a full predictor step. Only second-order cones may be curved."""
    if any(kind != "soc" for kind, _ in program.cones.tables):
        return
    units = Scaling.equilibrating(program)
    largest = abs(units.joined * program.constants).max(initial=0) or 1.0
    for size in STARTS[:tries]:
        yield from _path(program, units, size * largest, budget)


def _path(program: ConeProgram, units: Scaling, size: float, budget: Budget) -> Iterator[PreciseTerms]:
    rows = np.arange(program.cones.zero, len(program.b))
    cones = _Lorentz(program.cones.sizes[program.cones.zero :])
    matrix, factors = program.kkt_matrix, units.joined
    gaps = []
    place = sparse.eye_array(matrix.shape[0], format="csc")[:, rows]
    # The slack is a variable of its own, which b − Ax reaches only in the end.
    start, s = size * cones.heads * units.rows[rows], size * cones.heads / units.rows[rows]
    point = PrecisePair(program, program.pair_of(place @ start))
    # The larger the start, the further there is to go, and the smaller a true pivot can be.
    digits = int(np.log10(np.fmin(np.fmax(size, 1), 1e130)))
    for count in range(STEPS + 2 * digits):
        z = point.unknowns[rows]
        floors = CLOSEST * cones.sums(cones.heads * z * s) * (cones.sizes > 1)
        is_open = cones.sums(z * s) > 10 * floors
        gaps.append(cones.sums(z * s) @ is_open)
        if budget.expired or (count >= PATIENCE and not gaps[-1] < gaps[-1 - PATIENCE] / 10):
            return
        budget.report("interior point")
        ratio = cones.ratio(s, z)
        factors, solve = _balanced_solver(matrix - place @ ratio @ place.T, factors, len(program.b), digits)
        step = solve(-point.residuals)
        if not np.isfinite(step).all():
            return
        dz = step[rows]
        ds = -s - ratio @ step[rows]
        if (length := min(1, cones.longest(z, dz), cones.longest(s, ds))) > 0.5:
            yield PreciseTerms(point, step)
        # The corrector aims each zᵢsᵢ at a share of their mean, less an inequality's second-order term.
        share = (cones.sums((z + length * dz) * (s + length * ds)) @ is_open / gaps[-1]) ** 3
        products = np.maximum(share * gaps[-1] / len(floors), floors)
        products -= length**2 * cones.sums(dz * ds) * (cones.sizes == 1)
        aim = cones.spread(products / cones.norms(z) ** 2) * cones.signs * z
        step = solve(-point.residuals - place @ aim)
        if not np.isfinite(step).all():
            return
        ds = aim - s - ratio @ step[rows]
        length = min(1, TO_BOUNDARY * min(cones.longest(z, step[rows]), cones.longest(s, ds)))
        point.move(length * step)
        s = s + length * ds


class _Lorentz:
    """Second-order cones v₀ ≥ ‖v₁‖ of these sizes, of which an inequality is the smallest. J is diag(`signs`)."""

    def __init__(self, sizes: Indices) -> None:
        self.sizes = sizes
        self._owners = np.repeat(np.arange(len(sizes)), sizes)
        self.heads = np.diff(self._owners, prepend=-1)
        self.signs = 2.0 * self.heads - 1

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self._owners, values, len(self.sizes)).astype(float)

    def spread(self, values: Floats) -> Floats:
        return values[self._owners]

    def norms(self, v: Floats) -> Floats:
        """√(vᵀJv)."""
        return np.sqrt(self.sums(self.signs * v * v))

    def ratio(self, s: Floats, z: Floats) -> Matrix:
        """The scaling of Nesterov and Todd (1997), which takes z to s. For inequalities it is diag(s / z)."""
        s_norms, z_norms = self.spread(self.norms(s)), self.spread(self.norms(z))
        middle = s / s_norms + self.signs * z / z_norms
        columns = sparse.csr_array(
            (middle / self.spread(self.norms(middle)), (np.arange(len(s)), self._owners)), (len(s), len(self.sizes))
        )
        return sparse.diags_array(s_norms / z_norms) @ (2 * columns @ columns.T - sparse.diags_array(self.signs))

    def longest(self, v: Floats, step: Floats) -> float:
        """The step length at which v reaches a boundary, found in the frame where v is each cone's axis."""
        v, step = (each / self.spread(self.norms(v)) for each in (v, step))
        along = self.sums(self.signs * v * step)
        across = step - v * self.spread((along + self.sums(self.heads * step)) / (1 + self.sums(self.heads * v)))
        return float(1 / np.max(np.sqrt(self.sums((1 - self.heads) * across**2)) - along, initial=1e-3))


def _balanced_solver(
    matrix: Matrix, factors: Floats, rows: int, digits: int
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Pivots are chosen by size, so Sinkhorn's scaling first brings each row's sum towards 1, from the last factors."""
    sizes = abs(matrix)
    for _ in range(3):
        factors = factors / np.sqrt(nonzero(factors * (sizes @ factors)))
    scaled = sparse.diags_array(factors) @ matrix @ sparse.diags_array(factors)
    solve = factorised(scaled, rows, (DAMPINGS[0] / 100.0**digits, *DAMPINGS[1:]), PIVOTING)
    return factors, lambda right: factors * solve(factors * right)
