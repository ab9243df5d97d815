"""`certify`: the certificate of anyone's answer."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp.errors import InputError
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Data, Floats, as_number, as_vector
from svmqp.problems import Problem, Regression
from svmqp.qp.certificate import CONDITIONS, ROUNDING_LIMIT, TOLERANCE, Certificate, Violation
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.judging import judge
from svmqp.qp.scales import TINY, typical
from svmqp.runtime import own_threads


def certify_coef(problem: Problem, coef: Floats, b: float | None) -> Certificate:
    """For a problem with a standard dual, and the coefficients of its f."""
    if b is not None and as_number(b, "b") and not problem.standard_dual.totals:
        raise InputError(f"this problem has no intercept, so b is 0, but it is given as {b!r}. Leave b out.")
    with own_threads(), np.errstate(all="ignore"):
        scale = problem._declared_scale(coef)
        certificate = certify_declared(problem, scale * coef, None if b is None else scale * float(b))
    if not len(stray := np.flatnonzero(~problem.has_weight & (coef != 0))):
        return certificate
    size = float(np.abs(coef[stray]).max() / np.abs(coef).max())
    return certificate.with_violation(Violation("dual_feasibility", tuple(stray.tolist()), size))


def certify_declared(problem: Problem, coef: Floats, b: float | None) -> Certificate:
    """The certificate of the declared problem's coefficients, which may be infeasible."""
    given = iterate_of(problem, coef)
    feasible = _made_feasible(given)
    certificate = _judged(problem, feasible, b)
    sizes = np.maximum(np.abs(given.beta), typical(np.abs(given.beta)))
    if (np.abs(feasible.beta - given.beta) <= TOLERANCE * sizes + 4 * ROUNDING * sizes.sum()).all():
        return certificate
    # The conditions are those of the multipliers as given, but only feasible ones bound the optimum.
    as_given = _judged(problem, given, b)
    conditions = {name: getattr(as_given, name) for name in (*CONDITIONS, "violations", "notes")}
    return replace(certificate, optimal=False, w_error=None, **conditions)


def iterate_of(problem: Problem, coef: Floats) -> Iterate:
    """The iterate that has these declared coefficients."""
    dual = problem.standard_dual
    iterate = iterate_at(dual, dual.snapped(problem._variables_of(coef)))
    iterate.recentre()
    iterate.settle_w()
    return iterate


def _made_feasible(given: Iterate) -> Iterate:
    """β in its box and with its sums, and on any bound that it is pushed to and misses by less than the tolerance."""
    dual = given.dual
    residual = given.gradient() - dual.offset_at(_best_offsets(given))
    beta = np.clip(given.beta, dual.lower, dual.upper)
    bounds = np.where(residual > 0, dual.upper, dual.lower)
    is_pushed = np.abs(residual) > TOLERANCE * given.unit() + given.noise()
    is_near = np.abs(bounds - beta) <= TOLERANCE * np.maximum(np.abs(beta), typical(np.abs(beta)))
    beta = dual.balanced(np.where(is_pushed & is_near, bounds, beta), residual)
    if not len(changed := np.flatnonzero(beta != given.beta)):
        return given
    iterate = given.copy()
    iterate.move(changed, beta[changed])
    iterate.settle_w()
    return iterate


def _judged(problem: Problem, iterate: Iterate, b: float | None) -> Certificate:
    dual = iterate.dual
    # A piece's β is known only as finely as its row's sum was written, and its ridge passes that on.
    noise = iterate.noise() + 4 * ROUNDING * dual.ridge * dual.by_row(np.abs(iterate.beta))[dual.rows]

    def at(offsets: Floats) -> Certificate:
        change = _b_change(problem, iterate, offsets, b) if b is not None and dual.totals else 0.0
        return judge(iterate, offsets + change, noise)[0]

    # At an optimum, the free rows give b's last digits more finely than the loss does.
    certificate = at(iterate.offsets(noise))
    return certificate if certificate.optimal else at(_best_offsets(iterate))


def coef_of(problem: Problem, alpha: Data, dual_coef: Data) -> Floats:
    if (alpha is None) == (dual_coef is None):
        raise InputError("give either alpha or dual_coef, with one entry for each row.")
    if dual_coef is not None:
        return as_vector(dual_coef, problem.size, "dual_coef")
    if isinstance(problem, Regression):
        raise InputError("in regression alpha has lost its signs. Give dual_coef, which is α − α*.")
    return problem._coef_of(as_vector(alpha, problem.size, "alpha"))


def _best_offsets(iterate: Iterate) -> Floats:
    """The offsets that suit w best. They cannot be read from the free points, as α may never be exactly 0."""
    dual = iterate.dual
    r = iterate.target - iterate.values[dual.rows]
    offsets = np.zeros(len(dual.offset_groups))
    # A price above any multiplier stands for a hard constraint.
    caps = np.where(dual.is_hard, 2 * np.abs(iterate.beta).sum() + TINY, np.inf)
    for k, (group, total) in enumerate(zip(dual.groups, dual.totals, strict=False)):
        lower, upper = dual.lower[group].clip(-caps[group]), dual.upper[group].clip(None, caps[group])
        if dual.is_hard_margin:
            offsets[k] = (r[group][upper > 0].max() + r[group][lower < 0].min()) / 2
        else:
            offsets[k] = _least_loss(r[group], lower, upper, dual.ridge[group], total)
    return offsets


def _least_loss(r: Floats, lower: Floats, upper: Floats, ridge: Floats, total: float) -> float:
    """The b at which the losses' slopes at r − b sum to the total."""
    from scipy.optimize import brentq

    def surplus(b: float) -> float:
        return float(np.where(r == b, 0, np.clip((r - b) / ridge, lower, upper)).sum() - total)

    if not surplus(r.min()) > 0:
        return float(r.min())
    if not surplus(r.max()) < 0:
        return float(r.max())
    return float(brentq(surplus, r.min(), r.max(), xtol=TINY, rtol=ROUNDING, maxiter=200, disp=False))


def _b_change(problem: Problem, iterate: Iterate, offsets: Floats, b: float) -> float:
    """From the best b to the given one. One that is as close as float64 can write it counts as the best."""
    coef = iterate.dual.by_row(iterate.beta)
    shift = problem.uncentred(coef, iterate.weights)[1]
    change = (b - shift - iterate.reference.mean()) - offsets.mean()
    # An error in w moves the b that goes with it in proportion to the data's distance from the origin.
    size = problem.gram.centre_size(coef, iterate.weights)
    noise = 2 * np.spacing(abs(b) + np.abs(iterate.reference).max()) + 64 * np.spacing(size)
    return float(change) if abs(change) > min(noise, ROUNDING_LIMIT * iterate.coarse_unit()) else 0.0
