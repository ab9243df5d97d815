"""`certify`: the certificate of anyone's answer."""

from __future__ import annotations

import numpy as np

from svmqp.errors import InputError
from svmqp.gram.features import FeatureGram
from svmqp.inputs import Data, Floats, as_number, as_vector, dense
from svmqp.pipeline.naming import origin
from svmqp.problems import Problem, Regression
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE, Certificate, Violation, judge
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Point
from svmqp.runtime import own_threads


def certify(problem: Problem, alpha: Data = None, b: float | None = None, *, dual_coef: Data = None) -> Certificate:
    """Judge multipliers from any source, one for each row, and name each KKT condition that they break.

    Give `alpha`, or the signed `dual_coef`, which regression needs. Without `b`, the best one is used.

    >>> from svmqp import HardMargin
    >>> problem = HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> print(*certify(problem, alpha=[1.5, -1, 0.5]).violations)
    dual feasibility is off by 0.667 at row 1
    """
    if not isinstance(problem, Problem):
        raise InputError(f"certify needs a problem, such as SoftMargin(X, y), but got {type(problem).__name__}.")
    if (alpha is None) == (dual_coef is None):
        raise InputError("give either alpha or dual_coef, with one entry for each row.")
    if dual_coef is None and isinstance(problem, Regression):
        raise InputError("in regression alpha has lost its signs. Give dual_coef, which is α − α*.")
    if dual_coef is None:
        coef = as_vector(alpha, problem.size, "alpha") * getattr(problem, "signs", 1)
    else:
        coef = as_vector(dual_coef, problem.size, "dual_coef")
    dual = problem.standard_dual
    with own_threads(), np.errstate(all="ignore"):
        beta, scale = _variables(problem, dual, coef)
        point = Point.at(dual, beta)
        _settle_w(point)
        noise = point.noise()
        offsets = _best_offsets(point)
        if b is not None:
            shift = origin(problem, point.w)
            given = as_number(b, "b") * scale - shift
            # A b that is as close to the best one as float64 can write it counts as that one.
            if abs(given - offsets.mean()) > _b_noise(problem, point):
                offsets += given - offsets.mean()
        certificate = judge(point, offsets, noise)
    stray = np.flatnonzero((problem.sample_weight == 0) & (coef != 0))
    if not len(stray):
        return certificate
    size = float(np.abs(coef[stray]).max() / np.abs(coef).max())
    return certificate.with_violation(Violation("dual_feasibility", tuple(stray.tolist()), size))


def _best_offsets(point: Point) -> Floats:
    """The offsets that suit w best. They cannot be read from the free points, as α may never be exactly 0."""
    dual, gradient, offsets = point.dual, point.gradient(), []
    for group, total in zip(dual.groups, dual.totals, strict=True):
        values, alpha = gradient[group], np.abs(point.beta[group])
        if dual.may_be_unbounded:
            offsets.append((values[dual.signs > 0].max() + values[dual.signs < 0].min()) / 2)
        elif dual.has_ridge:
            offsets.append(alpha @ values / alpha.sum() if alpha.any() else 0.0)
        else:
            # The loss is piecewise linear in b, and least at a weighted quantile.
            order = np.argsort(-values)
            slopes = dual.lower[group].sum() + np.cumsum(dual.caps[group][order])
            doubt = TOLERANCE * dual.caps[group].min()
            ends = np.minimum(slopes.searchsorted([total - doubt, total + doubt]), len(order) - 1)
            offsets.append(values[order[ends]].mean())
    return np.array(offsets)


def _b_noise(problem: Problem, point: Point) -> float:
    """An error in w moves the b that goes with it in proportion to the data's distance from the origin."""
    gram, noise = problem.gram, np.spacing(abs(problem.target_centre))
    if isinstance(gram, FeatureGram) and point.w is not None:
        noise += 64 * np.spacing(np.abs(gram.centre) @ np.abs(point.w))
    return float(min(noise, ROUNDING_LIMIT * point.unit()))


def _variables(problem: Problem, dual: StandardDual, coef: Floats) -> tuple[Floats, float]:
    """The standard dual's β for these coefficients, and the factor that a ν-classifier's were divided by."""
    beta, scale = coef[dual.rows], 1.0
    if isinstance(problem, Regression):
        beta = dual.signs * np.maximum(dual.signs * beta, 0)
        if problem.width_name:
            # With ε = 0 the budget is not spent, and any equal rise of α and α* spends it.
            room = np.maximum(dual.caps - np.abs(coef[dual.rows]), 0)
            spare = 2 * dual.totals[0] - np.abs(beta).sum()
            if ROUNDING_LIMIT * dual.totals[0] < spare <= room.sum():
                beta += dual.signs * room * spare / room.sum()
    elif problem.width_name and beta.any():
        scale = 2 * dual.totals[0] / float(np.abs(beta).sum())
        beta = beta * scale
    # Scaling or a product of C and a weight may leave a bounded α one rounding off its cap.
    return np.where(
        np.abs(np.abs(beta) - dual.caps) <= 4 * np.spacing(dual.caps), np.sign(beta) * dual.caps, beta
    ), scale


def _settle_w(point: Point) -> None:
    """α gives w only to the rounding in Σαyx. Within that, take the w that puts the free points on the margin."""
    dual, gram = point.dual, point.dual.gram
    free = np.flatnonzero(dual.is_free(point.beta))
    if not isinstance(gram, FeatureGram) or point.w is None or not 0 < len(free) * len(point.w) <= 1e6:
        return
    features, gradient = dense(gram.features[dual.rows[free]]), point.gradient()[free]
    change = np.linalg.lstsq(dual.levelled(features, free), dual.levelled(gradient, free))[0]
    if np.linalg.norm(change) <= point.w_noise():
        point.w = point.w + change
        point.values = gram.features @ point.w
