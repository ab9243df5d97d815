"""Newton's method on a cone program's optimality conditions, which takes a solver's answer to rounding.

With Π the projection on the dual cone and s = b − Ax, the conditions are  Px + c + Aᵀz = 0  and
z = Π(z − s). For inequalities a step solves the equations of the active set, and gives the rest z = 0.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from svmqp.cones.program import ConeProgram, Pair, Scaling
from svmqp.cones.terms import SETTLED
from svmqp.inputs import Floats, Matrix
from svmqp.runtime import Budget

# Added to the diagonal of the equilibrated system, which is singular wherever x or z is not unique.
DAMPINGS = (1e-8, 1e-11, 1e-5)
# From a solver's answer a few steps suffice. Many more mean that the active set is cycling.
STEPS = 25
# An entry of x or of z this far below the largest may be a zero that rounding has blurred. The certificate decides.
BLURS = ((1e-14, 1e-14), (1e-11, 1e-11), (1e-14, 0.0), (1e-14, 1e-6))
# Making zeros exact moves the sums that hold them by up to this many blurs.
MENDED_BLURS = 100


def refinements(
    program: ConeProgram, start: Pair, damping: float, budget: Budget, by_slack: bool = False
) -> Iterator[Iterator[Pair]]:
    """After each step, the candidates for the optimum."""
    scaling = balancing(program, start, by_slack)
    scaled, pair = scaling.apply(program), scaling.enter(start)
    # A huge C makes some multipliers huge, so the smaller of the two sides sets what counts as zero.
    size = min(np.abs(side).max(initial=0) or np.inf for side in (pair.x, pair.z))
    cones, solve = program.cones, None
    slope: Matrix = None
    for _ in range(STEPS):
        if budget.expired or not pair.is_finite:
            return
        budget.report("refinement")
        trial = pair.z - scaled.slack(pair.x)
        nearest = cones.project_dual(trial)
        previous, (slope, bend) = slope, cones.derivative(trial)
        if previous is None or (previous != slope).nnz:
            solve = _factorised(scaled.P, slope @ scaled.A, bend, damping)
        if solve is None:
            return
        # Writing the new z as Π(z − s) + Ju makes the system symmetric.
        step = solve(np.concatenate([-scaled.gradient(Pair(pair.x, nearest)), slope @ (pair.z - nearest)]))
        pair = Pair(pair.x + step[: len(pair.x)], nearest + slope @ step[len(pair.x) :])
        yield map(scaling.leave, _sharpenings(scaled, pair, size))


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


def _factorised(P: Matrix, A: Matrix, bend: Matrix, damping: float) -> Callable[[Floats], Floats] | None:
    signs = np.repeat([1.0, -1.0], A.shape[::-1])
    system = (sparse.block_array([[P, A.T], [A, -bend]]) + sparse.diags_array(damping * signs)).tocsc()
    # A quasi-definite matrix factorises in any order. Sparsest first leaves the features' dense part to the end.
    order = np.argsort(np.diff(system.indptr), kind="stable")
    try:
        factor = splu(system[order][:, order], permc_spec="NATURAL", diag_pivot_thresh=0)
    except RuntimeError:  # a pivot was rounded to zero
        return None
    back = np.argsort(order)
    return lambda right: factor.solve(right[order])[back]
