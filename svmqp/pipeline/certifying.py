"""`certify`: the certificate of anyone's answer."""

from __future__ import annotations

import numpy as np

from svmqp.errors import InputError
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Data, Floats, as_number, as_vector
from svmqp.problems import Problem, Regression
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE, Certificate, Violation
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.judging import claim_of, judge
from svmqp.runtime import own_threads


def certify(problem: Problem, alpha: Data = None, b: float | None = None, *, dual_coef: Data = None) -> Certificate:
    """Judge multipliers from any source, one for each row, and name each KKT condition that they break.

    Give `alpha`, or the signed `dual_coef`, which regression needs. Without `b`, the best one is used.

    >>> from svmqp import HardMargin
    >>> problem = HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> print(*certify(problem, alpha=[1.5, -1, 0.5]).violations)
    dual feasibility is off by 1 at row 1
    """
    coef = _coef_of(problem, alpha, dual_coef)
    if b is not None and as_number(b, "b") and not problem.standard_dual.totals:
        raise InputError(f"this problem has no intercept, so b is 0, but it is given as {b!r}. Leave b out.")
    with own_threads(), np.errstate(all="ignore"):
        dual, scale = problem.standard_dual, problem.declared_scale(coef)
        beta = dual.snapped(problem.variables_of(scale * coef))
        iterate = iterate_at(dual, beta)
        iterate.recentre()
        iterate.settle_w()
        # A piece's β is known only as finely as its row's sum was written, and its ridge passes that on.
        noise = iterate.noise() + 4 * ROUNDING * dual.ridge * dual.by_row(np.abs(beta))[dual.rows]

        def judged(offsets: Floats) -> Certificate:
            if b is not None and dual.totals:
                offsets = offsets + _b_change(problem, iterate, offsets, float(b) * scale)
            return judge(iterate, offsets, claim_of(iterate, offsets, noise))

        certificate = judged(_best_offsets(iterate))
        if not certificate.optimal:
            # Where w·φ is tiny, the last digits of b decide, and the free rows give those more finely than the loss.
            finer = judged(iterate.offsets(noise))
            certificate = finer if finer.optimal else certificate
    if not len(stray := np.flatnonzero(~problem.has_weight & (coef != 0))):
        return certificate
    size = float(np.abs(coef[stray]).max() / np.abs(coef).max())
    return certificate.with_violation(Violation("dual_feasibility", tuple(stray.tolist()), size))


def _coef_of(problem: Problem, alpha: Data, dual_coef: Data) -> Floats:
    if not isinstance(problem, Problem):
        raise InputError(f"certify needs a problem, such as SoftMargin(X, y), but got {type(problem).__name__}.")
    problem.require_standard("certify")
    if (alpha is None) == (dual_coef is None):
        raise InputError("give either alpha or dual_coef, with one entry for each row.")
    if dual_coef is not None:
        return as_vector(dual_coef, problem.size, "dual_coef")
    if isinstance(problem, Regression):
        raise InputError("in regression alpha has lost its signs. Give dual_coef, which is α − α*.")
    return problem.coef_of(as_vector(alpha, problem.size, "alpha"))


def _best_offsets(iterate: Iterate) -> Floats:
    """The offsets that suit w best. They cannot be read from the free points, as α may never be exactly 0."""
    dual, gradient = iterate.dual, iterate.gradient()
    offsets = np.zeros(len(dual.groups))
    for k, (group, total) in enumerate(zip(dual.groups, dual.totals, strict=False)):
        values, lower, upper, beta = gradient[group], dual.lower[group], dual.upper[group], iterate.beta[group]
        if dual.may_be_unbounded:
            offsets[k] = (values[upper > 0].max() + values[lower < 0].min()) / 2
        elif dual.has_ridge:
            offsets[k] = _root(values + dual.ridge[group] * beta, lower, upper, dual.ridge[group], total)
        else:
            # The loss is piecewise linear in b, and least at a weighted quantile.
            order = np.argsort(-values)
            slopes = np.cumsum(upper[order]) + np.append(np.cumsum(lower[order][::-1])[-2::-1], 0)
            doubt = TOLERANCE * (upper - lower).min()
            ends = np.minimum(slopes.searchsorted([total - doubt, total + doubt]), len(order) - 1)
            offsets[k] = values[order[ends]].mean()
    return offsets


def _root(r: Floats, lower: Floats, upper: Floats, ridge: Floats, total: float) -> float:
    """The b at which the losses' slopes at r − b sum to the total, by bisection down to neighbouring floats."""

    def surplus(b: float) -> float:
        return float(np.where(r == b, 0, np.clip((r - b) / ridge, lower, upper)).sum() - total)

    low, high = float(r.min()), float(r.max())
    if roots := [end for end in (low, high) if not surplus(end)]:  # a one-sided loss is 0 from there on
        return roots[0]
    while low < (middle := (low + high) / 2) < high:
        found = surplus(middle)
        low, high = (middle, high) if found > 0 else (low, middle) if found < 0 else (middle, middle)
    return min(low, high, key=lambda b: abs(surplus(b)))


def _b_change(problem: Problem, iterate: Iterate, offsets: Floats, b: float) -> float:
    """From the best b to the given one. One that is as close as float64 can write it counts as the best."""
    coef = iterate.dual.by_row(iterate.beta)
    shift = problem.uncentred(coef, iterate.weights)[1]
    change = (b - shift - iterate.reference.mean()) - offsets.mean()
    # An error in w moves the b that goes with it in proportion to the data's distance from the origin.
    reach = problem.gram.centre_size(coef, iterate.weights)
    noise = 2 * np.spacing(abs(b) + np.abs(iterate.reference).max()) + 64 * np.spacing(reach)
    return float(change) if abs(change) > min(noise, ROUNDING_LIMIT * iterate.coarse_unit()) else 0.0
