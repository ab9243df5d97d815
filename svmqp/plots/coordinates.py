"""Where to draw rows that have too many features: on principal axes of feature space."""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Floats
from svmqp.kernels import Linear
from svmqp.plots.fits import Fit
from svmqp.plots.marks import sample
from svmqp.problems import Problem

# This many rows settle the leading principal axes well enough for a picture.
LANDMARKS = 200
# An axis with less than this share of the variance holds only rounding.
LEAST_VARIANCE = 1e-12
# The blank border round the data, as a share of its range.
BORDER = 0.08


def principal(problem: Problem, count: int, across: Fit | None = None) -> tuple[Floats, list[str]]:
    """The rows' φ projected on its leading principal axes, and their names. They are at right angles to a fit's w."""
    landmarks = sample(problem, LANDMARKS)
    K = np.array(problem.gram.block(np.arange(problem.size), landmarks))
    floor = LEAST_VARIANCE * np.abs(K[landmarks]).max() * len(landmarks)
    K -= K.mean(axis=1, keepdims=True)
    K -= K[landmarks].mean(axis=0)
    name = "" if isinstance(problem.kernel, Linear) else " of φ(x)"
    if across is not None and across.norm > 0:
        along = (across.decision - across.decision[landmarks].mean()) / across.norm
        K -= np.outer(along, along[landmarks])
        name += " across w"
    values, vectors = np.linalg.eigh(K[landmarks])
    leading = np.flatnonzero(values > floor)[::-1][:count]
    points = np.zeros((problem.size, count))
    points[:, : len(leading)] = K @ (vectors[:, leading] / np.sqrt(values[leading]))
    return points, [f"principal axis {k + 1}{name}" for k in range(count)]


def box(points: Floats) -> tuple[Floats, Floats]:
    """The lower and the upper corner of a box round the points, with some extent along every axis."""
    low, high = points.min(axis=0), points.max(axis=0)
    ranges = high - low
    border = np.where(ranges > 0, BORDER * ranges, ranges.max() / 2 or max(1.0, BORDER * np.abs(high).max()))
    return low - border, high + border
