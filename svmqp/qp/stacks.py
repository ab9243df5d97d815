"""Many problems of one shape, one to a row of each array, for the certificate to judge in one call."""

from __future__ import annotations

import numpy as np

from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.conditions import Claim


def offset_intervals(beta: Floats, gradient: Floats, lower: Floats, upper: Floats, starts: Indices) -> Floats:
    """For each problem, and each group that begins at one of `starts`, the least and the greatest optimal offset."""
    least = np.maximum.reduceat(np.where(beta < upper, gradient, -np.inf), starts, axis=1)
    return np.stack([least, np.minimum.reduceat(np.where(beta > lower, gradient, np.inf), starts, axis=1)], axis=-1)


def is_feasible(claim: Claim) -> Mask:
    """The gap bounds nothing unless β is feasible. `judge` sees to that for one problem, and a stack must have it."""
    holds = np.asarray(((claim.lower <= claim.beta) & (claim.beta <= claim.upper)).all(axis=1))
    for members, totals in zip(claim.members.T, claim.totals.T, strict=True):
        part = claim.beta * members
        holds &= np.abs(part.sum(axis=1) - totals) <= 4 * ROUNDING * np.abs(part).sum(axis=1)
    return holds
