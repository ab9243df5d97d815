"""From each row's multiplier to the variables of its pieces: the inverse of `StandardDual.by_row`."""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Floats
from svmqp.qp.dual import StandardDual


def split(dual: StandardDual, coef: Floats) -> Floats:
    """The β with these row sums and the best objective. A sum that is out of range overfills the row's first piece.

    As f falls, each piece's best β rises from its lower bound to its upper one: along a ramp if it has a ridge,
    and else in a jump at its target. So a row's best βs lie on a polyline, along which their sum rises.
    """
    if not dual.shares_rows:
        return coef[dual.rows]
    table = np.zeros((4, dual.gram.size, dual.block_of[-1] + 1))
    levels = dual.by_row(dual.level)[dual.rows] / np.bincount(dual.rows)[dual.rows]
    table[:, dual.rows, dual.block_of] = dual.level - levels + dual.shift, dual.lower, dual.upper, dual.ridge
    target, lower, upper, ridge = table
    # No piece need go further than the row's sum, and what the other pieces can take back.
    spans = np.where(upper - lower < np.inf, upper - lower, np.ptp(target, axis=1)[:, None] / np.where(ridge, ridge, 1))
    far = 2 * (np.abs(coef) + spans.sum(axis=1) + dual.by_row(np.abs(dual.nearest_zero)))[:, None]
    lower = np.maximum(lower, -far)
    upper = np.minimum(upper, far)
    corners = _corners(target, lower, upper, ridge)
    rows = np.arange(len(coef))
    sums = corners.sum(axis=2)
    end = np.clip(np.count_nonzero(sums < coef[:, None], axis=1), 1, sums.shape[1] - 1)
    first, second = corners[rows, end - 1], corners[rows, end]
    shares = second - first
    is_beyond = (coef <= sums[:, 0]) | (coef > sums[:, -1]) | ~shares.any(axis=1)
    shares[is_beyond] = np.arange(shares.shape[1]) == (upper > lower)[is_beyond].argmax(axis=1)[:, None]
    shares /= shares.sum(axis=1, keepdims=True)
    beta: Floats = np.where(
        (np.abs(sums[rows, end] - coef) < np.abs(sums[rows, end - 1] - coef))[:, None], second, first
    )
    for _ in range(2):  # the second pass restores the digits that a far corner cost
        beta += shares * (coef - beta.sum(axis=1))[:, None]
    return beta[dual.rows, dual.block_of]


def _corners(target: Floats, lower: Floats, upper: Floats, ridge: Floats) -> Floats:
    """For each row, β just before and just after each value of f at which a piece starts or stops rising."""
    starts, stops = target - ridge * lower, target - ridge * upper
    f = -np.sort(-np.hstack([starts, stops]), axis=1)[:, :, None]
    ramp = (target[:, None] - f) / np.where(ridge, ridge, 1)[:, None]
    starts, stops, lower, upper = starts[:, None], stops[:, None], lower[:, None], upper[:, None]
    before = np.where(f >= starts, lower, np.where(f <= stops, upper, ramp))
    after = np.where(f <= stops, upper, np.where(f >= starts, lower, ramp))
    return np.sort(np.concatenate([before, after], axis=1), axis=1)
