"""Newton's method on a cone program's optimality conditions, which takes a solver's answer to rounding.

With Π the projection on the dual cone and s = b − Ax, the conditions are  Px + c + Aᵀz = 0  and
z = Π(z − s). For inequalities a step solves the equations of the active set, and gives the rest z = 0.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import astuple
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from svmqp.cones.dependence import inconsistency
from svmqp.cones.precise import PrecisePair, PreciseTerms
from svmqp.cones.program import ConeProgram, Pair, Scaling
from svmqp.cones.terms import SETTLED, Terms
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices, Matrix
from svmqp.runtime import Budget

# Added to the diagonal of the equilibrated system, which is singular wherever x or z is not unique.
DAMPINGS = (1e-8, 1e-11, 1e-5)
# From a solver's answer a few steps suffice. Many more mean that the active set is cycling.
STEPS = 25
# A step on a fixed active set gains about six digits, and a wild term of 10¹⁵⁰ needs twice its own.
WILD_STEPS = 60
# An entry of x or of z this far below the largest may be a zero that rounding has blurred. The certificate decides.
BLURS = ((1e-14, 1e-14), (1e-11, 1e-11), (1e-14, 0.0), (1e-14, 1e-6))
# Making zeros exact moves the sums that hold them by up to this many blurs.
MENDED_BLURS = 100


class Newton:
    """Steps on one program. They are solved for in the units of `scaling`, and share a factorisation while they can."""

    def __init__(self, program: ConeProgram, scaling: Scaling, damping: float) -> None:
        self.scaling, self.scaled, self._damping = scaling, scaling.apply(program), damping
        self._slope: Matrix = None

    def step(self, pair: Pair, residuals: Floats, keeps_active_set: bool = False) -> Floats:
        """From a pair with these residuals, in the program's own units. It is NaN if the system is singular."""
        scaling, scaled, cones = self.scaling, self.scaled, self.scaled.cones
        z, slack = scaling.enter(pair).z, -scaling.rows * residuals[: len(pair.z)]
        if self._slope is None or not keeps_active_set:
            slope, bend = cones.derivative(z - slack)
            if self._slope is None or (self._slope != slope).nnz:
                A = slope @ scaled.A
                self._solve = factorised(sparse.block_array([[-bend, A], [A.T, scaled.P]]), len(z), (self._damping,))
            self._slope = slope
        slope = self._slope
        # Where Π is linear, z − Π(z − s) is s or z, to its last digit. Elsewhere no step can mend its rounding.
        excess, share = z - cones.project_dual(z - slack), slope.diagonal()
        excess *= cones.largest(np.abs(excess)) > ROUNDING * cones.largest(np.abs(z) + np.abs(slack))
        excess = np.where(cones.largest(share * (1 - share)) > 0, excess, share * slack + (1 - share) * z)
        gradient = scaling.cost * scaling.columns * residuals[len(z) :] - excess @ scaled.A
        # Writing the new z as Π(z − s) + Ju makes the system symmetric.
        step = scaled.pair_of(self._solve(np.concatenate([slope @ excess, -gradient])))
        return scaling.leave(Pair(step.x, slope @ step.z - excess)).joined


def refinements(program: ConeProgram, pair: Pair, newton: Newton, budget: Budget) -> Iterator[Iterator[Pair]]:
    """After each step, the candidates for the optimum."""
    scaling = newton.scaling
    # A huge C makes some multipliers huge, so the smaller of the two sides sets what counts as zero.
    size = min(np.abs(side).max(initial=0) or np.inf for side in astuple(scaling.enter(pair)))
    for _ in range(STEPS):
        if budget.expired or not pair.is_finite:
            return
        budget.report("refinement")
        pair = program.pair_of(pair.joined + newton.step(pair, Terms(program, pair).residuals))
        yield map(scaling.leave, _sharpenings(newton.scaled, scaling.enter(pair), size))


def precise_refinements(
    program: ConeProgram, pair: Pair, newton: Newton | None, budget: Budget
) -> Iterator[PreciseTerms]:
    """The same steps from exact residuals, which go on gaining digits where float64's would stall."""
    if not pair.is_finite:
        return
    point, newton = PrecisePair(program, pair), newton or Newton(program, balancing(program, pair), DAMPINGS[0])
    # Mending a wild term's last digits throws the other unknowns far off for a few steps.
    has_wild_terms = bool((start := Terms(program, pair)).is_wild.any())
    for _ in range(WILD_STEPS if has_wild_terms else STEPS):
        step = newton.step(program.pair_of(point.unknowns), point.residuals, has_wild_terms)
        if budget.expired or not np.isfinite(step).all():
            return
        yield PreciseTerms(point, step)
        point.move(step)
        point.absorb(inconsistency(start, newton.scaling, step, point.residuals))


def balancing(program: ConeProgram, pair: Pair, by_slack: bool = False) -> Scaling:
    """Units in which the data is equilibrated, and z is as large as the slack that it is compared with.

    With a huge C no units suit every row. Those of the largest z decide, or `by_slack` those of the largest slack.
    """
    scaling = Scaling.equilibrating(program)
    for _ in range(2):
        slack, z = scaling.rows * program.slack_terms(pair.x), np.abs(scaling.enter(pair).z)
        weights = slack if by_slack else z
        ratio = float((slack @ weights) / (z @ weights))
        if not 0 < ratio < np.inf:
            break
        scaling = Scaling.equilibrating(program, scaling.cost * ratio)
    return scaling


def _sharpenings(program: ConeProgram, pair: Pair, size: float) -> Iterator[Pair]:
    """The distinct ways to read the pair's tiny entries as zeros."""
    seen = set()
    for x_blur, z_blur in BLURS:
        sharp = _sharpened(program, pair, x_blur * size, z_blur * size)
        if (zeros := (np.count_nonzero(sharp.x), np.count_nonzero(sharp.z))) not in seen:
            seen.add(zeros)
            yield sharp


def _sharpened(program: ConeProgram, pair: Pair, x_blur: float, z_blur: float) -> Pair:
    """The pair with its blurred zeros made exact.

    A kernel factor's last columns are tiny, and so truly is w there. Such a variable of the quadratic term is found
    again from its own equation: a constraint that defines it, as in a dual, or else its column, as in a primal.
    """
    x, z = np.where(np.abs(pair.x) <= x_blur, 0.0, pair.x), np.where(np.abs(pair.z) <= z_blur, 0.0, pair.z)
    rows, columns, entries = program.defining_equations
    x[columns] += _mending(program.slack(x)[rows], program.slack_terms(x)[rows], entries, x_blur)
    gradient, terms = program.gradient(Pair(x, z)), program.gradient_terms(Pair(x, z))
    z[rows] -= _mending(gradient[columns], terms[columns], entries, max(x_blur, z_blur))
    others = np.setdiff1d(np.flatnonzero(program.P.diagonal()), columns)
    x[others] -= _mending(gradient[others], terms[others], program.P.diagonal()[others], x_blur)
    return Pair(x, z)


def _mending(residuals: Floats, terms: Floats, slopes: Floats, blur: float) -> Floats:
    """The steps that cancel these residuals, where they matter and are no longer than a few blurs."""
    steps = residuals / slopes
    return np.where((np.abs(residuals) > SETTLED * terms) & (np.abs(steps) <= MENDED_BLURS * blur), steps, 0)


def factorised(
    matrix: Matrix, rows: int, dampings: tuple[float, ...], pivoting: float = 0.0
) -> Callable[[Floats], Floats]:
    """A solver for a symmetric matrix that is negative semidefinite in its first `rows`, and positive in the rest.

    It takes the first damping with which no pivot is rounded to zero. If there is none, its answers are NaN.
    """
    signs = np.where(np.arange(matrix.shape[0]) < rows, -1.0, 1.0)
    for damping in dampings:
        system = (matrix + sparse.diags_array(damping * signs)).tocsc()
        # A quasi-definite matrix factorises in any order. Sparsest first leaves the features' dense part to the end.
        order = np.argsort(np.diff(system.indptr), kind="stable")
        with contextlib.suppress(RuntimeError):
            factor = splu(system[order][:, order], permc_spec="NATURAL", diag_pivot_thresh=pivoting)
            return partial(_permuted, factor.solve, order)
    return lambda right: right * np.nan


def _permuted(solve: Callable[[Floats], Floats], order: Indices, right: Floats) -> Floats:
    return solve(right[order])[np.argsort(order)]
