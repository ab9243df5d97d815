"""Newton's method on a cone program's optimality conditions, which takes a solver's answer to rounding.

With Π the projection on the dual cone and s = b − Ax, the conditions are  Px + c + Aᵀz = 0  and  z = Π(z − s).
For inequalities a step solves the equations of the active set, and gives the rest z = 0. This is the semismooth Newton
method of Qi and Sun (1993).
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from svmqp.cones.precise import PrecisePair, PreciseTerms
from svmqp.cones.program import ConeProgram, Pair, Scaling, nonzero
from svmqp.cones.terms import Terms
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Mask, Matrix
from svmqp.runtime import Budget

# Added to the diagonal of the equilibrated system, which is singular wherever x or z is not unique.
DAMPINGS = (1e-8, 1e-11, 1e-5)
# From a solver's answer a few steps suffice. Many more mean that the active set is cycling.
STEPS = 25
# An entry of z or of x this far below the largest may be a zero that rounding has blurred. The certificate decides.
BLURS = ((1e-14, 1e-14), (1e-11, 1e-11), (0.0, 1e-14), (1e-6, 1e-14))
# A sum below this share of its terms is taken for 0. Data that is itself a long sum has that much rounding.
DEPENDENT = 1e-11
# An entry below this share of the largest is no part of a null direction.
NEGLIGIBLE = 1e-8


class Newton:
    """Steps on one program, in the units of `balancing`. They share a factorisation while the active set stays."""

    def __init__(self, program: ConeProgram, start: Pair, damping: float = DAMPINGS[0]) -> None:
        self.scaling = balancing(program, start)
        self.program = program
        self._scaled = self.scaling.apply(program)
        self._damping = damping
        self._slope: Matrix = None

    def step(self, unknowns: Floats, residuals: Floats) -> Floats:
        """From a pair with these residuals, in the program's own units. It is NaN if the system is singular."""
        scaled, cones, units = self._scaled, self.program.cones, self.scaling.joined
        z = scaled.pair_of(unknowns / units).z
        errors = scaled.pair_of(self.scaling.cost * units * residuals)
        slack = -errors.z
        slope, bend = cones.derivative(z - slack)
        if self._slope is None or (self._slope != slope).nnz:
            A = slope @ scaled.A
            self._solve = factorised(sparse.block_array([[-bend, A], [A.T, scaled.P]]), len(z), (self._damping,))
            self._slope = slope
        # Where Π is linear, z − Π(z − s) is s or z, to its last digit. Elsewhere no step can mend its rounding.
        excess = z - cones.project_dual(z - slack)
        excess *= cones.largest(abs(excess)) > ROUNDING * cones.largest(abs(z) + abs(slack))
        share = slope.diagonal()
        excess = np.where(cones.largest(share * (1 - share)) > 0, excess, share * slack + (1 - share) * z)
        # Writing the new z as Π(z − s) + Ju makes the system symmetric.
        step = scaled.pair_of(self._solve(np.append(slope @ excess, excess @ scaled.A - errors.x)))
        return units * np.append(slope @ step.z - excess, step.x)

    def candidates(self, start: Pair, budget: Budget) -> Iterator[list[Terms]]:
        """After each step, the distinct ways to read the tiny entries as zeros."""
        program, units, unknowns = self.program, self.scaling.joined, start.joined
        scaled = program.pair_of(abs(unknowns / units))
        # A huge C makes some multipliers huge, so the smaller of the two sides sets what counts as zero.
        size = min(side.max(initial=0) or np.inf for side in (scaled.x, scaled.z))
        blurs = size * units * np.repeat(BLURS, (len(start.z), len(start.x)), axis=1)
        for _ in range(STEPS):
            if budget.expired or not np.isfinite(unknowns).all():
                return
            budget.report("refinement")
            unknowns = unknowns + self.step(unknowns, program.kkt_matrix @ unknowns + program.constants)
            distinct = {is_zero.tobytes(): is_zero for is_zero in abs(unknowns) <= blurs}.values()
            yield [Terms(program, program.pair_of(np.where(is_zero, 0, unknowns))) for is_zero in distinct]

    def precise_candidates(self, start: Terms, budget: Budget) -> Iterator[PreciseTerms]:
        """The same steps from exact residuals, which go on gaining digits where float64's would stall."""
        point = PrecisePair(self.program, start.pair)
        for _ in range(STEPS):
            step = self.step(point.unknowns, point.residuals)
            if budget.expired or not np.isfinite(step).all():
                return
            yield PreciseTerms(point, step)
            point.move(step)
            point.absorb(_inconsistency(start, self.scaling, step, point.residuals))


def balancing(program: ConeProgram, pair: Pair) -> Scaling:
    """Units in which the data is equilibrated, and z is as large as the slack that it is compared with.

    With a huge C no units suit every row, and those of the largest z decide.
    """
    scaling = Scaling.equilibrating(program)
    sizes = program.pair_of(program.term_sizes(pair.joined)).z
    for _ in range(2):
        z = abs(pair.z) * scaling.cost / scaling.rows
        ratio = (scaling.rows * sizes) @ z / (z @ z)
        if not 0 < ratio < np.inf:
            break
        scaling = Scaling.equilibrating(program, scaling.cost * ratio)
    return scaling


def factorised(
    matrix: Matrix, rows: int, dampings: tuple[float, ...], pivoting: float = 0.0
) -> Callable[[Floats], Floats]:
    """A solver for a symmetric matrix that is negative semidefinite in its first `rows`, and positive in the rest.

    It takes the first damping with which no pivot is rounded to zero. If there is none, its answers are NaN.
    """
    signs = np.where(np.arange(matrix.shape[0]) < rows, -1.0, 1.0)
    for damping in dampings:
        system = (matrix + sparse.diags_array(damping * signs)).tocsc()
        # A quasi-definite matrix factorises in any order (Vanderbei, 1995). Sparsest first leaves the features' dense
        # part to the end.
        order = np.argsort(np.diff(system.indptr), kind="stable")
        with contextlib.suppress(RuntimeError):
            factor = splu(system[order][:, order], permc_spec="NATURAL", diag_pivot_thresh=pivoting)
            break
    else:
        return lambda right: right * np.nan
    return lambda right: factor.solve(right[order])[np.argsort(order)]


def _inconsistency(terms: Terms, units: Scaling, step: Floats, residuals: Floats) -> Floats:
    """The part of the residuals that is only the data's rounding, if a Newton step shows one. No step removes it.

    Σw = 0.3 beside mean(w) = 0.3 / 7 has no solution in exact arithmetic, and three rows that sum to 10⁻¹⁷ are three
    constraints there, not two. Nobody means that. It shows as a step along a null direction of the KKT matrix.

    Where a constraint would end the null direction, another active set is exactly optimal. With tiny features that one
    has another w, so the residuals must then be rounding beside the quadratic variables' own terms too.
    """
    program = terms.program
    found = 0 * residuals
    for direction in _null_directions(program, units, step):
        curved = program.magnitudes @ abs(terms.pair.joined * (program.inverse_curvature > 0))
        sizes = terms.sizes if _is_ray(program, direction) else curved
        size = min(abs(direction) @ sizes, abs(direction * program.constants).sum() or np.inf)
        part = residuals * (direction != 0) * (terms.sizes > 0)
        if abs(direction @ residuals) <= DEPENDENT * size and direction @ part:
            found += part * (direction @ residuals) / (direction @ part)
    return np.where(abs(found) <= DEPENDENT * terms.sizes, found, 0)


def rests_on_rounding(terms: Terms) -> bool:
    """Whether a pair has run far along a ray whose terms cancel. Those with coefficients of ±1 cancel exactly."""
    program = terms.program
    directions = _null_directions(program, Scaling.equilibrating(program), terms.pair.joined)
    rays = (direction for direction in directions if _is_ray(program, direction))
    return any((program.magnitudes[_cancels(program, ray)][:, ray != 0].data != 1).any() for ray in rays)


def _null_directions(program: ConeProgram, units: Scaling, vector: Floats) -> Iterator[Floats]:
    """The leading entries of its z and of its x, if the Lagrangian's gradient and value do not change along them."""
    sizes = abs(vector) / units.joined
    is_z = np.arange(len(vector)) < len(program.b)
    for side in (is_z, ~is_z):
        leading = vector * side * (sizes > NEGLIGIBLE * sizes[side].max(initial=0))
        gains = leading * program.constants
        if _cancels(program, leading)[~is_z].all() and abs(gains.sum()) <= DEPENDENT * abs(gains).sum():
            yield leading


def _cancels(program: ConeProgram, direction: Floats) -> Mask:
    return np.asarray(abs(program.kkt_matrix @ direction) <= DEPENDENT * (program.magnitudes @ abs(direction)))


def _is_ray(program: ConeProgram, direction: Floats) -> bool:
    """Whether no constraint stops it."""
    cones = program.cones
    pair = program.pair_of(direction)
    outside = cones.project_dual(program.A @ pair.x) / nonzero(cones.largest(program.absolute.A @ abs(pair.x)))
    negative = (cones.project_dual(pair.z) - pair.z) / nonzero(cones.largest(abs(pair.z)))
    return bool((np.abs([outside, negative]) <= DEPENDENT).all())
