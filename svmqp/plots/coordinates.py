"""Where to draw the rows: at their own features, or on principal axes of feature space."""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Floats, dense
from svmqp.kernels import Linear
from svmqp.plots.marks import sample
from svmqp.plots.words import feature_name, is_flat
from svmqp.problems import Problem
from svmqp.solution import Solution

# This many rows settle the leading principal axes well enough for a picture.
LANDMARKS = 200
# An axis with less than this share of the variance holds only rounding.
LEAST_VARIANCE = 1e-12
# The blank border round the data, as a share of its range.
BORDER = 0.08


def own_features(problem: Problem, most: int) -> tuple[Floats, list[str]] | None:
    """X and its columns' names, if it holds at most this many features."""
    width = problem.X.shape[1]
    if problem.kernel.takes_gram or width > most:
        return None
    return dense(problem.X), [feature_name(problem, column) for column in range(width)]


def distances(solution: Solution) -> Floats:
    """Each row's signed distance from the hyperplane in feature space, or 0 if there is no hyperplane."""
    return solution.decision * (0 if is_flat(solution) else solution.margin_width / 2)


def principal(problem: Problem, count: int, across: Solution | None = None) -> tuple[Floats, list[str]]:
    """The rows' φ projected on its leading principal axes, and their names. They are at right angles to `across.w`."""
    landmarks = sample(problem, LANDMARKS)
    K = problem.gram.block(np.arange(problem.size), landmarks)
    floor = LEAST_VARIANCE * np.abs(K[landmarks]).max() * len(landmarks)
    K -= K.mean(axis=1, keepdims=True)
    K -= K[landmarks].mean(axis=0)
    if across is not None:
        along = distances(across) - distances(across)[landmarks].mean()
        K -= np.outer(along, along[landmarks])
    values, vectors = np.linalg.eigh(K[landmarks])
    leading = np.flatnonzero(values > floor)[::-1][:count]
    points = np.zeros((problem.size, count))
    points[:, : len(leading)] = K @ (vectors[:, leading] / np.sqrt(values[leading]))
    space = "" if isinstance(problem.kernel, Linear) else " of φ(x)"
    return points, [f"principal axis {k + 1}{space}{' across w' * (across is not None)}" for k in range(count)]


def box(points: Floats) -> tuple[Floats, Floats]:
    """The lower and the upper corner of a box round the points, with some extent along every axis."""
    low, high = points.min(axis=0), points.max(axis=0)
    ranges = high - low
    border = np.where(ranges > 0, BORDER * ranges, ranges.max() / 2 or max(1.0, BORDER * np.abs(high).max()))
    return low - border, high + border
